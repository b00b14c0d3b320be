"""Cutting an array into overlapping tiles, and putting the results together again."""

from __future__ import annotations  # or `help` would spell out each alias

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import gather_array
from padengine._planning.box import whole_box
from padengine._planning.call import PIECE, Call, Target, check_addressable
from padengine._planning.fills import zero
from padengine._planning.layout import Outline, Shape, order_of
from padengine._planning.paddings import as_shape, int_per_axis
from padengine._planning.values import exact_cast, plain_array
from padengine._runtime.backends import active_device
from padengine.numpy._out import check_out
from padengine.numpy._windows import Starts, as_starts

Out = TypeVar("Out")
_OP = "stitch"
_FEWEST_LAUNCHED = 32  # Fewer patches are assigned sooner than a launch is planned.


def tile_starts(
    shape: Sequence[int], tile: Sequence[int] | int, halo: Sequence[int] | int = 0
) -> NDArray[np.int64]:
    """The starts of the windows of size `tile + 2 * halo` whose middles cover `shape`.

    >>> tile_starts((4, 5), (4, 3), halo=1).tolist()
    [[-1, -1], [-1, 2]]
    """
    op = "tile_starts"
    lengths = as_shape(op, shape)
    steps = int_per_axis(op, "tile", tile, len(lengths), least=1)
    margins = int_per_axis(op, "halo", halo, len(lengths), least=0)
    if not lengths or max(*lengths, *steps, *margins) >= 2**62:
        raise ArgumentError(f"{op}: 'shape' needs an axis, and all lengths must be under 2**62")
    counts = [-(-length // step) for length, step in zip(lengths, steps, strict=True)]
    check_addressable((*counts, len(counts)), 8)
    places = np.indices(counts, np.int64).reshape(len(counts), -1).T
    return np.ascontiguousarray(places * steps - margins)


def stitch(
    patches: ArrayLike | Iterable[ArrayLike],
    starts: ArrayLike,
    out: Out,
    halo: Sequence[int] | int = 0,
) -> Out:
    """Write each patch, less its `halo`, at its place in `out`, and return `out`.

    What hangs over is dropped, and where patches overlap the later one wins. `patches` is a stack,
    or an iterable of patches or of stacks. `out` is an array, a memmap, or a Zarr or h5py array.

    >>> x, starts = np.arange(5), tile_starts([5], 2, halo=1)
    >>> stitch(10 * pe.numpy.windows(x, starts, 4), starts, np.empty_like(x), halo=1)
    array([ 0, 10, 20, 30, 40])
    """
    target: Any = out
    if not all(hasattr(out, name) for name in ("__setitem__", "shape", "dtype")):
        raise ArgumentTypeError(
            f"{_OP}: 'out' is a {type(out).__name__}; it must be an array that can be assigned to"
        )
    if isinstance(out, np.ndarray):
        target = plain_array(_OP, "out", out)
    corners = as_starts(_OP, starts, max(len(target.shape), 1))
    margins = int_per_axis(_OP, "halo", halo, len(target.shape), least=0)
    stacks: Iterable[NDArray[Any]] = _stacks(patches, target, margins, len(corners))
    if not isinstance(patches, Iterator):
        stacks = list(stacks)  # All is checked before any is written.
    done = 0
    for stack in stacks:
        _write(stack, corners[done : done + len(stack)], target, margins)
        done += len(stack)
    return out


def _stacks(patches: Any, out: Any, halo: Shape, count: int) -> Iterator[NDArray[Any]]:
    """The patches as stacks in the dtype of `out`, of which there must be `count` in all."""
    rank, done = len(out.shape), 0
    is_one_stack = hasattr(patches, "shape") or not isinstance(patches, Iterable)
    for index, given in enumerate([patches] if is_one_stack else patches):
        name = "patches" if is_one_stack else f"patches[{index}]"
        stack = plain_array(_OP, name, given)
        if stack.ndim == rank and not is_one_stack:
            stack = stack[None]
        if stack.ndim != rank + 1:
            raise ArgumentError(
                f"{_OP}: '{name}' has shape {stack.shape}; as 'out' has rank {rank}, "
                f"a patch must have rank {rank}, and a stack of them rank {rank + 1}"
            )
        for axis, (length, margin) in enumerate(zip(stack.shape[1:], halo, strict=True)):
            if margin and length <= 2 * margin:
                raise ArgumentError(
                    f"{_OP}: 'halo' is {margin} on axis {axis}, which leaves none of the "
                    f"{length} cells of '{name}'"
                )
        stack, done = exact_cast(_OP, name, stack, out.dtype), done + len(stack)
        if isinstance(out, np.ndarray):
            check_out(_OP, out, Outline(out.shape, stack.dtype), [stack])
        if done > count:
            break
        yield stack
    if done != count:
        found = "more" if done > count else done
        raise ArgumentError(f"{_OP}: 'starts' has {count} rows, but there are {found} patches")


def _write(stack: NDArray[Any], starts: Starts, out: Any, halo: Shape) -> None:
    lengths = np.array(stack.shape[1:])
    starts = starts.clip(-lengths, out.shape)
    low = np.maximum(starts + halo, 0)
    counts = np.maximum(np.minimum(starts + lengths - halo, out.shape) - low, 0)
    pieces = np.zeros((len(stack), 1 + len(halo)), PIECE)
    pieces["crop"] = np.c_[: len(stack), low - starts]
    pieces["size"] = pieces["length"] = np.c_[np.ones(len(stack), int), counts]
    pieces["place"][:, 1:] = low
    pieces = pieces[counts.all(axis=1)]
    is_launched = isinstance(out, np.ndarray) and len(pieces) >= _FEWEST_LAUNCHED
    if is_launched and active_device().is_host and _tile_a_grid(starts, lengths - halo - halo):
        whole = out[None]
        target = Target(whole.shape, order_of(whole), whole.strides)
        request = (whole_box(stack.shape), "constant", zero(out.dtype), out.dtype, stack.strides)
        gather_array(Call(*request, target, pieces), stack, whole)
        return
    for crop, place, length in zip(
        *(pieces[f].tolist() for f in ("crop", "place", "length")), strict=True
    ):
        out[_cells(place, length)[1:]] = stack[_cells(crop, length)][0]


def _cells(firsts: list[int], counts: list[int]) -> tuple[slice, ...]:
    return tuple([slice(at, at + count) for at, count in zip(firsts, counts, strict=True)])


def _tile_a_grid(starts: Starts, middle: Starts) -> bool:
    """Whether the patches lie on distinct places of one grid, and so cannot overlap."""
    places, rests = np.divmod(starts - starts[0], middle)
    places = places[np.lexsort(places.T)]
    return not rests.any() and bool((places[1:] != places[:-1]).any(axis=1).all())
