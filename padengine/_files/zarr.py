"""Zarr arrays, as tasks that each read, pad and write one tile of whole chunks.

No task waits for another and no two write one chunk. Memory therefore does not grow with the
array, nothing needs a lock, and a task that dies with its worker can simply run again.
"""

import base64
import errno
import json
import math
import os
import shutil
import struct
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine import ArgumentError, OutOfMemoryError, PadEngineError, use_backend
from padengine import _places as places
from padengine._call.layout import tiles
from padengine._codecs import doubtful_codecs
from padengine._extras import needs_extra
from padengine._files.destination import Staged, is_zarr_array
from padengine._files.job import Fate, FileJob, Padding, Pairs, Region, notify

with needs_extra("zarr"):
    import zarr
    from dask.system import CPU_COUNT

# Each thread holds a few tiles, so this bounds the memory.
_MOST_THREADS = 4
_TASKS_AT_ONCE, _MOST_TASKS = 4096, 2**25
_MOST_LISTED = 12
# Borders compress well, so only a result far beyond the disk or the source must be a mistake.
_BEST_COMPRESSION = 100
_LARGE_SOURCE_BYTES = 2**37
_SHAPES = {"spatial:shape", "proj:shape"}
_PLACES = places.ATTRIBUTES.keys() - _SHAPES
_CRS = ("spatial:", "proj:", "zarr_conventions", "crs", "spatial_ref")
_OME = "coordinateTransformations"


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
        try:
            with use_backend(self.backend) if self.backend else nullcontext():
                tile = self.padding.of(source.__getitem__, region)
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
            parts = zip(region, cells, strict=True)
            place = tuple(slice(at.start + part.start, at.start + part.stop) for at, part in parts)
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
    padding = request.of_array(array.shape, array.dtype)
    if request.value is None and request.has_fill:
        padding = padding._replace(value=_missing_value(array))
    shape, itemsize = padding.shape, array.dtype.itemsize
    total = math.prod(shape) * itemsize
    old, free = math.prod(array.shape) * itemsize, shutil.disk_usage(staged.path.parent).free
    if total - old > _BEST_COMPRESSION * min(free, max(old, _LARGE_SOURCE_BYTES)):
        sizes = f"the result would hold {total:,} bytes, from a source of {old:,}"
        raise OSError(errno.ENOSPC, f"{sizes}, and {free:,} are free")
    tile = padding.tile_of(array.shards or array.chunks)
    if math.prod(-(-n // step) for n, step in zip(shape, tile, strict=True)) > _MOST_TASKS:
        raise OutOfMemoryError(f"a result of shape {shape} needs over {_MOST_TASKS:,} tasks")
    own = _create(job, staged, array, padding)
    doubtful = doubtful_codecs(own.get("codecs") or [*(own["filters"] or ()), own["compressor"]])
    write = _TileWriter(source.resolve(), staged.path, padding, request.backend, doubtful)
    regions = tiles(shape, tile)
    threads = ThreadPoolExecutor(min(CPU_COUNT, _MOST_THREADS))
    with _cluster(request.scheduler) if request.scheduler else threads as workers:
        try:
            while batch := list(islice(regions, _TASKS_AT_ONCE)):
                for size in workers.map(write, batch):
                    job.progress(size, total)
        finally:
            write.is_stopped = True
            threads.shutdown(cancel_futures=True)  # No task may write after the clean-up.


def _missing_value(array: Any) -> Any:
    """The stored value that xarray reads as missing, or `None` if the array declares none."""
    is_xarrays_fill = "_ARRAY_DIMENSIONS" in array.attrs and array.metadata.zarr_format == 2
    value = array.fill_value if is_xarrays_fill else None
    value = array.attrs.get("_FillValue", value)
    value = array.attrs.get("missing_value") if value is None else value
    if array.dtype.kind not in "iuf":
        return None
    if isinstance(value, str):  # xarray writes a double in base 64, since JSON has no NaN.
        with suppress(ValueError, struct.error):
            return struct.unpack("<d", base64.b64decode(value, validate=True))[0]
        raise ArgumentError(f"the missing value {value!r} is no number; give a --value")
    return value[0] if isinstance(value, list) and value else value


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    with needs_extra("zarr"):
        from distributed import Client, KilledWorker

    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"--scheduler: cannot connect to {address}: {error}") from None
    with client:
        try:
            yield client.get_executor(pure=False)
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
    try:
        chunks = node.shards or node.chunks
    except (NotImplementedError, AttributeError):
        raise ArgumentError(f"{source} has chunks of differing sizes; rechunk it first") from None
    if not all(chunks):
        raise ArgumentError(f"{source} has chunks of shape {chunks}, which hold nothing")
    return node


def _arrays_in(group: Path) -> Iterator[str]:
    """The path of each array, at any depth: OME-Zarr nests its wells, series and labels."""
    for folder, children, _ in os.walk(group):
        children.sort()
        if is_zarr_array(Path(folder)):
            children.clear()
            yield Path(folder).relative_to(group).as_posix()


def _create(job: FileJob, staged: Staged, array: Any, padding: Padding) -> Any:
    """Create the result with no chunks, and return its JSON.

    Editing the source's JSON keeps fields that Zarr's API hides.
    """
    attributes = _attributes(array, job.source, padding.pairs, job.request.strip)
    main = "zarr.json" if array.metadata.zarr_format == 3 else ".zarray"
    new = {main: json.loads((job.source / main).read_bytes()) | {"shape": padding.shape}}
    if main == "zarr.json":
        new[main]["attributes"] = attributes
    else:
        new[".zattrs"] = attributes
    staged.path.mkdir()
    for name, document in new.items():
        (staged.path / name).write_text(json.dumps(document, indent=2))
    _consolidate(new, staged, job.destination)
    return new[main]


def _consolidate(new: dict[str, Any], staged: Staged, destination: Path) -> None:
    """Bring the copies that the destination's groups keep of its `new` JSON files up to date."""
    for folder, _ in _groups_above(destination := destination.resolve()):
        key = destination.relative_to(folder).as_posix()
        parent = key.rpartition("/")[0]
        for path in filter(Path.is_file, (folder / "zarr.json", folder / ".zmetadata")):
            group = json.loads(path.read_bytes())
            if path.name == ".zmetadata":
                entries, group_key = group["metadata"], f"{parent}/.zgroup"
                names = {f"{key}/{name}": name for name in (".zarray", ".zattrs")}
            elif group.get("consolidated_metadata"):
                entries, group_key = group["consolidated_metadata"]["metadata"], parent
                names = {key: "zarr.json"}
            else:
                continue
            for entry, name in names.items():
                entries.pop(entry, None)
                if name in new and (not parent or group_key in entries):
                    entries[entry] = new[name]
            staged.add(path, json.dumps(group, indent=2).encode())


def _attributes(array: Any, source: Path, pairs: Pairs, strip: bool) -> dict[str, Any]:
    """The attributes of `array`, which lies at `source`, once it is padded by `pairs`."""
    own = dict(array.attrs)
    if strip:
        return {key: value for key, value in own.items() if key == "_ARRAY_DIMENSIONS"}
    names = getattr(array.metadata, "dimension_names", None) or own.get("_ARRAY_DIMENSIONS") or ()
    fields = _inherited(source.resolve(), names, own) | own
    for key in places.summaries(fields) if any(map(any, pairs)) else ():
        notify(Fate.DROPPED, "the stored statistics and extents")
        del fields[key]
    words = [{name} for name in names] if len(names) == array.ndim else [set()] * array.ndim
    axes = places.grid_axes(words, array.shape, fields)
    if len(axes) > 1:
        widths = [(*pairs, (0, 0))[axis] for axis in axes]  # An absent axis is one cell.
        lengths = [(*array.shape, 1)[a] + sum(w) for a, w in zip(axes, widths, strict=True)]
        change = places.Change(lengths[-2], lengths[-1], *widths[-2], *widths[-1])
        new = places.moved(fields, change)
        if any(map(any, widths[:-2])):  # `moved` knows only rows and columns.
            new |= dict.fromkeys(fields.keys() & _PLACES)
            new |= dict.fromkeys(fields.keys() & _SHAPES, lengths)
        if lost := sorted(key for key, value in new.items() if value is None):
            raise ArgumentError(
                f"the attribute {lost[-1]} of {source} cannot follow this pad; "
                "pass --strip to write the cells with no attributes"
            )
        fields |= new
    if _OME in fields:
        fields[_OME] = _translated(fields[_OME], [before for before, _ in pairs])
    return fields


def _translated(steps: list[dict[str, Any]], added: list[int]) -> list[dict[str, Any]]:
    """OME-Zarr's scale and translation, for an array with `added` cells before each axis."""
    scale, shift = [1.0] * len(added), [-float(count) for count in added]
    for step in steps:
        if step.get("type") not in step.keys() & {"scale", "translation"}:
            raise ArgumentError(f"{_OME} has a step that cannot follow a pad: {step}; try --strip")
        for axis, number in enumerate(step[step["type"]]):
            factor, term = (number, 0) if step["type"] == "scale" else (1, number)
            scale[axis], shift[axis] = scale[axis] * factor, shift[axis] * factor + term
    return [{"type": "scale", "scale": scale}, {"type": "translation", "translation": shift}]


def _inherited(source: Path, names: Any, own: dict[str, Any]) -> dict[str, Any]:
    """The georeferencing that the array at `source` takes from elsewhere in its store.

    The result needs its own copy, since the store's does not describe it after the pad.
    """
    fields: dict[str, Any] = {}
    for folder, attrs in reversed([*_groups_above(source)]):
        level = source.relative_to(folder)
        attrs = attrs | attrs["ome"] if isinstance(attrs.get("ome"), dict) else attrs
        fields |= attrs | _of_level(attrs.get("multiscales"), level)
    if isinstance(mapping := own.get("grid_mapping"), str):  # CF's variable beside the array.
        with suppress(OSError, ValueError):
            fields |= zarr.open_array(source.parent / mapping, mode="r").attrs
    stated = {*(fields | own).get("spatial:dimensions", ())}
    if fields.keys().isdisjoint({*_PLACES, _OME}) or (names and not stated <= {*names}):
        return {}
    is_place = {*places.ATTRIBUTES, _OME, "axes"}.__contains__
    return {key: value for key, value in fields.items() if is_place(key) or key.startswith(_CRS)}


def _of_level(multiscales: Any, level: Path) -> dict[str, Any]:
    """What a group's `multiscales` state of the array at the path `level` inside it."""
    if isinstance(multiscales, dict):  # GeoZarr's.
        for entry in multiscales.get("layout", ()):
            path = entry.get("asset") or entry.get("group") or entry.get("id", "")
            if level.is_relative_to(path):
                return {key: value for key, value in entry.items() if key.startswith(_CRS)}
    for image in multiscales if isinstance(multiscales, list) else ():  # OME-Zarr's.
        for entry in image.get("datasets", ()):
            if Path(entry["path"]) == level and _OME in entry:
                return {_OME: entry[_OME] + image.get(_OME, []), "axes": image.get("axes")}
    return {}


def _groups_above(path: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The folder and the attributes of each group that holds `path`, from the nearest outwards."""
    for folder in path.parents:
        if (folder / "zarr.json").is_file():
            yield folder, json.loads((folder / "zarr.json").read_bytes()).get("attributes") or {}
        elif (folder / ".zgroup").is_file():
            attrs = folder / ".zattrs"
            yield folder, json.loads(attrs.read_bytes()) if attrs.is_file() else {}
        else:
            return
