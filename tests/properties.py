"""The properties that every kernel must have. Each draws its case from Hypothesis's `data`."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import oracles
import padengine as pe
import strategies as some
from helpers import assert_same_bytes, random_bits


def draw_fill(data, x, pairs, mode):
    """No fill, a scalar, or a colour over some of the unpadded axes."""
    if mode != "constant" or data.draw(st.booleans()):
        return None
    varies = [pair == (0, 0) and data.draw(st.booleans()) for pair in pairs]
    return random_bits(np.where(varies, x.shape, 1), x.dtype, data.draw(some.seeds))


def maybe_tensor(data, x):
    return pe.tensor(x) if data.draw(st.booleans()) else x


def pad_equals_numpy(data):
    x, mode = data.draw(some.arrays()), data.draw(some.modes)
    pairs = data.draw(some.widths(x.shape, crops=True))
    fill = draw_fill(data, x, pairs, mode)
    want = oracles.gathered(x, oracles.source_indices(x.shape, pairs, mode), fill)
    assert_same_bytes(pe.pad(maybe_tensor(data, x), pairs, mode, fill), want)


def window_equals_a_slice_of_numpy(data):
    mode = data.draw(some.modes)
    x = data.draw(some.arrays(least=int(mode != "constant")))
    start, shape = data.draw(some.windows(x.shape))
    fill = random_bits((), x.dtype, 1) if mode == "constant" else None
    want = oracles.gathered(x, oracles.window_indices(x.shape, start, shape, mode), fill)
    assert_same_bytes(pe.window(maybe_tensor(data, x), start, shape, mode, fill), want)


def pad_writes_all_of_out_and_nothing_else(data):
    x, mode = data.draw(some.arrays()), data.draw(some.modes)
    pairs = data.draw(some.widths(x.shape))
    fill = np.zeros(1, x.dtype)
    options = {"constant_values": fill[0]} if mode == "constant" else {}
    want = oracles.gathered(x, oracles.source_indices(x.shape, pairs, mode), fill)
    guard = data.draw(st.integers(64, 127))
    memory = np.full(want.nbytes + 2 * guard, 0xA5, np.uint8)
    out = np.ndarray(want.shape, want.dtype, memory, guard, order=data.draw(st.sampled_from("CF")))
    assert pe.numpy.pad(x, pairs, mode, out=out, **options) is out
    assert_same_bytes(out, want)
    assert (memory[:guard] == 0xA5).all() and (memory[-guard:] == 0xA5).all()


def _draw_function(data):
    """An input, a pad or a window of it, and where each output cell comes from."""
    x, mode = data.draw(some.arrays(some.FLOATS)), data.draw(some.modes)
    if data.draw(st.integers(0, 3)):
        pairs = data.draw(some.widths(x.shape, crops=True))
        return x, lambda t: t.pad(pairs, mode), oracles.source_indices(x.shape, pairs, mode)
    start, shape = data.draw(some.windows(x.shape))
    indices = oracles.window_indices(x.shape, start, shape, mode)
    return x, lambda t: pe.window(t, start, shape, mode), indices


def gradient_is_the_adjoint(data):
    x, f, indices = _draw_function(data)
    rng = np.random.default_rng(data.draw(some.seeds))
    dy = rng.integers(-2, 3, indices.shape).astype(x.dtype)
    dx = pe.grad(f)(x, dy).numpy()
    assert_same_bytes(dx, oracles.scattered(dy, indices, x.shape))
    if x.itemsize > 2:
        small = rng.integers(-9, 10, x.shape).astype(x.dtype)
        assert np.vdot(f(pe.tensor(small)).numpy().astype("c16"), dy) == np.vdot(
            small.astype("c16"), dx
        )


def gradient_has_the_bits_of_the_reference(data):
    x, f, indices = _draw_function(data)
    copies = data.draw(st.integers(1, 2))  # Two results make the tape add their gradients.
    dys = [oracles.hard_floats(indices.shape, x.dtype, data.draw(some.seeds))] * copies
    gradient = pe.grad(lambda t: [f(t) for _ in range(copies)])
    with pe.use_backend("reference"):
        want = gradient(x, dys).numpy()
    assert_same_bytes(gradient(x, dys), want)


def requantizing_has_the_bits_of_the_reference(data):
    x = data.draw(some.arrays([np.dtype(name) for name in ("i1", "u1", "i2")]))

    def requantized():
        t = pe.tensor(x, quantization=pe.Quantization(0.37, 3))
        return t.pad(1, output_quantization=pe.Quantization(0.41, 9)).numpy()

    with pe.use_backend("reference"):
        want = requantized()
    assert_same_bytes(requantized(), want)


ALL = [
    pad_equals_numpy,
    window_equals_a_slice_of_numpy,
    pad_writes_all_of_out_and_nothing_else,
    gradient_is_the_adjoint,
    gradient_has_the_bits_of_the_reference,
    requantizing_has_the_bits_of_the_reference,
]


def check(prop, **options):
    """Run one property under the seeded profile."""
    settings(**options)(given(st.data())(lambda data: prop(data)))()
