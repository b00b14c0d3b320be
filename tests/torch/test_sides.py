"""Modes and fills by dim, and a fill per channel."""

import itertools
from functools import partial

import pytest
import torch

import padengine as pe
from padengine.torch import Pad, pad
from torch_helpers import ALL_MODES, assert_equal, gradient, whole_numbers

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script.*is deprecated")
GLOBE = {"pad": (2, 2, 1, 1), "mode": {-1: "circular", -2: ("constant", "replicate")}}


def side_by_side(x, widths, modes, values):
    """Pad the last dim, each side from a pad in its own mode."""
    fills = [value if mode == "constant" else 0 for mode, value in zip(modes, values, strict=True)]
    before, after = (pad(x, widths, mode, fill) for mode, fill in zip(modes, fills, strict=True))
    return torch.cat([before[..., : widths[0]], after[..., widths[0] :]], -1)


@pytest.mark.parametrize("modes", [*itertools.permutations(ALL_MODES, 2)], ids=str)
def test_results_and_gradients(backend, modes):
    def want(x):
        rows = side_by_side(x.mT, (1, 2), modes[::-1], (3, 4)).mT
        return side_by_side(rows, (5, 1), modes, (5, 6))

    value = {1: (3, 4), -1: (5, 6)} if "constant" in modes else None
    module, x = Pad((5, 1, 1, 2), {1: modes[::-1], 2: modes}, value), whole_numbers(2, 3, 4)
    assert_equal(module(x), want(x))
    assert_equal(gradient(module, x), gradient(want, x))


@pytest.mark.parametrize("mode", ALL_MODES)
def test_a_crop_follows_the_mode_of_the_side_that_is_padded(mode):
    x = whole_numbers(5)
    assert_equal(pad(x, (-3, 2), {0: ("replicate", mode)}), pad(x, (-3, 2), mode))
    assert_equal(pad(x, (2, -3), {0: (mode, "circular")}), pad(x, (2, -3), mode))


def test_a_fill_per_channel(backend):
    colour = torch.tensor([0.5, -0.0, 2])
    want = colour.reshape(3, 1, 1).repeat(1, 4, 4)
    want[:, 1:3, 1:3] = 1
    for value in (colour, colour.tolist(), colour.numpy(), colour.reshape(3, 1, 1)):
        for x in (torch.ones(3, 2, 2), torch.ones(3, 3, 2, 2)):
            got = pad(x, (1, 1, 1, 1), value=value)
            assert_equal(got.view(torch.int32), want.expand(got.shape).view(torch.int32))
    assert pad(torch.ones(1, 3), (0, 0, 1, 0), value=(7, 8, 9)).tolist() == [[7, 8, 9], [1, 1, 1]]


@pytest.mark.parametrize("value", [None, {2: 3}, [1.5, 2.5]], ids=str)
def test_every_transform(value):
    x, f = whole_numbers(2, 2, 3, 4, dtype=torch.float64), partial(pad, **GLOBE, value=value)
    assert torch.autograd.gradcheck(f, x.clone().requires_grad_(), check_forward_ad=True)
    assert_equal(torch.vmap(f)(torch.stack([x, x]))[1], f(x))
    module = Pad(GLOBE["pad"], GLOBE["mode"], value)
    for traced in (
        torch.compile(module, fullgraph=True, backend="aot_eager"),
        torch.fx.symbolic_trace(module),
        torch.export.export(module, (x,)).module(),
    ):
        assert_equal(traced(x), f(x))


@pytest.mark.parametrize(
    ("mode", "value", "message"),
    [
        (["circular", "reflect"], None, "write mixed modes as"),
        ({-1: "circular"}, None, "'mode' leaves out dim 1"),
        ({-1: "wrap", -2: "reflect"}, None, "'mode' on dim -1 is 'wrap'"),
        ({3: "reflect"}, None, "'mode' names axis 3"),
        ("circular,reflect,circular,reflect", None, "'mode' is"),
        ({1: "reflect", 2: "circular"}, 1, "no fill"),
        ({1: "constant", 2: "circular"}, {2: 1}, "'value' has a fill for dim 2"),
        ("constant", [1, 2, 3], "'value'.*length 3 on axis 0"),
        ("constant", [1, 300], "'value' is 300"),
        ("constant", torch.ones(2, requires_grad=True), "no gradient passes"),
    ],
)
def test_bad_arguments(mode, value, message):
    with pytest.raises(RuntimeError, match=message) as caught:
        pad(torch.ones(2, 3, 4, dtype=torch.uint8), (1, 1, 1, 1), mode, value)
    assert isinstance(caught.value, pe.PadEngineError)


@pytest.mark.parametrize("value", [[], [[]], torch.empty(0), {-1: []}])
def test_a_colour_with_no_numbers_is_refused(value):
    with pytest.raises(pe.ArgumentTypeError, match="'value' is"):
        pad(torch.ones(2, 2, 2), (2, 2), value=value)
