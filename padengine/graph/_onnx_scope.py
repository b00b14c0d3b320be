"""The values of one ONNX graph, main or nested, and those that follow from constants."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import onnx

from padengine._errors import ArgumentError
from padengine.graph._onnx_external import Home
from padengine.graph._onnx_folding import SHAPE_READERS, ConstantFolder, can_fold
from padengine.graph._onnx_operands import declared, of_constant_node, of_tensor, read_if_small
from padengine.graph._onnx_walk import kind_of
from padengine.graph._operands import Array, Operand, computed
from padengine.graph._text import decoded, label, located, plain


@dataclass(eq=False)
class Definition:
    """A named value. `producer` is the node that computes it, or None once folding has tried it."""

    operand: Operand
    scope: "Scope"
    producer: onnx.NodeProto | None = None


class Scope:
    """A graph's operand table: inputs, initialisers, node outputs, then any added later."""

    def __init__(self, graph: onnx.GraphProto, home: Home, outer: "Scope | None" = None) -> None:
        self.graph, self.outer = graph, outer
        self.operands: list[Operand] = []
        self.indices: dict[str, int] = {}
        self.own: dict[str, Definition] = {}
        types = _types(graph)
        for index, (stored, source) in enumerate(_sources(graph).items()):
            name, producer = decoded(stored), None
            with located(label("operand", index, name)):
                if isinstance(source, onnx.TensorProto):
                    operand = of_tensor(index, name, source, home)
                elif source is not None and kind_of(source) == "Constant":
                    operand = of_constant_node(index, name, source, home)
                else:
                    operand, producer = declared(name, types.get(name)), source
            self.indices[name] = self.add(operand)
            self.own[name] = Definition(operand, self, producer)

    def add(self, operand: Operand) -> int:
        """Put an operand at the end of the table."""
        self.operands.append(operand)
        return len(self.operands) - 1

    def find(self, name: str | bytes) -> Definition | None:
        """The value called `name`, in this graph or else in the nearest graph that encloses it."""
        return self.own.get(decoded(name)) or (self.outer.find(name) if self.outer else None)

    def index(self, stored: str | bytes) -> int:
        """The index of the operand called `stored`. An outer graph's is added on first use."""
        if (name := decoded(stored)) not in self.indices:
            if not (definition := self.find(name)):
                raise ArgumentError(f"the value '{plain(name)}' is never defined")
            self.indices[name] = self.add(definition.operand)
        return self.indices[name]

    def adopt_types(self, inferred: onnx.GraphProto) -> None:
        """Take shapes and dtypes from `inferred`, the copy of this graph after shape inference."""
        for name, kind in _types(inferred).items():
            if name in self.own and not (operand := self.own[name].operand).is_constant:
                with located(label("operand", self.indices[name], name)):
                    known = declared(name, kind)
                operand.shape, operand.dtype = known.shape, known.dtype


def _types(graph: onnx.GraphProto) -> dict[str, onnx.TypeProto]:
    return {decoded(v.name): v.type for v in (*graph.output, *graph.value_info, *graph.input)}


def _sources(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto | onnx.NodeProto | None]:
    sources: dict[str, onnx.TensorProto | onnx.NodeProto | None]
    sources = {value.name: None for value in graph.input}
    sources |= {tensor.name: tensor for tensor in graph.initializer}
    sources |= {sparse.values.name: None for sparse in graph.sparse_initializer}
    for node in graph.node:
        for name in filter(None, node.output):
            if name in sources:
                raise ArgumentError(f"the value '{plain(decoded(name))}' is defined twice")
            sources[name] = node
    return sources


@dataclass(frozen=True)
class _Pending:
    """A node that waits for its inputs."""

    node: onnx.NodeProto
    scope: Scope
    unvisited: Iterator[str]


def fold_constants(wanted: Definition, folder: ConstantFolder) -> None:
    """Make `wanted` a constant, if it can be computed from constants within the file's budget."""
    # No recursion, as a chain may be of any length. Each node is begun once, which ends a cycle.
    waiting: list[_Pending] = []

    def begin(definition: Definition | None) -> None:
        if definition and (node := definition.producer) and can_fold(node):
            for name in filter(None, node.output):
                definition.scope.own[decoded(name)].producer = None
            waiting.append(_Pending(node, definition.scope, filter(None, node.input)))

    begin(wanted)
    while waiting and not folder.is_spent:
        pending = waiting[-1]
        if (name := next(pending.unvisited, None)) is not None:
            begin(pending.scope.find(name))
        else:
            _fold(waiting.pop(), folder)


def _fold(pending: _Pending, folder: ConstantFolder) -> None:
    found = [pending.scope.find(name) for name in pending.node.input if name]
    sources = [each.operand for each in found if each and each.operand.is_constant]
    if len(sources) < len(found) or (inputs := _inputs(pending.node, sources, folder)) is None:
        return
    names = frozenset(source.name for source in sources)
    results = folder.fold(pending.node, inputs) or ()
    for name, value in zip(filter(None, pending.node.output), results, strict=False):
        computed(pending.scope.own[decoded(name)].operand, value, names)


def _inputs(
    node: onnx.NodeProto, sources: list[Operand], folder: ConstantFolder
) -> list[Array] | None:
    if kind_of(node) in SHAPE_READERS:
        return [np.broadcast_to(0, [n or 0 for n in source.shape or ()]) for source in sources]
    if not folder.may_read(source.shape or () for source in sources):
        return None
    for source in sources:
        read_if_small(source)
    with suppress(ArgumentError):  # As with a weight, the absence of large data stops no load.
        return [np.asarray(source.value) for source in sources]
    return None
