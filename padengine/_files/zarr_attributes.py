"""A Zarr array's attributes after a pad, with its georeferencing updated."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import zarr

from padengine._files import rules
from padengine._files.notices import Fate, notify
from padengine._places import Change
from padengine._planning.box import Pairs
from padengine._planning.layout import Shape

_PLACES = {"spatial:transform", "spatial:bbox"}
_INHERITED = ("spatial:", "proj:", "zarr_conventions")


def after_pad(array: Any, source: Path, pairs: Pairs) -> dict[str, Any]:
    """The attributes of `array`, which lies at `source`, once it is padded by `pairs`."""
    own = dict(array.attrs)
    names = getattr(array.metadata, "dimension_names", None) or own.get("_ARRAY_DIMENSIONS") or ()
    if array.ndim < 2:
        return own
    fields = _of_group(source, names, own) | own
    axes = _axes(fields, names) or _unnamed_axes(array.shape, fields)
    lengths = [array.shape[axis] + sum(pairs[axis]) for axis in axes]
    change = Change(lengths[-2], lengths[-1], *pairs[axes[-2]], *pairs[axes[-1]])
    new = rules.updates(fields, change)
    if any(any(pairs[axis]) for axis in axes[:-2]):  # The rules know only rows and columns.
        for key in fields.keys() & _PLACES:
            new[key] = None
            notify(Fate.DROPPED, key)
        new |= {"spatial:shape": lengths} if "spatial:shape" in fields else {}
    return {k: v for k, v in (fields | new).items() if k not in new or v is not None}


def _axes(fields: dict[str, Any], names: Any) -> list[int] | None:
    """The spatial axes, which end with the rows and the columns, if the array names them."""
    with suppress(KeyError, TypeError, ValueError):
        axes = [names.index(name) for name in fields["spatial:dimensions"]]
        return axes if len(axes) > 1 else None
    return None


def _unnamed_axes(shape: Shape, fields: dict[str, Any]) -> list[int]:
    """The axes of the rows and columns: two that match `spatial:shape`, or else the last two."""
    rows = range(len(shape) - 2, -1, -1)
    row = next((r for r in rows if list(shape[r : r + 2]) == fields.get("spatial:shape")), rows[0])
    return [row, row + 1]


def _of_group(source: Path, names: Any, own: dict[str, Any]) -> dict[str, Any]:
    """The georeferencing attributes that the array inherits from its group.

    The result needs its own copies, since the group's do not describe it after the pad.
    """
    try:
        fields = dict(zarr.open_group(source.resolve().parent, mode="r").attrs)
    except (OSError, ValueError):
        return {}
    is_placed = fields.keys() & _PLACES
    is_on_grid = not names or _axes(fields | own, names)
    return {
        k: v for k, v in fields.items() if is_placed and is_on_grid and k.startswith(_INHERITED)
    }
