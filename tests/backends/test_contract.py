"""Someone else's backend or kernel gets every pad, just as ours do."""

import functools
import re

import numpy as np
import pytest

import conversions
import padengine as pe
import properties
from helpers import ROOT, assert_same_bytes, numpy_pad, own_call, random_bits, temporary_backend
from padengine.backend import HostBackend, fold, period, run_kernel
from padengine_reference import ReferenceBackend

MANUAL = (ROOT / "docs/backends.md").read_text("utf-8")
[EXAMPLE] = [code for code in re.findall(r"```python\n(.*?)```", MANUAL, re.S) if "Bytes" in code]


@pytest.fixture
def the_manuals_backend(monkeypatch):
    monkeypatch.setattr(np, "pad", numpy_pad)
    exec(EXAMPLE, {})
    with pe.use_backend("bytes"):
        yield
    pe.remove_backend("bytes")


def test_the_manuals_backend_does_each_call_in_one_launch(the_manuals_backend):
    x = random_bits((2, 3), "i2")
    sides = {0: "edge", 1: "constant"}, {1: (7, 8)}
    calls = [
        lambda: pe.numpy.pad(x, 1, constant_values=(7, 8)),
        lambda: pe.numpy.pad_batch([x, x[:1, ::-1]] * 8, mode="edge")[0],
        lambda: pe.numpy.pad_batch([x, x[:1]] * 8, mean=[1, 2, 3], constant_value=[4, 5, 6])[0],
        lambda: pe.numpy.windows(x, [(-1, -1), (1, 2)], 3, *sides),
    ]
    for call in calls:
        run = pe.profile(call)
        assert [(kernel.name, kernel.backend) for kernel in run.kernels] == [("Pad", "bytes")]
        with pe.use_backend("reference"):
            assert_same_bytes(run.result, call())


def test_the_manuals_backend_writes_to_a_native_buffer(the_manuals_backend):
    memory = bytearray(b"\xff" * 12)
    out = pe.from_native(memory, (2, 5), "u1")
    pe.numpy.pad_batch([np.uint8([1, 2, 3]), np.uint8([4])], size=5, align="center", out=out)
    pe.fill_halo(out, {1: 1}, "wrap")
    assert list(memory) == [3, 1, 2, 3, 1, 0, 0, 4, 0, 0, 255, 255]


@pytest.mark.parametrize("prop", properties.OF_THE_PAD + conversions.ALL)
def test_a_host_kernel_that_does_not_convert_is_given_converted_cells(prop):
    kernel, backend, calls = pe.get_kernel("Pad", "reference"), HostBackend(), []

    def mine(backend, call, x, out):
        assert call.conversion is None and out.shape == call.shape
        calls.append(call)
        kernel(backend, call, x, out)

    backend.kernels = {"Pad": mine}
    with temporary_backend(lambda: backend):
        properties.check(prop, examples=30)
    assert calls


def test_boxes_give_a_host_kernel_the_strides_of_each_pieces_own_array():
    backend, x, seen = HostBackend(), np.ones((3, 4), "i2"), []

    def mine(backend, call, source, out):
        seen.append([strides for _, _, strides, _ in call.boxes()])
        assert seen[-1] == [array.strides for array in source]

    backend.kernels = {"Pad": mine}
    with temporary_backend(lambda: backend):
        pe.numpy.pad_batch([x, x.T, x[:, :2].copy()])
        pe.numpy.pad_batch([x, x[:, :2].copy()], std=2)
        pe.numpy.windows(x, [(0, 0)] * 2, 2, flips=[(False, False), (True, False)])
    assert [len(set(strides)) for strides in seen] == [3, 2, 2]


def test_a_wrapper_of_the_cpus_pad_is_never_bypassed():
    kernel, calls = pe.get_kernel("Pad", "cpu"), []
    pe.warm_up()
    pe.register_kernel("Pad", "cpu", functools.wraps(kernel)(lambda *a: calls.append(kernel(*a))))
    try:
        with pe.use_backend("cpu"):
            assert pe.numpy.pad(np.uint8([1]), 1, std=2).tolist() == [0, 0.5, 0]
    finally:
        pe.register_kernel("Pad", "cpu", kernel)
    assert calls == ["machine code"]


def test_a_subclass_that_replaces_pad_is_never_bypassed():
    class Mine(ReferenceBackend):
        def __init__(self):
            super().__init__()
            self.kernels = {**self.kernels, "Pad": lambda backend, call, x, out: out.fill(7)}

    with temporary_backend(Mine):
        assert pe.numpy.pad_batch([[1], [1, 2]])[0].tolist() == [[7, 7], [7, 7]]


def test_a_call_of_your_own_runs(backend):
    x = pe.tensor([1, 2, 3])
    call = own_call([(0, 3, -1, 5)], "wrap", x.numpy())
    assert run_kernel("Pad", [x], call, call.shape, x.dtype).tolist() == [3, 1, 2, 3, 1]


def test_the_index_maps_refuse_an_unknown_mode():
    for call in (lambda: fold([1], 3, "ramp"), lambda: period(3, "ramp")):
        with pytest.raises(pe.ArgumentError, match="'ramp'"):
            call()
