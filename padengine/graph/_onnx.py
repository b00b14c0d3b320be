"""Reading an ONNX file."""

from collections import Counter
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from padengine._errors import ArgumentError, PadEngineError
from padengine.graph._graph import Graph
from padengine.graph._model import Model
from padengine.graph._nodes import OnnxPadNode, reads
from padengine.graph._onnx_external import home_of
from padengine.graph._onnx_folding import ConstantFolder
from padengine.graph._onnx_inference import inferred
from padengine.graph._onnx_operands import read_if_small
from padengine.graph._onnx_scope import Scope, fold_constants
from padengine.graph._onnx_walk import STANDARD, bodies, in_functions, inside, kind_of, nested, pads
from padengine.graph._operands import Operand
from padengine.graph._text import decoded, label, located, plain


def read_onnx(file: Path, *, with_bodies: bool) -> Model:
    """The main graph's values and Pad nodes, and on request those of its branches and loops."""
    if file.stat().st_size >= 2**31:
        raise ArgumentError("not an ONNX model: an ONNX file must be smaller than 2 GiB")
    try:
        return _Reader(onnx.load_model_from_string(file.read_bytes()), file).read(with_bodies)
    except PadEngineError:
        raise
    except (DecodeError, ValueError) as error:
        raise ArgumentError(f"truncated, corrupt or not ONNX: {plain(str(error))}") from error


class _Reader:
    def __init__(self, model: onnx.ModelProto, file: Path) -> None:
        # A file cut between two fields still parses.
        if not (model.HasField("graph") and model.opset_import):
            raise ArgumentError("truncated, corrupt or not ONNX: it has no graph or no opset")
        self.model, self.home = model, home_of(file)
        self.opset = max((o.version for o in model.opset_import if o.domain in STANDARD), default=0)
        self.folder = ConstantFolder(self.opset)
        self.bodies: list[Graph] = []
        self.unread: list[str] = []

    def read(self, with_bodies: bool) -> Model:
        scope = Scope(self.model.graph, self.home)
        in_bodies, elsewhere = pads(nested(scope.graph.node)), pads(in_functions(self.model))
        main = self._main(scope, [pad.unreached() for pad in (*in_bodies, *elsewhere)])
        with_bodies = with_bodies and bool(in_bodies)
        # Infer shapes last, as that is the slowest check. If it finds none, the nodes still run.
        typed = inferred(self.model) if with_bodies or _lacks_a_shape(scope.graph) else None
        if typed:
            scope.adopt_types(typed)
        self._load_constants(scope, main)
        if not with_bodies:
            return Model(main, (), main.unreached)
        self._read_bodies(scope, typed or scope.graph, "")
        unread = (*self.unread, *(pad.unreached() for pad in elsewhere))
        return Model(main, tuple(self.bodies), unread)

    def _main(self, scope: Scope, unreached: list[str]) -> Graph:
        nodes, others = self._pads(scope), Counter[str]()
        needed = {scope.index(output.name) for output in scope.graph.output}
        for number, node in enumerate(scope.graph.node):
            if (kind := kind_of(node)) != "Pad":
                others[kind] += 1
                with located(_node_label(number, node)):
                    needed.update(scope.index(name) for name in node.input if name)
                captured = (decoded(name) for inner in nested([node]) for name in inner.node.input)
                needed.update(scope.indices[name] for name in captured if name in scope.indices)
        name = str(self.home.file)
        return Graph(
            scope.operands, nodes, needed, name=name, other_ops=others, unreached=unreached
        )

    def _read_bodies(self, outer: Scope, typed: onnx.GraphProto, around: str) -> None:
        """Read the pads in the bodies of `outer`. `typed` is its graph after shape inference."""
        for number, (node, twin) in enumerate(zip(outer.graph.node, typed.node, strict=True)):
            for body, typed_body in zip(bodies(node), bodies(twin), strict=True):
                if not (within := pads(inside(body, node))):
                    continue
                where = f"'{body.attribute}' of {_node_label(number, node)}{around}"
                try:
                    scope = Scope(body.graph, self.home, outer)
                    scope.adopt_types(typed_body.graph)
                    nodes = self._pads(scope)
                    graph = Graph(scope.operands, nodes, name=where)
                    self._load_constants(scope, graph)
                except ArgumentError as error:
                    # `load` reads no body, so a fault in one is no reason to refuse the model.
                    self.unread += [pad.unreached(str(error)) for pad in within]
                    continue
                self.bodies += [graph] if nodes else []
                self._read_bodies(scope, typed_body.graph, f", in {where}")

    def _load_constants(self, scope: Scope, graph: Graph) -> None:
        """Compute the pads' widths and fills, and read small external data, so faults show now."""
        for node in graph.nodes:
            for index in (*node.width_inputs, node.fill):
                if index is not None and (definition := scope.find(graph.operands[index].name)):
                    fold_constants(definition, self.folder)
            for index in reads(node):
                read_if_small(graph.operands[index])

    def _pads(self, scope: Scope) -> list[OnnxPadNode]:
        found = []
        for number, node in enumerate(scope.graph.node):
            if kind_of(node) == "Pad":
                with located(_node_label(number, node)):
                    found.append(self._pad(node, scope))
        return found

    def _pad(self, node: onnx.NodeProto, scope: Scope) -> OnnxPadNode:
        if self.opset < 1:
            raise ArgumentError("truncated or corrupt: the model imports no standard opset")
        least, most = (1, 1) if self.opset < 11 else (2, 3 if self.opset < 18 else 4)
        if not least <= len(node.input) <= most:
            raise ArgumentError(
                f"it has {len(node.input)} inputs; opset {self.opset} allows {least} to {most}"
            )
        attributes = {attribute.name: attribute for attribute in node.attribute}
        inputs = [scope.index(name) for name in node.input[:least]]
        optional = [scope.index(name) if name else None for name in node.input[least:]]
        fill, axes = [*optional, None, None][:2]
        outputs = tuple(map(scope.index, node.output))
        if self.opset < 11:
            # An attribute gets an operand of its own, so that every opset makes the same node.
            key = "paddings" if self.opset == 1 else "pads"
            if key not in attributes:
                raise ArgumentError(f"it has no '{key}' attribute, which opset {self.opset} needs")
            inputs.append(scope.add(Operand(dtype="int64", value=list(attributes[key].ints))))
            if "value" in attributes:
                fill = scope.add(Operand(dtype="float32", value=attributes["value"].f))
        mode = plain(decoded(attributes["mode"].s)) if "mode" in attributes else "constant"
        inputs += [] if fill is None else [fill]
        return OnnxPadNode(tuple(inputs), outputs, mode, axes=axes, name=decoded(node.name))


def _node_label(number: int, node: onnx.NodeProto) -> str:
    return f"{label('node', number, decoded(node.name))} ({plain(kind_of(node))})"


def _lacks_a_shape(main: onnx.GraphProto) -> bool:
    """Whether a Pad's data comes from another op, and the file does not state its shape."""
    stated = {value.name for value in (*main.value_info, *main.output)}
    computed = {name for node in main.node if kind_of(node) != "Pad" for name in node.output}
    padded = {name for node in main.node if kind_of(node) == "Pad" for name in node.input[:1]}
    return bool((padded & computed) - stated)
