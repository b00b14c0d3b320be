"""ONNX widths that other ops compute, the limits on working them out, and external data."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx.helper import make_node as node

import padengine as pe
from model_builders import evaluate, one_onnx_pad, onnx_model, save_onnx
from padengine import graph

X = np.arange(12, dtype="float32").reshape(3, 4)
INPUTS = {"x": ("float32", X.shape)}


def as_torch_exports_it():
    """`F.pad(x, (1, 2), value=7)`: the widths are filled out, reversed and transposed."""
    zero = onnx.numpy_helper.from_array(np.array([0]))
    nodes = [
        node("Shape", ["given"], ["count"]),
        node("Sub", ["four", "count"], ["rest"]),
        node("ConstantOfShape", ["rest"], ["zeros"], value=zero),
        node("Concat", ["given", "zeros"], ["all"], axis=0),
        node("Reshape", ["all", "pairs"], ["rows"]),
        node("Slice", ["rows", "back", "end", "first", "back"], ["reversed"]),
        node("Transpose", ["reversed"], ["columns"], perm=[1, 0]),
        node("Reshape", ["columns", "back"], ["pads"]),
        node("Cast", ["seven"], ["fill"], to=onnx.TensorProto.FLOAT),
        node("Pad", ["x", "pads", "fill"], ["y"]),
    ]
    constants = {"given": [1, 2], "four": [4], "pairs": [-1, 2], "back": [-1], "first": [0]}
    return onnx_model(nodes, INPUTS, constants | {"end": [-(2**63) + 1], "seven": 7})


def run(g, **feeds):
    return g.run({"x": X, **feeds})[g.nodes[0].outputs[0]].numpy()


def test_widths_and_fills_from_constants_need_no_feed(backend, tmp_path):
    model = as_torch_exports_it()
    g = graph.load(save_onnx(model, tmp_path))
    assert np.array_equal(run(g), evaluate(model, {"x": X}))
    assert np.array_equal(run(g), np.pad(X, [(0, 0), (1, 2)], constant_values=7))


def test_a_feed_replaces_what_was_worked_out(tmp_path):
    g = graph.load(save_onnx(as_torch_exports_it(), tmp_path))
    assert np.array_equal(run(g, pads=[1, 1, 1, 1]), np.pad(X, 1, constant_values=7))
    with pytest.raises(pe.ArgumentError, match="'pads'.*computed from a constant that is fed"):
        run(g, given=[3, 3])


@pytest.mark.parametrize(
    "nodes",
    [
        [node("Shape", ["x"], ["a"]), node("Concat", ["a", "a"], ["pads"], axis=0)],
        [node("RandomUniform", [], ["a"], shape=[4]), node("Cast", ["a"], ["pads"], to=7)],
        [node("Div", ["ones", "zero"], ["pads"])],
        [node("Neg", ["pads"], ["a"]), node("Neg", ["a"], ["pads"])],
        [node("Expand", ["zero", "vast"], ["a"]), node("ReduceMax", ["a"], ["pads"])],
        [node("Range", ["zero", "far", "one"], ["a"]), node("ReduceMax", ["a"], ["pads"])],
    ],
    ids=["an input", "random", "an error", "a cycle", "vast", "far"],
)
def test_widths_that_are_not_worked_out(tmp_path, nodes):
    constants = {"ones": [1] * 4, "zero": 0, "one": 1, "vast": [2**17] * 2, "far": 2**35}
    model = onnx_model([*nodes, node("Pad", ["x", "pads"], ["y"])], INPUTS, constants)
    g = graph.load(save_onnx(model, tmp_path))
    assert not g.operands[g.nodes[0].inputs[1]].is_constant
    assert np.array_equal(run(g, pads=[1, 1, 1, 1]), np.pad(X, 1))


def test_one_pads_data_may_give_a_later_pads_widths(tmp_path):
    nodes = [
        node("Neg", ["minus"], ["pads"]),
        node("Pad", ["pads", "pair"], ["z"]),
        node("Pad", ["x", "pads"], ["y"]),
    ]
    model = onnx_model(nodes, INPUTS, {"minus": [-1] * 4, "pair": [0, 1]})
    (y,) = graph.load(save_onnx(model, tmp_path)).run({"x": X}, [1]).values()
    assert np.array_equal(y.numpy(), np.pad(X, 1))


def test_a_chain_longer_than_the_stack(tmp_path):
    nodes = [node("Neg", [f"v{n}"], [f"v{n + 1}"]) for n in range(1500)]
    model = onnx_model([*nodes, node("Pad", ["x", "v1500"], ["y"])], INPUTS, {"v0": [1] * 4})
    assert np.array_equal(run(graph.load(save_onnx(model, tmp_path))), np.pad(X, 1))


INSPECT_UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
from padengine._cli import main
status = main()
print(max(resource.getrusage(who).ru_maxrss for who in (0, resource.RUSAGE_CHILDREN)) >> 10)
sys.exit(status)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory")
@pytest.mark.parametrize("doublings", [30, 60])
def test_shapes_that_double_at_every_node(tmp_path, doublings):
    nodes = [node("Gather", [f"v{n}", f"v{n}"], [f"v{n + 1}"]) for n in range(doublings)]
    nodes.append(node("Pad", [f"v{doublings}", "p"], ["y"]))
    path = save_onnx(onnx_model(nodes, {"v0": ("int64", (1, 1))}, {"p": [1, 1]}), tmp_path)
    # Through a shell, as a child's peak starts from that of the process that forked it.
    command = ["sh", "-c", '"$@"; exit $?', "sh", sys.executable, "-c", INSPECT_UNDER_A_CAP]
    done = subprocess.run([*command, "inspect", path], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "its shapes are absurd" in done.stderr
    assert int(done.stdout) < 400  # MiB


def with_external(model, name, location):
    (tensor,) = (tensor for tensor in model.graph.initializer if tensor.name == name)
    data = tensor.raw_data
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location)
    return data


def test_a_hugging_face_cache(tmp_path):
    blobs, folder = tmp_path / "blobs", tmp_path / "snapshots/abc/onnx"
    blobs.mkdir()
    folder.mkdir(parents=True)

    def cached(location):
        model = one_onnx_pad(X.shape, (1, 1, 1, 1))
        (blobs / "2").write_bytes(with_external(model, "pads", location))
        (blobs / "1").write_bytes(model.SerializeToString())
        return folder / "model.onnx"

    (folder / "model.onnx").symlink_to(os.path.relpath(blobs / "1", folder))
    (folder / "data").symlink_to(os.path.relpath(blobs / "2", folder))
    assert np.array_equal(run(graph.load(cached("data"))), np.pad(X, 1))
    (tmp_path / "private").write_bytes(bytes(32))
    (folder / "away").symlink_to(tmp_path / "private")
    for location in ("away", "../../../blobs/2"):
        with pytest.raises(pe.ArgumentError, match="outside the model's folder"):
            graph.load(cached(location))


def test_a_path_is_checked_only_when_it_is_read(tmp_path):
    model = one_onnx_pad(X.shape, (1, 1, 1, 1))
    model.graph.initializer.append(onnx.numpy_helper.from_array(X, "weight"))
    with_external(model, "weight", "../elsewhere")
    g = graph.load(save_onnx(model, tmp_path))
    assert np.array_equal(run(g), np.pad(X, 1))
    (weight,) = (operand for operand in g.operands if operand.name == "weight")
    with pytest.raises(pe.ArgumentError, match="outside the model's folder"):
        _ = weight.value
