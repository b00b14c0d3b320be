"""The call: one validated request, in the same form from every front end."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from padengine._errors import OutOfMemoryError
from padengine._planning.box import Box, Span, lengths_of, whole_box
from padengine._planning.conversion import Conversion
from padengine._planning.fills import Fill, Fills, zero
from padengine._planning.layout import Order, Outline, Shape, Strided, c_order
from padengine._planning.modes import Modes, is_uniform, on_every_side

T = TypeVar("T")
MOST_BYTES = 2**62
# A piece's span on one axis, and the target cell at which its output begins.
PIECE = np.dtype([(name, np.int64) for name in (*Span._fields, "place")])


class Work:
    """What a launch needs to know: the kernel's name and the layout of its result."""

    _kernel_name: str
    shape: Shape
    dtype: np.dtype[Any]
    order: Order
    strides: Shape
    nbytes: int
    _is_row_major: bool
    _rounds = True  # Whether the kernel does float arithmetic, and so must run in IEEE mode.

    def _lay_out(self, lengths: list[int], dtype: np.dtype[Any], order: Order) -> None:
        strides, nbytes, is_row_major = lengths.copy(), dtype.itemsize, True
        inner = len(order)
        for axis in order[::-1]:
            strides[axis] = nbytes
            nbytes *= lengths[axis]
            is_row_major, inner = is_row_major and axis < inner, axis
        self.shape, self.dtype, self.order = tuple(lengths), dtype, order
        if not 0 < nbytes < MOST_BYTES:
            check_addressable(self.shape, dtype.itemsize)
        self.strides, self.nbytes = tuple(strides), nbytes
        self._is_row_major = is_row_major or not nbytes


class KernelWork(Work):
    """A run of any other kernel, into a result that lies densely in `order`."""

    def __init__(
        self, kernel_name: str, attrs: Any, shape: Shape, dtype: np.dtype[Any], order: Order
    ) -> None:
        self._kernel_name, self.attrs = kernel_name, attrs
        self._lay_out(list(shape), dtype, order)


class Target(NamedTuple):
    """Where a call writes. Without `strides`, it lies densely in `order`."""

    shape: Shape
    order: Order
    strides: Shape | None = None

    @classmethod
    def stack(cls, count: int, shape: Shape) -> Self:
        """A row-major array with a slot of `shape` for each of `count` pieces."""
        return cls((count, *shape), c_order(len(shape) + 1))


class Views(NamedTuple):
    """Where each piece's array lies in one source buffer, in bytes.

    `offsets` has the first cell of each piece's array, and `strides` a row for each piece.
    """

    offsets: NDArray[np.int64]
    strides: NDArray[np.int64]


class Padding(NamedTuple):
    """A box, what lies on its sides, and what becomes of the cells that it reads."""

    box: Box
    modes: Modes
    fills: Fills
    conversion: Conversion | None = None


class Call(Work):
    """One request to a pad kernel. Calls are shared: treat them as frozen.

    `box` has a `Span` for each axis. `modes` and `fills` have a (before, after) pair for each, and
    where fills meet, the later axis wins. All the fills have one shape. The source has
    `source_strides`. The target has `shape` and `strides`, which may leave gaps, and `order` lists
    its axes from the outermost in memory.

    `pieces`, unless it is `None`, replaces `box` with many. It has a row for each piece and a
    record for each axis: the fields of a `Span`, and the `place` in the target at which the piece
    begins. A target with one axis more than the source is a stack, with piece `i` in slot `i`.
    The source may then be a tuple that holds an array for each piece. No two pieces overlap.
    The built-in GPU kernels get those arrays in one buffer instead, and `views` then replaces
    `source_strides`. For every other kernel, `views` is `None`.

    `conversion`, unless it is `None`, applies to each cell that is read. `dtype` and the fills are
    then the result's, and the call goes to the kernel `PadConvert`. Otherwise a call with one mode,
    one fill, a dense target and no pieces goes to `Pad`, and any other to `PadRegions`.
    """

    box: Box
    modes: Modes
    fills: Fills
    source_strides: Shape
    pieces: NDArray[np.void] | None
    conversion: Conversion | None = None
    views: Views | None = None
    _rounds = False

    def __init__(
        self,
        box: Box,
        mode: Modes | str,
        fill: Fills | Fill,
        dtype: np.dtype[Any],
        source_strides: Shape,
        target: Target,
        pieces: NDArray[np.void] | None = None,
        conversion: Conversion | None = None,
    ) -> None:
        self.modes = on_every_side(mode, len(box)) if isinstance(mode, str) else mode
        self.fills = cast(Fills, fill if type(fill) is tuple else on_every_side(fill, len(box)))
        self.box, self.source_strides, self.pieces = box, source_strides, pieces
        self._lay_out(list(target.shape), dtype, target.order)
        self.strides = target.strides or self.strides
        is_plain = pieces is None and not target.strides
        is_plain = is_plain and is_uniform(self.modes) and is_uniform(self.fills)
        self._kernel_name = "Pad" if is_plain else "PadRegions"
        if conversion:
            self.conversion, self._kernel_name, self._rounds = conversion, "PadConvert", True
        self._derived: dict[Callable[[Any], Any], Any] = {}

    @property
    def _padding(self) -> Padding:
        return Padding(self.box, self.modes, self.fills, self.conversion)

    @property
    def source_dtype(self) -> np.dtype[Any]:
        """`dtype`, unless the call converts."""
        return self.conversion.source_dtype if self.conversion else self.dtype

    @property
    def source_nbytes(self) -> int:
        """The size of the cells that the box can read: for a gradient, that of its output."""
        return math.prod([span.size for span in self.box]) * self.source_dtype.itemsize

    def derived(self, derive: Callable[[Self], T]) -> T:
        """`derive(self)`, computed once: where a backend keeps its own tables for this call."""
        if derive not in self._derived:
            self._derived.setdefault(derive, derive(self))
        return self._derived[derive]  # type: ignore[no-any-return]


class Blend(Call):
    """The attrs of the kernel `StitchBlend`, which does `target += patch * factors`.

    The source is the tuple `(patch, factors)`. Both have the target's shape and dtype. The patch
    has `source_strides`, and the factors `factor_strides`.
    """

    factor_strides: Shape
    _rounds = True

    def __init__(self, patch: Strided, factor_strides: Shape, target_strides: Shape) -> None:
        order = sorted(range(len(patch.shape)), key=lambda axis: -abs(target_strides[axis]))
        target = Target(patch.shape, tuple(order), target_strides)
        fill = zero(patch.dtype)
        super().__init__(
            whole_box(patch.shape), "constant", fill, patch.dtype, patch.strides, target
        )
        self._kernel_name, self.factor_strides = "StitchBlend", factor_strides


def call_of(
    padding: Padding, x: Strided, target: Target, pieces: NDArray[np.void] | None = None
) -> Call:
    """The call that writes `padding` of `x`, or else `pieces` of it, to `target`."""
    box, modes, fills, conversion = padding
    dtype = conversion.dtype if conversion else x.dtype
    return Call(box, modes, fills, dtype, x.strides, target, pieces, conversion)


def retargeted(call: Call, target: Target, pieces: NDArray[np.void] | None) -> Call:
    """`call`, with another target and other pieces."""
    return call_of(call._padding, Outline((), call.dtype, call.source_strides), target, pieces)


def dense_call(padding: Padding, x: Strided, order: Order) -> Call:
    """The call that writes `padding` of `x` densely, in `order`."""
    return call_of(padding, x, Target(lengths_of(padding.box), order))


def check_addressable(shape: Shape, itemsize: int) -> None:
    """Refuse a shape whose strides would overflow, even if it holds no bytes."""
    if math.prod(max(length, 1) for length in shape) * max(itemsize, 1) >= MOST_BYTES:
        raise OutOfMemoryError(
            f"the widths ask for a result of shape {shape}, which no machine can address"
        )
