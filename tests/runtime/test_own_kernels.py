"""What a kernel or a gradient of the user's own can rely on."""

import numpy as np
import pytest

import padengine as pe
from helpers import own_call, temporary_backend
from padengine._ops.gradients import gradients
from padengine.backend import HostBackend, Span, run_kernel

X = np.arange(6, dtype="f4").reshape(2, 3)


def recording(*names):
    """A backend with the reference's kernels of those names, and the launches that it sees."""
    backend, seen = HostBackend(), []

    def wrapped(name):
        def kernel(backend, attrs, *arrays):
            seen.append((name, attrs))
            pe.get_kernel(name, "reference")(backend, attrs, *arrays)

        return kernel

    backend.kernels = {name: wrapped(name) for name in names}
    backend.converts = lambda call: True
    return temporary_backend(lambda: backend), seen


def test_a_batch_with_a_dtype_is_one_launch():
    active, seen = recording("Pad")
    with active:
        batch, _ = pe.numpy.pad_batch([X, X[:1]], dtype="f8")
    assert batch.dtype == "f8" and batch.tolist() == [X.tolist(), [[0, 1, 2], [0, 0, 0]]]
    assert len(seen) == 1


def test_a_call_with_a_float_table_is_cached_by_the_tables_values():
    active, seen = recording("Pad")
    table, x = np.arange(256, dtype="f4"), np.uint8([1, 2])
    with active:
        pe.numpy.pad(x, 1, table=table)
        table *= 2
        assert pe.numpy.pad(x, 1, table=table).tolist() == [0, 2, 4, 0]
        assert pe.numpy.pad(x, 1, table=table / 2).tolist() == [0, 1, 2, 0]
    assert seen[0][1] is seen[2][1] is not seen[1][1]


def test_the_gradient_of_pad_grad_ignores_the_source_strides_of_its_call(backend):
    box = (Span(0, 2, -1, 4), Span(0, 3, -1, 5))
    call = own_call(box, "reflect", np.asfortranarray(X))
    twice = pe.grad(lambda dy: run_kernel("PadGrad", (dy,), call, X.shape, X.dtype))
    assert np.array_equal(twice(np.ones((4, 5), "f4"), X), np.pad(X, 1, "reflect"))


def test_a_registered_gradient_of_a_conversion_is_used(monkeypatch):
    monkeypatch.setitem(gradients, "Pad", None)  # so that ours is put back afterwards
    pe.register_gradient("Pad", lambda dy, inputs, call: [pe.unpad(dy.numpy() / 2, 1)])
    assert pe.grad(lambda x: x.pad(1, std=2))(X).tolist() == [[0.5] * 3] * 2


def test_the_table_of_modes_is_read_only():
    with pytest.raises(TypeError, match="does not support item assignment"):
        pe.backend.MODE_TABLE["wrap"] = pe.backend.MODE_TABLE["edge"]
