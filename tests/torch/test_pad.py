"""padengine.torch, against torch itself wherever torch has an answer."""

import itertools
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import padengine as pe
from cpu_paths import calling, job_at
from helpers import run_python
from padengine.torch import Pad, collate_fn, pad
from torch_helpers import ALL_MODES, DTYPES, TORCH_MODES, assert_equal, gradient, whole_numbers

NUMPY_NAMES = {"replicate": "edge", "circular": "wrap"}


@pytest.mark.parametrize("mode", TORCH_MODES)
@pytest.mark.parametrize(
    ("shape", "widths"),
    [
        ((2, 3, 5), (2, 1)),
        ((2, 3, 4, 5), (1, 2, 3, 0)),
        ((2, 3, 4, 5), (-1, 2, 1, -2)),
        ((2, 2, 3, 4, 5), (1, 1, 0, 2, 2, 1)),
        ((0, 3, 5), (1, 1)),
    ],
)
def test_results_and_gradients_equal_torchs(backend, shape, widths, mode):
    x = whole_numbers(*shape)
    assert_equal(pad(x, widths, mode), functional.pad(x, widths, mode))
    assert_equal(gradient(pad, x, widths, mode), gradient(functional.pad, x, widths, mode))


@pytest.mark.parametrize("mode", TORCH_MODES)
def test_every_mix_of_crop_and_pad_that_torch_takes(mode):
    x, compared = torch.arange(1.0, 5).reshape(1, 1, 4), 0
    for widths in itertools.product(range(-6, 5), repeat=2):
        # Wrapping more cells than the crop keeps, torch reads memory that it never wrote.
        if mode == "circular" and max(widths) > 4 + min(*widths, 0):
            continue
        try:
            want = functional.pad(x, widths, mode)
        except RuntimeError:
            continue
        compared += 1
        assert_equal(pad(x, widths, mode), want)
        assert_equal(gradient(pad, x, widths, mode), gradient(functional.pad, x, widths, mode))
    assert compared > 30


@pytest.mark.parametrize("mode", ALL_MODES)
def test_any_rank_axis_and_width(backend, mode):
    x = whole_numbers(2, 1, 3, 1, 2, 2)
    pairs = [(5, 1), (0, 2), (0, 0), (0, 0), (1, 0), (7, 8)]
    want = np.pad(x.numpy(), pairs, NUMPY_NAMES.get(mode, mode))
    assert_equal(pad(x, [w for pair in pairs[::-1] for w in pair], mode), torch.from_numpy(want))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(backend, dtype):
    x = torch.tensor([1, 0, 3]).to(dtype)
    for got, want in [
        (pad(x, (1, 0), value=1), [1, 1, 0, 3]),
        (pad(x, (0, 1), "reflect"), [1, 0, 3, 0]),
    ]:
        assert got.dtype == dtype
        assert_equal(got.view(torch.uint8), torch.tensor(want).to(dtype).view(torch.uint8))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.complex64], ids=str)
def test_narrow_gradients_sum_in_float32(backend, dtype):
    x = torch.ones(1, dtype=dtype, requires_grad=True)
    y = pad(x, (0, 4095), "replicate")
    y.backward(torch.ones_like(y))
    assert x.grad.tolist() == [4096]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32, torch.bool], ids=str)
def test_fills_are_cast_as_torch_casts_them(dtype):
    x = torch.ones(2, dtype=dtype)
    for value in (0.0, -0.0, 2.7, -3, True, np.float32(1.5), torch.tensor(4.0)):
        want = functional.pad(x, (1, 1), value=value)
        assert_equal(pad(x, (1, 1), value=value).view(torch.uint8), want.view(torch.uint8))


@pytest.mark.parametrize(("dtype", "value"), [(torch.float16, -1e9), (torch.uint8, -1)], ids=str)
def test_fills_that_torch_refuses_are_refused(dtype, value):
    for function in (functional.pad, pad):
        with pytest.raises(RuntimeError, match="overflow|cannot hold"):
            function(torch.ones(2, dtype=dtype), (1, 1), value=value)


def test_an_integer_fill_never_passes_through_a_double():
    assert pad(torch.tensor([1]), (1, 0), value=2**60 + 3).tolist() == [2**60 + 3, 1]


def test_widths_may_be_arrays_tensors_or_none_at_all():
    x = whole_numbers(3)
    for widths in ([1, 2], np.array([1, 2]), torch.tensor([1, 2]), (np.int32(1), torch.tensor(2))):
        assert_equal(pad(x, widths), functional.pad(x, (1, 2)))
    for same in (x, x[0]):
        assert_equal(pad(same, ()), same)
        assert pad(same, ()).data_ptr() != same.data_ptr()


@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize(
    ("shape", "layout"),
    [((2, 3, 4, 5), torch.channels_last), ((2, 3, 2, 4, 5), torch.channels_last_3d)],
)
def test_channels_last_stays_channels_last(backend, shape, layout, mode):
    plain = whole_numbers(*shape)
    x = plain.contiguous(memory_format=layout).requires_grad_()
    y = pad(x, (1, 2, 2, 1), mode)
    (dx,) = torch.autograd.grad(y, x, y.detach())
    assert y.is_contiguous(memory_format=layout) and dx.is_contiguous(memory_format=layout)
    assert pad(x[..., 1:], (1, 1), mode).is_contiguous(memory_format=layout)
    assert_equal(y, pad(plain, (1, 2, 2, 1), mode))


def test_other_views_give_contiguous_results(backend):
    x = whole_numbers(3, 4, 6, dtype=torch.complex64) * (1 + 2j)
    for view in (x.mT, x[1:, ::2, 1::2], x[:1].expand(2, 4, 6), x.conj(), x.conj().imag):
        got = pad(view, (1, 2), "replicate")
        assert got.is_contiguous()
        assert_equal(got, functional.pad(view, (1, 2), "replicate"))


def test_one_kernel_reads_the_input_and_writes_the_result_in_place():
    seen, kernel = [], pe.get_kernel("Pad", "reference")

    def spy(backend, plan, x, out):
        seen.append((x.ctypes.data, out.ctypes.data))
        kernel(backend, plan, x, out)

    x = whole_numbers(4, 6, dtype=torch.bfloat16)[1:, ::2]
    pe.register_kernel("Pad", "reference", spy)
    try:
        with pe.use_backend("reference"):
            y = pad(x, (1, 1), "reflect")
    finally:
        pe.register_kernel("Pad", "reference", kernel)
    assert seen == [(x.data_ptr(), y.data_ptr())]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_the_result_can_be_changed_in_place_and_the_input_resized(dtype):
    x = torch.tensor([-1.0, 2.0], dtype=dtype, requires_grad=True)
    pad(x, (1, 1), "replicate").relu_().sum().backward()
    assert x.grad.tolist() == [0, 2]
    plain = torch.ones(2, dtype=dtype)
    pad(plain, (1, 1))
    assert plain.resize_(100).shape == (100,)


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_the_backward_has_the_same_bits_at_every_thread_count(mode):
    x = torch.zeros(4, 16, 96, 96, requires_grad=True)
    y = pad(x, (9, 9, 9, 9), mode)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(0))
    results = []
    for name, count in (("reference", None), ("cpu", 1), ("cpu", 2), ("cpu", None)):
        pe.set_num_threads(count)
        with pe.use_backend(name):
            results.append(torch.autograd.grad(y, x, dy, retain_graph=True)[0].view(torch.int32))
    assert all(torch.equal(result, results[0]) for result in results)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (((1,),), RuntimeError, "'pad' has 1 entries"),
        (((1,) * 6,), RuntimeError, "widths for 3 axes.* only 2"),
        (((1.0, 1),), TypeError, "'pad'.*integers"),
        ((1,), TypeError, "'pad'.*integers"),
        (((1, 1), "edge"), RuntimeError, "'mode'.*replicate"),
        (((1, 1), "reflect", 2), RuntimeError, "'value'.*no fill"),
        (((1, 1), "constant", 300), RuntimeError, "'value' is 300.*uint8"),
        (((1, 1), "constant", "1"), TypeError, "'value'.*number"),
        (((-2, -2),), RuntimeError, "axis 1.*its 3 cells"),
        (((-2, -2), "reflect"), RuntimeError, "axis 1.*its 3 cells"),
        (((0, 0, -2, 1), "circular"), RuntimeError, "axis 0.*no cells"),
        (((2**40,) * 4,), MemoryError, "shape"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message) as caught:
        pad(torch.ones(2, 3, dtype=torch.uint8), *arguments)
    assert isinstance(caught.value, pe.PadEngineError)


def test_tensors_that_we_cannot_read_are_refused():
    for x in (np.ones(3), torch.ones(3).to_sparse()):
        with pytest.raises(pe.ArgumentTypeError, match="'input'"):
            pad(x, (1, 1))
    assert pad(torch.empty(2, 3, device="meta"), (1, 1)).shape == (2, 5)


def test_the_module():
    module = Pad([1, 0], value=7)
    assert module(torch.tensor([1])).tolist() == [7, 1]
    assert repr(module) == "Pad((1, 0), mode='constant', value=7)"
    with pytest.raises(ValueError, match="'mode'"):
        Pad((1, 1), "mirror")


def test_without_torch_the_error_names_the_extra():
    run_python(
        """
        import sys, pytest
        sys.modules["torch"] = None
        with pytest.raises(ImportError, match=r'pip install ".\\[torch\\]"'):
            import padengine.torch
        """
    )


def test_only_a_call_that_nothing_observes_skips_the_dispatcher(monkeypatch):
    dispatched, x = [], whole_numbers(2, 3)
    monkeypatch.setattr("padengine.torch._pad.call", lambda *arguments: dispatched.append(1))

    def is_dispatched(x, context=None):
        dispatched.clear()
        with context or nullcontext():
            pad(x, (1, 1))
        return bool(dispatched)

    leaf = x.clone().requires_grad_()
    assert not is_dispatched(x) and not is_dispatched(leaf, torch.no_grad())
    assert is_dispatched(leaf) and is_dispatched(torch.nn.Parameter(x, False))
    assert is_dispatched(x.cfloat().conj()) and is_dispatched(x.to("meta"))
    for context in (
        torch.autograd.forward_ad.dual_level(),
        torch.device("cpu"),
        FlopCounterMode(display=False),
        torch.autograd.profiler.profile(),
    ):
        assert is_dispatched(x, context), context


def test_torchs_thread_count_is_respected():
    jobs, x, count = [], torch.ones(1000, 1000, requires_grad=True), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with calling(observer=lambda address: jobs.append(job_at(address).threads)):
            pad(x, (1, 1), "reflect").sum().backward()
            collate_fn([x.detach()])
    finally:
        torch.set_num_threads(count)
    assert len(jobs) >= 3 and set(jobs) == {1}
