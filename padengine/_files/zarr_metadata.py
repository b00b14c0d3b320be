"""A padded Zarr array's JSON, and the copies of it that the groups above it keep."""

import json
from pathlib import Path
from typing import Any

from padengine._call.layout import Shape
from padengine._files.destination import Staged
from padengine._files.zarr_attributes import groups_above


def documents(source: Path, version: int, shape: Shape, attributes: Any) -> dict[str, Any]:
    """The result's JSON by file name. Editing the source's keeps fields that Zarr's API hides."""
    name = "zarr.json" if version == 3 else ".zarray"
    new = {name: json.loads((source / name).read_bytes()) | {"shape": shape}}
    if version == 3 and (attributes or "attributes" in new[name]):
        new[name]["attributes"] = attributes
    elif attributes or (source / ".zattrs").exists():
        new[".zattrs"] = attributes
    return new


def write(new: dict[str, Any], staged: Staged, destination: Path) -> None:
    """Create the array, and bring the consolidated metadata of its groups up to date with it."""
    staged.path.mkdir()
    for name, document in new.items():
        (staged.path / name).write_bytes(_encoded(document))
    for folder, _ in groups_above(destination := destination.resolve()):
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
            staged.add(path, _encoded(group))


def _encoded(document: Any) -> bytes:
    return json.dumps(document, indent=2).encode()
