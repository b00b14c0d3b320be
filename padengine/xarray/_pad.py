"""Padding each variable of a DataArray or Dataset, by the names of its dimensions."""

from __future__ import annotations  # or `help` would spell out each alias

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Never, TypeVar

import numpy as np
import xarray as xr

import padengine.dask
from padengine._arguments.sides import ModeEntry, ModeName, as_modes, fill_mode, two_sides
from padengine._arguments.spellings import refuse_keywords
from padengine._arguments.widths import as_pairs
from padengine._call.box import pad_box
from padengine._errors import ArgumentError, ArgumentTypeError, PadEngineError
from padengine.numpy import window
from padengine.xarray import _attributes
from padengine.xarray._encoding import declared_missing, fit, missing_value
from padengine.xarray._indexes import bounds_of, continued

Labelled = TypeVar("Labelled", xr.DataArray, xr.Dataset)
_ARRAY = "<the array>"  # The name of a DataArray while it is handled as a Dataset.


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
    - `constant_value`: the fill, or `{dim: value or (before, after)}`. The default is the missing
      value that a variable declares, or else zero. NaN means each variable's missing value.

    In every mode, each index and its bounds go on past their ends; one that cannot, such as an
    index of strings, is an `ArgumentError`. Other coordinates are padded in the data's mode, and
    are missing in a constant border. Attributes that place the cells are updated, and an encoding
    that could not hold the result is dropped. Dask data, and data that is still in its file, give
    a Dask array.

    >>> import xarray as xr
    >>> heights = xr.DataArray([4, 7, 9], {"y": [30, 20, 10]})
    >>> padded = pad(heights, {"y": (1, 2)}, "edge")
    >>> padded.values.tolist(), padded.y.values.tolist()
    ([4, 4, 7, 9, 9, 9], [40, 30, 20, 10, 0, -10])
    """
    if unknown:
        refuse_keywords("pad", unknown)
    borders = _read_borders(obj, widths, mode, constant_value)
    is_array = isinstance(obj, xr.DataArray)
    data: Any = obj.to_dataset(name=_ARRAY) if is_array else obj
    growing = {d: border for d, border in borders.items() if max(border.before, border.after) > 0}
    labels = _labels(data, growing, _attributes.steps(obj))
    owners = {bounds_of(variable): variable for variable in data.variables.values()}
    crops = {
        d: slice(max(-b.before, 0), obj.sizes[d] + min(b.after, 0)) for d, b in borders.items()
    }
    # The copy keeps the result's attributes apart from those of `obj`.
    result = data.isel(crops).copy(deep=False)
    new: dict[Hashable, xr.Variable] = {}
    for key, x in result.variables.items():
        own = {dim: growing[dim] for dim in x.dims if dim in growing}
        # Bounds are the same all along a dimension that their coordinate lacks.
        edges = {
            d: own[d]._replace(modes=("edge", "edge")) for d in own.keys() - owners.get(key, x).dims
        }
        if key in labels:
            x = xr.Variable(x.dims, labels[key], x.attrs, x.encoding)
            new[key] = _padded(key, x, edges, None)
            fit(new[key], [labels[key]])
        elif own:
            is_data = key in data.data_vars and key not in owners
            fill, name = constant_value if is_data else np.nan, obj.name if key == _ARRAY else key
            new[key] = _padded(name, x, own | edges, fill, may_promote=key != _ARRAY)
        elif not widths.keys().isdisjoint(x.dims):
            fit(x, [])
            if x._in_memory and key not in result.xindexes:  # An index cannot be written to.
                x.data = x.data.copy()
    coords: dict[Hashable, Any] = {key: new.pop(key) for key in result.coords if key in new}
    order = list(result.data_vars)
    result = result.drop_vars([*coords, *new]).assign_coords(coords).assign(new)
    result = xr.Dataset({key: result.variables[key] for key in order}, result.coords, data.attrs)
    result.encoding = data.encoding
    for key in coords.keys() & data.xindexes.keys() - result.xindexes.keys():
        result = result.set_xindex(key)
    if is_array:
        result = result[_ARRAY].rename(obj.name)
    _attributes.move(result, {dim: border[:2] for dim, border in borders.items()})
    return result  # type: ignore[no-any-return]


def _labels(data: Any, borders: dict[Hashable, _Border], steps: Any) -> dict[Hashable, Any]:
    """The new values of each index on a dimension that grows, and of its bounds."""
    labels: dict[Hashable, Any] = {}
    for key, variable in data.variables.items():
        if (key in data.xindexes or variable.dims == (key,)) and borders.keys() & variable.dims:
            if variable.ndim > 1:
                raise ArgumentError(f"pad: the index {key!r} has several dimensions; drop it first")
            labels |= continued(key, data.variables, borders[variable.dims[0]][:2], steps.get(key))
    return labels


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
        text = re.sub("^(window|pad)(, dimension .+?)?:", "pad:", text).replace(
            "'paddings'", "'widths'"
        )
        kind = ArgumentError if isinstance(error, ArgumentError) else type(error)
        raise kind(text if variable is None else f"{text} (in {variable!r})") from None


def _padded(
    name: Hashable, x: Any, borders: dict[Hashable, _Border], fill: Any, may_promote: bool = False
) -> xr.Variable:
    """`x`, which is already cropped, with its borders.

    With `may_promote`, integers that are to be missing and have no value for that become floats.
    """
    if not borders:
        return x  # type: ignore[no-any-return]
    if not x._in_memory and x.chunks is None:  # Still in its file.
        x = x.chunk()
    fills: dict[Hashable, list[Any]] = {}
    used = []
    for dim, (before, after, modes) in borders.items():
        given = two_sides(fill.get(dim)) if isinstance(fill, Mapping) else [fill] * 2
        fills[dim] = [None, None]
        for side, width in enumerate((before, after)):
            if modes[side] == "constant" and width > 0:
                fills[dim][side] = _fill_of(x, given[side])
                used.append(fills[dim][side])
    with _naming(x.dims, name):
        if may_promote and x.dtype.kind in "biu" and any(map(_is_nan, used)):
            floats = np.promote_types(x.dtype, np.float32)
            cast = partial(_exactly, floats=floats)
            x = x.copy(data=x.data.map_blocks(cast, dtype=floats) if x.chunks else cast(x.data))
        result = xr.Variable(x.dims, _padded_data(x, borders, fills), x.attrs, x.encoding)
    fit(result, used)
    return result


def _is_nan(value: Any) -> bool:
    return isinstance(value, float | np.floating) and bool(np.isnan(value))


def _fill_of(x: xr.Variable, given: Any) -> Any:
    """The fill for one side of `x`. `None` is zero, or missing for objects."""
    return declared_missing(x) if given is None else missing_value(x) if _is_nan(given) else given


def _exactly(integers: Any, floats: np.dtype[Any]) -> Any:
    if integers.size and max(-int(integers.min()), int(integers.max())) > 2**53:
        raise ArgumentError(f"pad: a missing value needs {floats}, which would round the integers")
    return integers.astype(floats)


def _padded_data(x: Any, borders: dict[Hashable, _Border], fills: dict[Hashable, Any]) -> Any:
    if not isinstance(x.dtype, np.dtype) or x.dtype.kind in "OT":
        return _by_positions(x, borders, fills)
    pairs = [np.maximum(borders[d][:2], 0).tolist() if d in borders else [0, 0] for d in x.dims]
    modes = _by_axis({dim: border.modes for dim, border in borders.items()}, x.dims)
    if x.chunks is None:
        shape = [length + sum(pair) for length, pair in zip(x.shape, pairs, strict=True)]
        return window(
            x.data, [-before for before, _ in pairs], shape, modes, _by_axis(fills, x.dims)
        )
    # Zarr takes only chunks of one size.
    sizes = {
        axis: max(own) if len(own) > 1 else -1 for axis, own in enumerate(x.chunks) if axis in modes
    }
    return padengine.dask.pad(x.data, pairs, modes, _by_axis(fills, x.dims)).rechunk(sizes)


def _by_positions(x: Any, borders: dict[Hashable, _Border], fills: dict[Hashable, Any]) -> Any:
    """Pad objects and pandas' own types by indexing, as kernels take only plain bytes.

    The default fill is the missing value.
    """
    for dim, (before, after, modes) in borders.items():
        before, after, length = max(before, 0), max(after, 0), x.sizes[dim]
        places = np.arange(-before, length + after)
        x = x.isel({dim: window(np.arange(length), [-before], [len(places)], [modes])})
        for mode, value, is_kept in zip(
            modes, fills[dim], (places >= 0, places < length), strict=True
        ):
            if mode == "constant":
                x = x.where(xr.Variable([dim], is_kept), *([] if value is None else [value]))
    return x.data
