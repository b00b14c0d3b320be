"""The call: one validated request, in the same form from every front end."""

import math
import operator
import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from padengine._call.border import Border, Derives, Fills, Padding
from padengine._call.box import Box, Span, lengths_of, sizes_of, whole_box
from padengine._call.conversion import Conversion
from padengine._call.layout import Order, Shape, Strided, c_order, dense_strides
from padengine._call.modes import Modes
from padengine._errors import OutOfMemoryError

MOST_BYTES = 2**62
# A piece's span on one axis, and the target cell at which its output begins.
PIECE = np.dtype([(name, np.int64) for name in (*Span._fields, "place")])


class Target(NamedTuple):
    """Where a kernel writes. Without `strides`, it is new memory that lies densely in `order`."""

    shape: Shape
    order: Order
    strides: Shape | None = None
    offset: int = 0

    @classmethod
    def row_major(cls, shape: Shape) -> Self:
        """A new row-major array."""
        return cls(shape, c_order(len(shape)))


class Work:
    """A run of a kernel: its name, its attrs, and the layout of its result."""

    dtype: np.dtype[Any]
    shape: Shape
    order: Order
    strides: Shape
    nbytes: int
    _rounds = True  # Whether the kernel does float arithmetic, and so must run in IEEE mode.

    def __init__(self, kernel_name: str, attrs: Any, dtype: np.dtype[Any], target: Target) -> None:
        self._kernel_name, self._attrs, self.dtype = kernel_name, attrs, dtype
        self.shape, self.order = target.shape, target.order
        self.strides = target.strides or dense_strides(self.shape, dtype.itemsize, self.order)
        self.nbytes = math.prod(self.shape) * dtype.itemsize
        if not 0 < self.nbytes < MOST_BYTES:
            check_addressable(self.shape, dtype.itemsize)


class Views(NamedTuple):
    """Where each piece's array lies in one device buffer, in bytes.

    `offsets` has the first cell of each piece's array, and `strides` a row for each piece.
    """

    offsets: NDArray[np.int64]
    strides: NDArray[np.int64]


class Call(Work, Derives):
    """One request to the kernel `Pad`. Calls are shared: treat them as frozen.

    `box` has a `Span` for each axis of the source, which has `source_strides`. `modes`, `fills`,
    `conversion` and `dtype` are those of `border`. The target has `shape` and `strides`, which may
    leave gaps, and begins at byte `target_offset`. `order` lists its axes from the outermost in
    memory. With `may_spill`, a device's kernel may write on to the next multiple of 16 bytes.

    `pieces`, unless it is `None`, replaces `box` with many. It has a row for each piece and a
    record for each axis: the fields of a `Span`, and the `place` in the target at which the piece
    begins. A target with one axis more than the source is a stack, with piece `i` in slot `i`.
    No two pieces overlap. On the host, the source may be a tuple that holds an array for each
    piece. On a device they lie in one buffer, and `views` then replaces `source_strides`.

    `boxes()` gives all of that in one form.
    """

    box: Box
    border: Border
    modes: Modes
    fills: Fills
    conversion: Conversion | None
    source_strides: Shape
    pieces: NDArray[np.void] | None
    views: Views | None
    target_offset: int
    may_spill: bool
    _arrays: tuple[NDArray[Any], ...] = ()  # the source of its launch, if that is a tuple

    def __init__(
        self,
        padding: Padding,
        source_strides: Shape,
        target: Target,
        pieces: NDArray[np.void] | None = None,
        views: Views | None = None,
    ) -> None:
        self.box, self.border = _, border = self._padding = padding
        super().__init__("Pad", None, border.dtype, target)
        self.modes, self.fills, self.conversion = border.modes, border.fills, border.conversion
        self.source_strides, self.pieces, self.views = source_strides, pieces, views
        self.target_offset, self.may_spill = target.offset, not target.strides
        self._rounds, self._derived = bool(border.conversion), {}

    @property
    def source_dtype(self) -> np.dtype[Any]:
        """`dtype`, unless the call converts."""
        return self.conversion.source_dtype if self.conversion else self.dtype

    @property
    def source_nbytes(self) -> int:
        """The size of the cells that the box can read: for a gradient, that of its output."""
        return math.prod(sizes_of(self.box)) * self.source_dtype.itemsize

    @property
    def is_stack(self) -> bool:
        """Whether the target has a slot for each piece."""
        return len(self.shape) > len(self.box)

    def boxes(self) -> Iterator[tuple[Box, int, Shape, int]]:
        """For each piece: its box, its source's offset and strides, and its target's offset.

        All are in bytes, and the source's offset is that of its cell 0, before any crop. If the
        source is a tuple, the offset and the strides are those of the piece's own array.
        """
        slot, steps = self.strides[0] if self.is_stack else 0, self.strides[self.is_stack :]
        for number, (box, places) in enumerate(pieces_of(self)):
            offset = 0
            strides = self._arrays[number].strides if self._arrays else self.source_strides
            if self.views:
                offset, strides = (rows[number].tolist() for rows in self.views)
            place = number * slot + sum(map(operator.mul, places, steps))
            yield box, offset, tuple(strides), self.target_offset + place


def pieces_of(call: Call) -> Iterator[tuple[Box, Shape]]:
    """Each piece's box, and the cell of the target or of its slot at which it begins."""
    if call.pieces is None:
        yield call.box, (0,) * len(call.box)
        return
    for axes in call.pieces.tolist():
        yield tuple(Span(*fields) for *fields, _ in axes), tuple(place for *_, place in axes)


def dense_call(padding: Padding, x: Strided, order: Order) -> Call:
    """The call that writes `padding` of `x` densely, in `order`."""
    return Call(padding, x.strides, Target(lengths_of(padding.box), order))


def copy_call(x: Strided, order: Order) -> Call:
    """The call that copies `x` into `order`."""
    return dense_call(Padding(whole_box(x.shape), Border.zeros(x.dtype, len(x.shape))), x, order)


def retargeted(call: Call, target: Target, offset: int | None = None) -> Call:
    """`call`, with another target. On a device, its source may begin at `offset` in a buffer."""
    views, count = call.views, 1 if call.pieces is None else len(call.pieces)
    if offset is not None:
        views = Views(np.full(count, offset), np.array([call.source_strides] * count, np.int64))
    return Call(call._padding, call.source_strides, target, call.pieces, views)


def check_addressable(shape: Shape, itemsize: int) -> None:
    """Refuse a shape whose strides would overflow, even if it holds no bytes."""
    if math.prod(max(length, 1) for length in shape) * max(itemsize, 1) >= MOST_BYTES:
        raise OutOfMemoryError(
            f"the widths ask for a result of shape {shape}, which no machine can address"
        )


def physical_memory() -> int:
    """The bytes of memory that the machine has."""
    if sys.platform == "win32":
        return sys.maxsize  # Windows never overcommits, so the allocation itself refuses.
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def check_host_fits(shape: tuple[int, ...], itemsize: int) -> None:
    """Refuse an array that is larger than the machine's memory, before NumPy is asked for it."""
    if math.prod(max(length, 1) for length in shape) * itemsize > physical_memory():
        raise OutOfMemoryError(f"an array of shape {shape} would not fit in this machine's memory")


def dense(shape: Shape, dtype: np.dtype[Any], order: Order | None = None) -> Work:
    """The layout of an array that no kernel writes. It is row-major by default."""
    return Work("", None, dtype, Target(shape, order or c_order(len(shape))))
