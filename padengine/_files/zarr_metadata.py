"""A padded Zarr array's JSON, with the place that it or a group above it states."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import zarr

from padengine import ArgumentError
from padengine import _places as places
from padengine._files.destination import Staged
from padengine._files.notices import Fate, notify
from padengine._files.padding import Padding, Pairs
from padengine._files.request import FileJob

_SHAPES = {"spatial:shape", "proj:shape"}
_PLACES = places.ATTRIBUTES.keys() - _SHAPES
_CRS = ("spatial:", "proj:", "zarr_conventions", "crs", "spatial_ref")
_OME = "coordinateTransformations"


def create(job: FileJob, staged: Staged, array: Any, padding: Padding) -> Any:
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
        lengths = [array.shape[axis] + sum(pairs[axis]) for axis in axes]
        change = places.Change(lengths[-2], lengths[-1], *pairs[axes[-2]], *pairs[axes[-1]])
        new = places.moved(fields, change)
        if any(any(pairs[axis]) for axis in axes[:-2]):  # `moved` knows only rows and columns.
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
            if level.is_relative_to(
                entry.get("asset") or entry.get("group") or entry.get("id", "")
            ):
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
