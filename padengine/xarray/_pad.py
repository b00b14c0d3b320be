"""Padding each variable of a DataArray or Dataset, by the names of its dimensions."""

from __future__ import annotations  # or `help` would spell out each alias

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Never, TypeVar

import numpy as np
import xarray as xr

import padengine.dask
from padengine._errors import ArgumentError, ArgumentTypeError, PadEngineError
from padengine._planning.box import pad_box
from padengine._planning.paddings import as_pairs
from padengine._planning.sides import ModeEntry, ModeName, as_modes, fill_mode, two_sides
from padengine._planning.spellings import refuse_keywords
from padengine.numpy import window
from padengine.xarray import _attributes
from padengine.xarray._indexes import continued

Labelled = TypeVar("Labelled", xr.DataArray, xr.Dataset)
# The keys of an encoding that describe the old shape, and so are dropped.
_LAYOUT = ("chunks", "chunksizes", "original_shape", "preferred_chunks", "shards")
_MISSING = {"f": np.nan, "c": np.nan, "M": np.datetime64("NaT"), "m": np.timedelta64("NaT")}


class _Border(NamedTuple):
    """What one dimension gains. Negative widths crop."""

    before: int
    after: int
    modes: Any


def pad(
    obj: Labelled,
    widths: Mapping[Any, int | tuple[int, int]],
    mode: ModeName | Mapping[Any, ModeEntry] = "constant",
    constant_value: Any = None,
    **unknown: Never,
) -> Labelled:
    """Pad a DataArray or Dataset by the names of its dimensions, and return a new one.

    - `obj`: the DataArray or Dataset. A variable that has none of the padded dimensions passes
      through.
    - `widths`: `{dim: n}` or `{dim: (before, after)}`. Negative widths crop.
    - `mode`: `constant`, `reflect`, `symmetric`, `edge` or `wrap`, or
      `{dim: name or (before, after)}`.
    - `constant_value`: the fill, or `{dim: value or (before, after)}`. The default is zero, or a
      missing value for objects.

    In every mode, an index coordinate is extended by the step at each of its ends; one with no
    step, such as an index of strings, is an `ArgumentError`. Other coordinates are padded in the
    data's mode, with NaN or NaT as the constant if their dtype has one. Georeferencing attributes
    such as `GeoTransform` are updated, or dropped if they cannot be. Other attributes and dtypes
    stay. Dask data, and data that is still in its file, give a Dask array.

    >>> import xarray as xr
    >>> heights = xr.DataArray([4, 7, 9], {"y": [30, 20, 10]})
    >>> padded = pad(heights, {"y": (1, 2)}, "edge")
    >>> padded.values.tolist(), padded.y.values.tolist()
    ([4, 4, 7, 9, 9, 9], [40, 30, 20, 10, 0, -10])
    """
    if unknown:
        refuse_keywords("pad", unknown)
    borders = _read_borders(obj, widths, mode, constant_value)
    crops = {
        d: slice(max(-b.before, 0), obj.sizes[d] + min(b.after, 0)) for d, b in borders.items()
    }
    growing = {d: border for d, border in borders.items() if max(border.before, border.after) > 0}
    cropped = obj.isel(crops)
    followers = _indexes_and_bounds(obj, growing)

    def padded(name: Hashable, variable: xr.Variable, fill: Any) -> xr.Variable:
        if growing.keys().isdisjoint(variable.dims):
            return variable
        data = followers[name] if name in followers else _padded(name, variable, growing, fill)
        encoding = {key: value for key, value in variable.encoding.items() if key not in _LAYOUT}
        return xr.Variable(variable.dims, data, variable.attrs, encoding)

    # The user's fill is meant for the data. Under a constant, other coordinates get NaN or NaT.
    new = {
        name: padded(name, variable, _MISSING.get(variable.dtype.kind))
        for name, variable in cropped.coords.variables.items()
        if not growing.keys().isdisjoint(variable.dims)
    }
    coords = cropped.coords.to_dataset().drop_vars(new).assign_coords(new).coords
    if isinstance(cropped, xr.DataArray):
        followers.pop(obj.name, None)  # The data may share its name with an index.
        data = padded(obj.name, cropped.variable, constant_value)
        result: Any = xr.DataArray(data, coords, name=obj.name)
        result.encoding = data.encoding
    else:
        variables = {n: padded(n, v.variable, constant_value) for n, v in cropped.data_vars.items()}
        result = xr.Dataset(variables, coords, obj.attrs)
        result.encoding = obj.encoding
    result = result.copy(deep=False)  # Otherwise unpadded variables share attributes with `obj`.
    _attributes.move(result, {dim: border[:2] for dim, border in borders.items()})
    return result  # type: ignore[no-any-return]


def _read_borders(obj: Any, widths: Any, mode: Any, fill: Any) -> dict[Hashable, _Border]:
    if not isinstance(obj, xr.DataArray | xr.Dataset):
        raise ArgumentTypeError(f"pad: 'obj' is a {type(obj).__name__}, not a DataArray or Dataset")
    dims = list(obj.sizes)
    if not isinstance(widths, Mapping):
        raise ArgumentTypeError(f"pad: 'widths' is {widths!r}; give a dict, with keys from {dims}")
    if not isinstance(mode, str | Mapping):
        raise ArgumentTypeError(f"pad: 'mode' is {mode!r}; give a name, or a dict of dimensions")
    for argument, given in {"widths": widths, "mode": mode, "constant_value": fill}.items():
        for dim in given if isinstance(given, Mapping) else ():
            if dim not in dims:
                raise ArgumentError(f"pad: '{argument}' names {dim!r}; the dimensions are {dims}")
    with _naming(dims):
        pairs = as_pairs("pad", _by_axis(widths, dims), len(dims), "widths")
        pad_box("pad", tuple(obj.sizes.values()), pairs)  # It refuses too wide a crop.
        modes = as_modes("pad", _by_axis(mode, dims), len(dims))
    if fill is not None and fill_mode(modes) != "constant":
        raise ArgumentError(f"pad: 'constant_value' goes with mode 'constant', not with {mode!r}")
    for dim, pair, names in zip(dims, pairs, modes, strict=True):
        if max(pair) > 0 and not names:
            raise ArgumentError(f"pad: 'mode' leaves out {dim!r}, which is padded")
    return {d: _Border(*p, m) for d, p, m in zip(dims, pairs, modes, strict=True) if any(p)}


def _by_axis(given: Any, dims: Sequence[Hashable]) -> Any:
    if not isinstance(given, Mapping):
        return given
    return {axis: given[dim] for axis, dim in enumerate(dims) if dim in given}


@contextmanager
def _naming(dims: Sequence[Hashable], variable: Hashable = None) -> Iterator[None]:
    """Reword the engine's errors, so that they name dimensions in place of axis numbers."""
    try:
        yield
    except PadEngineError as error:
        text = re.sub(r"axis (\d+)", lambda axis: f"dimension {dims[int(axis[1])]!r}", str(error))
        text = re.sub("^window", "pad", text).replace("'paddings'", "'widths'")
        kind = ArgumentError if isinstance(error, ArgumentError) else type(error)
        raise kind(text if variable is None else f"{text} (in {variable!r})") from None


def _indexes_and_bounds(obj: Any, borders: dict[Hashable, _Border]) -> dict[Hashable, Any]:
    """The new values of each index, and of the cell bounds that CF's attribute names for it."""
    variables = obj.variables if isinstance(obj, xr.Dataset) else obj.coords.variables
    new = {}
    for dim, (before, after, _) in borders.items():
        if dim not in variables or variables[dim].dims != (dim,):
            continue
        new[dim] = continued(dim, variables[dim], before, after)
        name = (variables[dim].encoding | variables[dim].attrs).get("bounds")
        bounds = variables.get(name)
        if bounds is not None and bounds.dims[:-1] == (dim,) and bounds.dims[1] not in borders:
            sides = [continued(name, side, before, after) for side in bounds.T]
            new[name] = np.stack(sides, axis=1)
    return new


def _padded(name: Hashable, x: xr.Variable, borders: dict[Hashable, _Border], fill: Any) -> Any:
    """The data of `x`, which is already cropped, with its borders."""
    own = {dim: borders[dim] for dim in x.dims if dim in borders}
    pairs = [(max(own[d].before, 0), max(own[d].after, 0)) if d in own else (0, 0) for d in x.dims]
    modes = {dim: border.modes for dim, border in own.items()}
    if not any("constant" in pair for pair in modes.values()):
        fill = None
    elif isinstance(fill, Mapping):
        fill = {dim: value for dim, value in fill.items() if dim in own}
    if not x._in_memory and x.chunks is None:  # Still in its file.
        x = x.chunk()
    with _naming(x.dims, name):
        if not isinstance(x.dtype, np.dtype) or x.dtype.kind in "OT":
            return _by_positions(x, own, fill)
        arguments = _by_axis(modes, x.dims), _by_axis(fill, x.dims)
        if x.chunks is not None:
            return padengine.dask.pad(x.data, pairs, *arguments)
        shape = [length + sum(pair) for length, pair in zip(x.shape, pairs, strict=True)]
        return window(x.data, [-before for before, _ in pairs], shape, *arguments)


def _by_positions(x: Any, borders: dict[Hashable, _Border], fill: Any) -> Any:
    """Pad objects and pandas' own types by indexing, as kernels take only plain bytes.

    The default fill is the missing value.
    """
    for dim, (before, after, modes) in borders.items():
        before, after, length = max(before, 0), max(after, 0), x.sizes[dim]
        places = np.arange(-before, length + after)
        x = x.isel({dim: window(np.arange(length), [-before], [len(places)], [modes])})
        fills = two_sides(fill.get(dim)) if isinstance(fill, Mapping) else [fill] * 2
        for mode, value, is_kept in zip(modes, fills, (places >= 0, places < length), strict=True):
            if mode == "constant":
                x = x.where(xr.Variable([dim], is_kept), *([] if value is None else [value]))
    return x.data
