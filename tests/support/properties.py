"""The properties that every kernel must have. Each draws its case from a seeded `rng`."""

import os
import random

import numpy as np

import oracles
import padengine as pe
import strategies as some
from helpers import MODES, assert_same_bytes, random_bits
from padengine._call.border import Border, Fill, Padding
from padengine._call.box import whole_box, window_box
from padengine._call.call import PIECE, Call, Target
from padengine._call.layout import order_of
from padengine._ops.gather import gather_array

EXAMPLES = int(os.environ.get("PADENGINE_TEST_EXAMPLES", 100))
SOAK_CALLS = int(os.environ.get("PADENGINE_SOAK_CALLS", 4000))


def draw_fill(rng, x, pairs, mode):
    """No fill, a scalar, or a colour over some of the unpadded axes."""
    if mode != "constant" or some.coin(rng):
        return None
    varies = [pair == (0, 0) and some.coin(rng) for pair in pairs]
    return random_bits(np.where(varies, x.shape, 1), x.dtype, some.seed(rng))


def maybe_tensor(rng, x):
    return pe.tensor(x) if some.coin(rng) else x


def pad_equals_numpy(rng):
    x, mode = some.array(rng), rng.choice(MODES)
    pairs = some.widths(rng, x.shape, crops=True)
    fill = draw_fill(rng, x, pairs, mode)
    want = oracles.gathered(x, oracles.source_indices(x.shape, pairs, mode), fill)
    assert_same_bytes(pe.pad(maybe_tensor(rng, x), pairs, mode, fill), want)


def window_equals_a_slice_of_numpy(rng):
    mode = rng.choice(MODES)
    x = some.array(rng, least=int(mode != "constant"))
    start, shape = some.window(rng, x.shape)
    fill = random_bits((), x.dtype, 1) if mode == "constant" else None
    want = oracles.gathered(x, oracles.window_indices(x.shape, start, shape, mode), fill)
    assert_same_bytes(pe.window(maybe_tensor(rng, x), start, shape, mode, fill), want)


def pad_writes_all_of_out_and_nothing_else(rng):
    x, mode = some.array(rng), rng.choice(MODES)
    pairs = some.widths(rng, x.shape)
    fill = np.zeros(1, x.dtype)
    options = {"constant_values": fill[0]} if mode == "constant" else {}
    want = oracles.gathered(x, oracles.source_indices(x.shape, pairs, mode), fill)
    guard = rng.randint(64, 127)
    memory = np.full(want.nbytes + 2 * guard, 0xA5, np.uint8)
    out = np.ndarray(want.shape, want.dtype, memory, guard, order=rng.choice("CF"))
    assert pe.numpy.pad(x, pairs, mode, out=out, **options) is out
    assert_same_bytes(out, want)
    assert (memory[:guard] == 0xA5).all() and (memory[-guard:] == 0xA5).all()


def _draw_function(rng):
    """An input, a pad or a window of it, and where each output cell comes from."""
    x, mode = some.array(rng, some.FLOATS), rng.choice(MODES)
    if not rng.randint(0, 2):
        modes = [some.mode_pair(rng) for _ in x.shape]
        window = window_of(x.shape, some.widths(rng, x.shape))
        numbers = np.arange(x.size).reshape(x.shape)
        indices = oracles.side_by_side(numbers, window, modes, np.full((x.ndim, 2), -1))
        return x, lambda t: pe.window(t, *zip(*window, strict=True), modes), indices
    if rng.randint(0, 3):
        pairs = some.widths(rng, x.shape, crops=True)
        return x, lambda t: t.pad(pairs, mode), oracles.source_indices(x.shape, pairs, mode)
    start, shape = some.window(rng, x.shape)
    indices = oracles.window_indices(x.shape, start, shape, mode)
    return x, lambda t: pe.window(t, start, shape, mode), indices


def gradient_is_the_adjoint(rng):
    x, f, indices = _draw_function(rng)
    rng = np.random.default_rng(some.seed(rng))
    dy = rng.integers(-2, 3, indices.shape).astype(x.dtype)
    dx = pe.grad(f)(x, dy).numpy()
    assert_same_bytes(dx, oracles.scattered(dy, indices, x.shape))
    if x.itemsize > 2:
        small = rng.integers(-9, 10, x.shape).astype(x.dtype)
        assert np.vdot(f(pe.tensor(small)).numpy().astype("c16"), dy) == np.vdot(
            small.astype("c16"), dx
        )


def gradient_has_the_bits_of_the_reference(rng):
    x, f, indices = _draw_function(rng)
    copies = rng.randint(1, 2)  # Two results make the tape add their gradients.
    dys = [oracles.hard_floats(indices.shape, x.dtype, some.seed(rng))] * copies
    gradient = pe.grad(lambda t: [f(t) for _ in range(copies)])
    with pe.use_backend("reference"):
        want = gradient(x, dys).numpy()
    assert_same_bytes(gradient(x, dys), want)


def requantizing_has_the_bits_of_the_reference(rng):
    x = some.array(rng, [np.dtype(name) for name in ("i1", "u1", "i2")])

    def requantized():
        t = pe.tensor(x, quantization=pe.Quantization(0.37, 3))
        return t.pad(1, output_quantization=pe.Quantization(0.41, 9)).numpy()

    with pe.use_backend("reference"):
        want = requantized()
    assert_same_bytes(requantized(), want)


def draw_sides(rng, x, unpadded):
    """A mode and a fill for each side. The fills may be colours, over `unpadded` axes."""
    modes = tuple(some.mode_pair(rng) for _ in x.shape)
    varies = [is_free and some.coin(rng) for is_free in unpadded]
    values = random_bits((x.ndim, 2, *np.where(varies, x.shape, 1)), x.dtype, some.seed(rng))
    shape = values.shape[2:] if any(varies) else ()
    bits = values.view(f"V{x.itemsize}")
    return (
        modes,
        values,
        tuple(tuple(Fill(side.tobytes(), shape) for side in pair) for pair in bits),
    )


def draw_target(rng, shape, dtype):
    """An array of `shape` with gaps, in any order, and the memory around it."""
    order = rng.sample(range(len(shape)), len(shape))
    steps = [rng.choice((1, 1, 1, -1, 2)) for _ in shape]
    extra = [rng.randint(0, 1) for _ in shape]
    stored = [shape[axis] * abs(steps[axis]) + extra[axis] for axis in order]
    memory = random_bits(stored, dtype, 5)
    whole = memory.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    return whole[tuple(map(slice, shape))], memory


def _expected_memory(out, memory, values):
    """The bytes of `memory` once `values` are in `out`."""
    bits, before = f"V{out.itemsize}", memory.view(f"V{out.itemsize}").copy()
    out.view(bits)[...] = values.view(bits)
    after = memory.view(bits).copy()
    memory.view(bits)[...] = before
    return after.view(out.dtype)


def sides_equal_numpy_one_at_a_time(rng):
    x = some.array(rng)
    pairs = some.widths(rng, x.shape)
    window = window_of(x.shape, pairs)
    if not rng.randint(0, 2):
        window = list(zip(*some.window(rng, x.shape), strict=True))
    unpadded = [span == (0, size) for span, size in zip(window, x.shape, strict=True)]
    modes, values, fills = draw_sides(rng, x, unpadded)
    want = oracles.side_by_side(x, window, modes, values)
    out, memory = draw_target(rng, want.shape, x.dtype)
    expected = _expected_memory(out, memory, want)
    box = window_box("window", x.shape, tuple(window), modes)
    target = Target(out.shape, order_of(out), out.strides)
    gather_array(Call(Padding(box, Border(x.dtype, modes, fills)), x.strides, target), x, out)
    assert_same_bytes(memory, expected)


def pieces_are_windows_in_their_places(rng):
    x, count = some.array(rng), rng.randint(1, 4)
    is_stack, is_ragged = some.coin(rng), some.coin(rng)
    modes, values, fills = draw_sides(rng, x, [False] * x.ndim)
    if some.coin(rng):
        modes, fills = (((sides[0][0],) * 2,) * x.ndim for sides in (modes, fills))
        values[...] = values[0, 0]
    lengths = [max(length, 1) for length in some.window(rng, x.shape)[1]]
    pieces, sources, wanted = np.zeros((count, x.ndim), PIECE), [], []
    for number, piece in enumerate(pieces):
        sources.append(x[rng.randint(0, len(x) - 1) :][::-1] if is_ragged else x)
        window = tuple(zip(some.window(rng, x.shape)[0], lengths, strict=True))
        piece[...] = [(*span, 0) for span in window_box("window", sources[-1].shape, window, modes)]
        piece["place"][-1] = 0 if is_stack else number * lengths[-1]
        wanted.append(
            oracles.side_by_side(sources[-1], window, modes, values).view(f"V{x.itemsize}")
        )
    want = (np.stack(wanted) if is_stack else np.concatenate(wanted, -1)).view(x.dtype)
    out, memory = draw_target(rng, want.shape, x.dtype)
    expected = _expected_memory(out, memory, want)
    target = Target(out.shape, order_of(out), out.strides)
    padding = Padding(whole_box(x.shape), Border(x.dtype, modes, fills))
    call = Call(padding, sources[0].strides, target, pieces)
    gather_array(call, tuple(sources) if is_ragged else x, out)
    assert_same_bytes(memory, expected)


def a_batch_equals_a_loop_of_pads(rng):
    x, mode = some.array(rng), rng.choice(MODES)
    cuts = [[slice(rng.randint(1, size)) for size in x.shape] for _ in range(rng.randint(1, 5))]
    arrays = [x[tuple(cut)] for cut in cuts]
    size = [n + rng.randint(0, 9) for n in x.shape]
    batch, shapes = pe.numpy.pad_batch(arrays, mode=mode, size=size, align="center")
    for slot, array, shape in zip(batch, arrays, shapes, strict=True):
        pairs = pe.paddings_for(shape, size=size, align="center")
        assert_same_bytes(slot, oracles.gathered(array, oracles.source_indices(shape, pairs, mode)))


def as_written(rng, modes, values):
    """Modes and fills in one of the forms that a caller may write."""
    entries = [pair[0] if pair[0] == pair[1] else pair for pair in modes]
    fills = {axis: list(values[axis]) for axis, pair in enumerate(modes) if "constant" in pair}
    by_axis = {axis - len(modes): entry for axis, entry in enumerate(entries)}
    return rng.choice((entries, by_axis)), fills


def window_of(shape, pairs):
    return [(-before, before + n + after) for n, (before, after) in zip(shape, pairs, strict=True)]


def mixed_modes_equal_numpy_one_side_at_a_time(rng):
    x = some.array(rng)
    pairs = some.widths(rng, x.shape, crops=True)
    modes, values, _ = draw_sides(rng, x, [pair == (0, 0) for pair in pairs])
    kept = x[
        tuple(slice(max(-a, 0), n - max(-b, 0)) for n, (a, b) in zip(x.shape, pairs, strict=True))
    ]
    want = oracles.side_by_side(kept, window_of(kept.shape, np.maximum(pairs, 0)), modes, values)
    assert_same_bytes(pe.pad(maybe_tensor(rng, x), pairs, *as_written(rng, modes, values)), want)


def a_halo_is_the_pad_of_the_interior(rng):
    x = some.array(rng)
    pairs = some.widths(rng, x.shape)
    modes, values, _ = draw_sides(rng, x, [pair == (0, 0) for pair in pairs])
    want = oracles.side_by_side(x, window_of(x.shape, pairs), modes, values)
    array, memory = draw_target(rng, want.shape, x.dtype)
    expected = _expected_memory(array, memory, want)
    inside = tuple(slice(a, a + n) for n, (a, _) in zip(x.shape, pairs, strict=True))
    array.view(f"V{x.itemsize}")[inside] = x.view(f"V{x.itemsize}")
    pe.numpy.fill_halo(array, pairs, *as_written(rng, modes, values))
    assert_same_bytes(memory, expected)


def windows_are_a_stack_of_windows(rng):
    x, count = some.array(rng), rng.randint(1, 5)
    modes, values, _ = draw_sides(rng, x, [False] * x.ndim)
    starts = [some.window(rng, x.shape)[0] for _ in range(count)]
    shape, bits = some.window(rng, x.shape)[1], f"V{x.itemsize}"
    boxes = [list(zip(start, shape, strict=True)) for start in starts]
    want = np.stack([oracles.side_by_side(x, box, modes, values).view(bits) for box in boxes])
    out = draw_target(rng, want.shape, x.dtype)[0] if some.coin(rng) else None
    got = pe.numpy.windows(x, starts, shape, *as_written(rng, modes, values), out=out)
    assert_same_bytes(got, want.view(x.dtype))


OF_THE_PLAIN_PAD = [
    pad_equals_numpy,
    window_equals_a_slice_of_numpy,
    pad_writes_all_of_out_and_nothing_else,
]
OF_REGIONS = [
    sides_equal_numpy_one_at_a_time,
    pieces_are_windows_in_their_places,
    a_batch_equals_a_loop_of_pads,
]
OF_BOUNDARIES = [
    mixed_modes_equal_numpy_one_side_at_a_time,
    a_halo_is_the_pad_of_the_interior,
    windows_are_a_stack_of_windows,
]
OF_THE_PAD = [*OF_THE_PLAIN_PAD, *OF_REGIONS, *OF_BOUNDARIES]
OF_THE_GRADIENT = [gradient_is_the_adjoint, gradient_has_the_bits_of_the_reference]
ALL = [*OF_THE_PAD, *OF_THE_GRADIENT, requantizing_has_the_bits_of_the_reference]


def check(prop, examples=EXAMPLES):
    """Run a property on its first `examples` cases. A failure names the seed of its case."""
    for number in range(examples):
        seed = f"{prop.__name__} {number}"
        try:
            prop(random.Random(seed))
        except Exception as error:
            error.add_note(f"The case is that of random.Random({seed!r}).")
            raise
