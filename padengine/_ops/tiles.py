"""Tiled inference: cutting an array into tiles for a function, and collecting its results."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from os.path import realpath
from typing import Any

import numpy as np

from padengine._arguments import fits
from padengine._arguments.fits import Starts, Tiling, combinations, read_tiling
from padengine._arguments.sides import border_of, read_border
from padengine._arguments.values import chunk_of, plain_values
from padengine._arguments.widths import as_axes, as_integer, plain
from padengine._call.border import padded
from padengine._call.casts import is_float
from padengine._call.layout import Array, Outline, Region, Shape, along, check_alike
from padengine._errors import ArgumentError, ArgumentTypeError, check_function
from padengine._extras import needs_extra
from padengine._ops.batch import NewArray
from padengine._ops.canvas import BlendingCanvas, Canvas
from padengine._ops.stitch import Joiner, assignable, cells_of, without_halo
from padengine._ops.windows import window_of
from padengine._runtime.backends import short_way

_OP = "map_tiles"
_KEPT_SLABS = 3  # A window lies in two at most, and a wrapped one also reads the far end.


class TileJob:
    """The checked arguments of `map_tiles`, for a `readable` source. `sides` are mode and fill."""

    def __init__(
        self,
        source: Any,
        tile: Any,
        overlap: Any,
        halo: Any,
        sides: tuple[Any, Any],
        weights: Any,
        axes: Any,
        batch_size: Any,
    ) -> None:
        rank = len(source.shape)
        if axes is None and isinstance(plain(tile), list | tuple | range):
            axes = range(-min(len(tile), rank), 0)
        self._source, self._sides, self._axes = source, sides, as_axes(_OP, axes, rank)
        lengths = tuple(source.shape[axis] for axis in self._axes)
        if 0 in lengths:
            raise ArgumentError(f"{_OP}: 'array' has shape {source.shape}, and so no tiles")
        self._tiling = tiles, margins, _ = read_tiling(_OP, lengths, tile, halo, overlap, True)
        self._batch_size = as_integer(_OP, batch_size, "'batch_size'", least=1)
        self._weights = None if weights is None else fits.read_weights(_OP, weights, len(lengths))
        if isinstance(self._weights, np.ndarray):
            shape = self._weights.shape  # Refuse now what could suit no result, at any scale.
            for length, size, whole in zip(shape, tiles, self._tiling.windows(), strict=True):
                if not (_is_scaled(length, size) or _is_scaled(length, whole)):
                    raise ArgumentError(f"{_OP}: 'weights' has shape {shape}, which fits no tile")
        window, pairs = list(source.shape), [(0, 0)] * rank
        for axis, size, (before, after) in zip(self._axes, tiles, margins, strict=True):
            pairs[axis] = before, after + max(size - source.shape[axis], 0)
            window[axis] = before + size + after
        padded(_OP, source.shape, tuple(pairs), read_border(_OP, source, *sides))
        self._window = tuple(window)

    def run(self, function: Callable[[Array], Any], out: Any, progress: bool, new: NewArray) -> Any:
        """The outputs, in the structure of the results. `new` makes those, and the batches."""
        check_function(_OP, "function", function)
        given = {} if out is None else named_parts(out)
        targets = {key: assignable(_OP, part, is_blended=True) for key, part in given.items()}
        for a, b in itertools.combinations([self._source, *targets.values()], 2):
            if any(_share_cells(*pair) for pair in itertools.product(_stores(a), _stores(b))):
                other = "the input, which later tiles read" if a is self._source else "itself"
                raise ArgumentError(f"{_OP}: 'out' overlaps {other}")
        outputs: dict[Any, _Output] = {}
        for number, batch in enumerate(self._batches(new, progress)):
            results = named_parts(structure := function(batch))
            if results.keys() != (wanted := outputs or targets or results).keys():
                other = ("batch 0 gave " if outputs else "'out' has ") + _parts(wanted)
                raise ArgumentError(f"{_OP}: batch {number} gave {_parts(results)}, but {other}")
            for key, result in results.items():
                name = f"the result of batch {number}" + ("" if key is None else f" at {key!r}")
                if not hasattr(result, "shape") and isinstance(result, Collection | None):
                    raise ArgumentTypeError(f"{_OP}: {name} is not one array")
                stack = cells_of(_OP, name, result)
                if not number:
                    outputs[key] = _Output(self, stack, targets.get(key), new)
                outputs[key].add(name, stack, len(batch))
        if out is not None:
            return out
        return rebuilt(structure, {key: output.array for key, output in outputs.items()})

    def _batches(self, new: NewArray, progress: bool) -> Iterator[Array]:
        source, window, size = self._source, self._window, self._batch_size
        starts = fits.on_every_axis(self._tiling.starts(), self._axes, len(window))
        if type(source) is not np.ndarray:
            source = _Slabs(source, self._axes[0], window[self._axes[0]])
        reading, numbers = (border_of, _OP, *self._sides), range(0, len(starts), size)
        if progress:
            with needs_extra("progress"):
                from tqdm.auto import tqdm  # type: ignore[import-untyped]
        for first in tqdm(numbers, unit=" batches") if progress else numbers:
            own = starts[first : first + size].tolist()
            batch = new((len(own), *window), source.dtype)
            for start, slot in zip(own, batch, strict=True):
                if short_way().window(source, start, window, reading, slot) is NotImplemented:
                    window_of(_OP, source, start, window, slot, *self._sides)
            yield batch


class _Slabs:
    """A lazy array that is read in slabs across one axis, so that the tiles share each read."""

    def __init__(self, array: Any, axis: int, window: int) -> None:
        self.shape, self.dtype, self._array, self._axis = array.shape, array.dtype, array, axis
        chunk = chunk_of(array)[axis]
        self._depth = window if chunk > 2 * window else -(-window // chunk) * chunk
        self._kept: dict[int, Array] = {}

    def __getitem__(self, region: Region) -> Array:
        axis, depth, cells = self._axis, self._depth, region[self._axis]
        parts = []
        for at in range(cells.start // depth * depth, max(cells.stop, cells.start + 1), depth):
            own = slice(max(cells.start - at, 0), cells.stop - at)
            parts.append(self._slab(at)[(*region[:axis], own, *region[axis + 1 :])])
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis, dtype=self.dtype)

    def _slab(self, at: int) -> Array:
        if (slab := self._kept.pop(at, None)) is None:
            if len(self._kept) == _KEPT_SLABS:
                del self._kept[next(iter(self._kept))]
            cells = slice(at, min(at + self._depth, self.shape[self._axis]))
            slab = plain_values(_OP, "array", along(self._array, self._axis, cells))
        self._kept[at] = slab
        return slab


def _stores(array: Any) -> list[Any]:
    """The arrays that hold the cells of `array`, from inside the wrappers of xarray and Dask."""
    for name in ("_variable", "_data", "array", "_array"):
        if hasattr(inner := getattr(array, name, None), "shape") and inner is not array:
            return _stores(inner)
    layers = getattr(getattr(array, "dask", None), "layers", {})
    originals = (layer[name] for name, layer in layers.items() if name.startswith("original-"))
    return [array, *itertools.chain.from_iterable(map(_stores, originals))]


def _share_cells(a: Any, b: Any) -> bool:
    """Whether two arrays overlap in memory or in a file, however often that was opened."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        (file, root, low, high), (other, other_root, first, stop) = _mapped(a), _mapped(b)
        if file and file == other and root is not other_root:
            return low < stop and first < high
        return np.may_share_memory(a, b, max_work=100_000)  # type: ignore[arg-type]
    if hasattr(a, "store_path") and hasattr(b, "store_path"):  # Zarr's `==` may compare contents.
        top, other_top = (getattr(s, "root", getattr(s, "path", s)) for s in (a.store, b.store))
        return realpath(f"{top}/{a.path}") == realpath(f"{other_top}/{b.path}")
    return a is b or (type(a) is type(b) and hasattr(a, "regionref") and a.id == b.id)  # h5py


def _mapped(array: Array) -> tuple[str | None, Array, int, int]:
    """The file under a view of a memmap, that memmap, and the view's range of bytes in it."""
    root: Any = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    file, shift = getattr(root, "filename", None), getattr(root, "offset", 0) - root.ctypes.data
    low, high = np.lib.array_utils.byte_bounds(array)
    return file and realpath(file), root, low + shift, high + shift


def named_parts(results: Any) -> dict[Any, Any]:
    """The parts of a tuple, a list or a dict by position or key. Anything else is under `None`."""
    if isinstance(results, Mapping):
        return dict(results)
    return dict(enumerate(results)) if isinstance(results, tuple | list) else {None: results}


def rebuilt(like: Any, parts: dict[Any, Any]) -> Any:
    """The inverse of `named_parts`."""
    if hasattr(like, "_make"):
        return like._make(parts.values())
    if isinstance(like, tuple | list):
        return tuple(parts.values())
    return parts if isinstance(like, Mapping) else parts[None]


def _parts(parts: dict[Any, Any]) -> str:
    return "one array" if None in parts else f"the parts {list(parts)}"


class _Output:
    """Takes one part of each batch's results into `array`. The first `stack` sets its shape."""

    def __init__(self, job: TileJob, stack: Array, out: Any, new: NewArray) -> None:
        shape, axes, tiling, weights = job._source.shape, job._axes, job._tiling, job._weights
        self._shape, self._dtype = stack.shape[1:], stack.dtype
        given = None if out is None else tuple(out.shape)
        self._axes = _tiled_axes(self._shape, len(shape), axes, tiling, given)
        lengths = tuple(self._shape[axis] for axis in self._axes)
        whole, halos, firsts = list(self._shape), [], []
        for place, (axis, own) in enumerate(zip(axes, self._axes, strict=True)):
            sizes = shape[axis], given[own] if given and len(given) == len(whole) else None
            whole[own], halo, starts = _scaled(axis, *sizes, tiling, place, lengths[place])
            halos.append(halo)
            firsts.append(starts)
        self._halo = tuple(halos)
        self.array = new(tuple(whole), stack.dtype) if out is None else out
        if given not in (None, tuple(whole)):
            raise ArgumentError(f"{_OP}: 'out' has shape {given}; the results make {tuple(whole)}")
        middle = tuple(n - sum(halo) for n, halo in zip(lengths, halos, strict=True))
        arguments = _OP, self.array, self._axes, combinations(firsts), middle
        self._joiner, self._left = Joiner(), math.prod(map(len, firsts))
        if weights is not None and is_float(stack.dtype):
            weights = fits.weights_of_middle(_OP, weights, lengths, self._halo)
            self._canvas: Canvas = BlendingCanvas(*arguments, weights)
        else:
            cuts = list(map(_cuts, firsts, middle))
            low, high = [own[:-1] for own in cuts], [own[1:] for own in cuts]
            self._canvas = Canvas(*arguments, (combinations(low), combinations(high)))

    def add(self, name: str, stack: Array, count: int) -> None:
        """Take the result, called `name`, for the next `count` tiles."""
        wanted = Outline((count, *self._shape), self._dtype)
        check_alike(f"{_OP}: for its {count} tiles, {name}", stack, wanted)
        self._left -= count
        ready = self._joiner.add(name, stack)
        for first, joined in ready if self._left else ready + self._joiner.rest():
            self._canvas.add(first, without_halo(joined, self._axes, self._halo))


def _is_scaled(length: int, window: int) -> bool:
    """Whether one is a whole multiple of the other."""
    return length > 0 and not max(length, window) % min(length, window)


def _tiled_axes(result: Shape, rank: int, axes: Shape, tiling: Tiling, out: Shape | None) -> Shape:
    """Where `axes` are in a tile's result. With another rank, they stay the last or the first.

    A few channels can pass for an axis that was scaled down. Then only the shape of `out` tells.
    """
    growth, windows, count = len(result) - rank, tiling.windows(), len(axes)
    choices = [axes] if not growth or max(axes) < count else []
    if min(axes) == rank - count:
        choices.insert(0, tuple(axis + growth for axis in axes))
    ends = [tuple(at + sorted(axes).index(a) for a in axes) for at in (len(result) - count, 0)]
    oddness = {}  # for each place that fits: no scale is likeliest, then one scale for all axes
    for own in choices + ends if len(result) >= count else ():
        lengths = list(zip((result[axis] for axis in own), tiling.tile, windows, strict=True))
        if all(n == tile or _is_scaled(n, window) for n, tile, window in lengths):
            if out and all(out[a : a + 1] == (n,) for a, n in enumerate(result) if a not in own):
                return own
            scales = {1 if n == tile else n / window for n, tile, window in lengths}
            oddness[own] = len(scales), scales != {1}, own not in choices
    gave = f"{_OP}: batch 0 gave tiles of shape {result}"
    if not (fitting := [own for own in choices if own in oddness]):
        raise ArgumentError(
            f"{gave}. On axes {axes} they must have the window's lengths {windows}, "
            f"those times or over a whole number, or the tile's {tiling.tile}"
        )
    for own, odd in oddness.items():
        if own != fitting[0] and odd <= oddness[fitting[0]]:
            raise ArgumentError(f"{gave}, tiled on axes {fitting[0]} or {own}; give 'out' to tell")
    return fitting[0]


def _scaled(
    axis: int, size: int, out_size: int | None, tiling: Tiling, place: int, length: int
) -> tuple[int, tuple[int, int], Starts]:
    """The output's size, the halo and the tiles' places on one axis, for results of `length`."""
    tile, (before, after), firsts = tiling.tile[place], tiling.halo[place], tiling.firsts[place]
    common = math.gcd(length, window := before + tile + after)
    up, down = length // common, window // common
    may_be_scaled = up == 1 < down and not math.gcd(tile, before, after) % down
    if length == tile and may_be_scaled and out_size is None:
        doubt = f"drops the halo on axis {axis}, or makes that axis {down} times shorter"
        raise ArgumentError(f"{_OP}: 'function' either {doubt}; give 'out', or another 'halo'")
    if length == tile and (not may_be_scaled or out_size == size):
        return size, (0, 0), firsts
    if size % down or before % down or after % down or (firsts % down).any():
        remedy = f"'tile', 'overlap' and 'halo' must be multiples of {down}"
        remedy = f"pad the array to a multiple of {down}" if size % down else remedy
        raise ArgumentError(f"{_OP}: 'function' makes axis {axis} {down} times shorter; {remedy}")
    return size * up // down, (before * up // down, after * up // down), firsts * up // down


def _cuts(firsts: Starts, length: int) -> Starts:
    """The ends of the cells that lie nearer to each tile's centre than to another's."""
    return np.r_[0, (firsts[:-1] + firsts[1:] + length + 1) // 2, firsts[-1] + length]  # type: ignore[no-any-return]
