"""ONNX's values as operands: stored in the file or beside it, or computed from constants."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import onnx

from padengine import ArgumentError
from padengine.graph._operands import Array, Dims, Operand, decoded, plain, stored_in

STANDARD = ("", "ai.onnx")
_LITERALS = {"value_int": "i8", "value_float": "f4", "value_string": "O"}  # Each has a plural too.
_READ_ERRORS = (onnx.checker.ValidationError, OSError, RuntimeError, TypeError, ValueError)
_MAX_CELLS = 2**16  # The most elements in one node's inputs, and in its result.

# The ops that may run, grouped by what bounds the size of their result. No random op is listed, and
# no op with a subgraph.
_NO_LARGER_THAN_INPUTS = """
    Abs ArgMax ArgMin BitwiseNot Cast CastLike Ceil Concat Cos CumSum Erf Exp EyeLike Flatten Floor
    Identity IsInf IsNaN Log Neg Not Reciprocal ReduceMax ReduceMin ReduceProd ReduceSum Relu
    Reshape ReverseSequence Round Sigmoid Sign Sin Slice Split Sqrt Squeeze Tanh TopK Transpose
    Trilu Unsqueeze
"""
_BROADCASTING = """
    Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Clip Div Equal Greater GreaterOrEqual Less
    LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor
"""
_PRODUCT_OF_INPUTS = """
    Compress DequantizeLinear Gather GatherElements GatherND MatMul QuantizeLinear ScatterElements
    ScatterND
"""
_OTHERS = "ConstantOfShape Expand NonZero Range Shape Size Tile"
_FOLDABLE = (_NO_LARGER_THAN_INPUTS + _BROADCASTING + _PRODUCT_OF_INPUTS + _OTHERS).split()
_Step = tuple[onnx.NodeProto, list[Operand], list[Operand]]  # With its named inputs and outputs.


def kind_of(node: onnx.NodeProto) -> str:
    """The op's name, after its domain unless that is the standard one."""
    domain = "" if node.domain in STANDARD else f"{decoded(node.domain)}."
    return domain + decoded(node.op_type)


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
        (attribute,) = source.attribute
        if attribute.name == "value":
            source = attribute.t
        elif dtype := _LITERALS.get(decoded(attribute.name).removesuffix("s")):
            with suppress(*_READ_ERRORS):  # Its field may not suit its name.
                literal = np.array(onnx.helper.get_attribute_value(attribute), dtype)
                source = onnx.numpy_helper.from_array(literal)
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


def _array_of(tensor: onnx.TensorProto, folder: str = "") -> Array:
    if tensor.data_type == onnx.TensorProto.STRING:
        # `to_array` would widen every string to the longest.
        return np.array(list(map(decoded, tensor.string_data)), object).reshape(tensor.dims)
    with np.errstate(all="ignore"):
        return onnx.numpy_helper.to_array(tensor, folder)


def _dtype(code: int) -> np.dtype[Any] | None:
    is_known = code in onnx.helper.get_all_tensor_dtypes()
    return onnx.helper.tensor_dtype_to_np_dtype(code) if is_known else None


class ConstantFolder:
    """Evaluates nodes whose inputs are constants, until the file's budget is spent."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes_left, self.cells_left = 10_000, 2**21
        self.untried: dict[Operand, _Step] = {}

    def add(self, node: onnx.NodeProto, inputs: list[Operand], outputs: list[Operand]) -> None:
        """Note that `node` computes `outputs`. It runs only if `fold` needs one of them."""
        if kind_of(node) in _FOLDABLE:
            self.untried |= dict.fromkeys(outputs, (node, inputs, outputs))

    def fold(self, wanted: Operand) -> None:
        """Make `wanted` a constant, if it can be computed from constants."""
        # No recursion, as a chain may be of any length. Each node is tried once, so a cycle ends.
        stack: list[Operand | _Step] = [wanted]
        while stack and self.nodes_left > 0 and self.cells_left > 0:
            if isinstance(top := stack.pop(), Operand):
                if step := self.untried.get(top):
                    _, inputs, outputs = step
                    stack += [step, *inputs]  # Its inputs come off the stack before it.
                    for output in outputs:
                        del self.untried[output]
            elif all(operand.is_constant for operand in top[1]):
                read_if_small(top[1])
                with suppress(Exception):  # The evaluator lets any of NumPy's errors through.
                    self._run(*top)

    def _run(self, node: onnx.NodeProto, inputs: list[Operand], outputs: list[Operand]) -> None:
        """Make `outputs` constants, unless the node is too costly."""
        self.nodes_left -= max(len(node.output), len(node.input) // 16, 1)
        if self.nodes_left < 0 or not _has_plain_attributes(node, self.opset):
            return
        if kind_of(node) in ("Shape", "Size"):  # They need no data, so the input may be large.
            arrays = [np.broadcast_to(0, [n or 0 for n in each.shape or ()]) for each in inputs]
        else:
            if not self._spend(sum(_cells(each.shape or ()) for each in inputs)):
                return
            arrays = [np.asarray(each.value) for each in inputs]
            if not (all(map(_is_real, arrays)) and self._spend(_bound(kind_of(node), arrays))):
                return
        from onnx.reference import ReferenceEvaluator  # Slow to import, and few models need it.

        graph = onnx.GraphProto(node=[node])
        graph.node[0].domain = ""
        evaluator = ReferenceEvaluator(graph, opsets={"": self.opset})
        feeds = {operand.name: array for operand, array in zip(inputs, arrays, strict=True)}
        with np.errstate(all="raise", over="ignore", under="ignore"):
            results = evaluator.run([output.name for output in outputs], feeds)
        for output, value in zip(outputs, map(np.array, results), strict=True):
            if _is_real(value) and _cells(value.shape) <= _MAX_CELLS:
                output.shape, output.dtype = value.shape, value.dtype
                output._read, output._sources = value.view, inputs

    def _spend(self, cells: float) -> bool:
        """Whether one node may read or write `cells` elements. If so, the budget pays for them."""
        if cells <= _MAX_CELLS:
            self.cells_left -= math.ceil(cells)
        return cells <= _MAX_CELLS


def _cells(shape: Dims) -> int:
    """The element count, with an empty axis counted as 1, since a reduction can make it 1."""
    return math.prod(length or 1 for length in shape)


def _is_real(array: Array) -> bool:
    return array.dtype.kind not in "OSUc"


def _has_plain_attributes(node: onnx.NodeProto, opset: int) -> bool:
    """Whether the node's attributes are safe to hand to the evaluator.

    It would load any graph or file that an attribute holds, and allocate for any count in one.
    """
    known: Any = onnx.defs.get_schema(kind_of(node), opset).attributes
    return not any(
        attribute.name not in known
        or attribute.type != int(known[attribute.name].type)
        or attribute.t.data_location == onnx.TensorProto.EXTERNAL
        or attribute.t.data_type == onnx.TensorProto.STRING
        or set(attribute.t.dims) - {1}
        or (attribute.name == "num_outputs" and attribute.i != len(node.output))
        or (attribute.name == "block_size" and attribute.i)
        for attribute in node.attribute
    )


def _bound(kind: str, inputs: Sequence[Array]) -> float:
    """The most elements that the op can write."""
    sizes = [_cells(array.shape) for array in inputs]
    if kind in _NO_LARGER_THAN_INPUTS.split():
        return sum(sizes)
    if kind in _BROADCASTING.split():  # Each input takes a pass over the result.
        shapes = [[length or 1 for length in array.shape] for array in inputs]
        return _cells(np.broadcast_shapes(*shapes)) * max(len(inputs) - 1, 1)
    if kind in _PRODUCT_OF_INPUTS.split():
        return math.prod(sizes)
    if kind == "NonZero":
        return sizes[0] * inputs[0].ndim
    if kind == "Range":  # Python's own numbers cannot overflow.
        start, limit, step = (array.item() for array in inputs)
        return float(abs((limit - start) / step))
    # The last input of ConstantOfShape, Expand and Tile holds lengths or repeats.
    return math.prod(sizes[:-1]) * math.prod(max(abs(float(n)), 1) for n in inputs[-1].flat)
