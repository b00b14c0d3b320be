"""What each node does, worked out without running it, as JSON values or as text."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from padengine import ArgumentError
from padengine._arguments.values import exact_cast
from padengine.graph._executor import check_types, scalar_fill
from padengine.graph._graph import Graph
from padengine.graph._nodes import MirrorPadNode, OnnxPadNode, PadNode, Pairs
from padengine.graph._operands import Dims, Operand
from padengine.graph._text import label, plain

_OP_NAMES = {MirrorPadNode: "MIRROR_PAD", OnnxPadNode: "Pad"}


@dataclass
class Summary:
    """What is known of a node before any feed. None stands for unknown."""

    node: PadNode
    operands: Sequence[Operand]
    dtype: np.dtype[Any] | None
    input_shape: Dims | None
    output_shape: Dims | None = None
    widths: Pairs | None = None
    fill: Any = None
    problem: str | None = None

    def __post_init__(self) -> None:
        node, shape = self.node, self.input_shape
        sources = [self.operands[index] for index in node.width_inputs]
        try:
            check_types(node, self.dtype, self.operands[node.outputs[0]])
            self.fill = self._fill() if node.mode == "constant" else None
            if all(source.is_constant for source in sources):
                self.widths = node.widths(shape, *(np.asarray(source.value) for source in sources))
        except ArgumentError as error:
            self.problem = str(error)
        if shape is not None and not self.problem:
            self.output_shape = tuple(
                None if size is None or self.widths is None else size + sum(self.widths[axis])
                for axis, size in enumerate(shape)
            )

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

    def record(self) -> dict[str, Any]:
        """The summary as JSON values."""
        node, fill, dtype = self.node, self.fill, self.dtype
        is_finite_float = isinstance(fill, float) and math.isfinite(fill)
        return {
            "op": _OP_NAMES.get(type(node), "PAD" if node.fill is None else "PADV2"),
            "name": node.name,
            "inputs": node.inputs,
            "outputs": node.outputs,
            "mode": node.mode,
            "dtype": None if dtype is None else "string" if dtype.hasobject else dtype.name,
            "input": _operand_record(self.operands[node.inputs[0]], self.input_shape),
            "output": _operand_record(self.operands[node.outputs[0]], self.output_shape),
            "widths": self.widths,
            "fill": fill if is_finite_float or isinstance(fill, int | str | None) else str(fill),
            "bytes_moved": self.bytes_moved,
            "problem": self.problem,
        }

    def lines(self, number: int, where: str | None = None) -> Iterator[str]:
        """The summary as text. `where` is the subgraph that the node is in."""
        node, record, moved = self.node, self.record(), self.bytes_moved
        yield f"{label('pad node', number, node.name)}: {record['op']}, mode {node.mode}"
        if where:
            yield f"  inside: {where}"
        yield f"  input:  {_operand_text(node.inputs[0], record['dtype'], **record['input'])}"
        yield f"  output: {_operand_text(node.outputs[0], record['dtype'], **record['output'])}"
        if self.problem:
            yield f"  cannot run: {self.problem}"
            return
        yield f"  widths: {'fed at run time' if self.widths is None else list(self.widths)}"
        if node.mode == "constant":
            yield f"  fill:   {'fed at run time' if self.fill is None else plain(repr(self.fill))}"
        yield f"  bytes moved: {'unknown' if moved is None else format(moved, ',')}"

    def _fill(self) -> Any:
        node, dtype = self.node, self.dtype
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


def summaries(graph: Graph) -> list[Summary]:
    """A summary of each node. A pad's result has the shape worked out here, not the stored one."""
    made: dict[int, Summary] = {}
    for node in graph.nodes:
        data, earlier = graph.operands[node.inputs[0]], made.get(node.inputs[0])
        dtype = earlier.dtype if earlier and data.dtype is None else data.dtype
        shape = earlier.output_shape if earlier else data.shape
        made[node.outputs[0]] = Summary(node, graph.operands, dtype, shape)
    return list(made.values())


def _operand_record(operand: Operand, shape: Dims | None) -> dict[str, Any]:
    quantization = asdict(operand.quantization) if operand.quantization else None
    return {"name": operand.name, "shape": shape, "quantization": quantization}


def _operand_text(index: int, dtype: str, name: str, shape: Dims | None, quantization: Any) -> str:
    lengths = ", ".join("?" if n is None else str(n) for n in shape or ())
    facts = [label("operand", index, name), dtype or "unknown type"]
    facts.append("unknown shape" if shape is None else f"shape ({lengths})")
    if quantization:
        facts.append("scale {scale:.6g}, zero point {zero_point}".format(**quantization))
    return ", ".join(facts)
