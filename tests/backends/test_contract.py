"""Backends and kernels that were written for the first release keep working."""

import numpy as np
import pytest

import padengine as pe
import properties
from helpers import ROOT, assert_same_bytes, numpy_pad, random_bits, temporary_backend
from padengine.backend import Plan, Span, fold, period, run_kernel
from padengine_reference import ReferenceBackend

# The example of docs/backends.md as it was released. It must never be edited.
RELEASED_EXAMPLE = (ROOT / "tests/backends/released_example.txt").read_text("utf-8")


@pytest.fixture
def released_backend(monkeypatch):
    monkeypatch.setattr(np, "pad", numpy_pad)
    exec(RELEASED_EXAMPLE, {})
    with pe.use_backend("bytes"):
        yield
    pe.remove_backend("bytes")


def test_the_released_example_serves_newer_calls_through_its_own_pad(released_backend):
    x, canvas = random_bits((2, 3), "i2"), np.zeros((4, 10), "i2")
    calls = [
        (lambda: pe.numpy.pad(x, 1, "wrap", out=canvas[:, ::2]), np.pad(x, 1, "wrap")),
        (lambda: pe.numpy.pad(x, 1, constant_values=(7, 8)), np.pad(x, 1, constant_values=(7, 8))),
        (lambda: pe.numpy.pad_batch([x, x[:1]], mode="edge")[0], np.stack([x, x[[0, 0]]])),
    ]
    for call, want in calls:
        run = pe.profile(call)
        assert_same_bytes(run.result, want)
        assert {(kernel.name, kernel.backend) for kernel in run.kernels} == {("Pad", "bytes")}


@pytest.mark.parametrize("prop", properties.OF_THE_PAD)
@pytest.mark.parametrize("name", ["cpu", "reference"])
def test_a_registered_pad_is_never_bypassed_nor_given_what_it_would_misread(name, prop):
    kernel, plans = pe.get_kernel("Pad", name), []

    def mine(backend, plan, x, out):
        assert isinstance(plan, Plan) and out.shape == plan.shape
        assert out.transpose(plan.order).flags.c_contiguous
        plans.append(plan)
        kernel(backend, plan, x, out)

    pe.register_kernel("Pad", name, mine)
    try:
        with pe.use_backend(name):
            kernels = pe.profile(lambda: properties.check(prop, examples=30)).kernels
    finally:
        pe.register_kernel("Pad", name, kernel)
    assert plans and {kernel.name for kernel in kernels} == {"Pad"}


def test_a_subclass_that_replaces_pad_is_never_bypassed():
    class Mine(ReferenceBackend):
        def __init__(self):
            super().__init__()
            self.kernels = {**self.kernels, "Pad": lambda backend, plan, x, out: out.fill(7)}

    with temporary_backend(Mine):
        assert pe.numpy.pad_batch([[1], [1, 2]])[0].tolist() == [[7, 7], [7, 7]]


def seen_plan(x, *arguments):
    plans = []
    with temporary_backend(pe.backend.HostBackend):
        pe.register_kernel("Pad", "temporary", lambda backend, plan, *_: plans.append(plan))
        pe.pad(x, *arguments)
    return plans[0]


def test_a_registered_pad_regions_is_not_bypassed_by_a_cast():
    ours, seen = pe.get_kernel("PadRegions", "cpu"), []

    def theirs(backend, call, source, target):
        seen.append(call.conversion)
        return ours(backend, call, source, target)

    pe.register_kernel("PadRegions", "cpu", theirs)
    try:
        with pe.use_backend("cpu"):
            got = pe.pad(np.uint8([1, 2]), 1, [("constant", "edge")], dtype="f4")
    finally:
        pe.register_kernel("PadRegions", "cpu", ours)
    assert got.tolist() == [0, 1, 2, 2] and seen == [None]


def test_the_byte_form_is_as_released():
    plan = seen_plan(np.ones((5, 4, 6, 3), "u1"), {2: (-1, 2)}, "constant", (7, 8, 9))
    assert plan.axes == ((20, 20, 0, 18, 0), (5, 7, 0, 3, 0))
    assert (plan.item, plan.offset, plan.pattern, plan.pattern_period) == (3, 3, b"\7\10\11", 3)


def test_a_plan_of_your_own_runs(backend):
    x = pe.tensor([1, 2, 3])
    fill = seen_plan(np.ones(3, "f4"), 1).fill
    plan = Plan((Span(0, 3, -1, 5),), "wrap", fill, x.dtype, (4,), (0,))
    assert run_kernel("Pad", [x], plan, plan.shape, x.dtype).tolist() == [3, 1, 2, 3, 1]


@pytest.mark.parametrize("engine_knows_it", [False, True])
def test_a_mode_that_a_kernel_lacks_is_refused(backend, engine_knows_it, monkeypatch):
    if engine_knows_it:
        monkeypatch.setattr("padengine._compat.plan.check_mode", lambda *_: None)
    x = pe.tensor([1, 2, 3])
    fill = seen_plan(np.ones(3, "f4"), 1).fill
    plan = Plan((Span(0, 3, -1, 5),), "ramp", fill, x.dtype, (4,), (0,))
    with pytest.raises(pe.PadEngineError, match="'ramp'"):
        run_kernel("Pad", [x], plan, plan.shape, x.dtype)


def test_the_index_maps_refuse_an_unknown_mode():
    for call in (lambda: fold([1], 3, "ramp"), lambda: period(3, "ramp")):
        with pytest.raises(pe.ArgumentError, match="'ramp'"):
            call()


def test_a_kernel_record_unpacks_as_released():
    name, backend, *_ = record = pe.profile(lambda: pe.numpy.pad([1], 1)).kernels[0]
    assert (name, backend, len(record)) == ("Pad", pe.get_backend(), 6)
