"""The route through torch's own ops: forced on CPU tensors, and on fake CUDA tensors."""

import itertools
import random
from contextlib import contextmanager
from functools import partial

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

import padengine as pe
from padengine.torch import Pad, pad
from torch_helpers import ALL_MODES, DTYPES, TORCH_MODES, assert_equal, gradient, whole_numbers

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script.*is deprecated")
NOT_DETERMINISTIC = ("reflection_pad", "replication_pad", "index", "scatter", "gather", "put")


class Ops(TorchDispatchMode):
    """The names of the ops that ran."""

    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.names.add(str(op))
        return op(*args, **kwargs or {})


@contextmanager
def on_own_ops(is_saving=False):
    with pytest.MonkeyPatch.context() as patch, Ops() as ops:
        patch.setattr("padengine.torch._pad.needs_own_ops", lambda x: True)
        patch.setattr("padengine.torch._routes.is_saving", lambda: is_saving)
        yield ops.names
    assert ops.names and not any("padengine" in name for name in ops.names)


def random_case(rng):
    shape = [rng.choice((1, 2, 3, 9)) for _ in range(rng.randint(1, 4))]
    dims = rng.randint(1, len(shape))
    widths = [rng.choice((-2, -1, 0, 0, 1, 1, 2, 3, 7, 20)) for _ in range(2 * dims)]
    mode = rng.choice(ALL_MODES)
    if rng.random() < 0.5:
        mode = {-1 - dim: (rng.choice(ALL_MODES), rng.choice(ALL_MODES)) for dim in range(dims)}
    value = None
    if "constant" in str(mode):
        value = rng.choice((None, 2.5, {-1: (3, 4)}, [*range(shape[-1 - dims % len(shape)])]))
    return whole_numbers(*shape), (widths, mode, value)


@pytest.mark.parametrize("is_saving", [False, True], ids=["slices", "indices"])
def test_every_mode_and_width_that_the_engine_has(is_saving):
    rng, compared = random.Random(0), 0
    for _ in range(700):
        x, arguments = random_case(rng)
        try:
            want = pad(x, *arguments), gradient(pad, x, *arguments)
        except pe.PadEngineError as error:
            with pytest.raises(type(error)), on_own_ops(is_saving):
                pad(x, *arguments)
            continue
        with on_own_ops(is_saving):
            got = pad(x, *arguments), gradient(pad, x, *arguments)
        assert_equal(got, want)
        assert got[0].numel() == 0 or got[0].data_ptr() != x.data_ptr()
        compared += 1
    assert compared > 400


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    x, large = whole_numbers(2, 3, dtype=dtype), 2**60 + 3 if dtype.itemsize == 8 else 1
    for mode, value in [*((mode, None) for mode in ALL_MODES), ("constant", large)]:
        want = pad(x, (2, 1), mode, value)
        with on_own_ops():
            got = pad(x, (2, 1), mode, value)
        assert_equal(got.view(torch.uint8), want.view(torch.uint8))


@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize("width", [1, 9])
def test_a_deterministic_backward_has_no_atomics_and_the_layout_stays(mode, width, monkeypatch):
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    x = whole_numbers(2, 3, 6, 6).contiguous(memory_format=torch.channels_last).requires_grad_()
    with on_own_ops() as names:
        y = pad(x, (width,) * 4, mode)
        y.sum().backward()
    assert y.is_contiguous(memory_format=torch.channels_last)
    assert not [name for name in names if any(word in name for word in NOT_DETERMINISTIC)]


def test_what_torch_takes_is_torchs_one_kernel():
    x = whole_numbers(2, 3, 6, 6).requires_grad_()
    with on_own_ops() as names:
        pad(x, (1,) * 4, "reflect")
    assert names == {"aten.reflection_pad2d.default"}


def test_transforms_and_the_compiler(monkeypatch):
    f, x = partial(pad, pad=(4, 1, 1, 1), mode="symmetric"), whole_numbers(2, 3, 4)
    transforms = [
        torch.vmap,
        torch.func.jacfwd,
        partial(torch.compile, fullgraph=True, backend="aot_eager"),
    ]
    wanted = [transform(f)(x) for transform in transforms[:2]] + [f(x)]
    monkeypatch.setattr("padengine.torch._pad.needs_own_ops", lambda x: True)
    monkeypatch.setattr("padengine.torch._pad.is_unobserved", lambda x: False)
    run = pe.profile(lambda: [transform(f)(x) for transform in transforms])
    assert_equal(run.result, wanted)
    assert not run.kernels


@pytest.mark.parametrize("mode", [*ALL_MODES, {2: ("constant", "reflect"), 3: "circular"}], ids=str)
@pytest.mark.parametrize("widths", [(1, 2, 3, 1), (9, -1, 0, 12)], ids=str)
def test_a_cuda_tensor_stays_on_its_device(mode, widths):
    value = [1, 2, 3] if "constant" in str(mode) else None
    with FakeTensorMode():
        y = Pad(widths, mode, value)(torch.empty(2, 3, 5, 5, device="cuda"))
    assert (y.device.type, y.shape) == ("cuda", (2, 3, 5 + sum(widths[2:]), 5 + sum(widths[:2])))


@pytest.mark.parametrize("mode", TORCH_MODES)
def test_empty_inputs_and_results_are_torchs(mode):
    compared = 0
    for shape, widths in itertools.product(
        [(0, 2, 3), (1, 0, 3), (1, 2, 0), (1, 2, 1), (1, 2, 3)],
        [*itertools.product(range(-4, 3), repeat=2), *itertools.product((-2, 0, 1), repeat=4)],
    ):
        x = whole_numbers(*shape)
        try:
            want = functional.pad(x, widths, mode)
        except RuntimeError:
            continue
        if want.numel() and x.numel():
            continue
        compared += 1
        with on_own_ops():
            own = pad(x, widths, mode)
        assert_equal((pad(x, widths, mode), own), (want, want))
        assert gradient(pad, x, widths, mode).shape == shape
    assert compared > 10
