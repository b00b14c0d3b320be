"""The Tensor: construction, immutability, disposal, exchange and movement."""

import copy
import pickle

import numpy as np
import pytest

import padengine as pe
from helpers import GPU_BACKENDS, assert_same_bytes, random_bits


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1, 2], "f4"),
        (2.5, "f4"),
        ([], "f4"),
        ([2**30, 2**70], "f4"),
        ([True], "?"),
        ([1, 2j], "c8"),
        (np.arange(2), "i8"),
        ([np.int16(1)], "i2"),
        (np.ones(2, ">f8"), ">f8"),
        (np.array(["ab"]), "U2"),
    ],
)
def test_arrays_keep_their_dtype_and_python_numbers_become_float32(backend, values, dtype):
    t, want = pe.tensor(values), np.array(values, dtype)
    assert_same_bytes(t.numpy(), want)
    assert (t.ndim, t.size, t.nbytes, t.backend) == (want.ndim, want.size, want.nbytes, backend)


def test_integers_never_pass_through_a_double(backend):
    assert pe.tensor([2**64 - 1, 1], "u8").tolist() == [2**64 - 1, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pe.tensor([0.5, 2**24 + 1]), "16777217.*give a dtype"),
        (lambda: pe.tensor([300], "u1"), "uint8 cannot hold"),
        (lambda: pe.tensor([1], "float31"), "'dtype'"),
        (lambda: pe.tensor([1], object), "'dtype'"),
        (lambda: pe.Tensor([1]), "padengine.tensor"),
        (lambda: pe.tensor([1], quantization=pe.Quantization(1, 0)), "int8.*float32"),
        (lambda: pe.tensor([1], "u1", quantization=pe.Quantization(1, -1)), "zero point -1"),
        (lambda: pe.tensor([1], "u1", quantization=(1, 0)), "must be a Quantization"),
        (lambda: pe.Quantization(0, 0), "'scale'"),
        (lambda: pe.Quantization(1, 0.5), "'zero_point'"),
    ],
)
def test_bad_construction(call, message):
    with pytest.raises(pe.PadEngineError, match=message):
        call()


def test_nothing_aliases_the_callers_array(backend):
    x = np.ones(3)
    made = [pe.tensor(x), pe.pad(x, 0), pe.window(x, [0], [3]), pe.unpad(x, 0)]
    x[:] = 5
    assert [t.tolist() for t in made] == [[1, 1, 1]] * 4


def test_a_tensor_is_immutable(backend):
    t = pe.tensor([1, 2])
    with pytest.raises(ValueError, match="read-only"):
        t.numpy()[0] = 5
    with pytest.raises(AttributeError):
        t.shape = (1, 2)
    assert t.numpy() is not t.numpy()  # Or reshaping one in place would change the tensor.
    np.array(t)[0] = 5
    assert t.tolist() == [1, 2]


def test_an_array_outlives_its_tensor(backend):
    t = pe.pad(np.ones(2**17, "f4"), 1, "edge")
    view = t.numpy()[::2]
    t.dispose()
    pe.pad(np.zeros(2**17, "f4"), 1, "edge").numpy()
    assert view.all()


@pytest.mark.parametrize(
    "use",
    [
        *(pe.Tensor.numpy, pe.Tensor.tolist, pe.Tensor.clone, np.asarray, np.from_dlpack),
        *(pe.tensor, pe.keep, pickle.dumps, pe.grad(lambda x: x), lambda t: t.backend),
        *(lambda t: t.pad(1), lambda t: pe.window(t, [0], [0]), lambda t: pe.unpad(t, 0)),
        *(lambda t: pe.pad([1], t), lambda t: pe.pad([1], 1, "constant", t)),
    ],
)
def test_any_use_after_dispose_raises_but_a_clone_lives_on(backend, use):
    t = pe.tensor([1])
    twin = t.clone()
    t.dispose()
    t.dispose()
    with pytest.raises(pe.DisposedError):
        use(t)
    assert t.is_disposed and twin.pad(1).tolist() == [0, 1, 0]


def test_repr(backend):
    t = pe.tensor([1, 2], "i1")
    assert repr(t) == f"Tensor([1, 2], shape=(2,), dtype=int8, backend='{backend}')"
    assert repr(t.pad(99)) == f"Tensor(shape=(200,), dtype=int8, backend='{backend}')"
    t.dispose()
    assert repr(t) == "Tensor(disposed, shape=(2,), dtype=int8)"


def test_host_data_is_shared_and_device_data_is_not(backend):
    t = pe.tensor([1, 2])
    if backend in GPU_BACKENDS:
        with pytest.raises(BufferError, match="call numpy"):
            np.from_dlpack(t)
        with pytest.raises(ValueError, match="without a copy"):
            np.asarray(t, copy=False)
    else:
        shared = np.from_dlpack(t)
        assert np.shares_memory(shared, np.asarray(t, copy=False)) and not shared.flags.writeable
    assert_same_bytes(np.asarray(t, "i8"), np.int64([1, 2]))


def test_copies_keep_values_and_quantization(backend):
    t = pe.tensor([1, 2], "i1", quantization=pe.Quantization(0.5, 3))
    twins = [copy.copy(t), copy.deepcopy(t), pickle.loads(pickle.dumps(t)), pe.tensor(t)]
    t.dispose()
    assert [twin.pad((1, 0)).tolist() for twin in twins] == [[3, 1, 2]] * 4


def test_requantisation_rounds_half_away_from_zero_and_saturates(backend):
    t = pe.tensor([-3, 1, 3, 100], "i1", quantization=pe.Quantization(1, 0))
    new = pe.Quantization(2, 100)
    run = pe.profile(lambda: t.pad((1, 0), output_quantization=new))
    assert run.result.tolist() == [100, 98, 101, 102, 127]
    assert (run.result.quantization, run.new_tensors) == (new, 1)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (2, 0, 1)])
def test_a_tensor_moves_with_its_clones_when_a_kernel_needs_it(backend, axes):
    x = random_bits((2, 3, 4), "f4").transpose(axes)
    with pe.use_backend("reference"):
        t = pe.tensor(x)
    twin = t.clone()
    assert twin.backend == "reference"
    padded = t.pad(1, "wrap")
    assert (padded.backend, t.backend, twin.backend) == (backend,) * 3
    with pe.use_backend("reference"):
        assert_same_bytes(pe.unpad(padded, 1), x)
    assert padded.backend == "reference"
    assert_same_bytes(twin, x)
    assert twin.numpy().strides == x.strides
