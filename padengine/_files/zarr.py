"""Zarr arrays, as Dask tasks that each read, pad and write one tile of whole chunks.

No task waits for another and no two write one chunk. Memory therefore does not grow with the
array, nothing needs a lock, and a task that dies with its worker can simply run again.
"""

import errno
import math
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._call.border import Padding
from padengine._call.layout import Region, Shape, tiles
from padengine._call.pieces import padding_over
from padengine._codecs import doubtful_codecs
from padengine._errors import ArgumentError, OutOfMemoryError, PadEngineError
from padengine._extras import needs_extra
from padengine._files import tile_sizes
from padengine._files.destination import Staged, is_zarr_array
from padengine._files.maps.access import reading
from padengine._files.request import FileJob, Progress

with needs_extra("zarr"):
    import dask.threaded
    import zarr
    from dask.callbacks import Callback
    from dask.system import CPU_COUNT
    from dask.task_spec import Task

    from padengine._files import zarr_attributes, zarr_metadata
    from padengine.dask._chunk import Window
    from padengine.dask._pad import MOST_CHUNKS

# Each thread holds a few tiles, so this bounds the memory.
_MOST_THREADS = 4
_TASKS_AT_ONCE = 4096
_MOST_LISTED = 12
# Borders compress well, so only a result far beyond the disk or the source must be a mistake.
_BEST_COMPRESSION = 100
_LARGE_SOURCE_BYTES = 2**37


@dataclass(slots=True, eq=False)
class _TileWriter:
    """The task that reads, pads and writes one tile, and returns its size in bytes.

    It holds paths, not open arrays. A worker that cannot see the files then fails, where an open
    array would silently read as its fill value.
    """

    source: Path
    target: Path
    padding: Padding
    backend: str | None
    doubtful_codecs: list[str]
    is_stopped: bool = False

    def __call__(self, region: Region) -> int:
        source = zarr.open_array(self.source, mode="r")
        part = padding_over(self.padding, region)
        axes = tuple(map(reading, part.box, part.modes))
        window = Window(axes, source.dtype, part.fills, self.backend)
        try:
            tile = window(*[source] * math.prod(len(axis.parts) for axis in axes))
        except PadEngineError:
            raise
        except Exception as error:  # Each codec has errors of its own.
            raise ArgumentError(f"cannot read a chunk of {self.source}: {error}") from error
        # With no fill value, a chunk that is left out has no defined contents.
        self._write(tile, region, with_empty_chunks=source.fill_value is None)
        return tile.nbytes

    def _write(self, tile: NDArray[Any], region: Region, with_empty_chunks: bool) -> None:
        if not self.target.is_dir():
            raise ArgumentError(f"a worker cannot see {self.target}; it needs the same files")
        opened = zarr.open_array(self.target, mode="r+")
        config: Any = {"write_empty_chunks": with_empty_chunks}
        metadata: Any = opened.metadata
        target = zarr.Array(zarr.AsyncArray(metadata, opened.store_path, config))
        # One chunk a call: when a write of many fails, Zarr goes on with the rest in the
        # background, and they would bring the staging folder back after the clean-up.
        for cells in tiles(tile.shape, target.shards or target.chunks):
            if self.is_stopped:
                return
            place = tuple(
                slice(whole.start + part.start, whole.start + part.stop)
                for whole, part in zip(region, cells, strict=True)
            )
            with np.errstate(all="ignore"):  # A cast that fails in a filter is reported below.
                target[place] = tile[cells]
                if self.doubtful_codecs and not _is_same(target[place], tile[cells]):
                    raise ArgumentError(
                        f"the codec {' or '.join(self.doubtful_codecs)} of {self.source} would "
                        "change the padded values; choose a --value that the filters and "
                        "compressors can store, or save the array with lossless ones first"
                    )


def _is_same(stored: Any, values: NDArray[Any]) -> bool:
    """Whether `stored` equals `values`, with any NaN or NaT equal to any other."""
    if values.dtype.names:
        return bool(np.asarray(stored).tobytes() == values.tobytes())
    return np.array_equal(stored, values, equal_nan=values.dtype.kind in "fcmM")


def pad_file(job: FileJob, staged: Staged) -> None:
    """Write the padded array. Metadata is copied, with a new shape and attributes."""
    source, request = job.source, job.request
    array = _open(source)
    padding = request.resolve(array.shape, array.dtype)
    shape, itemsize = tuple(span.length for span in padding.box), array.dtype.itemsize
    total = math.prod(shape) * itemsize
    _check_room(staged.path, total, math.prod(array.shape) * itemsize)
    tile = tile_sizes.of_whole_chunks(shape, _file_shape(array, source), itemsize)
    if math.prod(-(-n // step) for n, step in zip(shape, tile, strict=True)) > MOST_CHUNKS:
        raise OutOfMemoryError(f"a result of shape {shape} needs over {MOST_CHUNKS:,} tasks")
    attributes = zarr_attributes.after_pad(array, source, request.pairs(array.shape), request.strip)
    documents = zarr_metadata.documents(source, array.metadata.zarr_format, shape, attributes)
    zarr_metadata.write(documents, staged, job.destination)
    own = documents.get("zarr.json") or documents[".zarray"]
    doubtful = doubtful_codecs(own.get("codecs") or [*(own["filters"] or ()), own["compressor"]])
    write = _TileWriter(source.resolve(), staged.path, padding, request.backend, doubtful)
    regions = tiles(shape, tile)
    batches = iter(lambda: list(islice(regions, _TASKS_AT_ONCE)), [])
    if request.scheduler:
        _run_on_cluster(request.scheduler, write, batches, job.progress, total)
    else:
        _run_on_threads(write, batches, job.progress, total)


def _check_room(target: Path, total: int, source_bytes: int) -> None:
    free = shutil.disk_usage(target.parent).free
    if total - source_bytes > _BEST_COMPRESSION * min(free, max(source_bytes, _LARGE_SOURCE_BYTES)):
        raise OSError(
            errno.ENOSPC,
            f"the result would hold {total:,} bytes, from a source of {source_bytes:,}, "
            f"and {free:,} are free",
        )


def _file_shape(array: Any, source: Path) -> Shape:
    """The shape of what one file holds: a shard, or else a chunk."""
    try:
        shape = tuple(array.shards or array.chunks)
    except (NotImplementedError, AttributeError):
        raise ArgumentError(f"{source} has chunks of differing sizes; rechunk it first") from None
    if not all(shape):
        raise ArgumentError(f"{source} has chunks of shape {shape}, which hold nothing")
    return shape


def _run_on_threads(
    write: _TileWriter, batches: Iterator[list[Region]], progress: Progress, total: int
) -> None:
    # Leaving the pool waits for running tasks, which would otherwise write after the clean-up.
    with (
        ThreadPoolExecutor(min(CPU_COUNT, _MOST_THREADS)) as pool,
        Callback(posttask=lambda key, nbytes, *state: progress(nbytes, total)),
    ):
        try:
            for regions in batches:
                graph = {("pad", i): Task(("pad", i), write, r) for i, r in enumerate(regions)}
                dask.threaded.get(graph, list(graph), pool=pool)
        finally:
            write.is_stopped = True


def _run_on_cluster(
    address: str,
    write: _TileWriter,
    batches: Iterator[list[Region]],
    progress: Progress,
    total: int,
) -> None:
    with needs_extra("zarr"):
        from distributed import Client, KilledWorker, as_completed

    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"--scheduler: cannot connect to {address}: {error}") from None
    with client:
        try:
            for regions in batches:
                futures = client.map(write, regions, key="pad-tile", pure=False)
                for future in as_completed(futures, loop=client.loop):
                    progress(future.result(), total)
        except (KilledWorker, CancelledError, ImportError) as error:
            raise PadEngineError(f"the cluster at {address} did not finish: {error}") from error


def _open(source: Path) -> Any:
    try:
        node = zarr.open(source, mode="r")
    except Exception as error:  # Broken JSON, an unknown codec, or no metadata at all.
        raise ArgumentError(f"{source} is not a readable Zarr array: {error}") from error
    if isinstance(node, zarr.Group):
        names = list(islice(_arrays_in(source), _MOST_LISTED + 1))
        if not names:
            raise ArgumentError(f"{source} is a Zarr group that holds no array")
        listed = ", ".join(names[:_MOST_LISTED]) + " and more" * (len(names) > _MOST_LISTED)
        raise ArgumentError(
            f"{source} is a Zarr group that holds {listed}; "
            f"name one of those arrays, such as {source / names[0]}"
        )
    return node


def _arrays_in(group: Path) -> Iterator[str]:
    """The path of each array, at any depth: OME-Zarr nests its wells, series and labels."""
    for folder, children, _ in os.walk(group):
        children.sort()
        if is_zarr_array(Path(folder)):
            children.clear()
            yield Path(folder).relative_to(group).as_posix()
