"""The properties of a pad that converts: it is the pad of what the NumPy formula gives."""

import ml_dtypes
import numpy as np

import oracles
import padengine as pe
import properties
import strategies as some
from helpers import MODES, assert_same_bytes, random_bits

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype("f2"), BFLOAT16, np.dtype("f4"), np.dtype("f8")]
SHORT_INTEGERS = [np.dtype(name) for name in ("u1", "u1", "i1", "u2", "i2", ">i2")]
NARROW = [*SHORT_INTEGERS, np.dtype("f2"), BFLOAT16, np.dtype("?")]
WIDE = [np.dtype(name) for name in ("i4", "i8", "f4", "f8", "u4")]
INTEGERS = [np.dtype(name) for name in ("u1", "i1", "u2", "i2", "i4", "u4", "i8", "u8")]


def formula(x, dtype=None, mean=None, std=None, table=None):
    """The converted array, as a user would write it."""
    if table is not None:
        shape = (1,) * (x.ndim + 1 - table.ndim) + table.shape
        bits = table.view(f"V{table.itemsize}").reshape(shape)
        return bits[(*np.indices(shape[:-1], sparse=True), x)].view(table.dtype)
    with np.errstate(all="ignore"):
        if mean is None and std is None:
            return x.astype(dtype)
        dtype = np.dtype(dtype or "f4")
        w = np.float64 if dtype == "f8" else np.float32
        mean, std = 0 if mean is None else mean, 1 if std is None else std
        return ((x.astype(w) - w(mean)) / w(std)).astype(dtype)


def image(rng, dtype):
    """Pixels of 1 to 5 channels, as a flipped, stepped or transposed view, and the channel axis."""
    shape = (rng.randint(1, 9), rng.randint(1, rng.choice((12, 90, 90, 1500))), rng.randint(1, 5))
    x = random_bits(shape, dtype, some.seed(rng))
    x = x.transpose(2, 0, 1).copy().transpose(1, 2, 0) if rng.random() < 0.2 else x
    x = x[tuple(slice(None, None, rng.choice((1, 1, 1, -1, -1, 2))) for _ in shape)]
    return (x.transpose(2, 0, 1), 0) if some.coin(rng) else (x, 2)


def draw(rng, dtypes):
    """A source, whether each axis must stay unpadded, and the keywords of a conversion."""
    dtype = rng.choice(dtypes)
    if some.coin(rng):
        x, channels = image(rng, dtype)
        whole = [axis == channels and rng.random() < 0.9 for axis in range(3)]
    else:
        x = some.array(rng, [dtype])
        whole = [rng.random() < 0.3 for _ in x.shape]
    values = np.random.default_rng(some.seed(rng))

    def shape():
        return tuple(np.where([w and rng.random() < 0.8 for w in whole], x.shape, 1).tolist())

    kind = rng.choice(("mean", "mean", "mean", "cast", "table"))
    if kind == "table" and dtype in SHORT_INTEGERS and np.prod(colour := shape()) < 9:
        entries = (*colour, 256**dtype.itemsize)
        result = rng.choice(("u1", "f2", "f4", "f4", "f8", "c16"))
        return x, whole, {"table": random_bits(entries, result, some.seed(rng))}
    if kind == "cast":
        result = rng.choice([*FLOATS, *INTEGERS])
        return _held(x, result, values), whole, {"dtype": result}
    scale = rng.choice((1, 1, 1, 1e-3, 1e7, 1e36))  # Some results overflow, and some are subnormal.
    keywords = {
        "mean": values.normal(99, 30, shape()),
        "std": values.uniform(1, 70, shape()) * scale,
    }
    keywords = {name: keywords[name] for name in rng.choice((["mean"], ["std"], *[keywords] * 4))}
    return x, whole, {**keywords, "dtype": rng.choice((None, *FLOATS))}


def _held(x, dtype, values):
    """`x` if a cast is sure to hold it, and else a like array of values that it holds."""
    if x.dtype != BFLOAT16 and np.can_cast(x.dtype, dtype):
        return x
    held, is_signed = np.empty_like(x), "u" not in (x.dtype.kind, dtype.kind)
    held[...] = values.uniform(-128 * is_signed, 127, x.shape).round(9 * (dtype in FLOATS))
    return held


def _fill(rng, mode, converted, whole):
    if mode != "constant" or some.coin(rng):
        return None
    varies = [is_whole and some.coin(rng) for is_whole in whole]
    return random_bits(np.where(varies, converted.shape, 1), converted.dtype, some.seed(rng))


def _widths(rng, shape, whole):
    pairs = some.widths(rng, shape)
    return [(0, 0) if is_whole else pair for is_whole, pair in zip(whole, pairs, strict=True)]


def _maybe_out(rng, want):
    return properties.draw_target(rng, want.shape, want.dtype)[0] if rng.random() < 0.3 else None


def a_pad_converts(rng, dtypes=NARROW + WIDE):
    x, whole, keywords = draw(rng, dtypes)
    converted, pairs = formula(x, **keywords), _widths(rng, x.shape, whole)
    modes, values, _ = properties.draw_sides(rng, converted, whole)
    window = properties.window_of(x.shape, pairs)
    want = oracles.side_by_side(converted, window, modes, values)
    sides = properties.as_written(rng, modes, values)
    if some.coin(rng):
        got = pe.pad(properties.maybe_tensor(rng, x), pairs, *sides, **keywords)
    else:
        start, shape = zip(*window, strict=True)
        got = pe.numpy.window(x, start, shape, *sides, out=_maybe_out(rng, want), **keywords)
    assert_same_bytes(got, want)


def a_batch_converts(rng, dtypes=NARROW + WIDE):
    (x, whole, keywords), mode = draw(rng, dtypes), rng.choice(MODES)
    converted, axes = formula(x, **keywords), list(zip(x.shape, whole, strict=True))
    cuts = [
        tuple(slice(n if is_whole else rng.randint(1, n)) for n, is_whole in axes)
        for _ in range(rng.randint(1, 5))
    ]
    size = {axis: n + rng.randint(0, 9) for axis, (n, is_whole) in enumerate(axes) if not is_whole}
    fit = {"size": size, "align": rng.choice(("start", "center", "end"))}
    fill, slots = _fill(rng, mode, converted, whole), []
    for member in (converted[cut] for cut in cuts):
        indices = oracles.source_indices(member.shape, pe.paddings_for(member.shape, **fit), mode)
        slots.append(oracles.gathered(member, indices, fill).view(f"V{member.itemsize}"))
    want = np.stack(slots).view(converted.dtype)
    arrays = [x[cut].copy() if rng.random() < 0.3 else x[cut] for cut in cuts]
    options = {"mode": mode, "constant_value": fill, "out": _maybe_out(rng, want)}
    assert_same_bytes(pe.numpy.pad_batch(arrays, **options, **fit, **keywords)[0], want)


def windows_convert_and_flip(rng, dtypes=NARROW + WIDE):
    x, whole, keywords = draw(rng, dtypes)
    keywords = keywords if rng.random() < 0.8 else {}
    converted, count = formula(x, **keywords) if keywords else x, rng.randint(1, 5)
    modes, values, _ = properties.draw_sides(rng, converted, whole)
    if rng.random() < 0.7:
        modes, values[...] = ((modes[0][0],) * 2,) * x.ndim, values[0, 0]
    starts = np.where(whole, 0, [some.window(rng, x.shape)[0] for _ in range(count)])
    shape = np.where(whole, x.shape, some.window(rng, x.shape)[1]).tolist()
    may_flip = [rng.random() < (0.1 if is_whole else 0.6) for is_whole in whole]
    flips = np.array([[may and some.coin(rng) for may in may_flip] for _ in range(count)])
    slots = []
    for start, marks in zip(starts.tolist(), flips, strict=True):
        window = oracles.side_by_side(converted, [*zip(start, shape, strict=True)], modes, values)
        slots.append(np.flip(window.view(f"V{window.itemsize}"), np.flatnonzero(marks).tolist()))
    want = np.stack(slots).view(converted.dtype)
    sides, out = properties.as_written(rng, modes, values), _maybe_out(rng, want)
    got = pe.numpy.windows(x, starts, shape, *sides, flips=flips, out=out, **keywords)
    assert_same_bytes(got, want)


ALL = [a_pad_converts, a_batch_converts, windows_convert_and_flip]
