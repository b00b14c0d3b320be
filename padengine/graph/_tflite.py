"""Reading a TFLite file."""

import math
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import tflite

from padengine._arguments.quantization import Quantization, check_quantization
from padengine._errors import ArgumentError, PadEngineError
from padengine.graph._graph import Graph, check_range
from padengine.graph._nodes import MirrorPadNode, PadNode
from padengine.graph._operands import Array, Dims, Operand, checked_shape, stored_in
from padengine.graph._text import decoded, label, located, plain

_TYPE_NAMES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
    "float16 float32 float64 complex64 complex128"
)
_DTYPES = {getattr(tflite.TensorType, name.upper()): np.dtype(name) for name in _TYPE_NAMES.split()}
_DTYPES[tflite.TensorType.BFLOAT16] = np.dtype(ml_dtypes.bfloat16)
_QUANTISED = (tflite.TensorType.INT8, tflite.TensorType.UINT8, tflite.TensorType.INT16)
_MIRROR_MODES = {
    tflite.MirrorPadMode.REFLECT: "reflect",
    tflite.MirrorPadMode.SYMMETRIC: "symmetric",
}
_PADS = ("PAD", "PADV2", "MIRROR_PAD")
_BUILTIN_CODE_SLOT = 10


def read_tflite(file: Path) -> Graph:
    """The main subgraph's tensors and pad nodes."""
    data = _File(file.stat().st_size)
    with file.open("rb") as stream:
        stream.readinto(data)
    try:
        return _Reader(data).graph(str(file))
    except PadEngineError:
        raise
    except (struct.error, IndexError, OverflowError, TypeError, ValueError) as error:
        # The generated accessors check nothing, so a bad offset raises one of these.
        raise ArgumentError("truncated or corrupt: an offset points outside the file") from error


class _File(bytearray):
    """A file's bytes, with a bound on how much may be read from them.

    Many tables can point at one long vector or string, so a small file can describe a vast model.
    """

    spent = 0

    def spend(self, nbytes: int) -> None:
        self.spent += nbytes
        if self.spent > 2 * len(self) + 4096:
            raise ArgumentError("truncated or corrupt: it lists more than a file its size can hold")

    def __getitem__(self, key: Any) -> Any:
        # flatbuffers takes a slice only to read a string, and would accept a truncated one.
        if isinstance(key, slice):
            if key.stop >= len(self):
                raise IndexError(key)
            self.spend(key.stop - key.start)
        return super().__getitem__(key)


class _Reader:
    def __init__(self, data: _File) -> None:
        self.data = data
        self.model = model = tflite.Model.GetRootAs(data)
        if model.Version() != 3:
            raise ArgumentError(f"its schema version is {model.Version()}; only 3 is known")
        model.Description()  # Read for the sake of the bounds check.
        self.op_names = list(map(_op_name, self._vector(model, "OperatorCodes")))
        self.buffers = list(map(self._buffer, self._vector(model, "Buffers")))

    def graph(self, name: str) -> Graph:
        subgraphs = list(self._vector(self.model, "Subgraphs"))
        if not subgraphs:
            raise ArgumentError("truncated or corrupt: it has no subgraph")
        main, nodes, others = subgraphs[0], [], Counter[str]()
        tensors = list(self._vector(main, "Tensors"))
        needed = set(self._vector(main, "Outputs"))
        with located("the subgraph's inputs and outputs"):
            check_range({*self._vector(main, "Inputs"), *needed} - {-1}, len(tensors))
        for number, kind, op in self._operators(main):
            inputs, outputs = tuple(self._vector(op, "Inputs")), tuple(self._vector(op, "Outputs"))
            with located(f"operator {number} ({plain(kind)})"):
                check_range({*inputs, *outputs} - {-1}, len(tensors))
                if kind in _PADS:
                    nodes.append(_node(kind, op, inputs, outputs))
                else:
                    others[kind] += 1
                    needed.update(inputs)
        padded = {index for node in nodes for index in (node.inputs[0], *node.outputs)}
        operands = [self._operand(i, tensor, i in padded) for i, tensor in enumerate(tensors)]
        for node in nodes:
            if node.fill is not None:
                (output,) = node.outputs
                fault = _fill_fault(tensors[node.inputs[0]], tensors[node.fill], tensors[output])
                operands[output]._fault = fault
        unreached = self._unreached(subgraphs)
        return Graph(
            operands, nodes, needed - {-1}, name=name, other_ops=others, unreached=unreached
        )

    def _vector(self, table: Any, field: str) -> Iterator[Any]:
        count = getattr(table, f"{field}Length")()
        self.data.spend(4 * count)
        return map(getattr(table, field), range(count))

    def _operators(self, subgraph: Any) -> Iterator[tuple[int, str, Any]]:
        for number, op in enumerate(self._vector(subgraph, "Operators")):
            kind = _entry(f"operator {number}'s opcode", self.op_names, op.OpcodeIndex())
            yield number, kind, op

    def _unreached(self, subgraphs: list[Any]) -> Iterator[str]:
        for place, subgraph in enumerate(subgraphs):
            where = label("subgraph", place, decoded(subgraph.Name()))
            for number, kind, _ in self._operators(subgraph):
                if kind == "STABLEHLO_PAD":
                    yield f"{kind}, operator {number} of {where}: StableHLO ops are not supported"
                elif place and kind in _PADS:
                    yield f"{kind}, operator {number} of {where}: only the main subgraph is read"

    def _buffer(self, buffer: Any) -> Array:
        if buffer.Offset() > 1:  # 0 and 1 both mean that the data is inline.
            return np.frombuffer(self.data, np.uint8, buffer.Size(), buffer.Offset())
        return np.asarray(buffer.DataAsNumpy() if buffer.DataLength() else (), np.uint8)

    def _operand(self, index: int, tensor: Any, is_padded: bool) -> Operand:
        name = decoded(tensor.Name())
        with located(label("operand", index, name)):
            stored = checked_shape(_signed(self._vector(tensor, "Shape")))
            dtype = _DTYPES.get(tensor.Type())
            quantization = _quantization(tensor, is_padded)
            read = self._constant(tensor, stored, dtype)
            if read:
                return stored_in(Operand(name, stored, dtype, quantization), read)
            shape = checked_shape(_signed(self._vector(tensor, "ShapeSignature"))) or stored
            # An unknown rank is stored as a scalar is, and old files do not set `has_rank`.
            is_unknown = is_padded and not shape and not tensor.HasRank()
            return Operand(name, None if is_unknown else shape, dtype, quantization)

    def _constant(
        self, tensor: Any, shape: Dims, dtype: np.dtype[Any] | None
    ) -> Callable[[], Array] | None:
        # Buffer 0 is the empty one by convention, and a file without constants may leave it out.
        raw = _entry("its buffer", self.buffers or [np.empty(0, np.uint8)], tensor.Buffer())
        if not raw.size or dtype is None or tensor.Sparsity():
            return None
        lengths = [n or 0 for n in shape]
        nbytes = math.prod(lengths) * dtype.itemsize
        if raw.size < nbytes or None in shape:
            raise ArgumentError(f"its buffer has {raw.size} bytes, too few for {dtype} {shape}")
        return lambda: raw[:nbytes].view(dtype).reshape(lengths)


def _entry(what: str, table: list[Any], index: int) -> Any:
    if index >= len(table):
        raise ArgumentError(f"{what} index {index} is out of range; there are {len(table)}")
    return table[index]


def _signed(lengths: Iterator[int]) -> Iterator[int | None]:
    return (None if length == -1 else length for length in lengths)


def _op_name(code: Any) -> str:
    # `BuiltinCode()` answers with the deprecated field for small codes, even when that is unset.
    at = code._tab.Offset(_BUILTIN_CODE_SLOT)
    current = struct.unpack_from("<i", code._tab.Bytes, code._tab.Pos + at)[0] if at else 0
    number = max(current, code.DeprecatedBuiltinCode())
    if number == tflite.BuiltinOperator.CUSTOM:
        return f"CUSTOM:{decoded(code.CustomCode())}"
    return str(tflite.BUILTIN_OPCODE2NAME.get(number, f"BUILTIN_{number}"))


def _node(kind: str, op: Any, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> PadNode:
    if kind != "MIRROR_PAD":
        return PadNode(inputs, outputs)
    mode = tflite.MirrorPadMode.REFLECT
    if op.BuiltinOptionsType() == tflite.BuiltinOptions.MirrorPadOptions and op.BuiltinOptions():
        options, table = tflite.MirrorPadOptions(), op.BuiltinOptions()
        options.Init(table.Bytes, table.Pos)
        mode = options.Mode()
    if mode not in _MIRROR_MODES:
        raise ArgumentError(f"its mode is {mode}; it must be 0 (reflect) or 1 (symmetric)")
    return MirrorPadNode(inputs, outputs, _MIRROR_MODES[mode])


def _fill_fault(data: Any, fill: Any, output: Any) -> str | None:
    """Why LiteRT would refuse this fill, or None.

    The fill's stored value is copied as it is, so it must mean the same in the output.
    """
    if fill.Type() != data.Type():
        return f"the fill is {_type_name(fill)}, but the data is {_type_name(data)}"
    stored = data.Quantization()
    is_quantised = data.Type() in _QUANTISED and stored and stored.ScaleLength()
    if (is_quantised or data.Type() == tflite.TensorType.UINT8) and _scaling(fill) != _scaling(
        output
    ):
        return f"the fill has {_scaling(fill)}, but the output has {_scaling(output)}"
    return None


def _type_name(tensor: Any) -> str:
    return str(_DTYPES.get(tensor.Type(), f"of type {tensor.Type()}"))


def _scaling(tensor: Any) -> str:
    """The stored per-tensor quantisation as text. Unequal numbers always give unequal text."""
    stored = tensor.Quantization()
    if stored and stored.ScaleLength() == 1:
        scale, zero_point = stored.Scale(0), stored.ZeroPoint(0) if stored.ZeroPointLength() else 0
        if scale or zero_point:
            return f"scale {np.float32(scale)!s} and zero point {zero_point}"
    return "no per-tensor quantisation"


def _quantization(tensor: Any, is_padded: bool) -> Quantization | None:
    """The per-tensor quantisation. LiteRT fills a per-channel tensor with 0, as if it had none."""
    stored = tensor.Quantization()
    if not stored or stored.ScaleLength() != 1 or tensor.Type() not in _QUANTISED:
        return None
    scale, zero_point = stored.Scale(0), stored.ZeroPoint(0) if stored.ZeroPointLength() else 0
    if scale == zero_point == 0:
        return None
    try:
        quantization = Quantization(scale, zero_point)
        check_quantization("tensor", "quantization", quantization, _DTYPES[tensor.Type()])
    except ArgumentError:
        if is_padded:
            raise
        return None  # No pad depends on it, so it is no reason to refuse the model.
    return quantization
