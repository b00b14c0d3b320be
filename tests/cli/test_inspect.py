"""`padengine inspect`."""

import json

import numpy as np
import pytest

import padengine as pe
from model_builders import (
    Tflite,
    mixed_onnx,
    mixed_tflite,
    nested_onnx,
    one_onnx_pad,
    one_tflite_pad,
    save_onnx,
)
from padengine._cli import main
from padengine_reference import ReferenceBackend


@pytest.fixture
def inspect(capsys, tmp_path):
    def run(model, *options, status=0):
        path = model.save(tmp_path) if isinstance(model, Tflite) else save_onnx(model, tmp_path)
        assert main(["inspect", str(path), *options]) == status
        out = capsys.readouterr().out
        return json.loads(out, parse_constant=pytest.fail) if "--json" in options else out

    return run


def test_the_text_report(inspect):
    lines = inspect(mixed_tflite()).splitlines()
    assert lines[0].endswith("model.tflite: 3 pad nodes")
    assert lines[1:8] == [
        "pad node 0: PADV2, mode constant",
        "  input:  operand 0 'x', int8, shape (1, 3), scale 0.5, zero point -7",
        "  output: operand 1 'a', int8, shape (1, 6), scale 0.5, zero point -7",
        "  widths: [(0, 0), (1, 2)]",
        "  fill:   5",
        "  bytes moved: 9",
        "pad node 1: MIRROR_PAD, mode symmetric",
    ]
    assert "  fill:   -7" in lines
    assert lines[-2] == "other ops, not run: RELU x1"
    assert lines[-1].startswith("not reached: PAD, operator 0 of subgraph 1 'body'")


def test_the_json_report(inspect):
    report = inspect(mixed_onnx(), "--json")
    first, second = report["nodes"]
    assert (first["name"], first["fill"], first["widths"][-1]) == ("first", 1.5, [1, 2])
    assert first["output"]["shape"] == second["input"]["shape"] == [1, 2, 3, 6]
    assert (second["mode"], second["output"]["shape"]) == ("wrap", [1, 2, 4, 6])
    assert second["bytes_moved"] == (2 * 2 * 6 + 2 * 4 * 6) * 4
    assert report["other_ops"] == {"Conv": 1, "Constant": 1}


def test_pads_in_branches_and_loops(inspect):
    report = inspect(nested_onnx(), "--check", "--json")
    shallow, deep = report["subgraph_nodes"]
    assert (report["nodes"], len(report["unreached"])) == ([], 2)
    assert (shallow["widths"], shallow["output"]["shape"]) == ([[1, 3]], [9])
    assert (deep["widths"], deep["output"]["shape"]) == ([[0, 2]], [7])
    assert deep["where"] == "'then_branch' of node 0 (If), in 'body' of node 1 (Loop)"
    all_ok = dict.fromkeys(pe.available_backends(), "ok")
    assert shallow["check"]["backends"] == deep["check"]["backends"] == all_ok
    text = inspect(nested_onnx(), "--check")
    assert "2 pad nodes, 2 in subgraphs" in text
    assert text.endswith("check: 2 ok, 0 wrong, 0 not checked\n")


def test_a_fault_in_a_body_is_reported_for_its_pads(inspect):
    model = nested_onnx()
    model.graph.node[1].attribute[0].g.node[3].input[1] = "absent"
    text = inspect(model, "--check")
    assert "not reached: Pad 'shallow' in subgraph 'body' of Loop: " in text
    assert "'absent' is never defined" in text
    assert text.endswith("check: 0 ok, 0 wrong, 2 not checked\n")


def test_a_url_is_named(capsys):
    with pytest.raises(SystemExit):
        main(["inspect", "https://example.invalid/model.onnx"])
    assert "only local files" in capsys.readouterr().err


def test_json_stays_valid_with_an_infinite_fill(inspect):
    assert inspect(one_tflite_pad(fill=-np.inf), "--json")["nodes"][0]["fill"] == "-inf"


def test_a_stale_output_shape_is_not_repeated(inspect):
    model = one_tflite_pad()
    model.main.tensors[1].shape = [9]
    assert inspect(model, "--json")["nodes"][0]["output"]["shape"] == [3, 6]


def test_check_runs_every_backend_that_starts(inspect):
    all_ok = dict.fromkeys(pe.available_backends(), "ok")
    for model in (mixed_tflite(), mixed_onnx(), one_onnx_pad(dtype=object)):
        nodes = inspect(model, "--check", "--json")["nodes"]
        assert nodes
        assert [node["check"]["backends"] for node in nodes] == [all_ok] * len(nodes)
    assert inspect(mixed_tflite(), "--check").endswith("check: 3 ok, 0 wrong, 1 not checked\n")


def test_check_catches_a_wrong_backend(inspect):
    def faulty():
        backend = ReferenceBackend()
        right = backend.kernels["Pad"]

        def wrong(backend, plan, x, out):
            right(backend, plan, x, out)
            out[2, 5] = -0.0

        backend.kernels["Pad"] = wrong
        return backend

    pe.register_backend("faulty", faulty, -5)
    try:
        text = inspect(one_tflite_pad(), "--check", status=1)
    finally:
        pe.remove_backend("faulty")
    assert "faulty: differs in 1 of 18 elements, first at (2, 5)" in text
    assert "reference: ok" in text


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (one_onnx_pad(None), "not checked: its input has an unknown shape"),
        (one_onnx_pad(("N", 3)), "some lengths are unknown, so the check uses shape (3, 3)"),
        (one_onnx_pad((2**15, 2**15)), "not checked: it is too large"),
        (one_onnx_pad((0, 3), (0, 2**35, 0, 0)), "not checked: it is too large"),
        (one_tflite_pad(widths=[(2, 0), (0, 0)], mode="reflect"), "cannot run: the paddings are"),
    ],
)
def test_check_says_what_it_could_not_do(inspect, model, words):
    assert words in inspect(model, "--check")


def test_fed_widths_are_not_guessed(inspect):
    model = one_tflite_pad()
    model.main.tensors[2].buffer = 0
    text = inspect(model, "--check")
    assert "not checked: its widths are fed at run time" in text
    assert "operand 1 'y', float32, shape (?, ?)" in text


def test_names_are_plain_text(inspect):
    model = mixed_tflite()
    model.main.tensors[0].name = "\x1b[2Jx\ny\u202e"
    model.main.tensors[1].name = b"\xff\x07"
    model.model.subgraphs[1].name = "\x9b1m"
    code = model.model.operatorCodes[2]
    code.builtinCode, code.deprecatedBuiltinCode, code.customCode = 32, 32, "\rop"
    text = inspect(model)
    assert text.replace("\n", "").isprintable()
    for escaped in (r"'\x1b[2Jx\ny\u202e'", r"'\xff\x07'", r"'\x9b1m'", r"CUSTOM:\rop x1"):
        assert escaped in text


def test_a_bad_file_is_one_line(capsys, tmp_path):
    (path := tmp_path / "cut.tflite").write_bytes(mixed_tflite().to_bytes()[:200])
    assert main(["inspect", str(path)]) == 1
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines())) == ("", 1)
    assert err.startswith(f"padengine: {path}: truncated or corrupt")
