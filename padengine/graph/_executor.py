"""The visitor that runs nodes on the active backend."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, cast

import numpy as np

from padengine._arguments.sides import ModeName
from padengine._call.box import Pairs
from padengine._errors import ArgumentError
from padengine._ops.pad import mirror_pad, pad, window
from padengine._tensors.tensor import Tensor, make_tensor, storage_of, tensor
from padengine.graph._feeds import Value, outdated
from padengine.graph._nodes import MirrorPadNode, OnnxPadNode, PadNode, Visitor, reads
from padengine.graph._operands import Operand
from padengine.graph._text import label, located


def execute(
    operands: Sequence[Operand],
    nodes: Mapping[int, PadNode],
    feeds: dict[int, Value],
    kept: Collection[int],
) -> dict[int, Tensor]:
    """Run `nodes` in order. A result that is not in `kept` is dropped after its last reader."""
    _check_feeds(operands, nodes, feeds)
    executor = _Executor(operands, feeds)
    last_use = {index: number for number, node in nodes.items() for index in reads(node)}
    for number, node in nodes.items():
        with located(label("pad node", number, node.name)):
            executor.results[node.outputs[0]] = node.accept(executor)
        for index in reads(node):
            if last_use[index] == number and index in executor.results and index not in kept:
                executor.results.pop(index)
    return executor.results


def check_types(node: PadNode, dtype: np.dtype[Any] | None, output: Operand) -> None:
    """Refuse a node that would have to convert its data, or a fill that its format forbids."""
    if output._fault:
        raise ArgumentError(output._fault)
    if dtype is None or output.dtype is None or dtype == output.dtype:
        return
    if not (dtype.kind == "U" and output.dtype.hasobject):
        raise ArgumentError(
            f"the data is {dtype}, but the output, operand {node.outputs[0]}, is {output.dtype}"
        )


def scalar_fill(value: Value) -> Any:
    """The one element of a fill operand."""
    if value.size != 1:
        raise ArgumentError(f"the fill has shape {value.shape}; it must have one element")
    return np.asarray(value).reshape(())[()]


def _mode(node: PadNode) -> ModeName:
    return cast(ModeName, node.mode)


def _check_feeds(
    operands: Sequence[Operand], nodes: Mapping[int, PadNode], feeds: Collection[int]
) -> None:
    def named(indices: Collection[int]) -> str:
        return ", ".join(label("operand", i, operands[i].name) for i in sorted(indices))

    results = {node.outputs[0] for node in nodes.values()}
    if both := results.intersection(feeds):
        raise ArgumentError(
            f"{named(both)}: fed, but also computed; "
            "remove the feed, or leave the node that computes it out of 'nodes'"
        )
    needed = {i for n in nodes.values() for i in (n.inputs[0], *n.width_inputs, n.fill)}
    missing = {i for i in needed if i is not None and not operands[i].is_constant}
    if missing := missing.difference(results, feeds):
        raise ArgumentError(f"missing feed for {named(missing)}")
    if stale := outdated(operands, feeds).intersection(needed).difference(feeds):
        raise ArgumentError(
            f"missing feed for {named(stale)}: computed from a constant that is fed, "
            "so it must be fed too"
        )


class _Executor(Visitor[Tensor]):
    def __init__(self, operands: Sequence[Operand], feeds: dict[int, Value]) -> None:
        self.operands = operands
        self.feeds = feeds
        self.results: dict[int, Tensor] = {}

    def visit_pad(self, node: PadNode) -> Tensor:
        x, pairs, fill = self._arguments(node)
        return self._quantised(node, pad(x, pairs, _mode(node), fill) if pairs else tensor(x))

    def visit_mirror_pad(self, node: MirrorPadNode) -> Tensor:
        x, pairs, _ = self._arguments(node)
        return self._quantised(node, mirror_pad(x, pairs, _mode(node)) if pairs else tensor(x))

    def visit_onnx_pad(self, node: OnnxPadNode) -> Tensor:
        if node.mode != "constant":
            return self.visit_pad(node)
        # ONNX lets a crop run past the data and into the fill, as only a window can.
        x, pairs, fill = self._arguments(node)
        start = [-before for before, _ in pairs]
        shape = [size + sum(pair) for size, pair in zip(x.shape, pairs, strict=True)]
        return self._quantised(
            node, window(x, start, shape, "constant", fill) if pairs else tensor(x)
        )

    def _arguments(self, node: PadNode) -> tuple[Value, Pairs, Any]:
        x, output = self._value(node.inputs[0]), self.operands[node.outputs[0]]
        check_types(node, x.dtype, output)
        pairs = node.widths(x.shape, *(np.asarray(self._value(i)) for i in node.width_inputs))
        fill = None
        if node.fill is not None:
            fill = scalar_fill(self._value(node.fill))
        elif node.mode == "constant" and x.dtype.kind in "iu":
            fill = output.quantization.zero_point if output.quantization else 0
        if x.dtype.kind in "OU":
            # Kernels need strings of one fixed width, which must hold the fill too.
            x = np.asarray(x).astype(str)
            x = x.astype(np.promote_types(x.dtype, np.asarray(str(fill or "")).dtype))
        return x, pairs, fill

    def _value(self, index: int) -> Value:
        for values in (self.results, self.feeds):
            if index in values:
                return values[index]
        return np.asarray(self.operands[index].value)

    def _quantised(self, node: PadNode, y: Tensor) -> Tensor:
        """`y` with the output's quantisation. As in LiteRT, the stored values stay as they are."""
        quantization = self.operands[node.outputs[0]].quantization
        if y.quantization == quantization:
            return y
        return make_tensor(storage_of(y), y.shape, y.dtype, y._order, quantization)
