"""The attributes and the encoding of a padded variable, which must stay true.

Readers go by attributes such as `GeoTransform`, and not by the coordinates, if a map is rotated or
has no indexes. The encoding must save the padded values as they are shown.
"""

import warnings
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped]
import xarray as xr

from padengine import _places as places
from padengine._codecs import doubtful_codecs
from padengine._errors import ArgumentError

_CF_NAMES = ("axis", "standard_name")
_MISSING_KEYS = ("_FillValue", "missing_value")
_NAN = {"f": np.nan, "c": np.nan, "M": np.datetime64("NaT"), "m": np.timedelta64("NaT")}
# These describe the old shape or dtype, or round each value again.
_STALE = {"chunks", "chunksizes", "original_shape", "preferred_chunks", "shards", "serializer"}
_STALE |= {"least_significant_digit", "significant_digits", "quantize_mode"}
_CODECS = ("filters", "compressor", "compressors")
_PACKING = {"dtype", "rasterio_dtype", "scale_factor", "add_offset", "_Unsigned", *_MISSING_KEYS}
_CLOCK = {"units", "calendar"}
_VALID = ("valid_range", "valid_min", "valid_max")


def bounds_of(variable: xr.Variable) -> Hashable | None:
    """The name of the variable that CF's attributes give as the bounds of `variable`."""
    fields = variable.encoding | variable.attrs
    name = fields.get("bounds", fields.get("climatology"))
    return name if isinstance(name, str) else None


def is_time(variable: xr.Variable) -> bool:
    """Whether the 1-D `variable` holds dates, decoded or not."""
    is_decoded = isinstance(variable.to_index(), pd.DatetimeIndex | pd.PeriodIndex | xr.CFTimeIndex)
    return is_decoded or " since " in str(variable.attrs.get("units"))


def stated_steps(obj: Any) -> dict[Hashable, float]:
    """The step along the rows and along the columns, if a transform states them."""
    for part in _parts(obj):
        if (both := places.steps(part.attrs)) and len(dims := _grid(obj, part.attrs)) == 2:
            return dict(zip(dims, both, strict=True))
    return {}


def move(result: Any, pairs: Mapping[Hashable, tuple[int, int]]) -> None:
    """Update the attributes of the padded `result` in place, and drop those that are now false."""
    are_times = {dim in result.indexes and is_time(result[dim].variable) for dim in pairs}
    for part in _parts(result):
        for key in places.summaries(part.attrs) if pairs.keys() & part.dims else ():
            if not places.is_extent(key) or key.startswith("time") in are_times:
                del part.attrs[key]
        is_placed = part.attrs.keys() & places.ATTRIBUTES
        if not is_placed or len(dims := _grid(result, part.attrs)) < 2:
            continue
        rows, columns = (
            pairs.get(dim, (0, 0))[:: -1 if _runs_against(result, dim, step) else 1]
            for dim, step in zip(dims, places.steps(part.attrs) or (0, 0), strict=True)
        )
        height, width = (result.sizes.get(dim, 1) for dim in dims)
        change = places.Change(height, width, *rows, *columns)
        for key, new in places.moved(part.attrs, change).items():
            # A GeoTransform fails only if it is malformed, and then it placed nothing.
            if new is None and not key.endswith(("bbox", "GeoTransform")):
                raise ArgumentError(f"pad: the attribute {key!r} cannot follow the pad; delete it")
            if new is None:
                del part.attrs[key]
            else:
                part.attrs[key] = new


def _runs_against(obj: Any, dim: Hashable, step: float) -> bool:
    """Whether the labels run the other way than the transform does, as in GDAL's netCDF files."""
    labels = obj.indexes.get(dim, ())
    return len(labels) > 1 and labels.dtype.kind == "f" and (labels[-1] - labels[0]) * step < 0


def _parts(obj: Any) -> list[Any]:
    return [obj, *obj.coords.values(), *getattr(obj, "data_vars", {}).values()]


def _grid(obj: Any, attrs: dict[str, Any]) -> list[Hashable]:
    """The dimensions of the rows and of the columns. A single row or column has None for one."""
    arrays = [obj] if isinstance(obj, xr.DataArray) else obj.data_vars.values()
    last = max((list(array.dims) for array in arrays), key=len, default=[])
    dims = [dim for dim in obj.dims if dim not in last] + last
    names = [{dim, *map(obj[dim].attrs.get, _CF_NAMES)} for dim in dims]
    axes = places.grid_axes(names, [obj.sizes[dim] for dim in dims], attrs)
    return [[*dims, None][axis] for axis in axes[-2:]]


def is_nan(value: Any) -> bool:
    """Whether `value` is a single NaN."""
    return isinstance(value, float | np.floating) and bool(np.isnan(value))


def fill_of(variable: xr.Variable, given: Any) -> Any:
    """The fill for `variable`, if the caller's is `given`. `None` is zero, or missing for objects.

    NaN stays NaN for integers and booleans that declare no missing value.
    """
    kind = variable.dtype.kind
    if given is not None and not is_nan(given):
        return given
    if kind in _NAN and any(variable.encoding.get(key) is not None for key in _MISSING_KEYS):
        return _NAN[kind]  # It was decoded, so the number is gone.
    fields = variable.encoding | variable.attrs
    for key in (*_MISSING_KEYS, "nodata", "nodatavals") if kind in "iuf" else ():
        with suppress(*places.MALFORMED), np.errstate(all="ignore"):
            stated = np.ravel(fields[key])[:1]
            if float(stated[0]) == float(cast := stated.astype(variable.dtype)[0]) or kind == "f":
                return cast
    if kind == "T":
        return ""
    return given if given is None or kind in "biu" else _NAN.get(kind)


def fit(variable: xr.Variable, added: list[Any]) -> None:
    """Drop from the padded `variable` what would change the `added` values when it is saved."""
    variable.encoding = {k: v for k, v in variable.encoding.items() if not _is_stale(k, v)}
    if not added or not isinstance(variable.dtype, np.dtype):
        return
    default = np.nan if variable.dtype.kind == "O" else np.zeros((), variable.dtype)
    parts = (np.asarray(default if part is None else part, variable.dtype) for part in added)
    new = np.concatenate([*map(np.ravel, parts)])
    if new.dtype.kind in "SUT" or any(isinstance(value, str | bytes) for value in new[:1]):
        variable.encoding.pop("dtype", None)  # Its width may cut a string.
        return
    encoding = variable.encoding
    # xarray cannot save NaT alone in the calendar "standard". The units go last: bounds share them.
    for dropped in (set(), {"calendar"}, {*_PACKING, "calendar"}, _PACKING | _CLOCK):
        variable.encoding = {key: value for key, value in encoding.items() if key not in dropped}
        if (stored := _stored(variable, new)) is not None:
            break
    if dropped and new.dtype.kind == "f" and encoding.keys() & _MISSING_KEYS:
        variable.encoding["_FillValue"] = np.nan
    if stored is not None and variable.attrs.keys() & _VALID:
        is_given = np.concatenate([np.full(np.size(part), part is not None) for part in added])
        is_data = is_given & (new == new) & (new != fill_of(variable, None))
        _fit_range(variable, stored[is_data], encoding)


def _is_stale(key: str, value: Any) -> bool:
    codecs = (value if isinstance(value, tuple | list) else [value]) if key in _CODECS else ()
    return key in _STALE or bool(doubtful_codecs(map(_as_json, codecs)))


def _as_json(codec: Any) -> Any:
    describe = getattr(codec, "to_dict", getattr(codec, "get_config", None))
    return describe() if describe else codec


def _stored(variable: xr.Variable, values: Any) -> Any:
    """The numbers that `values` are saved as, or `None` if they would not read back the same."""
    sample = xr.Variable("cell", values, encoding=variable.encoding)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            # xarray picks finer units for times that need them, but not for those in Dask.
            lazy = xr.conventions.encode_cf_variable(sample.chunk() if variable.chunks else sample)
            stored = lazy.compute(scheduler="sync").astype(lazy.dtype)
            times: Any = xr.coders.CFDatetimeCoder(use_cftime=values.dtype.kind == "O")
            options: Any = {"decode_times": times, "decode_timedelta": values.dtype.kind == "m"}
            read = xr.conventions.decode_cf_variable("", stored, **options).values
    except (OverflowError, TypeError, ValueError):
        return None
    if values.dtype.kind in "fc":  # Unpacking may be off in the last bits.
        is_same = np.allclose(read, values, 4 * np.finfo(values.dtype).eps, 0, equal_nan=True)
    else:
        is_same = ((read == values) | ((read != read) & (values != values))).all()
    return stored.values if is_same else None


def _fit_range(variable: xr.Variable, data: Any, encoding: dict[Any, Any]) -> None:
    """Widen the valid range to the stored `data`, or readers hide it. `encoding` is the old one."""
    attrs, packing = variable.attrs, {"scale_factor", "add_offset"} & {*encoding, *variable.attrs}
    with suppress(*places.MALFORMED):  # Readers ignore a range that is not made of numbers.
        both = np.ravel(attrs.get("valid_range", [-np.inf, np.inf]))[[0, -1]]
        old = [np.ravel(attrs.get(key, end))[0] for key, end in zip(_VALID[1:], both, strict=True)]
        is_packed = packing and any(end.dtype.kind in "iu" for end in old)
        if packing and not is_packed and data.dtype.kind != "f":
            return  # It is not in the packed numbers.
        dtype, is_unsigned = data.dtype, (encoding | attrs).get("_Unsigned") == "true"
        if is_unsigned:
            *old, data = (x.view(x.dtype.str.replace("i", "u")) for x in (*old, data))
        ends = old
        if is_packed and packing & encoding.keys() - variable.encoding.keys():  # It was dropped.
            scale, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
            ends = sorted(np.add(old, [-0.5, 0.5]) * scale + offset)
        ends = [min([ends[0], *data]), max([ends[1], *data])]
        if ends != old or is_unsigned:
            stated = zip(_VALID[1:], ends, strict=True)
            new = {key: end.astype(dtype) for key, end in stated if np.isfinite(end)}
            new = {"valid_range": np.array([*new.values()])} if len(new) == 2 else new
            variable.attrs = {k: v for k, v in attrs.items() if k not in _VALID} | new
