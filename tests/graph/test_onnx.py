"""ONNX models, against the onnx package's own test cases and its reference evaluator."""

import importlib
import itertools

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as onnx_cases
from onnx.helper import make_node

import padengine as pe
from helpers import assert_same_bytes, random_bits
from model_builders import evaluate, mixed_onnx, one_onnx_pad, onnx_model, save_onnx
from padengine import graph

X = np.arange(1, 7, dtype="float32").reshape(2, 3)


def onnx_pad_cases():
    # The import registers them; `collect_testcases` would generate every other op's cases too.
    state = np.random.get_state()
    importlib.import_module("onnx.backend.test.case.node.pad")
    np.random.set_state(state)
    cases = [
        case for case in onnx_cases._NodeTestCases if case.model.graph.node[0].op_type == "Pad"
    ]
    assert len(cases) >= 6
    return cases


def run(model, folder, feeds):
    (y,) = graph.load(save_onnx(model, folder)).run(feeds).values()
    return y.numpy()


def assert_equals_evaluator(model, folder, feeds):
    assert_same_bytes(run(model, folder, feeds), evaluate(model, feeds))


@pytest.mark.parametrize("case", onnx_pad_cases(), ids=lambda case: case.name)
def test_onnx_backend_cases(backend, tmp_path, case):
    for inputs, (want,) in case.data_sets:
        names = [value.name for value in case.model.graph.input]
        assert_same_bytes(run(case.model, tmp_path, dict(zip(names, inputs, strict=True))), want)


@pytest.mark.parametrize(("opset", "key"), [(1, "paddings"), (2, "pads"), (10, "pads")])
@pytest.mark.parametrize("extra", [{}, {"value": 1.1}, {"mode": "reflect"}, {"mode": "edge"}])
def test_the_attribute_forms(backend, tmp_path, opset, key, extra):
    for dtype in ("float16", "float32", "float64"):
        node = make_node("Pad", ["x"], ["y"], **{key: [1, 2, 0, 1]}, **extra)
        model = onnx_model([node], {"x": (dtype, X.shape)}, opset=opset)
        assert_equals_evaluator(model, tmp_path, {"x": X.astype(dtype)})


@pytest.mark.parametrize("opset", [11, 13, 18, 19])
@pytest.mark.parametrize("as_tensors", [True, False])
def test_constant_nodes(backend, tmp_path, opset, as_tensors):
    pads, fill = {"value_ints": [1, -1, 0, 2]}, {"value_float": 2.5}
    if as_tensors or opset == 11:
        pads = {"value": onnx.helper.make_tensor("", onnx.TensorProto.INT64, [4], [1, -1, 0, 2])}
        fill = {"value": onnx.numpy_helper.from_array(np.array(2.5, "float32"))}
    nodes = [make_node("Constant", [], ["p"], **pads), make_node("Constant", [], ["v"], **fill)]
    nodes.append(make_node("Pad", ["x", "p", "v"], ["y"]))
    assert_equals_evaluator(onnx_model(nodes, {"x": ("f4", None)}, opset=opset), tmp_path, {"x": X})


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_every_small_crop_and_pad(backend, tmp_path, mode):
    node = make_node("Pad", ["x", "p", "v", "axes"], ["y"], mode=mode)
    constants = {"v": np.float32(9), "axes": np.array([-1], "int32")}
    model = onnx_model([node], {"x": ("f4", ("N", 3)), "p": ("i8", (2,))}, constants)
    g = graph.load(save_onnx(model, tmp_path))
    for before, after in itertools.product(range(-5, 5), repeat=2):
        feeds = {"x": X, "p": np.array([before, after])}
        kept = 3 + min(before, 0) + min(after, 0)
        if mode == "reflect" and (
            0 < kept <= max(before, after) or kept == 0 == 3 + before + after
        ):
            # The evaluator refuses a reflection as wide as the axis; we follow NumPy there.
            cropped = X[:, max(-before, 0) :][:, :kept]
            want = np.pad(cropped, ((0, 0), (max(before, 0), max(after, 0))), mode)
        else:
            try:
                want = evaluate(model, feeds)
            except ValueError:
                with pytest.raises(pe.ArgumentError, match="on axis 1, of length 3"):
                    g.run(feeds)
                continue
        assert_same_bytes(*g.run(feeds).values(), want)


@pytest.mark.parametrize(
    "dtype",
    [bool, "uint64", "complex128", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4],
)
def test_other_types(backend, tmp_path, dtype):
    x = (X % 3).astype("int8").astype(dtype)
    for optional in ({}, {"fill": np.ones((), dtype)}):
        assert_equals_evaluator(one_onnx_pad(dtype=dtype, **optional), tmp_path, {"x": x})


def test_a_large_integer_fill_is_exact(backend, tmp_path):
    model = one_onnx_pad((1,), (1, 0), "int64", fill=np.array([2**60 + 3]))
    assert run(model, tmp_path, {"x": [5]}).tolist() == [2**60 + 3, 5]


def test_strings(backend, tmp_path):
    def padded(x, **options):
        return run(one_onnx_pad((2,), (1, 1), object, **options), tmp_path, {"x": x}).tolist()

    assert padded(["a", "bé"]) == ["", "a", "bé", ""]
    assert padded(np.array(["a", "b"], object), mode="wrap") == ["b", "a", "b", "a"]
    assert padded(["a", "b"], fill=np.array("<pad>", object)) == ["<pad>", "a", "b", "<pad>"]
    with pytest.raises(pe.ArgumentTypeError, match="must hold strings"):
        padded([1, 2])


def test_a_scalar_passes_through(backend, tmp_path):
    assert run(one_onnx_pad((), ()), tmp_path, {"x": np.float32(3)}).tolist() == 3


def test_shapes_after_other_ops_are_inferred(backend, tmp_path):
    model, x = mixed_onnx(), np.arange(24, dtype="float32").reshape(1, 1, 4, 6)
    g = graph.load(save_onnx(model, tmp_path))
    data = g.operands[g.nodes[0].inputs[0]]
    assert (data.name, data.shape, data.dtype) == ("a", (1, 2, 3, 3), "float32")
    assert g.other_ops == {"Conv": 1, "Constant": 1}
    a, y = onnx.reference.ReferenceEvaluator(model).run(["a", "y"], {"x": x})
    assert_same_bytes(*g.run({"a": a}).values(), y)


def test_pads_in_branches_and_functions_are_reported(tmp_path):
    inner = make_node("Pad", ["a", "p"], ["z"], name="inner")
    branch = onnx_model([inner], {}, outputs=["z"]).graph
    nodes = [
        make_node("Pad", ["x", "p"], ["a"]),
        make_node("Pad", ["a", "p"], ["b"]),
        make_node("If", ["flag"], ["c"], then_branch=branch, else_branch=branch),
        make_node("Pad", ["c"], ["y"], domain="example"),
    ]
    model = onnx_model(nodes, {"x": ("f4", (2,)), "flag": (bool, ())}, {"p": [1, 1]})
    model.functions.append(onnx.helper.make_function("example", "Pad", ["a"], ["z"], [inner], []))
    g = graph.load(save_onnx(model, tmp_path))
    assert g.other_ops == {"If": 1, "example.Pad": 1}
    assert [text.split(":")[0] for text in g.unreached] == [
        "Pad 'inner' in subgraph 'else_branch' of If",
        "Pad 'inner' in subgraph 'then_branch' of If",
        "Pad 'inner' in function 'Pad'",
    ]
    with pe.use_backend("reference"):
        assert [g.operands[i].name for i in g.run({"x": [1, 2]})] == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pads": [1, 1]}, r"integers of shape \(4,\)"),
        ({"pads": [1, 1], "axes": [2]}, "allowed are -2 to 1"),
        ({"axes": [1, -1]}, "each axis may be named once"),
        ({"pads": [2**40] * 4}, "no machine can address"),
    ],
)
def test_what_the_format_forbids(tmp_path, options, message):
    with pytest.raises(pe.PadEngineError, match=f"model.onnx: pad node 0: .*{message}"):
        run(one_onnx_pad(**options), tmp_path, {"x": X})


def test_external_data(backend, tmp_path):
    x = random_bits((20, 30), "float32")
    model = onnx_model([make_node("Pad", ["x", "p"], ["y"])], {}, {"x": x, "p": [1, 0, 0, 2]})
    want, path = evaluate(model, {}), tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="data.bin", size_threshold=0)
    assert_same_bytes(*graph.load(path).run({}).values(), want)
    g = graph.load(path)
    (tmp_path / "data.bin").unlink()
    assert g.operands[1].value.tolist() == [1, 0, 0, 2]
    with pytest.raises(pe.ArgumentError, match="model.onnx: operand 0 'x': its external data"):
        g.run({})
