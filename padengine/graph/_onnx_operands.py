"""ONNX's value infos, tensors and Constant nodes, as operands."""

import math
from typing import Any

import numpy as np
import onnx

from padengine._errors import ArgumentError
from padengine.graph._onnx_external import External, Home, array_of
from padengine.graph._operands import Operand, stored_in
from padengine.graph._text import decoded, label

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


def of_constant_node(index: int, name: str, node: onnx.NodeProto, home: Home) -> Operand:
    """The output of a Constant node. A sparse one has no value here."""
    if len(node.attribute) != 1:
        raise ArgumentError(f"its Constant node has {len(node.attribute)} attributes, not one")
    (attribute,) = node.attribute
    if attribute.name == "value":
        return of_tensor(index, name, attribute.t, home)
    if attribute.name in _LITERALS:
        value = onnx.helper.get_attribute_value(attribute)
        return Operand(name, dtype=_LITERALS[attribute.name], value=value)
    if attribute.name in ("value_string", "value_strings"):
        is_one = attribute.name == "value_string"
        array = np.array(decoded(attribute.s) if is_one else _strings(attribute.strings), object)
        return stored_in(Operand(name, array.shape, object), array.view)
    return Operand(name)


def of_tensor(index: int, name: str, tensor: onnx.TensorProto, home: Home) -> Operand:
    """A constant. External data is read on first use, so that weights cost nothing."""
    operand = Operand(name, tensor.dims, _dtype(tensor.data_type))
    if operand.dtype is None:
        raise ArgumentError(f"its element type, {tensor.data_type}, is unknown")
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        # The narrowest types pack four to a byte.
        if math.prod(tensor.dims) > 4 * tensor.ByteSize():
            raise ArgumentError(f"it has too little data for its shape, {operand.shape}")
        return stored_in(operand, array_of(tensor).view)
    return stored_in(operand, External(tensor, home, label("operand", index, name)))


def read_if_small(operand: Operand) -> None:
    """Read external widths and fills at once, so that a fault in them is `load`'s to report."""
    if isinstance(source := operand._read, External) and math.prod(source.tensor.dims) <= 128:
        stored_in(operand, source.read().view)


def _dtype(code: int) -> np.dtype[Any] | None:
    if code not in onnx.helper.get_all_tensor_dtypes():
        return None
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))


def _strings(items: Any) -> list[str]:
    return list(map(decoded, items))
