"""Reading a TFLite file."""

import math
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import tflite

from padengine import ArgumentError, PadEngineError, Quantization
from padengine.graph._graph import Graph, check_range
from padengine.graph._nodes import MirrorPadNode, PadNode
from padengine.graph._operands import Array, Operand, decoded, label, located, plain, stored_in

_TYPE_NAMES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
    "float16 float32 float64 complex64 complex128"
)
_DTYPES = {getattr(tflite.TensorType, name.upper()): np.dtype(name) for name in _TYPE_NAMES.split()}
_DTYPES[tflite.TensorType.BFLOAT16] = np.dtype(ml_dtypes.bfloat16)
_QUANTISED = (tflite.TensorType.INT8, tflite.TensorType.UINT8, tflite.TensorType.INT16)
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
        model.Description()  # Unused, but reading it shows whether the file is cut short.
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
            is_quantised = _scales(tensors[node.inputs[0]]) > 0
            operands[node.outputs[0]]._fault = _fill_fault(node, operands, is_quantised)
        needed.discard(-1)
        unread = self._unreached(subgraphs)
        return Graph(operands, nodes, needed, name=name, other_ops=others, unreached=unread)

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
            where = label(f"subgraph {place}", decoded(subgraph.Name()))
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
        name, dtype = decoded(tensor.Name()), _DTYPES.get(tensor.Type())
        with located(label(f"operand {index}", name)):
            operand = Operand(name, self._shape(tensor, "Shape"), dtype)
            if _scales(tensor) == 1:  # LiteRT pads a per-channel tensor as if it had no scales.
                # A bad quantisation that no pad depends on is no reason to refuse the model.
                with nullcontext() if is_padded else suppress(ArgumentError):
                    operand = Operand(name, operand.shape, dtype, _quantization(tensor))
            # Buffer 0 is the empty one by convention, and a file without constants may omit it.
            raw = _entry("its buffer", self.buffers or [np.empty(0, np.uint8)], tensor.Buffer())
            if raw.size and dtype is not None and not tensor.Sparsity():
                dims: Any = operand.shape
                if None in dims or raw.size < math.prod(dims) * dtype.itemsize:
                    raise ArgumentError(f"its buffer has {raw.size} bytes, too few for {dims}")
                return stored_in(operand, lambda: np.ndarray(dims, dtype, raw))
            shape = self._shape(tensor, "ShapeSignature") or operand.shape
            # An unknown rank is stored as a scalar is, and old files do not set `has_rank`.
            is_unknown = is_padded and not shape and not tensor.HasRank()
            return Operand(name, None if is_unknown else shape, dtype, operand.quantization)

    def _shape(self, tensor: Any, field: str) -> list[int | None]:
        return [None if length == -1 else length for length in self._vector(tensor, field)]


def _entry(what: str, table: list[Any], index: int) -> Any:
    if index >= len(table):
        raise ArgumentError(f"{what} index {index} is out of range; there are {len(table)}")
    return table[index]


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
    mode = 0
    if op.BuiltinOptionsType() == tflite.BuiltinOptions.MirrorPadOptions and op.BuiltinOptions():
        options, table = tflite.MirrorPadOptions(), op.BuiltinOptions()
        options.Init(table.Bytes, table.Pos)
        mode = options.Mode()
    if mode not in (0, 1):
        raise ArgumentError(f"its mode is {mode}; it must be 0 (reflect) or 1 (symmetric)")
    return MirrorPadNode(inputs, outputs, "symmetric" if mode else "reflect")


def _fill_fault(node: PadNode, operands: list[Operand], is_quantised: bool) -> str | None:
    """Why LiteRT would refuse the node's fill, or None.

    The fill's stored value is copied as it is, so it must mean the same in the output.
    """
    if node.fill is None:
        return None
    data, fill, output = operands[node.inputs[0]], operands[node.fill], operands[node.outputs[0]]
    fill_type, data_type = (str(each.dtype or "of an unknown type") for each in (fill, data))
    if fill_type != data_type:
        return f"the fill is {fill_type}, but the data is {data_type}"
    if (is_quantised or data.dtype == np.uint8) and fill.quantization != output.quantization:
        return f"the fill has {_scaling(fill)}, but the output has {_scaling(output)}"
    return None


def _scaling(operand: Operand) -> str:
    if q := operand.quantization:
        return f"scale {np.float32(q.scale)!s} and zero point {q.zero_point}"
    return "no per-tensor quantisation"


def _scales(tensor: Any) -> int:
    """How many scales a tensor has: none, one, or one for each channel."""
    stored = tensor.Quantization()
    return int(stored.ScaleLength()) if stored and tensor.Type() in _QUANTISED else 0


def _quantization(tensor: Any) -> Quantization | None:
    stored = tensor.Quantization()
    scale, zero_point = stored.Scale(0), stored.ZeroPoint(0) if stored.ZeroPointLength() else 0
    return Quantization(scale, zero_point) if scale or zero_point else None
