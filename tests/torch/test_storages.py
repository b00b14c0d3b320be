"""A result's storage is torch's own, pooled or not."""

import io
import sys

import pytest
import torch

import padengine as pe
from padengine.torch import collate_fn, pad

LARGE = torch.ones(600, 600)


@pytest.fixture(autouse=True)
def an_empty_pool():
    pe.empty_pool()


def gradient(x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(y := pad(x, (1, 1), "replicate"), x, torch.ones_like(y))[0]


@pytest.mark.parametrize("x", [torch.ones(3, 4), LARGE], ids=["small", "large"])
@pytest.mark.parametrize(
    "make", [lambda x: pad(x, (1, 1)), lambda x: collate_fn([x], mask=True)[0], gradient]
)
def test_a_result_can_grow(backend, x, make):
    for _ in range(2):
        y = make(x)
        want = y.clone()
        y.resize_(4 * y.numel()).fill_(0)[: want.numel()] = want.ravel()
        assert y.untyped_storage().nbytes() >= y.nbytes and y.sum() == want.sum()


@pytest.mark.parametrize(
    "hold",
    [
        lambda y: y,
        lambda y: y[1:],
        torch.Tensor.untyped_storage,
        torch.Tensor.numpy,
        torch.to_dlpack,
    ],
)
def test_memory_is_reused_only_when_nothing_holds_it(hold):
    address = pad(LARGE, (1, 1)).data_ptr()
    y = pad(LARGE, (1, 0))
    assert y.data_ptr() == address
    held, y = hold(y), None
    assert pad(LARGE, (1, 1)).data_ptr() != address
    del held
    assert all(pad(LARGE, (1, 1)).untyped_storage().resizable() for _ in range(3))


@pytest.mark.skipif(sys.platform != "linux", reason="it shares by descriptor")
def test_a_result_that_went_to_another_process_is_never_written_again():
    y = pad(LARGE, (1, 1)).share_memory_()
    storage = y.untyped_storage()
    assert storage.nbytes() > y.nbytes  # It is pooled.
    theirs = torch.empty(0).set_(storage._new_shared_fd_cpu(*storage._share_fd_cpu_()))
    del y, storage
    assert not pad(LARGE * 2, (1, 1)).is_shared() and theirs.max() == 1


def test_a_saved_result_holds_nothing_of_an_earlier_one():
    address = pad(LARGE * 7, (90, 90), value=7).data_ptr()
    torch.save(y := pad(LARGE, (1, 1)), file := io.BytesIO())
    assert y.data_ptr() == address
    assert torch.full((4,), 7.0).numpy().tobytes() not in file.getvalue()


@pytest.mark.parametrize("x", [torch.ones(3, 4), LARGE], ids=["small", "large"])
def test_the_leak_check_sees_tensors(x):
    calls = [
        lambda: pad(x, (1, 1))[0],
        lambda: pad(x.as_subclass(type("Scan", (torch.Tensor,), {})), (1, 1)),
        lambda: collate_fn([x], mask=True)[1],
        lambda: collate_fn([{"image": x, "label": 1}])["label"],
    ]
    for call in calls:
        with pe.assert_no_leaks(arrays=True):
            call()
        with pytest.raises(pe.LeakError, match=f"torch tensor.*{__file__}"):  # noqa: SIM117
            with pe.assert_no_leaks(arrays=True):
                _kept = call()


def test_held_tensors_are_counted():
    before = pe.memory().array_bytes
    y = pad(LARGE, (1, 1))
    assert pe.memory().array_bytes - before == y.untyped_storage().nbytes()
    del y
    assert pe.memory().array_bytes == before and pe.memory().pooled_bytes > LARGE.nbytes
