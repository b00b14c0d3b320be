"""Widths that bring a shape to a size, a multiple or a filter."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from padengine._arguments.widths import as_integer, as_shape, by_axis, int_per_axis, per_axis
from padengine._call.box import Pairs
from padengine._call.layout import Shape
from padengine._errors import ArgumentError

PerAxis = int | Sequence[int | None] | Mapping[int, int | None] | None
ALIGNMENTS = ("start", "center", "end")
OVERFLOWS = ("error", "crop", "keep")


class Fit(NamedTuple):
    """How long each axis of a result is to be, and where the data lies in it."""

    size: PerAxis
    multiple: PerAxis = None
    max_size: PerAxis = None
    align: str = "start"
    overflow: str = "error"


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
    return aligned(op, lengths, grown(op, lengths, Fit(size, multiple, overflow=overflow)), align)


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


def grown(op: str, shape: Shape, fit: Fit) -> Shape:
    """`shape` brought to the size of `fit` or kept to its cap, then rounded up to its multiple."""
    _check_choice(op, "overflow", fit.overflow, OVERFLOWS)
    lengths = list(shape)
    sizes = _some_axes(op, "size", fit.size, len(shape), least=0)
    caps = _some_axes(op, "max_size", fit.max_size, len(shape), least=0)
    for name, limits in (("size", sizes), ("max_size", caps)):
        for axis, limit in limits.items():
            if axis in sizes and axis in caps:
                raise ArgumentError(f"{op}: axis {axis} has both 'size' and 'max_size'; give one")
            if limit < shape[axis] and fit.overflow == "error":
                raise ArgumentError(
                    f"{op}: '{name}' on axis {axis} is {limit}; it must be {shape[axis]} or more, "
                    "unless 'overflow' is crop or keep"
                )
            if fit.overflow == "crop" if limit < shape[axis] else name == "size":
                lengths[axis] = limit
    for axis, step in _some_axes(op, "multiple", fit.multiple, len(shape), least=1).items():
        lengths[axis] += -lengths[axis] % step
    return tuple(lengths)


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


def _some_axes(op: str, name: str, values: PerAxis, rank: int, least: int) -> dict[int, int]:
    """The integer of each axis that has one."""
    if values is None:
        return {}
    if isinstance(values, Mapping):
        entries = by_axis(op, name, values, rank)
    else:
        entries = dict(enumerate(per_axis(op, name, values, rank)))
    return {
        axis: as_integer(op, entry, f"'{name}' on axis {axis}", least)
        for axis, entry in entries.items()
        if entry is not None
    }
