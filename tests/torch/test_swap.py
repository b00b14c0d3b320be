"""`F.pad = padengine.torch.pad` and `numpy.pad = padengine.numpy.pad` change no result."""

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.nn import functional
from torch.utils._pytree import tree_map_only

import padengine as pe
from helpers import run_python
from padengine.torch import pad
from torch_helpers import ALL_MODES, TORCH_MODES, assert_equal, gradient, whole_numbers

pytestmark = pytest.mark.filterwarnings("ignore")  # torch warns of its old and its new features.
ORIGINAL, X, WIDTHS = functional.pad, whole_numbers(2, 3, 5, 5), (1, 2, 2, 1)


@pytest.fixture(autouse=True)
def _swapped(monkeypatch):
    monkeypatch.setattr(functional, "pad", pad)


class Padded(nn.Module):
    def __init__(self, mode):
        super().__init__()
        self.mode = mode

    def forward(self, x):
        return functional.pad(x, (1, 2, 2, 1), self.mode)


class Wrapper(torch.Tensor):
    """A tensor with no memory of its own, which knows torch's ops alone."""

    def __new__(cls, inner):
        made = cls._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        made.inner = inner
        return made

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        assert op.namespace == "aten"
        args, kwargs = tree_map_only(cls, lambda x: x.inner, (args, kwargs or {}))
        return tree_map_only(torch.Tensor, cls, op(*args, **kwargs))


@pytest.mark.parametrize("mode", TORCH_MODES)
def test_devices_and_saved_programs(mode):
    model, want = Padded(mode), ORIGINAL(X, WIDTHS, mode)
    with FakeTensorMode():
        if mode != "circular":  # A CPU build cannot run torch's own on a fake CUDA tensor.
            assert model(torch.empty(X.shape, device="cuda")).shape == want.shape
    saved = torch.jit.script(model), torch.jit.trace(model, X), torch.fx.symbolic_trace(model)
    for f in (*saved, torch.export.export(model, (X,)).module(), torch.func.functionalize(model)):
        assert_equal(f(X), want)


@pytest.mark.parametrize("mode", ALL_MODES)
def test_a_wrapper_subclass(mode):
    assert_equal(pad(Wrapper(X), WIDTHS, mode).inner, pad(X, WIDTHS, mode))


def test_a_subclass_or_a_stand_in_meets_the_original():
    class StandIn:
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            if function is ORIGINAL and function is functional.pad:
                return "mine"
            return super().__torch_function__(function, types, args, kwargs)

    class Mine(StandIn, torch.Tensor):
        pass

    assert pad(StandIn(), WIDTHS) == pad(X.as_subclass(Mine), WIDTHS, "reflect") == "mine"
    assert type(pad(X.as_subclass(Mine), WIDTHS, "symmetric")) is Mine and functional.pad is pad


def test_a_quantised_tensor():
    x = torch.quantize_per_tensor(X, 0.5, 3, torch.quint8)
    for mode in ("constant", "reflect"):
        assert_equal(pad(x, WIDTHS, mode).int_repr(), ORIGINAL(x, WIDTHS, mode).int_repr())


@pytest.mark.parametrize("mode", TORCH_MODES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64], ids=str)
def test_autocast(mode, dtype):
    with torch.autocast("cpu"):
        assert_equal(pad(X.to(dtype), WIDTHS, mode), ORIGINAL(X.to(dtype), WIDTHS, mode))


@pytest.mark.parametrize("mode", TORCH_MODES)
def test_a_crop_is_handed_over_too(mode):
    x, widths = X.bfloat16(), (-1, 2, 1, -2)
    with torch.autocast("cpu"):
        assert_equal(pad(x, widths, mode), ORIGINAL(x, widths, mode))


@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize("widths", [(-1, 2, 1, -2), (9, 9), (-5, 0), ()])
def test_functionalize_takes_every_pad(mode, widths):
    arguments = X, widths, mode, 7.25 if mode == "constant" else None
    assert_equal(torch.func.functionalize(pad)(*arguments), pad(*arguments))


def test_a_gradient_that_the_engine_cannot_sum():
    x = X.to(torch.complex32)
    got, want = (gradient(f, x, WIDTHS, "circular").cfloat() for f in (pad, ORIGINAL))
    assert_equal(got, want)


def test_the_compiler_gets_torchs_own_pad():
    run_python(
        """
        import numpy as np, torch, padengine as pe, padengine.torch
        from torch.nn import functional
        x, a = torch.rand(1, 2, 5), np.arange(3.0)
        def f(x):
            return [functional.pad(x, (1, 2), mode) for mode in ("constant", "reflect", "circular")]
        def constant(a):
            return np.pad(a, (1, 2), constant_values=7) * 2
        def mirrored(a):
            return np.pad(a + 1, 1, "reflect") * 2
        def wrapping(a):
            return np.pad(a.astype(np.uint8), 1, constant_values=300)
        wanted = f(x), constant(a), mirrored(a), wrapping(a)
        functional.pad, np.pad = padengine.torch.pad, pe.numpy.pad
        whole = lambda f: torch.compile(f, fullgraph=True, backend="aot_eager")
        run = pe.profile(lambda: (whole(f)(x), whole(constant)(a)))
        assert not run.kernels
        got = *run.result, *(torch.compile(f, backend="eager")(a) for f in (mirrored, wrapping))
        torch.testing.assert_close(got, wanted)
        """
    )


def test_plain_tensors_still_reach_the_engine():
    assert len(pe.profile(lambda: nn.ReflectionPad2d(1)(X)).kernels) == 1


@pytest.mark.parametrize("mode", TORCH_MODES)
def test_the_strides_are_torchs(mode):
    x = X.contiguous(memory_format=torch.channels_last)
    assert functional.pad(x, WIDTHS, mode).stride() == ORIGINAL(x, WIDTHS, mode).stride()


def test_widths_from_tensors_and_proxies():
    assert_equal(functional.pad(X, [torch.tensor([1])] * 2), ORIGINAL(X, (1, 1)))
    traced = torch.fx.symbolic_trace(lambda y: functional.pad(X, (y.shape[0], 1)))
    assert_equal(traced(X), ORIGINAL(X, (2, 1)))
