"""Tiled inference on tensors."""

import numpy as np
import pytest
import torch
from torch import nn

import padengine as pe
from padengine.torch import map_tiles

X = torch.rand(2, 21, 30, generator=torch.Generator().manual_seed(0))


def test_a_model_gives_what_it_gives_on_the_whole():
    model = nn.Sequential(nn.Conv2d(2, 5, 3, padding=1), nn.Upsample(scale_factor=2))
    got = map_tiles(model, X, (8, 8), halo=1, overlap=0.25, mode="constant", batch_size=4)
    assert not got.requires_grad and got.resize_(got.shape) is got
    torch.testing.assert_close(got, model(X[None])[0].detach())


def test_bfloat16_under_autocast_and_a_dict():
    conv = nn.Conv2d(2, 3, 1)
    with torch.autocast("cpu", torch.bfloat16):
        got = map_tiles(lambda x: {"y": conv(x), "top": x.argmax(1)}, X.numpy(), (8, 8), overlap=4)
        assert got["y"].equal(conv(X[None])[0]) and got["top"].equal(X.argmax(0))


def test_batches_go_to_the_device_without_gradients():
    seen = []

    def model(batch):
        seen.append((batch.device.type, torch.is_grad_enabled()))
        return torch.ones(batch.shape)

    out = np.zeros(X.shape, "f4")
    assert map_tiles(model, X.clone().requires_grad_(), (21, 20), device="meta", out=out) is out
    assert seen == [("meta", False)] * 2 and np.allclose(out, 1)


def test_modes_have_torchs_names():
    got = map_tiles(lambda x: x[:, :-2], torch.arange(4), 2, halo=1, mode="circular")
    assert got.tolist() == [3, 0, 1, 2]
    with pytest.raises(pe.ArgumentError, match="write 'replicate'"):
        map_tiles(pytest.fail, X, 4, mode="edge")


def test_weights_may_be_bfloat16():
    weights = torch.arange(1, 65).view(8, 8)
    got, want = (
        map_tiles(lambda x: x.cumsum(-1), X, (8, 8), overlap=3, weights=weights.to(dtype))
        for dtype in (torch.bfloat16, torch.float32)
    )
    assert got.equal(want)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "mirror"}, "'mode' is 'mirror'"),
        ({"function": torch.Tensor.to_sparse}, "'a result' is sparse"),
        (
            {"array": X.to(torch.float8_e5m2), "mode": "constant", "constant_value": 2},
            "'constant_value' cannot be cast to torch.float8_e5m2",
        ),
    ],
)
def test_errors_name_the_call_and_the_argument(options, message):
    with pytest.raises(pe.PadEngineError, match=f"^map_tiles: {message}"):
        map_tiles(**{"function": pytest.fail, "array": X, "tile": (8, 8)} | options)


def test_an_array_of_ml_dtypes_bfloat16():
    array = X.numpy().astype(pytest.importorskip("ml_dtypes").bfloat16)
    assert map_tiles(torch.neg, array, (8, 8), overlap=2).equal(-X.bfloat16())


@pytest.mark.parametrize("weights", ["gaussian", None])
def test_numpys_map_tiles_gives_float32_for_bfloat16_tensors(weights):
    got = pe.numpy.map_tiles(lambda s: torch.tensor(s).bfloat16(), X, (8, 8), weights=weights)
    assert got.dtype == np.float32 and torch.tensor(got).allclose(X.bfloat16().float())
