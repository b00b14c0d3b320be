"""Walking ONNX nodes and the graphs inside them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import onnx

from padengine.graph._text import decoded, plain

STANDARD = ("", "ai.onnx")


@dataclass(frozen=True)
class Body:
    """A branch or a loop's body, and the attribute that holds it."""

    attribute: str
    graph: onnx.GraphProto


@dataclass(frozen=True)
class Placed:
    """A node outside the main graph, and the body or function that it is directly in."""

    where: str
    node: onnx.NodeProto

    def unreached(self, reason: str = "only the main graph is read") -> str:
        """The line that says why this node is not read."""
        name = f" '{plain(decoded(self.node.name))}'" if self.node.name else ""
        return f"{kind_of(self.node)}{name} in {self.where}: {reason}"


def kind_of(node: onnx.NodeProto) -> str:
    """The op's name, after its domain unless that is the standard one."""
    domain = "" if node.domain in STANDARD else f"{decoded(node.domain)}."
    return domain + decoded(node.op_type)


def bodies(node: onnx.NodeProto) -> Iterator[Body]:
    """The graphs directly inside `node` that have any nodes."""
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            if graph.node:
                yield Body(plain(decoded(attribute.name)), graph)


def nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[Placed]:
    """Each node in the bodies of `nodes`, at any depth."""
    for node in nodes:
        for body in bodies(node):
            yield from inside(body, node)


def inside(body: Body, owner: onnx.NodeProto) -> Iterator[Placed]:
    """Each node in one body, at any depth."""
    where = f"subgraph '{body.attribute}' of {plain(kind_of(owner))}"
    yield from (Placed(where, node) for node in body.graph.node)
    yield from nested(body.graph.node)


def in_functions(model: onnx.ModelProto) -> Iterator[Placed]:
    """Each node in the model's own functions, at any depth."""
    for function in model.functions:
        where = f"function '{plain(decoded(function.name))}'"
        yield from (Placed(where, node) for node in function.node)
        yield from nested(function.node)


def pads(placed: Iterable[Placed]) -> list[Placed]:
    """The Pad nodes among `placed`."""
    return [entry for entry in placed if kind_of(entry.node) == "Pad"]
