"""Graphs built by hand: nodes, visitors, feeds and what `run` leaves alive."""

import numpy as np
import pytest

import padengine as pe
from helpers import run_python
from padengine.graph import Graph, MirrorPadNode, OnnxPadNode, Operand, PadNode, Visitor

X = np.array([4, 7, 9], "int32")


def chain(outputs=()):
    """x -> a -> b -> y, at operands 0, 2, 3 and 4."""
    operands = [Operand("x", (None,), "int32"), Operand("widths", dtype="int64", value=[[1, 0]])]
    operands += [Operand(name, dtype="int32") for name in "aby"]
    nodes = [MirrorPadNode((0, 1), (2,)), PadNode((2, 1), (3,)), PadNode((3, 1), (4,), "wrap")]
    return Graph(operands, nodes, outputs)


def lists(results):
    return {index: y.tolist() for index, y in results.items()}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: PadNode((0,), (1,)), "'inputs' has 1 entries"),
        (lambda: PadNode((0, 1, 2, 3), (4,)), "'inputs' has 4 entries"),
        (lambda: MirrorPadNode((0, 1, 2), (3,)), "it takes data and paddings"),
        (lambda: PadNode((0, 1), ()), "'outputs' has 0 entries"),
        (lambda: PadNode((0, 1), (2, 3)), "'outputs' has 2 entries"),
        (lambda: PadNode((0, -1), (2,)), "index -1 is out of range"),
        (lambda: PadNode((0, 1, -2), (2,)), "index -2 is out of range"),
        (lambda: OnnxPadNode((0, 1), (2,), axes=-1), "index -1 is out of range"),
        (lambda: PadNode((0, 1.0), (2,)), "must list indices"),
        (lambda: PadNode((0, 1), 2), "must list indices"),
        (lambda: PadNode((0, 1), (0,)), "both an input and the output"),
        (lambda: MirrorPadNode((0, 1), (2,), "edge"), "reflect, symmetric"),
        (lambda: Operand("x", (-2,)), "lengths must be 0 or more"),
        (lambda: Operand("x", (2,), value=[1, 2, 3]), r"'value' has shape \(3,\)"),
        (lambda: Operand("x", (2,), "float32", pe.Quantization(1, 0)), "needs int8"),
        (lambda: Graph([Operand()] * 2, [PadNode((0, 1), (2,))]), "index 2 is out of range"),
        (lambda: Graph([Operand()], [], [1]), "index 1 is out of range"),
        (lambda: Graph([Operand(value=[1])] * 3, [PadNode((0, 1), (2,))]), "is a constant"),
        (lambda: Graph(chain().operands, chain().nodes[::-1]), "an earlier node reads or writes"),
        (lambda: Graph(["x"], []), "list of Operand"),
    ],
)
def test_a_bad_part_is_refused_when_it_is_made(make, message):
    with pytest.raises(pe.PadEngineError, match=message):
        make()


def test_accept_dispatches_on_the_kind_of_node():
    class General(Visitor):
        def visit_pad(self, node):
            return "pad"

    class Specific(General):
        def visit_mirror_pad(self, node):
            return "mirror"

        def visit_onnx_pad(self, node):
            return "onnx"

    nodes = [kind((0, 1), (2,)) for kind in (PadNode, MirrorPadNode, OnnxPadNode)]
    assert [node.accept(General()) for node in nodes] == ["pad"] * 3
    assert [node.accept(Specific()) for node in nodes] == ["pad", "mirror", "onnx"]


def test_run_leaves_only_its_results_alive(backend):
    profile = pe.profile(lambda: chain().run({"x": X}))
    assert lists(profile.result) == {4: [9, 0, 7, 4, 7, 9]}
    assert (profile.new_tensors, profile.new_bytes) == (1, 24)
    assert profile.result[4].backend == backend


def test_an_intermediate_ends_at_its_last_use():
    x, before = np.zeros(1000, "int32"), pe.memory().num_bytes
    with pe.use_backend("reference"):
        assert pe.profile(lambda: chain().run({0: x})).peak_bytes - before < 2.5 * x.nbytes


def test_a_result_that_others_need_is_returned(backend):
    assert set(chain(outputs=[2]).run({0: X})) == {2, 4}
    g = chain()
    assert lists(g.run({0: X}, [0])) == {2: [7, 4, 7, 9]}
    assert lists(g.run({0: X}, [g.nodes[1], 0])) == {3: [0, 7, 4, 7, 9]}
    assert lists(g.run({"b": X}, g.nodes[2:])) == {4: [9, 4, 7, 9]}
    assert g.run({}, []) == {}


def test_feeds_may_be_lists_or_tensors_and_may_replace_a_constant(backend):
    x, widths = pe.tensor(X), pe.tensor([[0, 2]], "int32")
    assert lists(chain().run({"x": x, "widths": widths}, [0])) == {2: [4, 7, 9, 7, 4]}
    assert lists(chain().run({0: [4, 7, 9], 1: [[0, 2]]}, [0])) == {2: [4, 7, 9, 7, 4]}
    assert (x.tolist(), widths.tolist()) == ([4, 7, 9], [[0, 2]])


def test_a_failure_midway_leaves_nothing_alive():
    g = Graph([*chain().operands, Operand("late")], [chain().nodes[0], PadNode((2, 5), (3,))])
    before = pe.memory().num_tensors
    with pe.use_backend("reference"), pytest.raises(pe.ArgumentError, match="pad node 1") as caught:
        g.run({"x": X, "late": [[-1, 0]]})
    assert "must be 0 or more" in str(caught.value)
    assert pe.memory().num_tensors == before


@pytest.mark.parametrize(
    ("feeds", "nodes", "message"),
    [
        ({}, None, "missing feed for operand 0 'x'"),
        ({"x": X}, [1], "missing feed for operand 2 'a'"),
        ({"z": X}, None, "no operand has that name"),
        ({5: X}, None, "a name or an index, 0 to 4"),
        ({0: X, "x": X}, None, "fed twice"),
        ({0: X, "a": X}, None, "operand 2 'a': fed, but also computed"),
        ({0: X.astype("int8")}, None, "operand 0 'x': the feed has dtype int8; it must be int32"),
        ({0: X[None]}, None, r"shape \(1, 3\); it must be \(None,\)"),
        ({0: [1.5]}, None, "int32 cannot hold"),
        ({0: X, 1: np.ones((1, 2))}, None, "must be integers"),
        ({0: X, 1: [[3, 0]]}, None, "allows 0 to 2 a side"),
        ({0: X}, [3], "among the graph's 3 pad nodes"),
        ({0: X}, [PadNode((0, 1), (4,))], "among the graph's 3 pad nodes"),
        ({0: X}, 0, "must list nodes"),
        ([X], None, "must map operand indices or names"),
    ],
)
def test_bad_arguments_to_run(feeds, nodes, message):
    with pytest.raises(pe.PadEngineError, match=message):
        chain().run(feeds, nodes)


def test_a_name_that_operands_share_is_refused():
    with pytest.raises(pe.ArgumentError, match=r"operands \[0, 1\] share the name 'x'"):
        Graph([Operand("x"), Operand("x")], []).run({"x": X})


def test_a_constant_is_a_read_only_copy():
    array = X.copy()
    operand = Operand("x", value=array)
    array[0] = 0
    assert operand.value.tolist() == [4, 7, 9]
    assert not operand.value.flags.writeable


def test_only_load_needs_the_extra(tmp_path):
    (path := tmp_path / "model.onnx").touch()
    code = f"""
        import sys
        sys.modules.update(onnx=None, tflite=None, ml_dtypes=None)
        from padengine._cli import main
        assert main(["inspect", {str(path)!r}]) == 1
    """
    assert 'pip install ".[models]"' in run_python(code).stderr
