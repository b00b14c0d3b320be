"""A variable's missing value, and the encoding with which its padded values are saved as shown."""

import warnings
from typing import Any

import numpy as np
import xarray as xr

from padengine._codecs import doubtful_codecs

_MISSING_KEYS = ("_FillValue", "missing_value")
_NAN = {"f": np.nan, "c": np.nan, "M": np.datetime64("NaT"), "m": np.timedelta64("NaT")}
# These describe the old shape, or round each value again.
_STALE = {"chunks", "chunksizes", "original_shape", "preferred_chunks", "shards"}
_STALE |= {"least_significant_digit", "significant_digits", "quantize_mode"}
_CODECS = ("filters", "compressor", "compressors", "serializer")
_PACKING = {"dtype", "rasterio_dtype", "scale_factor", "add_offset", "_Unsigned", *_MISSING_KEYS}
_VALID = ("valid_range", "valid_min", "valid_max")


def declared_missing(variable: xr.Variable) -> Any:
    """The value that `variable` says marks a missing cell, or `None`."""
    attrs = (variable.attrs.get(key) for key in (*_MISSING_KEYS, "nodata", "nodatavals"))
    stated = next((value for value in attrs if value is not None), None)
    encoded = [
        variable.encoding[key] for key in _MISSING_KEYS if variable.encoding.get(key) is not None
    ]
    if encoded and variable.dtype.kind in _NAN:  # It was decoded, so the number is gone.
        return _NAN[variable.dtype.kind]
    given: Any = next(iter(encoded), None) if stated is None else stated
    value = np.ravel(given)[0]
    if variable.dtype.kind not in "iuf" or not isinstance(value, np.number):
        return None
    with np.errstate(all="ignore"):
        cast = value.astype(variable.dtype)
    return cast if variable.dtype.kind == "f" or cast == value else None


def missing_value(variable: xr.Variable) -> Any:
    """The value for a missing cell: the declared one, or NaN, NaT or an empty string.

    It is NaN for integers and booleans too, which must then become floats.
    """
    declared = declared_missing(variable)
    is_numbers = variable.dtype.kind in "biu" and isinstance(variable.dtype, np.dtype)
    return _NAN.get("f" if is_numbers else variable.dtype.kind) if declared is None else declared


def fit(variable: xr.Variable, added: list[Any]) -> None:
    """Drop from the padded `variable` what would change the `added` values when it is saved."""
    encoding = {key: value for key, value in variable.encoding.items() if key not in _STALE}
    for key in encoding.keys() & _CODECS:
        codecs = encoding[key] if isinstance(encoding[key], tuple | list) else [encoding[key]]
        if doubtful_codecs(map(_as_json, codecs)):
            del encoding[key]
    variable.encoding = encoding
    if not added or not isinstance(variable.dtype, np.dtype):
        return
    default = np.nan if variable.dtype.kind == "O" else np.zeros((), variable.dtype)
    parts = (np.asarray(default if part is None else part, variable.dtype) for part in added)
    new = np.concatenate([*map(np.ravel, parts)])
    if new.dtype.kind in "SUT" or any(isinstance(value, str | bytes) for value in new[:1]):
        encoding.pop("dtype", None)  # Its width may cut a string.
        variable.encoding = encoding
        return
    for dropped in (set(), _PACKING, {*_PACKING, "units"}):
        variable.encoding = {key: value for key, value in encoding.items() if key not in dropped}
        if (stored := _stored(variable, new)) is not None:
            break
    if dropped and new.dtype.kind == "f" and encoding.keys() & _MISSING_KEYS:
        variable.encoding["_FillValue"] = np.nan
    # netCDF4 and GDAL hide values outside the valid range, which is in the packed numbers.
    was_packed = dropped and encoding.keys() & {"scale_factor", "add_offset"}
    if variable.attrs.keys() & _VALID and (was_packed or not _is_valid(variable, new, stored)):
        variable.attrs = {key: value for key, value in variable.attrs.items() if key not in _VALID}


def _as_json(codec: Any) -> Any:
    describe = getattr(codec, "to_dict", getattr(codec, "get_config", None))
    return describe() if describe else codec


def _stored(variable: xr.Variable, values: Any) -> Any:
    """The numbers that `values` are saved as, or `None` if they would not read back the same."""
    sample = xr.Variable("cell", values, encoding=variable.encoding)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            stored = xr.conventions.encode_cf_variable(sample)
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


def _is_valid(variable: xr.Variable, values: Any, stored: Any) -> bool:
    if stored is None or stored.dtype.kind not in "iuf":
        return True
    least, most = np.ravel(variable.attrs.get("valid_range", [-np.inf, np.inf]))[[0, -1]]
    least, most = variable.attrs.get("valid_min", least), variable.attrs.get("valid_max", most)
    data = stored[(values == values) & (values != declared_missing(variable))]
    return bool(((least <= data) & (data <= most)).all())
