"""Running one node on constants with ONNX's evaluator, if its cost is known to be small."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx

from padengine.graph._onnx_walk import kind_of
from padengine.graph._operands import Array, Dims

_MAX_CELLS = 2**16  # The most elements in one node's inputs, and in its result.
_FILE_CELLS = 2**21  # The budget for a whole file, in elements and in nodes.
_FILE_NODES = 10_000

# The ops that may run, grouped by what bounds the size of their result. No random op is listed, and
# no op with a subgraph.
_NO_LARGER_THAN_INPUTS = """
    Abs ArgMax ArgMin BitwiseNot Cast CastLike Ceil Concat Cos CumSum Erf Exp EyeLike Flatten Floor
    Identity IsInf IsNaN Log Neg Not Reciprocal ReduceMax ReduceMin ReduceProd ReduceSum Relu
    Reshape ReverseSequence Round Shape Sigmoid Sign Sin Size Slice Split Sqrt Squeeze Tanh TopK
    Transpose Trilu Unsqueeze
"""
_BROADCASTING = """
    Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Clip Div Equal Greater GreaterOrEqual Less
    LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor
"""
_PRODUCT_OF_INPUTS = """
    Compress DequantizeLinear Gather GatherElements GatherND MatMul QuantizeLinear ScatterElements
    ScatterND
"""
_BOUNDS = {
    **dict.fromkeys(_NO_LARGER_THAN_INPUTS.split(), "sum"),
    **dict.fromkeys(_BROADCASTING.split(), "broadcast"),
    **dict.fromkeys(_PRODUCT_OF_INPUTS.split(), "product"),
    **dict.fromkeys(["ConstantOfShape", "Expand", "Tile"], "repeats"),
    "NonZero": "indices",
    "Range": "range",
}
SHAPE_READERS = ("Shape", "Size")


def can_fold(node: onnx.NodeProto) -> bool:
    """Whether the op is one whose cost can be told beforehand."""
    return kind_of(node) in _BOUNDS


def _cells(shape: Dims) -> int:
    """The element count, with an empty axis counted as 1, since a reduction can make it 1."""
    return math.prod(length or 1 for length in shape)


class ConstantFolder:
    """Evaluates nodes whose inputs are constants, until the file's budget is spent."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes_left, self.cells_left = _FILE_NODES, _FILE_CELLS

    @property
    def is_spent(self) -> bool:
        """Whether no more nodes will run."""
        return self.nodes_left <= 0 or self.cells_left <= 0

    def may_read(self, shapes: Iterable[Dims]) -> bool:
        """Whether a node's inputs are small enough. If so, their size is taken from the budget."""
        count = sum(map(_cells, shapes))
        if count <= _MAX_CELLS:
            self.cells_left -= count
        return count <= _MAX_CELLS

    def fold(self, node: onnx.NodeProto, inputs: Sequence[Array]) -> list[Array] | None:
        """The value of each named output, given that of each named input, or None if it fails."""
        self.nodes_left -= max(len(node.output), len(node.input) // 16, 1)
        try:
            # The evaluator lets any error of NumPy's or its own through.
            with np.errstate(all="raise", over="ignore", under="ignore"):
                return self._evaluated(node, inputs)
        except Exception:
            return None

    def _evaluated(self, node: onnx.NodeProto, inputs: Sequence[Array]) -> list[Array] | None:
        kind = kind_of(node)
        if self.nodes_left < 0 or not _has_plain_attributes(node, self.opset):
            return None
        if kind not in SHAPE_READERS:
            if not all(map(_is_real, inputs)):
                return None
            if not (bound := _largest_result(kind, inputs)) <= _MAX_CELLS:
                return None
            self.cells_left -= math.ceil(bound)
        from onnx.reference import ReferenceEvaluator  # Slow to import, and few models need it.

        graph = onnx.GraphProto(node=[node])
        graph.node[0].domain = ""
        feeds = dict(zip(filter(None, node.input), inputs, strict=True))
        evaluator = ReferenceEvaluator(graph, opsets={"": self.opset})
        results = [np.array(r) for r in evaluator.run(list(filter(None, node.output)), feeds)]
        return (
            results if all(_is_real(r) and _cells(r.shape) <= _MAX_CELLS for r in results) else None
        )


def _is_real(array: Array) -> bool:
    return array.dtype.kind not in "OSUc"


def _has_plain_attributes(node: onnx.NodeProto, opset: int) -> bool:
    """Whether the node's attributes are safe to hand to the evaluator.

    It would load any graph or file that an attribute holds, and allocate for any count in one.
    """
    known: Any = onnx.defs.get_schema(kind_of(node), opset).attributes
    for attribute in node.attribute:
        if attribute.name not in known or attribute.type != int(known[attribute.name].type):
            return False
        if attribute.t.data_location == onnx.TensorProto.EXTERNAL:
            return False
        if attribute.t.data_type == onnx.TensorProto.STRING or set(attribute.t.dims) - {1}:
            return False
        if attribute.name == "num_outputs" and attribute.i != len(node.output):
            return False
        if attribute.name == "block_size" and attribute.i:
            return False
    return True


def _largest_result(kind: str, inputs: Sequence[Array]) -> float:
    sizes = [_cells(array.shape) for array in inputs]
    match _BOUNDS[kind]:
        case "sum":
            return sum(sizes)
        case "broadcast":
            # Each input takes a pass over the result.
            shapes = [[length or 1 for length in array.shape] for array in inputs]
            return _cells(np.broadcast_shapes(*shapes)) * max(len(inputs) - 1, 1)
        case "product":
            return math.prod(sizes)
        case "indices":
            return sizes[0] * inputs[0].ndim
        case "repeats":
            *data, counts = inputs
            repeats = math.prod(max(abs(float(count)), 1) for count in counts.flat)
            return repeats * math.prod(sizes[: len(data)])
    # In Python's own numbers, where neither the span nor the step can overflow or round away.
    start, limit, step = (array.item() for array in inputs)
    return float(abs((limit - start) / step))
