"""Reading widths, in each form that callers write them."""

import operator
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

from padengine._errors import ArgumentError
from padengine._planning.box import Pairs
from padengine._planning.layout import Shape

PerAxis = int | Sequence[int | None] | Mapping[int, int | None] | None
ALIGNMENTS = ("start", "center", "end")
OVERFLOWS = ("error", "crop", "keep")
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
        else _integer(op, value, f"'{name}' on axis {axis}", least)
        for axis, value in enumerate(_per_axis(op, name, values, rank))
    )


def pair_or_int_per_axis(op: str, name: str, values: Any, rank: int) -> Pairs:
    """A pair of widths for each axis. A flat sequence means axes, and no width is negative."""
    pairs = []
    for axis, entry in enumerate(_per_axis(op, name, values, rank)):
        what = f"'{name}' on axis {axis}"
        pairs.append(_pair(op, _both(plain(entry)), what))
        _integer(op, min(pairs[-1]), what, least=0)
    return tuple(pairs)


def as_axes(op: str, axes: Any, rank: int) -> Shape:
    """The axes that an argument names, from 0 up, in its order. `None` names them all."""
    if axes is None:
        return tuple(range(rank))
    found: list[int] = []
    for given in plain(axes) if _is_sequence(plain(axes)) else [axes]:
        [axis] = by_axis(op, "axes", {_integer(op, given, "'axes'"): None}, rank)
        if axis in found:
            raise ArgumentError(f"{op}: 'axes' names axis {axis} twice")
        found.append(axis)
    if not found:
        raise ArgumentError(f"{op}: 'axes' is empty; it must name an axis")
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


def paddings_for(
    shape: Sequence[int],
    *,
    size: PerAxis = None,
    multiple: PerAxis = None,
    align: str = "start",
    overflow: str = "error",
) -> Pairs:
    """The pairs that bring `shape` to `size`, then up to a `multiple`.

    `size` and `multiple` are each an int, `{axis: int}`, or an entry per axis with `None` for
    "leave". `align` is where the data sits: `start`, `center` (the odd cell goes after) or `end`.

    An axis longer than `size` is an error. With `overflow="crop"` it gets negative widths, which
    keep the part that `align` names, and with `"keep"` it stays. `multiple` applies after that.

    >>> paddings_for((30, 45, 3), multiple=(8, 8, None), align="center")
    ((1, 1), (1, 2), (0, 0))
    >>> paddings_for((9, 2), size=4, align="end", overflow="crop")
    ((-5, 0), (2, 0))
    """
    op = "paddings_for"
    if size is None and multiple is None:
        raise ArgumentError(f"{op}: give 'size', 'multiple' or both")
    lengths = as_shape(op, shape)
    return aligned(op, lengths, grown(op, lengths, size, multiple, overflow), align)


def same_paddings(
    shape: Sequence[int],
    kernel: Sequence[int] | int,
    stride: Sequence[int] | int = 1,
    dilation: Sequence[int] | int = 1,
) -> Pairs:
    """The pairs of TensorFlow's SAME: a filter then gives `ceil(length / stride)` cells.

    Each option is an int, or one for each axis. An odd cell goes after. A `kernel` of 1 leaves an
    axis as it is.

    >>> same_paddings((224, 224, 3), (7, 7, 1), stride=(2, 2, 1))
    ((2, 3), (2, 3), (0, 0))
    """
    op = "same_paddings"
    lengths, given = as_shape(op, shape), {"kernel": kernel, "stride": stride, "dilation": dilation}
    options = (int_per_axis(op, name, own, len(lengths), least=1) for name, own in given.items())
    pairs = []
    for length, taps, step, gap in zip(lengths, *options, strict=True):
        extra = max((taps - 1) * gap - (length - 1) % step, 0) if length else 0
        pairs.append((extra // 2, extra - extra // 2))
    return tuple(pairs)


def grown(
    op: str, shape: Shape, size: PerAxis, multiple: PerAxis, overflow: str = "error"
) -> Shape:
    """`shape` brought to `size`, then rounded up to `multiple`."""
    _check_choice(op, "overflow", overflow, OVERFLOWS)
    if size is None and multiple is None:
        return shape
    sizes = _some_axes(op, "size", size, len(shape))
    multiples = _some_axes(op, "multiple", multiple, len(shape))
    targets = []
    for axis, (length, wanted, step) in enumerate(zip(shape, sizes, multiples, strict=True)):
        _integer(op, length, f"'shape' on axis {axis}", least=0)
        if wanted is not None:
            wanted = _integer(op, wanted, f"'size' on axis {axis}", least=0)
            if wanted < length and overflow == "error":
                raise ArgumentError(
                    f"{op}: 'size' on axis {axis} is {wanted}; it must be {length} or more, "
                    "unless 'overflow' is crop or keep"
                )
            length = max(length, wanted) if overflow == "keep" else wanted
        if step is not None:
            length += -length % _integer(op, step, f"'multiple' on axis {axis}", least=1)
        targets.append(length)
    return tuple(targets)


def aligned(op: str, shape: Shape, target: Shape, align: str) -> Pairs:
    """The pairs that place `shape` inside `target`, or crop it to that."""
    extras = [wanted - length for length, wanted in zip(shape, target, strict=True)]
    return tuple((before := cells_before(op, extra, align), extra - before) for extra in extras)


def cells_before(op: str, extra: Any, align: str) -> Any:
    """How many of `extra` cells, an integer or an array of them, go before the data.

    An odd cell goes after the data, or if `extra` is negative, is cropped there.
    """
    _check_choice(op, "align", align, ALIGNMENTS)
    return (extra * ALIGNMENTS.index(align) + (extra < 0)) // 2


def _check_choice(op: str, name: str, value: Any, allowed: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise ArgumentError(f"{op}: '{name}' is {value!r}; it must be one of {', '.join(allowed)}")


def plain(value: Any) -> Any:
    """Arrays and tensors as Python lists and numbers; anything else as it is."""
    return value.tolist() if hasattr(value, "tolist") else value


def by_axis(op: str, name: str, given: Mapping[Any, Any], rank: int) -> dict[int, Any]:
    """The entries of a dict of axes, under axes from 0 up."""
    entries: dict[int, Any] = {}
    for key, entry in given.items():
        axis = _integer(op, key, f"an axis in '{name}'")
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
    return _integer(op, widths[0], what), _integer(op, widths[1], what)


def _some_axes(op: str, name: str, values: Any, rank: int) -> Sequence[Any]:
    if not isinstance(values, Mapping):
        return _per_axis(op, name, values, rank)
    return [*map(by_axis(op, name, values, rank).get, range(rank))]


def _per_axis(op: str, name: str, values: Any, rank: int) -> Sequence[Any]:
    values = plain(values)
    entries: Sequence[Any] = values if _is_sequence(values) else (values,) * rank
    if len(entries) != rank:
        raise ArgumentError(
            f"{op}: '{name}' has {len(entries)} entries; it needs {rank}, one per axis"
        )
    return entries


def _integer(op: str, value: Any, what: str, least: int | None = None) -> int:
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
