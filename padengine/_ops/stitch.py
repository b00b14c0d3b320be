"""Putting patches together: reading them, and choosing how they are written."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from padengine._arguments.fits import as_starts, read_weights, weights_of_middle
from padengine._arguments.values import as_lazy, plain_array
from padengine._arguments.widths import as_axes, pair_or_int_per_axis
from padengine._call.box import Pairs
from padengine._call.call import MOST_BYTES
from padengine._call.casts import BFLOAT16_BITS
from padengine._call.layout import Array, Shape
from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.canvas import BlendingCanvas, Canvas, copy_patches, sum_dtype
from padengine._ops.gather import cast_to, check_out
from padengine._runtime.pool import empty_array

_OP = "stitch"
_SMALL_STACK, _JOINED_BYTES = 2**18, 2**21


def stitch_into(patches: Any, starts: Any, out: Any, halo: Any, weights: Any, axes: Any) -> None:
    """Do what `padengine.numpy.stitch` describes."""
    out = assignable(_OP, out, is_blended=weights is not None)
    named = as_axes(_OP, axes, max(len(out.shape), 1))
    corners = as_starts(_OP, starts, len(named))
    margins = pair_or_int_per_axis(_OP, "halo", halo, len(named))
    dtype = out.dtype if weights is None else sum_dtype(_OP, out.dtype)
    weights = None if weights is None else read_weights(_OP, weights, len(named))
    own = dict(zip(named, margins, strict=True))
    stacks: Iterable[Array] = _stacks(patches, out, len(corners), own, dtype, weights is not None)
    if isinstance(patches, list | tuple) or hasattr(patches, "shape"):
        stacks = list(stacks)  # All is checked before any is written.
    # A start this far out is outside any array, and adding to it cannot overflow.
    places = corners.clip(-MOST_BYTES, MOST_BYTES) + [before for before, _ in margins]
    canvas: Canvas | None = None
    done, first_lengths = 0, None
    for stack in stacks:
        whole = tuple(stack.shape[axis + 1] for axis in named)
        stack = without_halo(stack, named, margins)
        lengths = tuple(stack.shape[axis + 1] for axis in named)
        if not first_lengths:
            arguments = _OP, out, named, places, (first_lengths := lengths)
            if weights is not None:
                canvas = BlendingCanvas(*arguments, weights_of_middle(_OP, weights, whole, margins))
            elif not isinstance(out, np.ndarray):
                canvas = Canvas(*arguments)
        if canvas and lengths != first_lengths:  # It cannot know which chunks later patches touch.
            canvas.close()
            canvas = None
        if canvas:
            canvas.add("patches", stack)
        else:
            low = places[done : done + len(stack)]
            copy_patches(stack, out, named, low, low, low + lengths)
        done += len(stack)


def without_halo(stack: Array, axes: Shape, halo: Pairs) -> Array:
    """The middles of a stack of patches."""
    region = [slice(None)] * stack.ndim
    for axis, (before, after) in zip(axes, halo, strict=True):
        region[axis + 1] = slice(before, -after or None)
    return stack[tuple(region)]


def cells_of(op: str, name: str, values: Any) -> Array:
    """`plain_array`, which also takes the bfloat16 tensors that torch gives under autocast."""
    if type(values) is np.ndarray and not values.dtype.hasobject:
        return values
    torch = sys.modules.get("torch")
    if torch and getattr(values, "dtype", None) is torch.bfloat16 and not values.requires_grad:
        return plain_array(op, name, values.view(torch.uint16)).view(BFLOAT16_BITS)
    return plain_array(op, name, values)


def assignable(op: str, out: Any, is_blended: bool) -> Any:
    """`out` as a plain array on the same memory, unless it is lazy."""
    if (lazy := as_lazy(out)) is not None and lazy.dtype != out.dtype:
        raise ArgumentTypeError(
            f"{op}: 'out' is a netCDF4 variable that packs {lazy.dtype} into {out.dtype}, which "
            "would round or wrap; write to an array first, or call out.set_auto_scale(False)"
        )
    is_h5py = hasattr(out, "regionref")
    if getattr(out, "read_only", None) is True or (is_h5py and out.file.mode == "r"):
        raise ArgumentError(f"{op}: 'out' is read-only")
    if all(hasattr(out, name) for name in ("__setitem__", "shape", "dtype")):
        if isinstance(out.dtype, np.dtype) and not isinstance(out, np.ndarray):
            return out
        view = cells_of(op, "out", out)
        steps = zip(view.shape, view.strides, strict=True)
        if is_blended and view.size and any(size > 1 and not stride for size, stride in steps):
            raise ArgumentError(f"{op}: 'out' is broadcast; each cell needs memory of its own")
        # If `asarray` copies, writes would not reach `out`. Converting twice detects that.
        if not view.size or np.may_share_memory(view, cells_of(op, "out", out)):
            check_out(op, view, view, ())
            return view
    kind = type(out).__name__
    raise ArgumentTypeError(f"{op}: 'out' is a {kind}; it must be an array that can be assigned to")


def _check_lengths(name: str, shape: Shape, whole: Shape, halo: dict[int, tuple[int, int]]) -> None:
    for axis, (length, size) in enumerate(zip(shape, whole, strict=True)):
        if axis not in halo and length != size:
            raise ArgumentError(
                f"{_OP}: '{name}' has {length} cells on axis {axis}, which 'axes' leaves out; "
                f"it must have all {size} of 'out'"
            )
        before, after = halo.get(axis, (0, 0))
        if before + after >= max(length, 1):
            widths = before if before == after else (before, after)
            left = f"none of the {length} cells of '{name}'"
            raise ArgumentError(f"{_OP}: 'halo' is {widths} on axis {axis}, which leaves {left}")


def _stacks(
    patches: Any, out: Any, count: int, halo: Any, dtype: np.dtype[Any], must_match: bool
) -> Iterator[Array]:
    """The patches as checked stacks, in `dtype` or that of `out`. There must be `count` in all."""
    rank, done, first_shape = len(out.shape), 0, None
    for name, stack in _named_stacks(patches, out):
        if stack.ndim != rank + 1:
            raise ArgumentError(
                f"{_OP}: '{name}' has shape {stack.shape}; as 'out' has rank {rank}, "
                f"a patch must have rank {rank}, and a stack of them rank {rank + 1}"
            )
        _check_lengths(name, stack.shape[1:], out.shape, halo)
        first_shape = first_shape or stack.shape[1:]
        if must_match and stack.shape[1:] != first_shape:
            raise ArgumentError(
                f"{_OP}: '{name}' holds a patch of shape {stack.shape[1:]}; with 'weights', "
                f"all must have the shape of the first, {first_shape}"
            )
        if (done := done + len(stack)) > count:
            break
        # The canvas widens 16-bit patches a few at a time.
        yield stack if stack.dtype == out.dtype else cast_to(_OP, name, stack, dtype)
    if done != count:
        found = "more" if done > count else done
        raise ArgumentError(f"{_OP}: 'starts' has {count} rows, but there are {found} patches")


def _named_stacks(patches: Any, out: Any) -> Iterator[tuple[str, Array]]:
    """Each stack, and what to call it."""
    joiner, is_one_stack = Joiner(), hasattr(patches, "shape") or not isinstance(patches, Iterable)
    for index, given in enumerate([patches] if is_one_stack else patches):
        cells = cells_of(_OP, name := "patches" if is_one_stack else f"patches[{index}]", given)
        if isinstance(out, np.ndarray) and np.may_share_memory(cells, out):
            check_out(_OP, out, out, [cells])
        if is_one_stack:
            yield name, cells
        else:
            yield from joiner.add(name, cells[None] if cells.ndim == len(out.shape) else cells)
    yield from joiner.rest()


class Joiner:
    """Copies small stacks of patches into larger ones, which share the cost of a launch."""

    def __init__(self) -> None:
        self._name, self._joined, self._count = "", np.empty(0), 0

    def add(self, name: str, stack: Array) -> list[tuple[str, Array]]:
        """The stacks that are now ready, in order, each under the name of its first part."""
        if stack.ndim < 2 or not 0 < stack.nbytes <= _SMALL_STACK:
            return [*self.rest(), (name, stack)]
        room = self._joined[self._count : self._count + len(stack)]
        ready = [] if (room.shape, room.dtype) == (stack.shape, stack.dtype) else self.rest()
        if not self._count:
            shape = _JOINED_BYTES // stack[0].nbytes, *stack.shape[1:]
            self._name, self._joined = name, empty_array(shape, stack.dtype)
        self._joined[self._count : self._count + len(stack)] = stack
        self._count += len(stack)
        return ready

    def rest(self) -> list[tuple[str, Array]]:
        """The stack that is not yet full, if there is one."""
        stack, self._count = self._joined[: self._count], 0
        if 8 * len(stack) < len(self._joined):  # A few patches must not keep all that memory alive.
            stack = stack.copy()
        return [(self._name, stack)] if len(stack) else []
