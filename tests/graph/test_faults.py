"""Damaged and wrong files: one clear error that names the file, in bounded memory."""

import random
import re
import tracemalloc

import numpy as np
import onnx
import pytest

import padengine as pe
from model_builders import mixed_onnx, mixed_tflite, one_onnx_pad, one_tflite_pad, save_onnx
from padengine import graph
from padengine._cli.model_report import check, summaries

SAMPLES = {
    "model.tflite": lambda: mixed_tflite().to_bytes(),
    "model.onnx": lambda: mixed_onnx().SerializeToString(),
}


def assert_refused(path, cause):
    with pytest.raises(pe.ArgumentError, match=f"^{re.escape(str(path))}: .*{cause}"):
        graph.load(path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.tflite", b"", "not a TFLite model"),
        ("a.tflite", SAMPLES["model.onnx"](), "not a TFLite model"),
        ("a.onnx", SAMPLES["model.tflite"](), "it holds a TFLite one"),
        ("a.onnx", b"", "no graph"),
        ("a.onnx", b"\x89PNG\r\n\x1a\n" * 9, "not ONNX"),
        ("a.txt", b"some words", "must be a .tflite or .onnx file"),
    ],
    ids=range(6),
)
def test_the_wrong_kind_of_file(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert_refused(tmp_path / name, cause)


def test_no_file(tmp_path):
    assert_refused(tmp_path / "absent.onnx", "no such file")
    assert_refused(tmp_path, "not a file")
    with pytest.raises(pe.ArgumentTypeError, match="must be a path"):
        graph.load(b"TFL3")


@pytest.mark.parametrize("name", SAMPLES)
def test_every_truncation(tmp_path, name):
    data, path = SAMPLES[name](), tmp_path / name
    # A flatbuffer may end in alignment bytes, whose loss harms nothing.
    for length in range(len(data.rstrip(b"\0"))):
        path.write_bytes(data[:length])
        assert_refused(path, "(truncated|not a TFLite model)")


@pytest.mark.parametrize(
    ("part", "field", "value", "cause"),
    [
        ("op", "inputs", [0, 99], r"operator 0 \(PAD\): operand index 99 is out of range"),
        ("op", "inputs", [-1, 2], "index -1 is out of range"),
        ("op", "inputs", [0], "'inputs' has 1 entries"),
        ("op", "outputs", [-5], "index -5 is out of range"),
        ("op", "outputs", [], "'outputs' has 0 entries"),
        ("op", "opcodeIndex", 4, "opcode index 4 is out of range"),
        ("main", "outputs", [3], "index 3 is out of range"),
        ("x", "shape", [2**31 - 1] * 4, "operand 0 'x': the shape .* is absurd"),
        ("x", "shape", [1] * 1000, "1000 axes"),
        ("x", "shapeSignature", [-3, 2], "lengths must be 0 or more"),
        ("paddings", "shape", [2**30, 2], "its buffer has 16 bytes, too few"),
        ("paddings", "buffer", 9, "buffer index 9 is out of range"),
        ("quantization", "scale", [np.nan], "'scale' is nan"),
        ("quantization", "zeroPoint", [300], "zero point 300"),
        ("buffer", "offset", 2**63, "points outside the file"),
        ("model", "subgraphs", [], "no subgraph"),
        ("model", "version", 9, "schema version is 9"),
    ],
)
def test_a_faulty_tflite_model(tmp_path, part, field, value, cause):
    m = one_tflite_pad(dtype="int8", q_in=(1, 0))
    x, _, paddings = m.main.tensors
    parts = {"model": m.model, "main": m.main, "op": m.main.operators[0], "paddings": paddings}
    parts |= {"x": x, "quantization": x.quantization, "buffer": m.model.buffers[1]}
    setattr(parts[part], field, value)
    assert_refused(m.save(tmp_path), cause)


def test_a_small_file_that_repeats_one_large_table(tmp_path):
    class Shared:
        offset = None

        def Pack(self, builder):
            self.offset = self.offset or m.main.tensors[0].Pack(builder)
            return self.offset

    m = one_tflite_pad()
    m.main.tensors[0].name = "n" * 20_000
    m.main.tensors += [Shared()] * 5000
    assert_refused(m.save(tmp_path), "more than a file its size can hold")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda g: g.node[0].input.append("absent"), "'absent' is never defined"),
        (lambda g: g.node[0].input.pop(), "it has 1 inputs; opset 21 allows 2 to 4"),
        (lambda g: g.node[0].output.append("z"), "'outputs' has 2 entries"),
        (lambda g: g.node[0].output.append("x"), "'x' is defined twice"),
        (lambda g: setattr(g.node[0].attribute[0], "s", b"mirror"), "'mode' is 'mirror'"),
        (lambda g: g.initializer[0].dims.append(2**62), "operand 1 'pads': .* is absurd"),
        (lambda g: g.initializer[0].dims.append(2**30), "too little data"),
        (lambda g: g.initializer[0].dims.append(2), "its data cannot be read"),
        (lambda g: setattr(g.initializer[0], "data_type", 99), "element type, 99, is unknown"),
        (lambda g: g.input[0].type.tensor_type.shape.dim.add(dim_value=2**50), "is absurd"),
    ],
)
def test_a_faulty_onnx_model(tmp_path, damage, cause):
    model = one_onnx_pad()
    damage(model.graph)
    assert_refused(save_onnx(model, tmp_path), cause)


def test_external_data_stays_inside_the_models_folder(tmp_path):
    def stored_at(location, **entries):
        model = one_onnx_pad()
        pads = model.graph.initializer[0]
        pads.ClearField("raw_data")
        pads.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": location, **entries}.items():
            pads.external_data.add(key=key, value=str(value))
        return save_onnx(model, folder)

    (folder := tmp_path / "model").mkdir()
    np.arange(4).tofile(folder / "inside.bin")
    np.arange(4).tofile(outside := tmp_path / "outside.bin")
    (folder / "link.bin").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    assert graph.load(stored_at("inside.bin")).operands[1].value.tolist() == [0, 1, 2, 3]
    for location in ("../outside.bin", outside, "link.bin", "up/outside.bin", ""):
        assert_refused(stored_at(location), "outside the model's folder")
    assert_refused(stored_at("outside.bin", basepath=tmp_path), "cannot be read")
    assert_refused(stored_at("inside.bin", length=2**40), "its shape needs 32")
    assert_refused(stored_at("inside.bin", offset=-8, length=32), "cannot be read")
    assert_refused(stored_at("inside.bin", offset="start"), "cannot be read")


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(len(data))
        word = rng.choice([0, 1, 2**31 - 1, 2**31, 2**32 - 1, rng.randrange(len(data))])
        edits = [
            bytes([data[at] ^ 1 << rng.randrange(8)]),
            rng.randbytes(1),
            word.to_bytes(4, "little"),
        ]
        edit = rng.choice(edits)
        at -= at % len(edit)
        data[at : at + len(edit)] = edit
    return data


def _load_and_measure(path):
    """A list of the graph, which is empty if it was refused by name, and the peak of memory."""
    loaded = []
    tracemalloc.start()
    try:
        loaded.append(graph.load(path))
    except pe.ArgumentError as error:
        assert str(error).startswith(f"{path}: ")
        assert str(error).isprintable()
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return loaded, peak


@pytest.mark.parametrize("name", SAMPLES)
def test_a_mutant_is_refused_by_name_or_can_be_described(tmp_path, name):
    data, path, rng = SAMPLES[name](), tmp_path / name, random.Random(0)
    path.write_bytes(data)
    graph.load(path)  # The readers' imports are not to be counted.
    survivors = []
    for _ in range(500):
        path.write_bytes(mutated(data, rng))
        loaded, peak = _load_and_measure(path)
        if peak >= 2**20:  # Python's own tables grow now and then, but not twice.
            loaded, peak = _load_and_measure(path)
        survivors += loaded
        assert peak < 2**20
    assert 25 < len(survivors) < 475
    for g in survivors:
        for summary in summaries(g):
            assert all(line.isprintable() for line in summary.lines(0))
            if (summary.bytes_moved or 0) < 10**6:
                assert not check(summary, ["reference"]).failed
