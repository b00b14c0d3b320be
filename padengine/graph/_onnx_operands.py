"""ONNX's values as operands, with their data from inside the file or from beside it."""

import math
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import onnx

from padengine import ArgumentError
from padengine.graph._onnx_walk import kind_of
from padengine.graph._operands import Array, Operand, stored_in
from padengine.graph._text import decoded, plain

_NUMBERS = {"value_int": "i8", "value_ints": "i8", "value_float": "f4", "value_floats": "f4"}
_READ_ERRORS = (onnx.checker.ValidationError, OSError, RuntimeError, TypeError, ValueError)


class DataFolder:
    """The folder of a model file. It reads external data, and only from paths that are allowed."""

    def __init__(self, model: Path) -> None:
        self.model, self.folder = model, model.parent.resolve()
        # In a Hugging Face cache, the files under REPO/snapshots are links into a blobs folder.
        # Links in these paths are not resolved, so a blobs folder that is a link allows nothing.
        self.blobs: list[Path] = []
        for repo in (above.parent for above in self.folder.parents if above.name == "snapshots"):
            own, shared = repo / "blobs", repo.parent / "blobs"
            blobs = [own, shared] if (shared / ".huggingface-shared-blobs").exists() else [own]
            if any(place in model.resolve().parents for place in blobs):
                self.blobs += blobs

    def read(self, tensor: onnx.TensorProto, where: str) -> Array:
        """The data of an external tensor. `where` names it in an error."""
        entries = {entry.key: decoded(entry.value) for entry in tensor.external_data}
        location = entries.get("location", "")
        try:
            path, offset = self._find(PurePath(location)), int(entries.get("offset", 0))
            length = int(entries.get("length", path.stat().st_size - offset))
            itemsize = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
            if length > (most := math.prod(tensor.dims) * itemsize):
                raise ValueError(f"it has {length} bytes, but its shape needs {most}")
            # onnx gets only the entries that were checked.
            checked = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type)
            checked.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": path.name, "offset": offset, "length": length}.items():
                checked.external_data.add(key=key, value=str(value))
            return _array_of(checked, str(path.parent))
        except _READ_ERRORS as error:
            raise ArgumentError(
                f"{plain(str(self.model), limit=4096)}: {where}: its external data, "
                f"'{plain(location)}', cannot be read: {plain(str(error))}"
            ) from error

    def _find(self, location: PurePath) -> Path:
        path = (self.folder / location).resolve()
        # A blob may be reached only through a link, so that a model cannot name any blob it likes.
        blobs = [] if location.anchor or ".." in location.parts else self.blobs
        if not any(place in path.parents for place in (self.folder, *blobs)):
            raise ValueError("it is outside the model's folder")
        return path


def operand_of(
    name: str, source: Any, kind: onnx.TypeProto | None, folder: DataFolder, where: str
) -> Operand:
    """The operand for a value that an initialiser or a node gives, or else for an input."""
    if isinstance(source, onnx.NodeProto) and kind_of(source) == "Constant":
        if len(source.attribute) != 1:
            raise ArgumentError(f"its Constant node has {len(source.attribute)} attributes, not 1")
        if source.attribute[0].name != "value":
            return _literal(name, source.attribute[0])
        source = source.attribute[0].t
    if not isinstance(source, onnx.TensorProto):
        return _declared(name, (kind or onnx.TypeProto()).tensor_type)
    operand = Operand(name, source.dims, _dtype(source.data_type))
    if operand.dtype is None:
        raise ArgumentError(f"its element type, {source.data_type}, is unknown")
    if source.data_location == onnx.TensorProto.EXTERNAL:
        return stored_in(operand, lambda: folder.read(source, where))
    if math.prod(source.dims) > 4 * source.ByteSize():  # The narrowest types pack four to a byte.
        raise ArgumentError(f"it has too little data for its shape, {operand.shape}")
    try:
        return stored_in(operand, _array_of(source).view)
    except _READ_ERRORS as error:
        raise ArgumentError(f"its data cannot be read: {plain(str(error))}") from error


def read_if_small(operands: Iterable[Operand]) -> None:
    """Read small external constants now, so that `load` reports a fault in them."""
    for operand in operands:
        if operand.is_constant and math.prod(n or 0 for n in operand.shape or ()) <= 128:
            _ = operand.value


def _declared(name: str, kind: onnx.TypeProto.Tensor) -> Operand:
    """An operand with as much of its type as the file states."""
    # Some exporters write -1 for a dynamic length.
    stated = (d.dim_value if d.HasField("dim_value") else -1 for d in kind.shape.dim)
    shape = [None if length == -1 else length for length in stated]
    return Operand(name, shape if kind.HasField("shape") else None, _dtype(kind.elem_type))


def _literal(name: str, attribute: onnx.AttributeProto) -> Operand:
    """The output of a Constant node that holds no tensor. A sparse one has no value here."""
    if attribute.name in _NUMBERS:
        value = onnx.helper.get_attribute_value(attribute)
        return Operand(name, dtype=_NUMBERS[attribute.name], value=value)
    if attribute.name == "value_string":
        array = np.array(decoded(attribute.s), object)
    elif attribute.name == "value_strings":
        array = np.array(list(map(decoded, attribute.strings)), object)
    else:
        return Operand(name)
    return stored_in(Operand(name, array.shape, object), array.view)


def _array_of(tensor: onnx.TensorProto, folder: str = "") -> Array:
    if tensor.data_type == onnx.TensorProto.STRING:
        # `to_array` would widen every string to the longest.
        return np.array(list(map(decoded, tensor.string_data)), object).reshape(tensor.dims)
    with np.errstate(all="ignore"):
        return onnx.numpy_helper.to_array(tensor, folder)


def _dtype(code: int) -> np.dtype[Any] | None:
    is_known = code in onnx.helper.get_all_tensor_dtypes()
    return onnx.helper.tensor_dtype_to_np_dtype(code) if is_known else None
