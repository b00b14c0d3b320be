"""The values and the Pad nodes of one ONNX graph, main or nested."""

from collections import ChainMap, Counter
from collections.abc import Iterable
from typing import Any

import onnx

from padengine import ArgumentError
from padengine.graph._graph import Graph
from padengine.graph._nodes import OnnxPadNode, reads
from padengine.graph._onnx_folding import ConstantFolder
from padengine.graph._onnx_operands import DataFolder, operand_of, read_if_small
from padengine.graph._onnx_walk import kind_of, node_label, walk
from padengine.graph._operands import Operand
from padengine.graph._text import decoded, label, located, plain


class Scope:
    """A graph's operand table: inputs, initialisers, node outputs, then any added later."""

    def __init__(
        self,
        graph: onnx.GraphProto,
        data_folder: DataFolder,
        constant_folder: ConstantFolder,
        outer: "Scope | None" = None,
    ) -> None:
        self.graph, self.data_folder, self.constant_folder = graph, data_folder, constant_folder
        self.visible: ChainMap[str, Operand] = outer.visible.new_child() if outer else ChainMap()
        self.indices: dict[Operand, int] = {}
        types = {info.name: info.type for info in (*graph.output, *graph.value_info, *graph.input)}
        for index, (name, source) in enumerate(_sources(graph).items()):
            with located(where := label("operand", index, decoded(name))):
                operand = operand_of(decoded(name), source, types.get(name), data_folder, where)
            self.visible[name], self.indices[operand] = operand, index

    def read(self, name: str, unreached: Iterable[str] = ()) -> Graph:
        """The graph of the Pad nodes, with the widths and fills that follow from constants."""
        nodes, others = [], Counter[str]()
        needed = [self._find(output.name) for output in self.graph.output]
        for number, node in enumerate(self.graph.node):
            with located(node_label(number, node)):
                if kind_of(node) == "Pad":
                    nodes.append(self._pad(node))
                    continue
                others[kind_of(node)] += 1
                inputs = [self._find(name) for name in node.input if name]
            results = [self.visible[name] for name in node.output if name]
            self.constant_folder.add(node, inputs, results)
            # A body may read any value of the graphs around it.
            names = (name for _, inner in walk([node], "") for name in inner.input)
            needed += [self.visible[name] for name in names if name in self.visible]
        operands = list(self.indices)
        outputs = [self.indices[operand] for operand in needed if operand in self.indices]
        graph = Graph(operands, nodes, outputs, name=name, other_ops=others, unreached=unreached)
        for pad in nodes:
            for index in (*pad.width_inputs, pad.fill):
                if index is not None:
                    self.constant_folder.fold(operands[index])
            read_if_small(operands[index] for index in reads(pad))
        return graph

    def _find(self, name: str) -> Operand:
        """The value called `name`, in this graph or else in the nearest graph that encloses it."""
        if name not in self.visible:
            raise ArgumentError(f"the value '{plain(decoded(name))}' is never defined")
        return self.visible[name]

    def _index(self, operand: Operand) -> int:
        """The operand's place in the table. It is added at the end if it is not there yet."""
        return self.indices.setdefault(operand, len(self.indices))

    def _pad(self, node: onnx.NodeProto) -> OnnxPadNode:
        if (opset := self.constant_folder.opset) < 1:
            raise ArgumentError("truncated or corrupt: the model imports no standard opset")
        least, most = (1, 1) if opset < 11 else (2, 3 if opset < 18 else 4)
        if not least <= len(node.input) <= most:
            raise ArgumentError(
                f"it has {len(node.input)} inputs; opset {opset} allows {least} to {most}"
            )
        attributes = {attribute.name: attribute for attribute in node.attribute}
        inputs = [self._index(self._find(name)) for name in node.input[:least]]
        optional = [self._index(self._find(name)) if name else None for name in node.input[least:]]
        fill, axes = [*optional, None, None][:2]
        outputs = tuple(self._index(self._find(name)) for name in node.output)
        if opset < 11:
            # An attribute gets an operand of its own, so that every opset makes the same node.
            key = "paddings" if opset == 1 else "pads"
            if key not in attributes:
                raise ArgumentError(f"it has no '{key}' attribute, which opset {opset} needs")
            inputs.append(self._index(Operand(dtype="int64", value=list(attributes[key].ints))))
            if "value" in attributes:
                fill = self._index(Operand(dtype="float32", value=attributes["value"].f))
        mode = plain(decoded(attributes["mode"].s)) if "mode" in attributes else "constant"
        inputs += [] if fill is None else [fill]
        return OnnxPadNode(tuple(inputs), outputs, mode, axes=axes, name=decoded(node.name))


def _sources(graph: onnx.GraphProto) -> dict[str, Any]:
    """The initialiser or the node that gives each value. An input has None."""
    sources: dict[str, Any] = {value.name: None for value in graph.input}
    sources |= {tensor.name: tensor for tensor in graph.initializer}
    sources |= {sparse.values.name: None for sparse in graph.sparse_initializer}
    for node in graph.node:
        for name in filter(None, node.output):
            if name in sources:
                raise ArgumentError(f"the value '{plain(decoded(name))}' is defined twice")
            sources[name] = node
    return sources
