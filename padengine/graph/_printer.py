"""The visitor that works out what each node does, without running it, and puts that in words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from padengine._arguments.values import exact_cast
from padengine._call.box import Pairs
from padengine._errors import ArgumentError
from padengine.graph._executor import check_types, scalar_fill
from padengine.graph._nodes import MirrorPadNode, OnnxPadNode, PadNode, Visitor
from padengine.graph._operands import Dims, Operand
from padengine.graph._text import label, plain


@dataclass
class Summary:
    """What is known of a node before any feed. None stands for unknown."""

    op: str
    node: PadNode
    dtype: np.dtype[Any] | None
    input_shape: Dims | None
    output_shape: Dims | None = None
    widths: Pairs | None = None
    fill: Any = None
    problem: str | None = None

    @property
    def bytes_moved(self) -> int | None:
        """The bytes of the data that survive any crop, plus the bytes of the result."""
        if self.dtype is None or self.dtype.hasobject or self.widths is None:
            return None
        if self.input_shape is None or None in self.input_shape:
            return None
        axes = [(n or 0, *pair) for n, pair in zip(self.input_shape, self.widths, strict=True)]
        read = math.prod(max(n + min(a, 0) + min(b, 0), 0) for n, a, b in axes)
        return (read + math.prod(map(sum, axes))) * self.dtype.itemsize


class Printer(Visitor[Summary]):
    """Summarises nodes. Visit them in order, so that each gets the shape of the one before.

    The shapes that a file stores for a pad's result may be stale, so they are not used.
    """

    def __init__(self, operands: Sequence[Operand]) -> None:
        self.operands = operands
        self.made: dict[int, Summary] = {}

    def visit_pad(self, node: PadNode) -> Summary:
        return self._summary("PAD" if node.fill is None else "PADV2", node)

    def visit_mirror_pad(self, node: MirrorPadNode) -> Summary:
        return self._summary("MIRROR_PAD", node)

    def visit_onnx_pad(self, node: OnnxPadNode) -> Summary:
        return self._summary("Pad", node)

    def record(self, summary: Summary) -> dict[str, Any]:
        """A summary as JSON values."""
        node, fill = summary.node, summary.fill
        is_json = isinstance(fill, int | str | None) or (
            type(fill) is float and math.isfinite(fill)
        )
        return {
            "op": summary.op,
            "name": node.name,
            "inputs": node.inputs,
            "outputs": node.outputs,
            "mode": node.mode,
            "dtype": _dtype_name(summary.dtype),
            "input": self._operand_record(node.inputs[0], summary.input_shape),
            "output": self._operand_record(node.outputs[0], summary.output_shape),
            "widths": summary.widths,
            "fill": fill if is_json else str(fill),
            "bytes_moved": summary.bytes_moved,
            "problem": summary.problem,
        }

    def lines(self, number: int, summary: Summary, where: str | None = None) -> Iterator[str]:
        """A summary as text. `where` is the subgraph that the node is in."""
        node = summary.node
        yield f"{label('pad node', number, node.name)}: {summary.op}, mode {node.mode}"
        if where:
            yield f"  inside: {where}"
        yield f"  input:  {self._described(node.inputs[0], summary.input_shape, summary)}"
        yield f"  output: {self._described(node.outputs[0], summary.output_shape, summary)}"
        if summary.problem:
            yield f"  cannot run: {summary.problem}"
            return
        widths = summary.widths
        yield f"  widths: {'fed at run time' if widths is None else list(widths)}"
        if node.mode == "constant":
            fill = "fed at run time" if summary.fill is None else plain(repr(summary.fill))
            yield f"  fill:   {fill}"
        moved = summary.bytes_moved
        yield f"  bytes moved: {'unknown' if moved is None else format(moved, ',')}"

    def _summary(self, op: str, node: PadNode) -> Summary:
        data, earlier = self.operands[node.inputs[0]], self.made.get(node.inputs[0])
        summary = Summary(op, node, data.dtype, earlier.output_shape if earlier else data.shape)
        if earlier and data.dtype is None:
            summary.dtype = earlier.dtype
        self.made[node.outputs[0]] = summary
        try:
            check_types(node, summary.dtype, self.operands[node.outputs[0]])
            summary.fill = self._fill(node, summary.dtype)
            self._resolve_widths(summary)
        except ArgumentError as error:
            summary.problem = str(error)
        return summary

    def _resolve_widths(self, summary: Summary) -> None:
        node, shape = summary.node, summary.input_shape
        sources = [self.operands[index] for index in node.width_inputs]
        if not all(operand.is_constant for operand in sources):
            summary.output_shape = None if shape is None else (None,) * len(shape)
            return
        summary.widths = node.widths(shape, *(np.asarray(operand.value) for operand in sources))
        if shape is not None:
            axes = zip(shape, summary.widths, strict=True)
            summary.output_shape = tuple(None if n is None else n + sum(pair) for n, pair in axes)

    def _fill(self, node: PadNode, dtype: np.dtype[Any] | None) -> Any:
        if node.mode != "constant":
            return None
        if node.fill is None:
            if quantization := self.operands[node.outputs[0]].quantization:
                return quantization.zero_point
            return "" if dtype is not None and dtype.hasobject else np.zeros((), dtype).item()
        if (value := self.operands[node.fill].value) is None:
            return None
        fill = scalar_fill(value)
        if dtype is not None and not dtype.hasobject:
            fill = exact_cast("pad", "fill", fill, dtype)
        return np.asarray(fill).item()

    def _operand_record(self, index: int, shape: Dims | None) -> dict[str, Any]:
        operand = self.operands[index]
        quantization = asdict(operand.quantization) if operand.quantization else None
        return {"name": operand.name, "shape": shape, "quantization": quantization}

    def _described(self, index: int, shape: Dims | None, summary: Summary) -> str:
        operand = self.operands[index]
        lengths = ", ".join("?" if n is None else str(n) for n in shape or ())
        facts = [
            label("operand", index, operand.name),
            _dtype_name(summary.dtype) or "unknown type",
            "unknown shape" if shape is None else f"shape ({lengths})",
        ]
        if q := operand.quantization:
            facts.append(f"scale {q.scale:.6g}, zero point {q.zero_point}")
        return ", ".join(facts)


def _dtype_name(dtype: np.dtype[Any] | None) -> str | None:
    return None if dtype is None else "string" if dtype.hasobject else dtype.name
