"""Reading widths, in each form that callers write them."""

import operator
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from padengine._call.box import Pairs
from padengine._call.layout import Shape
from padengine._errors import ArgumentError

_WIDEST = 2**63  # NumPy refuses a larger width as not integral.


def as_pairs(op: str, paddings: Any, rank: int, name: str = "paddings") -> Pairs:
    """A (before, after) pair per axis, from an int, a pair, a pair per axis or a dict of axes."""
    if pairs := plain_pairs(paddings, rank):
        return pairs
    if isinstance(paddings, Mapping):
        entries = by_axis(op, name, paddings, rank)
        return tuple(_pair(op, entries.get(a, 0), f"'{name}' on axis {a}") for a in range(rank))
    paddings = plain(paddings)
    if _is_sequence(paddings) and (len(paddings) != 2 or any(map(_is_sequence, paddings))):
        return pair_per_axis(op, paddings, rank, name)
    return (_pair(op, paddings, f"'{name}'"),) * rank


def plain_pairs(widths: Any, rank: int) -> Pairs | None:
    """The pairs of widths in their commonest forms: Python integers, none negative. Else `None`."""
    if type(widths) is int:
        return ((widths, widths),) * rank if 0 <= widths < _WIDEST else None
    if type(widths) not in (tuple, list):
        return None
    if len(widths) == 2 and type(widths[0]) is int:
        widths = (widths,) * rank
    for pair in widths:
        if type(pair) not in (tuple, list) or len(pair) != 2:
            return None
        before, after = pair
        if type(before) is not int or type(after) is not int or not 0 <= before | after < _WIDEST:
            return None
    return tuple(map(tuple, widths)) if len(widths) == rank else None


def pair_per_axis(op: str, paddings: Any, rank: int, name: str = "paddings") -> Pairs:
    """The strict form: `paddings` has shape (rank, 2)."""
    rows = plain(paddings) if _is_sequence(paddings) else []
    if len(rows) != rank or not all(map(_is_sequence, rows)):
        raise ArgumentError(
            f"{op}: '{name}' is {reprlib.repr(plain(paddings))}; for rank {rank} "
            f"it must hold one (before, after) pair per axis, shape ({rank}, 2)"
        )
    return tuple(_pair(op, row, f"'{name}' on axis {axis}") for axis, row in enumerate(rows))


def int_per_axis(op: str, name: str, values: Any, rank: int, least: int | None = None) -> Shape:
    """One integer per axis; a bare integer serves every axis."""
    entries = enumerate(per_axis(op, name, values, rank))
    return tuple([as_integer(op, n, f"'{name}' on axis {axis}", least) for axis, n in entries])


def pair_or_int_per_axis(op: str, name: str, values: Any, rank: int) -> Pairs:
    """A pair of widths for each axis. A flat sequence means axes, and no width is negative."""
    entries = enumerate(per_axis(op, name, values, rank))
    return tuple(_pair(op, entry, f"'{name}' on axis {axis}", 0) for axis, entry in entries)


def as_axes(op: str, axes: Any, rank: int, name: str = "axes") -> Shape:
    """The axes that an argument names, from 0 up, in its order. `None` names them all."""
    if axes is None:
        return tuple(range(rank))
    if not (given := plain(axes) if _is_sequence(axes) else [axes]):
        raise ArgumentError(f"{op}: '{name}' is empty; it must name an axis")
    return _distinct_axes(op, name, given, rank)


def as_shape(op: str, shape: Any) -> Shape:
    """`shape`, which must be a sequence of lengths."""
    if not _is_sequence(shape):
        raise ArgumentError(f"{op}: 'shape' is {shape!r}; it must be a sequence of integers")
    return int_per_axis(op, "shape", shape, len(shape), least=0)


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
    return dict(zip(_distinct_axes(op, name, given, rank), given.values(), strict=True))


def _distinct_axes(op: str, name: str, given: Iterable[Any], rank: int) -> Shape:
    axes: Shape = ()
    for entry in given:
        if not -rank <= (axis := as_integer(op, entry, f"an axis in '{name}'")) < rank:
            allowed = f"{-rank} to {rank - 1}"
            raise ArgumentError(f"{op}: '{name}' names axis {axis}; allowed are {allowed}")
        if axis % rank in axes:
            raise ArgumentError(f"{op}: '{name}' names axis {axis % rank} twice")
        axes += (axis % rank,)
    return axes


def _pair(op: str, given: Any, what: str, least: int | None = None) -> tuple[int, int]:
    """The widths before and after, from a pair or from one integer for both."""
    widths = plain(given) if _is_sequence(given) else (given, given)
    if len(widths) != 2:
        shown = reprlib.repr(widths)
        raise ArgumentError(f"{op}: {what} is {shown}; it must be a (before, after) pair")
    return as_integer(op, widths[0], what, least), as_integer(op, widths[1], what, least)


def per_axis(op: str, name: str, values: Any, rank: int) -> Sequence[Any]:
    """An entry for each axis; a bare value serves every axis."""
    values = plain(values)
    entries: Sequence[Any] = values if _is_sequence(values) else (values,) * rank
    if (count := len(entries)) != rank:
        raise ArgumentError(f"{op}: '{name}' has {count} entries; it needs {rank}, one per axis")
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
    return isinstance(plain(value), list | tuple | range)
