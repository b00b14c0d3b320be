"""Padding each variable of a DataArray or Dataset, by the names of its dimensions."""

from __future__ import annotations  # or `help` would spell out each alias

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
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
from padengine.xarray._indexes import continued
from padengine.xarray._metadata import bounds_of, fill_of, fit, is_nan, move, stated_steps

Labelled = TypeVar("Labelled", xr.DataArray, xr.Dataset)
_ARRAY = "<the array>"  # The name of a DataArray while it is handled as a Dataset.
_EDGE = ("edge", "edge")


class _Border(NamedTuple):
    """What one dimension gains, after any crop."""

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

    - `obj`: the DataArray or Dataset. A variable that has none of the padded dimensions is copied.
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
    pairs, borders = _read_borders(obj, widths, mode, constant_value)
    is_array = isinstance(obj, xr.DataArray)
    data: Any = obj.to_dataset(name=_ARRAY) if is_array else obj
    labels = _labels(data, borders, stated_steps(obj))
    owners = {bounds_of(variable): variable for variable in data.variables.values()}
    crops = {dim: slice(max(-a, 0), min(b, 0) or None) for dim, (a, b) in pairs.items()}
    cropped, new = data.isel(crops), {}
    for key, x in cropped.variables.items():
        own = {dim: borders[dim] for dim in x.dims if dim in borders}
        # Bounds are the same all along a dimension that their coordinate lacks.
        edges = {d: own[d]._replace(modes=_EDGE) for d in own if d not in owners.get(key, x).dims}
        if key in labels or key in data.xindexes:
            own = {}
        if key in labels:
            x = labels[key].isel(crops, missing_dims="ignore")
        fill = constant_value if key in data.data_vars and key not in owners else np.nan
        name = obj.name if key == _ARRAY else key
        new[key] = _padded(name, x, own | edges, fill, may_promote=key != _ARRAY)
    indexes = {key: index for key, index in cropped.xindexes.items() if key not in labels}
    coords = xr.Coordinates({key: new.pop(key) for key in data.coords}, indexes)
    result: Any = xr.Dataset(new, coords, data.attrs)
    for key in labels.keys() & data.xindexes.keys():
        result = result.set_xindex(key)
    result.encoding = data.encoding
    if is_array:
        result = result[_ARRAY].rename(obj.name)
    move(result, pairs)
    return result  # type: ignore[no-any-return]


def _labels(data: Any, borders: dict[Hashable, _Border], steps: Any) -> dict[Hashable, xr.Variable]:
    """Each index on a dimension that grows, and its bounds, with the new cells and no crop."""
    labels: dict[Hashable, xr.Variable] = {}
    for key, x in data.variables.items():
        widths = [borders[dim][:2] for dim in x.dims if dim in borders]
        if (key in data.xindexes or x.dims == (key,)) and np.any(widths):
            if x.ndim > 1 or len(data.xindexes.get_all_coords(key, "ignore")) > 1:
                raise ArgumentError(f"pad: the index {key!r} has several levels or axes; drop it")
            labels |= continued(key, data.variables, *widths[0], steps.get(key))
    return labels


def _read_borders(obj: Any, widths: Any, mode: Any, fill: Any) -> tuple[Any, Any]:
    """The widths of each dimension that changes, and its `_Border`."""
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
    borders = {}
    for dim, pair, names in zip(dims, pairs, modes, strict=True):
        if max(pair) > 0 and not names:
            raise ArgumentError(f"pad: 'mode' leaves out {dim!r}, which is padded")
        if any(pair):
            borders[dim] = _Border(max(pair[0], 0), max(pair[1], 0), names or _EDGE)
    return {dim: pairs[dims.index(dim)] for dim in borders}, borders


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
        text = re.sub("^(window|pad)(, dimension .+?)?:", "pad:", text)
        text = text.replace("'paddings'", "'widths'")
        kind = ArgumentError if isinstance(error, ArgumentError) else type(error)
        raise kind(text if variable is None else f"{text} (in {variable!r})") from None


def _padded(
    name: Hashable, x: Any, borders: dict[Hashable, _Border], fill: Any, may_promote: bool
) -> Any:
    """A copy of `x`, which is already cropped, with its borders.

    With `may_promote`, integers that are to be missing and have no value for that become floats.
    """
    if not borders:
        return x.copy(deep=x._in_memory)
    if not x._in_memory and x.chunks is None:  # Still in its file.
        x = x.chunk()
    fills: dict[Hashable, list[Any]] = {dim: [None, None] for dim in borders}
    used = []
    for dim, border in borders.items():
        sides = two_sides(fill.get(dim)) if isinstance(fill, Mapping) else [fill] * 2
        for side, given in enumerate(sides):
            if border.modes[side] == "constant" and border[side]:
                fills[dim][side] = fill_of(x, given)
                used.append(fills[dim][side])
    with _naming(x.dims, name):
        if may_promote and x.dtype.kind in "biu" and any(map(is_nan, used)):
            x = x.copy(data=x.data.map_blocks(_as_floats) if x.chunks else _as_floats(x.data))
        is_plain = isinstance(x.dtype, np.dtype) and x.dtype.kind not in "OT"
        data = (_by_kernel if is_plain else _by_positions)(x, borders, fills)
    result = xr.Variable(x.dims, data, x.attrs, x.encoding)
    fit(result, used)
    # Zarr takes only chunks of one size.
    sizes = {d: max(own) if len(own) > 1 else -1 for d, own in x.chunksizes.items() if d in borders}
    return result.chunk(sizes) if sizes else result


def _as_floats(integers: Any) -> Any:
    if integers.size and max(-int(integers.min()), int(integers.max())) > 2**53:
        raise ArgumentError("pad: a missing value needs float64, which would round the integers")
    return integers.astype(np.promote_types(integers.dtype, np.float32))


def _by_kernel(x: Any, borders: dict[Hashable, _Border], fills: dict[Hashable, Any]) -> Any:
    pairs = [borders[dim][:2] if dim in borders else (0, 0) for dim in x.dims]
    modes = _by_axis({dim: border.modes for dim, border in borders.items()}, x.dims)
    if x.chunks is not None:
        return padengine.dask.pad(x.data, pairs, modes, _by_axis(fills, x.dims))
    shape = [length + sum(pair) for length, pair in zip(x.shape, pairs, strict=True)]
    return window(x.data, [-before for before, _ in pairs], shape, modes, _by_axis(fills, x.dims))


def _by_positions(x: Any, borders: dict[Hashable, _Border], fills: dict[Hashable, Any]) -> Any:
    """Pad objects and pandas' own types by indexing, as kernels take only plain bytes.

    The default fill is the missing value.
    """
    for dim, (before, after, modes) in borders.items():
        length = x.sizes[dim]
        x = x.isel({dim: window(np.arange(length), [-before], [before + length + after], [modes])})
        places = np.arange(-before, length + after)
        are_kept = places >= 0, places < length
        for mode, value, kept in zip(modes, fills[dim], are_kept, strict=True):
            if mode == "constant" and not kept.all():
                x = x.where(xr.Variable([dim], kept), *([] if value is None else [value]))
    return x.data
