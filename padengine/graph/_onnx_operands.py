"""ONNX's value infos, tensors and Constant nodes, as operands."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from padengine._errors import ArgumentError
from padengine.graph._operands import Array, Operand, stored_in
from padengine.graph._text import decoded, label, located, plain

_LITERALS = {"value_int": "i8", "value_ints": "i8", "value_float": "f4", "value_floats": "f4"}


def declared(name: str, kind: onnx.TypeProto | None) -> Operand:
    """An operand with as much of its type as the file states."""
    if kind is None:
        return Operand(name)
    tensor, shape = kind.tensor_type, None
    if tensor.HasField("shape"):
        # Some exporters write -1 for a dynamic length.
        stated = (d.dim_value if d.HasField("dim_value") else -1 for d in tensor.shape.dim)
        shape = [None if length == -1 else length for length in stated]
    return Operand(name, shape, _dtype(tensor.elem_type))


def of_constant_node(index: int, name: str, node: onnx.NodeProto, file: Path) -> Operand:
    """The output of a Constant node. A sparse one has no value here."""
    if len(node.attribute) != 1:
        raise ArgumentError(f"its Constant node has {len(node.attribute)} attributes, not one")
    (attribute,) = node.attribute
    if attribute.name == "value":
        return of_tensor(index, name, attribute.t, file)
    if attribute.name in _LITERALS:
        value = onnx.helper.get_attribute_value(attribute)
        return Operand(name, dtype=_LITERALS[attribute.name], value=value)
    if attribute.name in ("value_string", "value_strings"):
        is_one = attribute.name == "value_string"
        array = np.array(decoded(attribute.s) if is_one else _strings(attribute.strings), object)
        return stored_in(Operand(name, array.shape, object), array.view)
    return Operand(name)


def of_tensor(index: int, name: str, tensor: onnx.TensorProto, file: Path) -> Operand:
    """A constant. External data is read on first use, so that weights cost nothing."""
    operand = Operand(name, tensor.dims, _dtype(tensor.data_type))
    if operand.dtype is None:
        raise ArgumentError(f"its element type, {tensor.data_type}, is unknown")
    count = math.prod(tensor.dims)
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        # The narrowest types pack four to a byte.
        if count > 4 * tensor.ByteSize():
            raise ArgumentError(f"it has too little data for its shape, {operand.shape}")
        return stored_in(operand, _array(tensor, "").view)
    folder, most = file.parent.resolve(), count * operand.dtype.itemsize
    _external_path(tensor, folder)

    def read() -> Array:
        return _external_array(tensor, folder, most)

    def read_later() -> Array:
        with located(plain(str(file), limit=4096)), located(label("operand", index, name)):
            return read()

    # Widths and fills are small: read them now, so that a fault in them is `load`'s to report.
    return stored_in(operand, read().view if count <= 128 else read_later)


def _dtype(code: int) -> np.dtype[Any] | None:
    if code not in onnx.helper.get_all_tensor_dtypes():
        return None
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))


def _strings(items: Any) -> list[str]:
    return list(map(decoded, items))


def _array(tensor: onnx.TensorProto, folder: str) -> Array:
    try:
        if tensor.data_type == onnx.TensorProto.STRING:
            # `to_array` would widen every string to the longest.
            return np.array(_strings(tensor.string_data), object).reshape(tensor.dims)
        with np.errstate(all="ignore"):
            return onnx.numpy_helper.to_array(tensor, folder)
    except (onnx.checker.ValidationError, OSError, TypeError, ValueError) as error:
        raise ArgumentError(f"its data cannot be read: {plain(str(error))}") from error


def _external_path(tensor: onnx.TensorProto, folder: Path) -> Path:
    location = decoded({e.key: e.value for e in tensor.external_data}.get("location"))
    try:
        path = (folder / location).resolve()
    except (RuntimeError, ValueError) as error:  # A loop of links, or a NUL.
        raise ArgumentError(f"its external data, '{plain(location)}', is no path") from error
    if folder not in path.parents:
        raise ArgumentError(
            f"its external data, '{plain(location)}', is outside the model's folder"
        )
    return path


def _external_array(tensor: onnx.TensorProto, folder: Path, most: int) -> Array:
    """Read at most `most` bytes, through a copy of the entry that has only what was checked."""
    path = _external_path(tensor, folder)
    entries = {e.key: decoded(e.value) for e in tensor.external_data}
    location = str(path.relative_to(folder))
    try:
        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", path.stat().st_size - offset))
    except (OSError, ValueError) as error:
        raise ArgumentError(f"its external data cannot be read: {plain(str(error))}") from error
    if length > most:
        raise ArgumentError(f"its external data has {length} bytes, but its shape needs {most}")
    checked = onnx.TensorProto(
        dims=tensor.dims, data_type=tensor.data_type, data_location=onnx.TensorProto.EXTERNAL
    )
    for key, value in {"location": location, "offset": offset, "length": length}.items():
        checked.external_data.add(key=key, value=str(value))
    return _array(checked, str(folder))
