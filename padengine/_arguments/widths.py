"""Reading widths, in each form that callers write them."""

import operator
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

from padengine._call.box import Pairs
from padengine._call.layout import Shape
from padengine._errors import ArgumentError

_WIDEST = 2**63  # NumPy refuses a larger width as not integral.


def as_pairs(op: str, paddings: Any, rank: int, name: str = "paddings") -> Pairs:
    """A (before, after) pair per axis, from an int, a pair, a pair per axis or a dict of axes."""
    if pairs := plain_pairs(paddings, rank):
        return pairs
    paddings = plain(paddings)
    if isinstance(paddings, Mapping):
        entries = by_axis(op, name, paddings, rank)
        return pair_per_axis(op, [_both(plain(entries.get(a, 0))) for a in range(rank)], rank, name)
    if not _is_sequence(paddings):
        return (_pair(op, _both(paddings), f"'{name}'"),) * rank
    if len(paddings) == 2 and not any(_is_sequence(plain(entry)) for entry in paddings):
        return (_pair(op, paddings, f"'{name}'"),) * rank
    return pair_per_axis(op, paddings, rank, name)


def plain_pairs(widths: Any, rank: int) -> Pairs | None:
    """The pairs of widths in their commonest forms: Python integers, none negative. Else `None`."""
    kind = type(widths)
    if kind is int:
        return ((widths, widths),) * rank if 0 <= widths < _WIDEST else None
    if kind is not tuple and kind is not list:
        return None
    if len(widths) == 2 and type(widths[0]) is int:
        widths = (widths,) * rank
    elif len(widths) != rank:
        return None
    is_frozen = kind is tuple
    for pair in widths:
        if type(pair) is not tuple:
            if type(pair) is not list:
                return None
            is_frozen = False
        if len(pair) != 2:
            return None
        before, after = pair
        if type(before) is not int or type(after) is not int or not 0 <= before | after < _WIDEST:
            return None
    return widths if is_frozen else tuple(map(tuple, widths))


def pair_per_axis(op: str, paddings: Any, rank: int, name: str = "paddings") -> Pairs:
    """The strict form: `paddings` has shape (rank, 2)."""
    paddings = plain(paddings)
    rows = [plain(row) for row in paddings] if _is_sequence(paddings) else []
    if len(rows) != rank or not all(map(_is_sequence, rows)):
        raise ArgumentError(
            f"{op}: '{name}' is {reprlib.repr(paddings)}; for rank {rank} "
            f"it must hold one (before, after) pair per axis, shape ({rank}, 2)"
        )
    return tuple(_pair(op, row, f"'{name}' on axis {axis}") for axis, row in enumerate(rows))


def int_per_axis(op: str, name: str, values: Any, rank: int, least: int | None = None) -> Shape:
    """One integer per axis; a bare integer serves every axis."""
    return tuple(
        value
        if type(value) is int and (least is None or value >= least)
        else as_integer(op, value, f"'{name}' on axis {axis}", least)
        for axis, value in enumerate(per_axis(op, name, values, rank))
    )


def pair_or_int_per_axis(op: str, name: str, values: Any, rank: int) -> Pairs:
    """A pair of widths for each axis. A flat sequence means axes, and no width is negative."""
    pairs = []
    for axis, entry in enumerate(per_axis(op, name, values, rank)):
        what = f"'{name}' on axis {axis}"
        pairs.append(_pair(op, _both(plain(entry)), what))
        as_integer(op, min(pairs[-1]), what, least=0)
    return tuple(pairs)


def as_axes(op: str, axes: Any, rank: int, name: str = "axes") -> Shape:
    """The axes that an argument names, from 0 up, in its order. `None` names them all."""
    if axes is None:
        return tuple(range(rank))
    found: list[int] = []
    for given in plain(axes) if _is_sequence(plain(axes)) else [axes]:
        [axis] = by_axis(op, name, {as_integer(op, given, f"'{name}'"): None}, rank)
        if axis in found:
            raise ArgumentError(f"{op}: '{name}' names axis {axis} twice")
        found.append(axis)
    if not found:
        raise ArgumentError(f"{op}: '{name}' is empty; it must name an axis")
    return tuple(found)


def as_shape(op: str, shape: Any) -> Shape:
    """`shape`, which must be a sequence of lengths."""
    if not _is_sequence(plain(shape)):
        raise ArgumentError(f"{op}: 'shape' is {shape!r}; it must be a sequence of integers")
    return int_per_axis(op, "shape", shape, len(shape), least=0)


def as_window(start: Any, shape: Any, rank: int) -> Pairs:
    """A (start, length) pair per axis."""
    starts = int_per_axis("window", "start", start, rank)
    return tuple(zip(starts, int_per_axis("window", "shape", shape, rank), strict=True))


def negated(op: str, pairs: Pairs) -> Pairs:
    """The widths that undo `pairs`."""
    for axis, pair in enumerate(pairs):
        if min(pair) < 0:
            raise ArgumentError(
                f"{op}: 'paddings' is {pair} on axis {axis}; a crop cannot be undone, "
                "so widths must be 0 or more"
            )
    return tuple((-before, -after) for before, after in pairs)


def plain(value: Any) -> Any:
    """Arrays and tensors as Python lists and numbers; anything else as it is."""
    return value.tolist() if hasattr(value, "tolist") else value


def by_axis(op: str, name: str, given: Mapping[Any, Any], rank: int) -> dict[int, Any]:
    """The entries of a dict of axes, under axes from 0 up."""
    entries: dict[int, Any] = {}
    for key, entry in given.items():
        axis = as_integer(op, key, f"an axis in '{name}'")
        if not -rank <= axis < rank:
            raise ArgumentError(
                f"{op}: '{name}' names axis {axis}; allowed are {-rank} to {rank - 1}"
            )
        if axis % rank in entries:
            raise ArgumentError(f"{op}: '{name}' names axis {axis % rank} twice")
        entries[axis % rank] = entry
    return entries


def _both(widths: Any) -> Any:
    return widths if _is_sequence(widths) else (widths, widths)


def _pair(op: str, widths: Any, what: str) -> tuple[int, int]:
    if len(widths) != 2:
        raise ArgumentError(
            f"{op}: {what} is {reprlib.repr(widths)}; it must be a (before, after) pair"
        )
    return as_integer(op, widths[0], what), as_integer(op, widths[1], what)


def per_axis(op: str, name: str, values: Any, rank: int) -> Sequence[Any]:
    """An entry for each axis; a bare value serves every axis."""
    values = plain(values)
    entries: Sequence[Any] = values if _is_sequence(values) else (values,) * rank
    if len(entries) != rank:
        raise ArgumentError(
            f"{op}: '{name}' has {len(entries)} entries; it needs {rank}, one per axis"
        )
    return entries


def as_integer(op: str, value: Any, what: str, least: int | None = None) -> int:
    """`value` as an `int`. An error calls it `what`."""
    if type(value) is int and (least is None or value >= least):
        return value
    value = plain(value)
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise ArgumentError(f"{op}: {what} holds {reprlib.repr(value)}; only integers are allowed")
    number = operator.index(value)
    if least is not None and number < least:
        raise ArgumentError(f"{op}: {what} is {number}; it must be {least} or more")
    return number


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple | range)
