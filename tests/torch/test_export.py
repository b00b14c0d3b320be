"""Exported, traced and scripted models, which must run without padengine."""

import copy
import io
import pickle
import warnings

import onnx
import onnxruntime
import pytest
import torch
from torch import nn

import padengine as pe
from helpers import run_python
from padengine.torch import Pad, convert, pad
from torch_helpers import ALL_MODES, assert_equal, gradient, whole_numbers

# torch warns of its own deprecations all along these roads.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:Constant folding"
)
MIXED = {-1: ("constant", "symmetric"), 2: "circular"}
X = whole_numbers(2, 3, 5, 6)


class ToAMultiple(nn.Module):
    def __init__(self, mode):
        super().__init__()
        self.mode = mode

    def forward(self, x):
        return pad(x, (1, 8 - x.shape[-1] % 8, x.size(2) // 2, 0), self.mode)


def to_onnx(model, dynamo, is_dynamic=False):
    """The model's op types, and a function that runs it in ONNX Runtime."""
    if dynamo:
        free = {2: torch.export.Dim.AUTO, 3: torch.export.Dim.AUTO} if is_dynamic else None
        program = torch.onnx.export(
            model.eval(), (X,), dynamo=True, verbose=False, dynamic_shapes=(free,)
        )
        proto = program.model_proto
    else:
        file, free = io.BytesIO(), {"x": {2: "h", 3: "w"}} if is_dynamic else None
        torch.onnx.export(
            model.eval(), (X,), file, dynamo=False, input_names=["x"], dynamic_axes=free
        )
        proto = onnx.load_model_from_string(file.getvalue())
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    name = session.get_inputs()[0].name
    kinds = [node.op_type for node in proto.graph.node]
    return kinds, lambda x: torch.from_numpy(session.run(None, {name: x.numpy()})[0])


@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_onnx_gets_a_plain_pad_node(mode, dynamo):
    model = Pad((2, 1, 0, 3), mode, 1.5 if mode == "constant" else None)
    kinds, run = to_onnx(model, dynamo, is_dynamic=True)
    assert "Gather" not in kinds and ("Pad" in kinds or mode == "circular")
    for x in (X, whole_numbers(2, 3, 9, 4)):
        assert_equal(run(x), model(x))


@pytest.mark.parametrize("dynamo", [True, False])
def test_onnx_gets_all_the_rest_too(dynamo):
    model = nn.Sequential(
        Pad((1, 9, 7, -1), MIXED, [1, 2, 3]),
        Pad((40, 0, 0, 0, 1, 1), "reflect"),
        Pad((1, 1), value={-1: (7, 8)}),
    )
    assert_equal(to_onnx(model, dynamo)[1](X), model(X))


def exported(model, strict):
    free = {2: torch.export.Dim("h", min=4), 3: torch.export.Dim("w")}
    return torch.export.export(model, (X,), dynamic_shapes=(free,), strict=strict).module()


TRACERS = {
    "onnx": lambda model: to_onnx(model, True, True)[1],
    "legacy onnx": lambda model: to_onnx(model, False, True)[1],
    "export": lambda model: exported(model, False),
    "strict export": lambda model: exported(model, True),
    "trace": lambda model: torch.jit.trace(model, X),
    "fx": torch.fx.symbolic_trace,
}


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("mode", ["constant", "reflect", MIXED], ids=str)
def test_widths_from_a_shape_stay_dynamic(tracer, mode):
    model = ToAMultiple(mode)
    traced = TRACERS[tracer](model)
    for x in (X, whole_numbers(2, 3, 8, 2), whole_numbers(2, 3, 4, 17)):
        assert_equal(traced(x), model(x))


@pytest.mark.parametrize(
    "arguments",
    [
        *(((2, 9, -1, 1), mode) for mode in ALL_MODES),
        ((1, 1, 1, 1), "reflect"),
        ((1, 1, 1, 1), MIXED, [1, 2, 3]),
        ((1, 0), "constant", 2**60 + 1),
        ((),),
    ],
    ids=str,
)
def test_script(arguments):
    model = nn.Sequential(Pad(*arguments))
    scripted = torch.jit.script(model)
    assert_equal(scripted(X.long()), model(X.long()))
    assert_equal(gradient(scripted, X), gradient(model, X))


def test_saved_programs_run_without_padengine(tmp_path):
    model = convert(
        nn.Sequential(Pad((9, 1), "symmetric"), nn.Conv2d(3, 2, 3, padding=1)), "circular"
    )
    torch.jit.script(model).save(tmp_path / "script.pt")
    torch.jit.trace(model, X).save(tmp_path / "trace.pt")
    torch.export.save(torch.export.export(model, (X,)), tmp_path / "model.pt2")
    torch.save((X, model(X)), tmp_path / "data.pt")
    run_python(
        f"""
        import os, sys, torch
        sys.modules["padengine"] = None
        os.chdir({str(tmp_path)!r})
        x, y = torch.load("data.pt")
        exported = torch.export.load("model.pt2").module()
        for f in (*map(torch.jit.load, ["script.pt", "trace.pt"]), exported):
            assert torch.equal(f(x), y)
        """
    )


def a_model():
    shared = nn.ReflectionPad2d((1, 2, 0, 1))
    return nn.Sequential(
        shared,
        nn.Conv2d(3, 4, (2, 3), padding="same", dilation=(3, 1), padding_mode="circular"),
        nn.Sequential(nn.ConstantPad2d(1, 2.5), shared, nn.ZeroPad1d((1, 0))),
        nn.Conv2d(4, 4, 3, stride=2, padding=(1, 2), groups=2, padding_mode="replicate"),
        nn.Conv2d(4, 2, 3, padding=1),
        nn.Conv2d(2, 2, 1, padding_mode="reflect"),
    )


def test_convert_keeps_the_numbers_the_keys_and_the_hooks():
    theirs, calls = a_model(), []
    ours = copy.deepcopy(theirs)
    hook = ours[0].register_forward_hook(lambda *_: calls.append(1))
    assert convert(convert(ours)) is ours and [*ours.state_dict()] == [*theirs.state_dict()]
    run = pe.profile(lambda: ours(X))
    assert_equal(run.result, theirs(X))
    assert (len(run.kernels), len(calls)) == (6, 2) and type(ours[4]) is nn.Conv2d
    torch.testing.assert_close(gradient(ours, X), gradient(theirs, X))
    hook.remove()
    assert_equal(pickle.loads(pickle.dumps(ours))(X), theirs(X))


@pytest.mark.parametrize("dims", [1, 2, 3])
def test_convert_replaces_the_mode(dims):
    plain = getattr(nn, f"Conv{dims}d")(2, 2, 3, padding=1)
    x, normed = (
        whole_numbers(1, 2, *[4] * dims),
        nn.utils.parametrizations.weight_norm(copy.deepcopy(plain)),
    )
    zeros = plain(x)
    for model in (plain, normed):
        turned = convert(model, "circular")(x.roll(1, -1))
        torch.testing.assert_close(turned, model(x).roll(1, -1))
    torch.testing.assert_close(convert(plain, "constant")(x), zeros)


def test_convert_changes_nothing_if_it_cannot_change_all():
    class Mine(nn.Conv2d):
        def forward(self, x):
            return x

    model = nn.Sequential(nn.ZeroPad2d(1), Mine(1, 1, 3, padding=1))
    with pytest.raises(pe.PadEngineError, match="1, a Mine"):
        convert(model, "reflect")
    assert type(model[0]) is nn.ZeroPad2d and type(convert(model)[1]) is Mine


def test_a_bare_width_names_the_remedy():
    with pytest.raises(TypeError, match=r"\(1, 1, 1, 1\) the last two"):
        Pad(1, "reflect")


@pytest.mark.parametrize(
    "mode", ["circular", "constant", "symmetric", {2: "reflect", 3: "circular"}]
)
def test_a_converted_convolution_tells_wrappers_its_mode(mode):
    conv = convert(convert(nn.Conv2d(3, 2, 3, padding=1), "replicate"), mode)
    want = nn.functional.conv2d(pad(X, (1,) * 4, mode), 2 * conv.weight)
    assert_equal(conv._conv_forward(X, 2 * conv.weight, None), want)
    assert conv.padding_mode == ("zeros" if mode == "constant" else str(mode))


@pytest.mark.parametrize("mode", ["zeros", "circular"])
def test_a_wrapper_can_make_another_of_a_converted_convolutions_class(mode):
    kind = type(convert(nn.Conv2d(3, 2, 3, padding=1), "circular"))
    ours, torchs = (each(3, 2, 3, 1, (1, 2), padding_mode=mode) for each in (kind, nn.Conv2d))
    ours.load_state_dict(torchs.state_dict())
    torch.testing.assert_close(ours(X), torchs(X))


def test_a_parametrised_convolution_can_be_converted_again():
    conv = nn.utils.parametrizations.weight_norm(convert(nn.Conv2d(3, 2, 3, 1, 1), "replicate"))
    want = nn.functional.conv2d(pad(X, (1,) * 4, "circular"), conv.weight, conv.bias)
    assert_equal(convert(conv, "circular")(X), want)


@pytest.mark.parametrize(
    "layer",
    [
        nn.MaxPool2d(3, 2, 1),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.AvgPool1d(3, 2, 1, count_include_pad=False),
        nn.AvgPool3d((1, 3, 3), 2, (0, 1, 1)),
    ],
    ids=repr,
)
def test_a_converted_pool_has_no_seam(layer):
    x = torch.rand(2, 4, 8, 8) - 1
    x, kind = x[0] if isinstance(layer, nn.AvgPool1d) else x, type(layer)
    shape, model = layer(x).shape, convert(copy.deepcopy(layer), "circular")
    assert isinstance(model, kind)
    with warnings.catch_warnings(action="ignore"):
        scripted = torch.jit.script(model)
    for pool in (model, pickle.loads(pickle.dumps(model)), scripted):
        assert pool(x).shape == shape
        torch.testing.assert_close(pool(x.roll(4, -1)), pool(x).roll(2, -1))
    assert torch.equal(convert(model, "constant")(x), layer(x)) and type(model) is kind


def test_a_constant_border_never_wins_a_maximum():
    x, pool = -1 - torch.rand(1, 5, 6), nn.MaxPool2d((3, 2), 2, (1, 0))
    want = pool(x)
    assert torch.equal(convert(pool, {-1: "circular", -2: "constant"})(x), want)


def test_pools_whose_windows_tile_stay_as_they_are():
    shortcut = nn.AvgPool2d(2, ceil_mode=True, count_include_pad=False)  # As in ResNet-D.
    model = nn.Sequential(shortcut, nn.MaxPool2d(2, return_indices=True, ceil_mode=True))
    convert(model, {-1: "circular", -2: "constant"})
    assert [type(layer) for layer in model] == [nn.AvgPool2d, nn.MaxPool2d]


def test_a_pool_keeps_its_last_windows_along_every_dim():
    x, pool = torch.rand(1, 8, 7), nn.MaxPool2d((3, 2), 2, ceil_mode=True)
    assert pool(x).shape == convert(pool, "circular")(x).shape


@pytest.mark.parametrize(
    "layer",
    [
        nn.ConvTranspose2d(1, 1, 3, 2),
        nn.ConvTranspose2d(1, 1, 2, 2, output_padding=1),
        nn.Fold(4, 3, padding=1),
        nn.MaxPool1d(3, 1, 1, 1, True),
        nn.LPPool2d(2, 3, 2, ceil_mode=True),
        nn.UpsamplingBilinear2d(scale_factor=2),
    ],
)
def test_a_layer_that_would_keep_a_seam_is_refused(layer):
    model = nn.Sequential(nn.ZeroPad1d(1), nn.ConvTranspose2d(1, 1, 2, 2), layer)
    with pytest.raises(pe.ArgumentError, match=f"to 2, a {type(layer).__name__}"):
        convert(model, "circular")
    assert type(model[0]) is nn.ZeroPad1d
    convert(convert(model), "constant")


def test_a_nan_fill_is_a_plain_pad_node():
    kinds, run = to_onnx(Pad((1, 1), value=float("nan")), dynamo=True)
    assert {*kinds} - {"Constant"} == {"Pad"} and run(X)[..., 0].isnan().all()
