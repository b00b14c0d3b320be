"""Reading an ONNX file: its main graph, and its branches and loops."""

import math
import os
import subprocess
import sys
from collections import ChainMap, Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import onnx_cpp2py_export

from padengine import ArgumentError, PadEngineError
from padengine.graph._graph import Graph, Model
from padengine.graph._nodes import OnnxPadNode, needs, reads
from padengine.graph._onnx_values import (
    STANDARD,
    ConstantFolder,
    DataFolder,
    kind_of,
    operand_of,
    read_if_small,
)
from padengine.graph._operands import Operand, decoded, label, located, plain

_Names = ChainMap[str, Operand]  # A graph's values, then those of each graph around it.
_MIB = 2**20
_LARGEST_READ = 4096  # Inference reads shapes, axes and the like, never weights.
_TYPED_FIELDS = ("node", "input", "output", "value_info")  # Nodes hold the subgraphs.


class _Scope:
    """A graph's operand table: inputs, initialisers, node outputs, then any added later."""

    def __init__(
        self, graph: onnx.GraphProto, data: DataFolder, constants: ConstantFolder, outer: _Names
    ) -> None:
        self.graph, self.data, self.constants = graph, data, constants
        self.visible = outer.new_child()
        self.indices: dict[Operand, int] = {}
        types = {info.name: info.type for info in (*graph.output, *graph.value_info, *graph.input)}
        for index, (name, source) in enumerate(_sources(graph).items()):
            with located(where := label(f"operand {index}", decoded(name))):
                operand = operand_of(decoded(name), source, types.get(name), data, where)
            self.visible[name], self.indices[operand] = operand, index

    def read(self, name: str, unreached: Iterable[str] = ()) -> Graph:
        """The graph of the Pad nodes, with the widths and fills that follow from constants."""
        nodes, others = [], Counter[str]()
        needed = [self._find(output.name) for output in self.graph.output]
        for number, node in enumerate(self.graph.node):
            with located(_node_label(number, node)):
                if kind_of(node) == "Pad":
                    nodes.append(self._pad(node))
                    continue
                others[kind_of(node)] += 1
                inputs = [self._find(name) for name in node.input if name]
            results = [self.visible[name] for name in node.output if name]
            self.constants.add(node, inputs, results)
            # A body may read any value of the graphs around it.
            names = (name for _, inner in _walk([node], "") for name in inner.input)
            needed += [self.visible[name] for name in names if name in self.visible]
        operands = list(self.indices)
        outputs = [self.indices[operand] for operand in needed if operand in self.indices]
        graph = Graph(operands, nodes, outputs, name=name, other_ops=others, unreached=unreached)
        for pad in nodes:
            for index in needs(pad)[1:]:
                self.constants.fold(operands[index])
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
        if (opset := self.constants.opset) < 1:
            raise ArgumentError("truncated or corrupt: the model imports no standard opset")
        least, most = (1, 1) if opset < 11 else (2, 3 if opset < 18 else 4)
        if not least <= (count := len(node.input)) <= most:
            raise ArgumentError(f"it has {count} inputs; opset {opset} allows {least} to {most}")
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


def _node_label(number: int, node: onnx.NodeProto) -> str:
    """How a message refers to a node of any op."""
    return f"{label(f'node {number}', decoded(node.name))} ({plain(kind_of(node))})"


def _bodies(node: onnx.NodeProto) -> Iterator[tuple[str, onnx.GraphProto]]:
    """Each branch or loop body directly inside `node`, with the quoted name of its attribute."""
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            if graph.node:
                yield f"'{plain(decoded(attribute.name))}'", graph


def _walk(nodes: Collection[onnx.NodeProto], place: str) -> Iterator[tuple[str, onnx.NodeProto]]:
    """`nodes`, which are in `place`, then those in their bodies at any depth, with their places."""
    yield from ((place, node) for node in nodes)
    for node in nodes:
        for name, body in _bodies(node):
            yield from _walk(body.node, f"subgraph {name} of {plain(kind_of(node))}")


def read_onnx(file: Path, *, with_bodies: bool) -> Model:
    """The main graph's values and Pad nodes, and on request those of its branches and loops."""
    if file.stat().st_size >= 2**31:
        raise ArgumentError("not an ONNX model: an ONNX file must be smaller than 2 GiB")
    try:
        return _read(onnx.load_model_from_string(file.read_bytes()), file, with_bodies)
    except PadEngineError:
        raise
    except (DecodeError, ValueError) as error:
        raise ArgumentError(f"truncated, corrupt or not ONNX: {plain(str(error))}") from error


def _read(proto: onnx.ModelProto, file: Path, with_bodies: bool) -> Model:
    # A file cut between two fields still parses.
    if not (proto.HasField("graph") and proto.opset_import):
        raise ValueError("it has no graph or no opset")
    in_bodies, in_functions = _unreached(proto.graph.node, ""), []
    for function in proto.functions:
        in_functions += _unreached(function.node, label("function", decoded(function.name)))
    if (with_bodies and in_bodies) or _lacks_a_shape(proto.graph):
        _infer_shapes(proto)
    opset = max((o.version for o in proto.opset_import if o.domain in STANDARD), default=0)
    scope = _Scope(proto.graph, DataFolder(file), ConstantFolder(opset), ChainMap())
    model = Model(scope.read(str(file), in_bodies + in_functions), [], [])
    if with_bodies:
        _add_bodies(model, scope, "")
    return model._replace(unread=model.unread + in_functions)


def _add_bodies(model: Model, outer: _Scope, around: str) -> None:
    """Read the pads in the bodies of `outer`, at any depth. `around` says where `outer` is."""
    for number, node in enumerate(outer.graph.node):
        for name, body in _bodies(node):
            place = f"subgraph {name} of {plain(kind_of(node))}"
            if not _unreached(body.node, place):
                continue
            where = f"{name} of {_node_label(number, node)}{around}"
            try:
                scope = _Scope(body, outer.data, outer.constants, outer.visible)
                if (graph := scope.read(where)).nodes:
                    model.bodies.append(graph)
                _add_bodies(model, scope, f", in {where}")
            except ArgumentError as error:
                # `load` reads no body, so a fault in one is no reason to refuse the model.
                model.unread.extend(_unreached(body.node, place, str(error)))


def _unreached(
    nodes: Collection[onnx.NodeProto], place: str, reason: str = "only the main graph is read"
) -> list[str]:
    """A line for each Pad in `nodes` or in their bodies. The main graph's `place` is empty."""
    pads = ((where, node) for where, node in _walk(nodes, place) if kind_of(node) == "Pad")
    return [f"{label('Pad', decoded(pad.name))} in {at}: {reason}" for at, pad in pads if at]


def _lacks_a_shape(main: onnx.GraphProto) -> bool:
    """Whether a Pad's data comes from another op, and the file does not state its shape."""
    stated = {value.name for value in (*main.value_info, *main.output)}
    computed = {name for node in main.node if kind_of(node) != "Pad" for name in node.output}
    padded = {name for node in main.node if kind_of(node) == "Pad" for name in node.input[:1]}
    return bool((padded & computed) - stated)


def _infer_shapes(model: onnx.ModelProto) -> None:
    """Add to `model` the types that ONNX can work out. If it finds none, the nodes still run.

    On a bad model, inference can use up the memory, loop for ever or crash, all inside C++: each
    node can double a rank or the length of a name. So it gets a process of its own, with limits.
    """
    # If a program embeds Python, `sys.executable` may be that program. Do not start it again.
    if not Path(sys.executable or "").name.lower().startswith("python"):
        return
    request = _outline(model).SerializeToString()
    memory, seconds = 256 * _MIB + 64 * len(request), 2 + len(request) // _MIB
    limits = (memory, seconds, 4 * _MIB + 16 * len(request))
    script = Path(__file__).with_name("_inference_child.py")
    refusal = ArgumentError(
        f"its shapes are absurd: inferring them crashes, or needs over {memory // _MIB} MiB "
        f"or {seconds} s"
    )
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-S", script, onnx_cpp2py_export.__file__, *map(str, limits)],
            input=request,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": ""},  # The user's modules must not hide Python's own.
            timeout=10 * seconds,  # The child counts processor time, and the machine may be busy.
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except subprocess.TimeoutExpired:
        raise refusal from None
    except OSError:
        return
    has_started, answer = child.stdout[:1], child.stdout[1:]
    if has_started and child.returncode:
        raise refusal
    if answer:
        typed = onnx.load_model_from_string(answer).graph
        for field in _TYPED_FIELDS:
            model.graph.ClearField(field)
            getattr(model.graph, field).extend(getattr(typed, field))


def _outline(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model without its weights, or its functions: inference would expand each call."""
    outline = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    for field in (*_TYPED_FIELDS, "sparse_initializer"):
        getattr(outline.graph, field).extend(getattr(model.graph, field))
    for tensor in model.graph.initializer:
        if math.prod(tensor.dims) > _LARGEST_READ:
            stub = outline.graph.initializer.add(name=tensor.name, dims=tensor.dims)
            stub.data_type, stub.data_location = tensor.data_type, onnx.TensorProto.EXTERNAL
        else:
            outline.graph.initializer.append(tensor)
    return outline
