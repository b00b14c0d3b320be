"""Cutting an array into overlapping tiles, and putting the results together again."""

from __future__ import annotations  # or `help` would spell out each alias

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import gather_array
from padengine._planning.box import Pairs, whole_box
from padengine._planning.call import PIECE, Target, call_of, check_addressable
from padengine._planning.layout import Outline, Shape, order_of
from padengine._planning.paddings import as_axes, as_shape, int_per_axis, pair_or_int_per_axis
from padengine._planning.sides import among_zeros
from padengine._planning.values import exact_cast, plain_array
from padengine._runtime.backends import active_device
from padengine.numpy._blend import Blender
from padengine.numpy._out import check_out
from padengine.numpy._windows import Starts, as_starts, on_every_axis

Out = TypeVar("Out")
Halo = Sequence[int | Sequence[int]] | int
_OP = "stitch"
_FEWEST_LAUNCHED = 32  # With fewer patches, a Python loop is faster than planning a launch.


def tile_starts(
    shape: Sequence[int],
    tile: Sequence[int] | int,
    halo: Halo = 0,
    *,
    overlap: Sequence[int] | int = 0,
) -> NDArray[np.int64]:
    """The starts of the windows whose middles, of size `tile`, cover `shape`.

    A window is its middle with a `halo` on each side; an axis's may be a (before, after) pair.
    Neighbouring middles share `overlap` cells.

    >>> tile_starts((4, 5), (4, 3), halo=1).tolist()
    [[-1, -1], [-1, 2]]
    >>> tile_starts([8], 4, halo=[(3, 0)], overlap=2).tolist()
    [[-3], [-1], [1]]
    """
    op = "tile_starts"
    lengths = as_shape(op, shape)
    tiles = int_per_axis(op, "tile", tile, len(lengths), least=1)
    margins = pair_or_int_per_axis(op, "halo", halo, len(lengths))
    shared = int_per_axis(op, "overlap", overlap, len(lengths), least=0)
    if not lengths or max(*lengths, *tiles, *map(max, margins)) >= 2**62:
        raise ArgumentError(f"{op}: 'shape' needs an axis, and all lengths must be under 2**62")
    counts, steps = [], []
    for axis, (length, size, both) in enumerate(zip(lengths, tiles, shared, strict=True)):
        if both >= size:
            raise ArgumentError(
                f"{op}: 'overlap' is {both} on axis {axis}; it must be less than 'tile', {size}"
            )
        steps.append(size - both)
        counts.append(max(-(-(length - both) // steps[-1]), min(length, 1)))
    check_addressable((*counts, len(counts)), 8)
    places = np.indices(counts, np.int64).reshape(len(counts), -1).T
    return np.ascontiguousarray(places * steps - [before for before, _ in margins])


def stitch(
    patches: ArrayLike | Iterable[ArrayLike],
    starts: ArrayLike,
    out: Out,
    halo: Halo = 0,
    *,
    weights: Literal["mean", "hann", "gaussian"] | ArrayLike | None = None,
    axes: Sequence[int] | int | None = None,
) -> Out:
    """Write each patch, less its `halo`, at its place in `out`, and return `out`.

    What hangs over is dropped, and where patches overlap, the later one wins. `starts`, `halo` and
    `weights` apply to `axes`; the other axes are taken whole, so 3 channels may go into a model and
    14 classes come out. `halo` is an int, or for each axis an int or a (before, after) pair.

    `patches` is a stack, or a list or iterator of patches or of stacks. An iterator is checked as
    it is written, and the others before. `out` is an array, a memmap, a torch tensor on the CPU, or
    a Zarr or h5py array, whose dtype must hold the patches. The work is done on the host.

    With `weights`, each covered cell of a float `out` becomes the weighted mean of its patches,
    whatever it held. So give one call all the `starts`, and the batches as an iterator. The patches
    must have one shape. Along each axis of a patch less its halo, the weights are:

    `"mean"`
        All alike.
    `"hann"`
        `sin(pi * (i + 0.5) / n) ** 2`, which is never 0.
    `"gaussian"`
        A bell whose sigma is an eighth of the length.
    an array
        Finite and not negative, in the shape of a patch, with or without its halo. Where all of a
        cell's weights are 0, its patches count alike.

    >>> x, starts = np.arange(5), tile_starts([5], 2, halo=1)
    >>> stitch(10 * pe.numpy.windows(x, starts, 4), starts, np.empty_like(x), halo=1)
    array([ 0, 10, 20, 30, 40])
    >>> stitch([[1, 1], [3, 3]], [0, 1], np.empty(3), weights="mean")
    array([1., 2., 3.])
    """
    target = _assignable(out, weights is not None)
    rank = max(len(target.shape), 1)
    named = as_axes(_OP, axes, rank)
    corners = on_every_axis(as_starts(_OP, starts, len(named)), named, rank)
    own = dict(zip(named, pair_or_int_per_axis(_OP, "halo", halo, len(named)), strict=True))
    margins = tuple(own.get(axis, (0, 0)) for axis in range(rank))
    blender = None if weights is None else Blender(target, corners, margins, named, weights)

    def check(name: str, shape: Shape) -> None:
        _check_lengths(name, shape, target.shape, own)
        if blender:
            blender.check(name, shape)

    stacks: Iterable[NDArray[Any]] = _stacks(patches, target, len(corners), check)
    if not isinstance(patches, Iterator):
        stacks = list(stacks)  # All is checked before any is written.
    done = 0
    for stack in stacks:
        if blender:
            blender.add(stack, done)
        else:
            _write(stack, corners[done : done + len(stack)], target, margins)
        done += len(stack)
    return out


def _assignable(out: Any, is_blended: bool) -> Any:
    """`out` as a plain array on the same memory, unless it is lazy."""
    if all(hasattr(out, name) for name in ("__setitem__", "shape", "dtype")):
        if isinstance(out.dtype, np.dtype) and not isinstance(out, np.ndarray):
            return out
        view = plain_array(_OP, "out", out)
        steps = zip(view.shape, view.strides, strict=True)
        if is_blended and view.size and any(size > 1 and not stride for size, stride in steps):
            raise ArgumentError(f"{_OP}: 'out' is broadcast; each cell needs memory of its own")
        # If `asarray` copies, writes would not reach `out`. Converting twice detects that.
        if not view.size or np.may_share_memory(view, np.asarray(out)):
            return view
    raise ArgumentTypeError(
        f"{_OP}: 'out' is a {type(out).__name__}; it must be an array that can be assigned to"
    )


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
            raise ArgumentError(
                f"{_OP}: 'halo' is {widths} on axis {axis}, "
                f"which leaves none of the {length} cells of '{name}'"
            )


def _stacks(
    patches: Any, out: Any, count: int, check: Callable[[str, Shape], None]
) -> Iterator[NDArray[Any]]:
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
        check(name, stack.shape[1:])
        stack, done = exact_cast(_OP, name, stack, out.dtype), done + len(stack)
        if isinstance(out, np.ndarray):
            check_out(_OP, out, Outline(out.shape, stack.dtype), [stack])
        if done > count:
            break
        yield stack
    if done != count:
        found = "more" if done > count else done
        raise ArgumentError(f"{_OP}: 'starts' has {count} rows, but there are {found} patches")


def _write(stack: NDArray[Any], starts: Starts, out: Any, halo: Pairs) -> None:
    lengths, (before, after) = np.array(stack.shape[1:]), np.array(halo).T
    starts = starts.clip(-lengths, out.shape)
    low = np.maximum(starts + before, 0)
    counts = np.maximum(np.minimum(starts + lengths - after, out.shape) - low, 0)
    pieces = np.zeros((len(stack), 1 + len(halo)), PIECE)
    pieces["crop"] = np.c_[: len(stack), low - starts]
    pieces["size"] = pieces["length"] = np.c_[np.ones(len(stack), int), counts]
    pieces["place"][:, 1:] = low
    pieces = pieces[counts.all(axis=1)]
    is_launched = isinstance(out, np.ndarray) and len(pieces) >= _FEWEST_LAUNCHED
    if is_launched and active_device().is_host and _tile_a_grid(starts, lengths - before - after):
        whole = out[None]
        target = Target(whole.shape, order_of(whole), whole.strides)
        padding = among_zeros(whole_box(stack.shape), out.dtype)
        gather_array(call_of(padding, stack, target, pieces), stack, whole)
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
