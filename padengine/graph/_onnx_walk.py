"""Walking ONNX nodes and the graphs inside them."""

from collections.abc import Collection, Iterator

import onnx

from padengine.graph._text import decoded, label, plain

STANDARD = ("", "ai.onnx")


def kind_of(node: onnx.NodeProto) -> str:
    """The op's name, after its domain unless that is the standard one."""
    domain = "" if node.domain in STANDARD else f"{decoded(node.domain)}."
    return domain + decoded(node.op_type)


def node_label(number: int, node: onnx.NodeProto) -> str:
    """How a message refers to a node of any op."""
    return f"{label('node', number, decoded(node.name))} ({plain(kind_of(node))})"


def bodies(node: onnx.NodeProto) -> Iterator[tuple[str, onnx.GraphProto]]:
    """Each branch or loop body directly inside `node`, with the quoted name of its attribute."""
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            if graph.node:
                yield f"'{plain(decoded(attribute.name))}'", graph


def walk(nodes: Collection[onnx.NodeProto], place: str) -> Iterator[tuple[str, onnx.NodeProto]]:
    """`nodes`, which are in `place`, then those in their bodies at any depth, with their places."""
    yield from ((place, node) for node in nodes)
    for node in nodes:
        for name, body in bodies(node):
            yield from walk(body.node, f"subgraph {name} of {plain(kind_of(node))}")
