"""padengine.torch under autograd, torch.func, the compiler and the tracers."""

from functools import partial

import pytest
import torch
from torch.nn import functional

import padengine as pe
from padengine.torch import Pad, pad
from torch_helpers import ALL_MODES, TORCH_MODES, assert_equal, gradient, whole_numbers

# Raised by torch's own modules as its compiler and forward-mode AD load.
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script.*is deprecated")


@pytest.mark.parametrize("mode", ALL_MODES)
def test_derivatives_of_both_orders_in_both_directions(mode):
    x = whole_numbers(2, 3, dtype=torch.float64).requires_grad_()
    function = partial(pad, pad=(4, -1, 1, 1), mode=mode, value=2 if mode == "constant" else None)
    assert torch.autograd.gradcheck(function, x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda x: function(x) ** 2, x, check_fwd_over_rev=True)


@pytest.mark.parametrize("mode", TORCH_MODES)
def test_function_transforms(mode):
    x = whole_numbers(2, 3, 4)
    for transform in (
        lambda f: torch.vmap(f, in_dims=1),
        lambda f: torch.vmap(torch.func.grad(lambda x: f(x).square().sum())),
        torch.func.jacfwd,
        lambda f: torch.func.hessian(lambda x: f(x).pow(3).sum()),
    ):
        got, want = (transform(partial(f, pad=(2, 1), mode=mode))(x) for f in (pad, functional.pad))
        assert_equal(got, want)


@pytest.mark.parametrize(
    ("mode", "layout"), [("constant", torch.contiguous_format), ("circular", torch.channels_last)]
)
def test_opcheck(mode, layout):
    x = whole_numbers(2, 3, 4, 5).contiguous(memory_format=layout).requires_grad_()
    torch.library.opcheck(torch.ops.padengine.pad.default, (x, [1, -1, 2, 0], mode, None))
    torch.library.opcheck(torch.ops.padengine.pad_adjoint.default, (x, [1, -1, 2, 0], mode))


def test_compile_traces_one_graph_with_dynamic_shapes():
    def model(x):
        # The first is our operator, and the second torch's own pad.
        return pad(pad(x * 2, (1, 2, x.shape[-1] // 2, 0), "symmetric"), (1, 0), value=1.5) + 1

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for x in (whole_numbers(2, 3, 6, 5), whole_numbers(2, 3, 7, 8)):
        run = pe.profile(partial(compiled, x))
        assert len(run.kernels) == 1
        assert_equal((run.result, gradient(compiled, x)), (model(x), gradient(model, x)))


@pytest.mark.parametrize(
    ("transform", "fullgraph"),
    [
        (torch.vmap, True),
        (lambda f: lambda x: torch.func.jvp(f, (x,), (x,)), False),
        (lambda f: torch.func.grad(lambda x: f(x).sum()), False),
    ],
    ids=["vmap", "jvp", "grad"],
)
def test_function_transforms_under_compile(transform, fullgraph):
    x = whole_numbers(2, 3, 4)
    # torch lacks this mode, so it is our operator.
    ours = transform(lambda x: pad(x, (1, 2), "symmetric"))
    got = torch.compile(ours, fullgraph=fullgraph, backend="aot_eager")(x)
    assert_equal(got, transform(lambda x: x[..., [0, 0, 1, 2, 3, 3, 2]])(x))


def test_symbolic_tracing_and_export():
    module, x = Pad((1, 2), "symmetric"), whole_numbers(2, 3)
    for traced in (torch.fx.symbolic_trace(module), torch.export.export(module, (x,)).module()):
        assert_equal(traced(x), module(x))


def test_inductor_agrees_with_the_layouts():
    model = torch.nn.Sequential(Pad((1, 1, 2, 0), "symmetric"), Pad((9, 0), "circular"))
    x = whole_numbers(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    got = torch.compile(model, fullgraph=True)(x)
    assert_equal(got, model(x))
    assert got.is_contiguous(memory_format=torch.channels_last)


def test_a_fill_may_be_symbolic():
    def model(x):
        return pad(x, (1, 1), {-1: ("constant", "reflect")}, x.shape[-1])

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for x in (whole_numbers(2, 3), whole_numbers(2, 5)):
        assert_equal(compiled(x), model(x))
