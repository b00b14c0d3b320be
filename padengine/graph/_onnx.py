"""Reading an ONNX file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from padengine._errors import ArgumentError, PadEngineError
from padengine.graph._graph import Graph
from padengine.graph._nodes import OnnxPadNode
from padengine.graph._onnx_operands import declared, of_constant_node, of_tensor
from padengine.graph._operands import Operand
from padengine.graph._text import decoded, label, located, plain

_STANDARD = ("", "ai.onnx")


def read_onnx(file: Path) -> Graph:
    """The main graph's values and Pad nodes."""
    if file.stat().st_size >= 2**31:
        raise ArgumentError("not an ONNX model: one cannot reach 2 GiB")
    try:
        return _Reader(onnx.load_model_from_string(file.read_bytes()), file).graph()
    except PadEngineError:
        raise
    except (DecodeError, ValueError) as error:
        raise ArgumentError(f"truncated, corrupt or not ONNX: {plain(str(error))}") from error


class _Reader:
    def __init__(self, model: onnx.ModelProto, file: Path) -> None:
        # A file cut between two fields still parses.
        if not (model.HasField("graph") and model.opset_import):
            raise ArgumentError("truncated, corrupt or not ONNX: it has no graph or no opset")
        self.model, self.file = model, file
        self.opset = max(
            (o.version for o in model.opset_import if o.domain in _STANDARD), default=0
        )
        self.operands: list[Operand] = []
        self.indices: dict[str, int] = {}

    def graph(self) -> Graph:
        main, nodes, others = self.model.graph, [], Counter[str]()
        self._add_operands(main)
        needed = {self._index(output.name) for output in main.output}
        for number, node in enumerate(main.node):
            kind = _kind(node)
            with located(f"{label('node', number, decoded(node.name))} ({plain(kind)})"):
                if kind == "Pad":
                    nodes.append(self._pad(node))
                    continue
                others[kind] += 1
                needed.update(self._index(name) for name in node.input if name)
                captured = (decoded(name) for _, n in _nested([node]) for name in n.input)
                needed.update(self.indices[name] for name in captured if name in self.indices)
        name, unreached = str(self.file), _unreached(self.model)
        return Graph(self.operands, nodes, needed, name=name, other_ops=others, unreached=unreached)

    def _add_operands(self, main: onnx.GraphProto) -> None:
        """Number the inputs, then the initialisers, then each node's outputs."""
        sources: dict[Any, Any] = {value.name: None for value in main.input}
        sources |= {tensor.name: tensor for tensor in main.initializer}
        sources |= {sparse.values.name: None for sparse in main.sparse_initializer}
        for node in main.node:
            for name in filter(None, node.output):
                if name in sources:
                    raise ArgumentError(f"the value '{plain(decoded(name))}' is defined twice")
                sources[name] = node if _kind(node) == "Constant" else None
        types = _types(self.model)
        for index, (stored, source) in enumerate(sources.items()):
            self.indices[name := decoded(stored)] = index
            with located(label("operand", index, name)):
                if isinstance(source, onnx.TensorProto):
                    self.operands.append(of_tensor(index, name, source, self.file))
                elif source is not None:
                    self.operands.append(of_constant_node(index, name, source, self.file))
                else:
                    self.operands.append(declared(name, types.get(stored)))

    def _index(self, name: str | bytes) -> int:
        if (index := self.indices.get(decoded(name))) is None:
            raise ArgumentError(f"the value '{plain(decoded(name))}' is never defined")
        return index

    def _pad(self, node: onnx.NodeProto) -> OnnxPadNode:
        if self.opset < 1:
            raise ArgumentError("truncated or corrupt: the model imports no standard opset")
        least, most = (1, 1) if self.opset < 11 else (2, 3 if self.opset < 18 else 4)
        if not least <= len(node.input) <= most:
            raise ArgumentError(
                f"it has {len(node.input)} inputs; opset {self.opset} allows {least} to {most}"
            )
        attributes = {attribute.name: attribute for attribute in node.attribute}
        inputs = [self._index(name) for name in node.input[:least]]
        optional = [self._index(name) if name else None for name in node.input[least:]]
        fill, axes = [*optional, None, None][:2]
        outputs = tuple(map(self._index, node.output))
        if self.opset < 11:
            key = "paddings" if self.opset == 1 else "pads"
            if key not in attributes:
                raise ArgumentError(f"it has no '{key}' attribute, which opset {self.opset} needs")
            inputs.append(self._literal(list(attributes[key].ints), "int64"))
            if "value" in attributes:
                fill = self._literal(attributes["value"].f, "float32")
        mode = plain(decoded(attributes["mode"].s)) if "mode" in attributes else "constant"
        inputs += [] if fill is None else [fill]
        return OnnxPadNode(tuple(inputs), outputs, mode, axes=axes, name=decoded(node.name))

    def _literal(self, value: Any, dtype: str) -> int:
        """Give an attribute an operand of its own, so that every opset makes the same node."""
        self.operands.append(Operand(dtype=dtype, value=value))
        return len(self.operands) - 1


def _kind(node: onnx.NodeProto) -> str:
    domain = "" if node.domain in _STANDARD else f"{decoded(node.domain)}."
    return domain + decoded(node.op_type)


def _types(model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    """The stated type of each value, inferred if another op feeds a Pad and the file is silent."""
    main = model.graph
    stated = {value.name for value in (*main.value_info, *main.output)}
    computed = {name for node in main.node if _kind(node) != "Pad" for name in node.output}
    padded = {name for node in main.node if _kind(node) == "Pad" for name in node.input[:1]}
    if (padded & computed) - stated:
        # Shapes are a help, not a need: the nodes still run when ONNX cannot work them out.
        with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            main = onnx.shape_inference.infer_shapes(_without_functions(model)).graph
    return {value.name: value.type for value in (*main.output, *main.value_info, *main.input)}


def _without_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """Inference expands each call of a local function, which can take exponential time."""
    if not model.functions:
        return model
    return onnx.ModelProto(
        ir_version=model.ir_version, opset_import=model.opset_import, graph=model.graph
    )


def _nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[tuple[str, onnx.NodeProto]]:
    """Each node in the branches and bodies of `nodes`, at any depth, and where it is."""
    for node in nodes:
        for attribute in node.attribute:
            for body in (attribute.g, *attribute.graphs):
                if body.node:
                    where = f"subgraph '{plain(decoded(attribute.name))}' of {plain(_kind(node))}"
                    yield from ((where, inner) for inner in body.node)
                    yield from _nested(body.node)


def _unreached(model: onnx.ModelProto) -> Iterator[str]:
    placed = list(_nested(model.graph.node))
    for function in model.functions:
        where = f"function '{plain(decoded(function.name))}'"
        placed += [*((where, node) for node in function.node), *_nested(function.node)]
    for where, node in placed:
        if _kind(node) == "Pad":
            name = f" '{plain(decoded(node.name))}'" if node.name else ""
            yield f"Pad{name} in {where}: only the main graph is read"
