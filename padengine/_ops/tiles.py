"""Tiled inference: cutting an array into tiles for a function, and collecting its results."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._arguments.lazy import chunk_of
from padengine._arguments.sides import border_of, read_border
from padengine._arguments.starts import on_every_axis, read_tiling
from padengine._arguments.values import plain_values
from padengine._arguments.widths import as_axes, as_integer
from padengine._call.border import padded
from padengine._call.layout import Region
from padengine._errors import ArgumentError, check_function
from padengine._extras import needs_extra
from padengine._ops.arrays import check_out
from padengine._ops.batch import NewArray
from padengine._ops.blending import read_weights
from padengine._ops.stitch import assignable, cells_of
from padengine._ops.tile_output import TileOutput, check_weights
from padengine._ops.windows import window_of
from padengine._runtime.backends import short_way

Array = NDArray[Any]
OP = "map_tiles"
_KEPT_SLABS = 3  # A window lies in two at most, and a wrapped one also reads the far end.


class TileJob:
    """The checked arguments of `map_tiles`, for a source that is `readable`."""

    def __init__(
        self,
        source: Any,
        tile: Any,
        overlap: Any,
        halo: Any,
        mode: Any,
        value: Any,
        weights: Any,
        axes: Any,
        batch_size: Any,
    ) -> None:
        rank = len(source.shape)
        if axes is None and np.ndim(tile):
            axes = range(-min(len(tile), rank), 0)
        self._source, self._sides, self._axes = source, (mode, value), as_axes(OP, axes, rank)
        lengths = tuple(source.shape[axis] for axis in self._axes)
        if 0 in lengths:
            raise ArgumentError(f"{OP}: 'array' has shape {source.shape}, and so no tiles")
        self._tiling = tiles, margins, _ = read_tiling(OP, lengths, tile, halo, overlap, True)
        self._batch_size = as_integer(OP, batch_size, "'batch_size'", least=1)
        self._weights = None if weights is None else read_weights(OP, weights, len(lengths))
        if isinstance(self._weights, np.ndarray):
            check_weights(self._weights.shape, self._tiling)
        window, pairs = list(source.shape), [(0, 0)] * rank
        for axis, size, (before, after) in zip(self._axes, tiles, margins, strict=True):
            pairs[axis] = before, after + max(size - source.shape[axis], 0)
            window[axis] = before + size + after
        padded(OP, source.shape, tuple(pairs), read_border(OP, source, mode, value))
        self._window = tuple(window)

    def run(self, function: Callable[[Array], Any], out: Any, progress: bool, new: NewArray) -> Any:
        """The outputs, in the structure of the results. `new` makes those, and the batches."""
        check_function(OP, "function", function)
        given = {} if out is None else named_parts(out)
        targets = {key: self._target(part) for key, part in given.items()}
        outputs: dict[Any, TileOutput] = {}
        for number, batch in enumerate(self._batches(new, progress)):
            results = named_parts(structure := function(batch))
            if results.keys() != (outputs or targets or results).keys():
                wanted = "batch 0 gave" if outputs else "'out' has"
                raise ArgumentError(
                    f"{OP}: batch {number} gave {_parts(results)}, "
                    f"but {wanted} {_parts(outputs or targets)}"
                )
            for key, result in results.items():
                name = f"the result of batch {number}" + ("" if key is None else f" at {key!r}")
                stack = cells_of(OP, name, result)
                if not number:
                    place = self._source.shape, self._axes, self._tiling
                    outputs[key] = TileOutput(stack, *place, self._weights, targets.get(key), new)
                outputs[key].add(name, stack, len(batch))
        if out is not None:
            return out
        return rebuilt(structure, {key: output.array for key, output in outputs.items()})

    def _target(self, out: Any) -> Any:
        target = assignable(OP, out, is_blended=True)
        if isinstance(target, np.ndarray) and isinstance(self._source, np.ndarray):
            check_out(OP, target, target, [self._source])
        elif _is_same_store(target, self._source):
            raise ArgumentError(f"{OP}: 'out' is the input, whose cells later tiles would read")
        return target

    def _batches(self, new: NewArray, progress: bool) -> Iterator[Array]:
        source, window, size = self._source, self._window, self._batch_size
        starts = on_every_axis(self._tiling.starts(), self._axes, len(window))
        if type(source) is not np.ndarray:
            source = _Slabs(source, self._axes[0], window[self._axes[0]])
        reading, numbers = (border_of, OP, *self._sides), range(0, len(starts), size)
        if progress:
            with needs_extra("progress"):
                from tqdm.auto import tqdm  # type: ignore[import-untyped]
        for first in tqdm(numbers, unit=" batches") if progress else numbers:
            own = starts[first : first + size].tolist()
            batch = new((len(own), *window), source.dtype)
            for start, slot in zip(own, batch, strict=True):
                if short_way().window(source, start, window, reading, slot) is NotImplemented:
                    window_of(OP, source, start, window, slot, *self._sides)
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
            slab = plain_values(OP, "array", self._array[(slice(None),) * self._axis + (cells,)])
        self._kept[at] = slab
        return slab


def _is_same_store(a: Any, b: Any) -> bool:
    """Whether two lazy arrays are one. Zarr's have a `store_path`, and h5py's an `id`."""
    names = [name for name in ("store_path", "id") if hasattr(a, name) and hasattr(b, name)]
    return a is b or any(getattr(a, name) == getattr(b, name) for name in names)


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
