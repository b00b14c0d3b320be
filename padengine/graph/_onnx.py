"""Reading an ONNX file: its main graph, and its branches and loops."""

from collections.abc import Collection
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from padengine import ArgumentError, PadEngineError
from padengine.graph._graph import Model
from padengine.graph._onnx_folding import ConstantFolder
from padengine.graph._onnx_inference import infer_shapes
from padengine.graph._onnx_operands import DataFolder
from padengine.graph._onnx_scope import Scope
from padengine.graph._onnx_walk import STANDARD, bodies, kind_of, node_label, walk
from padengine.graph._text import decoded, plain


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
        in_functions += _unreached(function.node, f"function '{plain(decoded(function.name))}'")
    if (with_bodies and in_bodies) or _lacks_a_shape(proto.graph):
        infer_shapes(proto)
    opset = max((o.version for o in proto.opset_import if o.domain in STANDARD), default=0)
    scope = Scope(proto.graph, DataFolder(file), ConstantFolder(opset))
    model = Model(scope.read(str(file), in_bodies + in_functions), [], [])
    if with_bodies:
        _add_bodies(model, scope, "")
    model.unread.extend(in_functions)
    return model


def _add_bodies(model: Model, outer: Scope, around: str) -> None:
    """Read the pads in the bodies of `outer`, at any depth. `around` says where `outer` is."""
    for number, node in enumerate(outer.graph.node):
        for name, body in bodies(node):
            place = f"subgraph {name} of {plain(kind_of(node))}"
            if not _unreached(body.node, place):
                continue
            where = f"{name} of {node_label(number, node)}{around}"
            try:
                scope = Scope(body, outer.data_folder, outer.constant_folder, outer)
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
    return [
        f"Pad '{plain(decoded(node.name))}' in {where}: {reason}"
        if node.name
        else f"Pad in {where}: {reason}"
        for where, node in walk(nodes, place)
        if where and kind_of(node) == "Pad"
    ]


def _lacks_a_shape(main: onnx.GraphProto) -> bool:
    """Whether a Pad's data comes from another op, and the file does not state its shape."""
    stated = {value.name for value in (*main.value_info, *main.output)}
    computed = {name for node in main.node if kind_of(node) != "Pad" for name in node.output}
    padded = {name for node in main.node if kind_of(node) == "Pad" for name in node.input[:1]}
    return bool((padded & computed) - stated)
