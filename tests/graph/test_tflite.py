"""TFLite models, against LiteRT's reference kernels."""

import ml_dtypes
import numpy as np
import pytest

import padengine as pe
from helpers import assert_same_bytes, random_bits
from model_builders import Tflite, mixed_tflite, one_tflite_pad
from padengine import graph

TYPES = [
    ("float32", None),
    ("int32", None),
    ("int64", None),
    ("int8", (0.5, -7)),
    ("uint8", (0.25, 131)),
    ("int16", (0.125, 0)),
]


def assert_equals_litert(model, folder, feeds):
    got, want = graph.load(model.save(folder)).run(feeds), model.litert(feeds)
    assert got.keys() == want.keys()
    for index in want:
        assert_same_bytes(got[index], want[index])
    return got


@pytest.mark.parametrize(("dtype", "q"), TYPES)
@pytest.mark.parametrize("form", [{}, {"fill": 3}, {"mode": "reflect"}, {"mode": "symmetric"}])
def test_each_op_and_type(backend, tmp_path, dtype, q, form):
    rng = np.random.default_rng(0)
    for rank in range(1, 6):
        shape = rng.integers(1, 5, rank).tolist()
        widths = [rng.integers(0, n + (form.get("mode") != "reflect"), 2).tolist() for n in shape]
        index_dtype = ("int32", "int64")[rank % 2]
        model = one_tflite_pad(shape, widths, dtype, q_in=q, index_dtype=index_dtype, **form)
        got = assert_equals_litert(model, tmp_path, {0: random_bits(shape, dtype)})
        assert got[1].quantization == (q and pe.Quantization(*q))


@pytest.mark.parametrize("fill", [-0.0, -np.inf, np.uint32(0x7FC01234).view("float32")])
def test_a_float_fill_keeps_its_bits(backend, tmp_path, fill):
    assert_equals_litert(one_tflite_pad(fill=fill), tmp_path, {0: random_bits((2, 3), "float32")})


def test_the_fill_is_the_outputs_zero_point_and_nothing_is_requantized(backend, tmp_path):
    model = one_tflite_pad((2,), [(1, 1)], "int8", q_in=(0.5, -7), q_out=(2.0, 11))
    x = np.array([5, 9], "int8")
    assert assert_equals_litert(model, tmp_path, {0: x})[1].tolist() == [11, 5, 9, 11]
    fed = pe.tensor(x, quantization=pe.Quantization(0.5, -7))
    y = graph.load(model.save(tmp_path)).run({"x": fed})[1]
    assert (y.tolist(), y.quantization) == ([11, 5, 9, 11], pe.Quantization(2, 11))


def test_per_channel_quantization_fills_with_zero(backend, tmp_path):
    model = one_tflite_pad((2, 3), [(0, 0), (1, 1)], "int8", q_in=(1, 0))
    for tensor in model.main.tensors[:2]:
        tensor.quantization.scale, tensor.quantization.zeroPoint = [0.5, 0.25], [3, 4]
    got = assert_equals_litert(model, tmp_path, {0: random_bits((2, 3), "int8")})
    assert got[1].quantization is None


@pytest.mark.parametrize("index_dtype", ["int32", "int64"])
def test_fed_paddings_and_fill(backend, tmp_path, index_dtype):
    m = Tflite()
    inputs = [
        m.input("x", (2, 3), "f4"),
        m.input("p", (2, 2), index_dtype),
        m.input("v", [1], "f4"),
    ]
    m.op("PADV2", inputs, [m.output("y", (), "f4")])
    feeds = [random_bits((2, 3), "f4"), np.array([[1, 2], [0, 3]], index_dtype), np.ones(1, "f4")]
    assert_equals_litert(m, tmp_path, dict(enumerate(feeds)))
    with pytest.raises(pe.ArgumentError, match="model.tflite: .* operand 1 'p', operand 2 'v'"):
        graph.load(m.save(tmp_path)).run({"x": feeds[0]})


def test_a_dynamic_batch_and_a_stale_output_shape(backend, tmp_path):
    model = one_tflite_pad((1, 3), [(0, 0), (1, 2)], mode="reflect", signature=[-1, 3])
    model.main.tensors[1].shape = [7, 7]
    assert graph.load(model.save(tmp_path)).operands[0].shape == (None, 3)
    for batch in (1, 5):
        assert_equals_litert(model, tmp_path, {0: random_bits((batch, 3), "float32")})


def test_the_operand_table_and_the_nodes(backend, tmp_path):
    model = mixed_tflite()
    g = graph.load(model.save(tmp_path))
    assert [o.name for o in g.operands] == ["x", "a", "b", "c", "y", "widths", "fill"]
    x, widths = g.operands[0], g.operands[5]
    assert (x.shape, x.dtype, x.value) == ((1, 3), "int8", None)
    assert x.quantization == pe.Quantization(0.5, -7)
    assert_same_bytes(widths.value, np.array([[0, 0], [1, 2]], "int32"))
    assert not widths.value.flags.writeable
    assert [(n.inputs, n.outputs, n.mode) for n in g.nodes] == [
        ((0, 5, 6), (1,), "constant"),
        ((1, 5), (2,), "symmetric"),
        ((3, 5), (4,), "constant"),
    ]
    assert g.other_ops == {"RELU": 1}
    assert g.unreached == ("PAD, operator 0 of subgraph 1 'body': only the main subgraph is read",)

    feed = np.array([[-20, 3, 90]], "int8")
    front = g.run({"x": feed}, g.nodes[:2])
    assert list(front) == [2]
    back = g.run({"c": np.maximum(front[2].numpy(), -7)}, g.nodes[2:])
    assert_same_bytes(back[4], model.litert({0: feed})[4])


@pytest.mark.parametrize("unset", ["builtinCode", "deprecatedBuiltinCode"])
def test_either_opcode_field_is_enough(tmp_path, unset):
    model = one_tflite_pad(mode="symmetric")
    setattr(model.model.operatorCodes[0], unset, 0)
    assert [node.mode for node in graph.load(model.save(tmp_path)).nodes] == ["symmetric"]


def test_an_omitted_fill(backend, tmp_path):
    model = one_tflite_pad(dtype="uint8", fill=1, q_in=(1, 9))
    model.main.operators[0].inputs[2] = -1
    assert_equals_litert(model, tmp_path, {0: random_bits((2, 3), "uint8")})


def test_a_constant_stored_after_the_flatbuffer(tmp_path):
    model = one_tflite_pad()
    buffer = model.model.buffers[1]
    data, buffer.data, buffer.offset, buffer.size = buffer.data.tobytes(), None, 4096, 16
    (path := tmp_path / "model.tflite").write_bytes(model.to_bytes().ljust(4096, b"\0") + data)
    assert graph.load(path).operands[2].value.tolist() == [[1, 0], [2, 1]]


@pytest.mark.parametrize("dtype", [bool, "float16", ml_dtypes.bfloat16, "uint64", "complex64"])
def test_other_types(backend, tmp_path, dtype):
    x = random_bits((2, 3), dtype)
    y = graph.load(one_tflite_pad(dtype=dtype).save(tmp_path)).run({0: x})[1]
    assert_same_bytes(y, np.pad(x, ((1, 0), (2, 1))))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"widths": [(0, 0), (-1, 1)]}, r"\(-1, 1\) on axis 1, of length 3; they must be 0 or"),
        ({"widths": [(2, 0), (0, 0)], "mode": "reflect"}, "allows 0 to 1 a side"),
        ({"widths": [(0, 3), (0, 0)], "mode": "symmetric"}, "allows 0 to 2 a side"),
        ({"widths": [(1, 1, 1), (1, 1, 1)]}, r"must be integers of shape \(2, 2\)"),
        ({"index_dtype": "float32"}, "the paddings are float32"),
        ({"fill": [1, 2]}, "must have one element"),
    ],
)
def test_what_the_format_forbids(tmp_path, options, message):
    g = graph.load(one_tflite_pad(**options).save(tmp_path))
    with pytest.raises(pe.ArgumentError, match=f"model.tflite: pad node 0: .*{message}"):
        g.run({0: np.ones((2, 3), "float32")})


def padv2(dtype, q, fill_dtype, q_fill):
    model = one_tflite_pad(dtype=dtype, q_in=q, fill=3)
    model.main.operators[0].inputs[2] = model.constant("v", np.array(3, fill_dtype), q_fill)
    return model


@pytest.mark.parametrize(
    ("dtype", "q", "fill_dtype", "q_fill", "message"),
    [
        ("int8", (0.5, -7), "int8", (0.5, 2), "zero point 2, but the output has .* zero point -7"),
        ("int16", (0.5, 0), "int16", (0.25, 0), "scale 0.25 .*, but the output has scale 0.5"),
        ("int8", (0.5, 0), "int8", (0.50000006, 0), "scale 0.50000006 "),
        ("int8", (0.5, -7), "int8", None, "no per-tensor quantisation, but"),
        ("uint8", None, "uint8", (0.5, 2), "but the output has no per-tensor quantisation"),
        ("int8", (0.5, 0), "uint8", (0.5, 0), "is uint8, but the data is int8"),
        ("float32", None, "int32", None, "is int32, but the data is float32"),
    ],
)
def test_a_fill_in_other_terms_is_refused(tmp_path, dtype, q, fill_dtype, q_fill, message):
    model, feeds = padv2(dtype, q, fill_dtype, q_fill), {0: np.ones((2, 3), dtype)}
    with pytest.raises(RuntimeError, match="constant_values"):
        model.litert(feeds)
    g = graph.load(model.save(tmp_path))
    with pytest.raises(pe.ArgumentError, match=f"pad node 0: the fill .*{message}"):
        g.run(feeds)


@pytest.mark.parametrize(("dtype", "q"), [("int8", None), ("int32", (2, 0)), ("float32", (2, 0))])
def test_a_fills_quantization_is_ignored_where_litert_ignores_it(tmp_path, dtype, q):
    assert_equals_litert(padv2(dtype, q, dtype, (0.5, 2)), tmp_path, {0: np.ones((2, 3), dtype)})


@pytest.mark.parametrize("fill", [np.int8(3), np.float32(3)])
def test_a_hand_built_fill_is_the_stored_value(fill):
    operands = [graph.Operand(name, (None,), "int8", pe.Quantization(0.5, -7)) for name in "xy"]
    operands += [graph.Operand(dtype="int32", value=[[1, 0]]), graph.Operand(value=fill)]
    g = graph.Graph(operands, [graph.PadNode((0, 2, 3), (1,))])
    assert g.run({"x": [9]})[1].tolist() == [3, 9]
