"""Random calls for the short way, and comparing it with the way through Python."""

import ctypes
import pickle
import warnings
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import strategies as some
from cpu_paths import calling, job_at, on_the_long_way
from helpers import MODES, random_bits
from padengine.numpy import fill_halo, pad, pad_batch, unpad, window
from padengine_cpu._records import BorderAxis, PackedBorder, PackedCall, PackedSide, struct_of
from padengine_cpu._stage import STAGE

call_at = struct_of(PackedCall).from_address
BORDER_BYTES = ctypes.sizeof(struct_of(PackedBorder))
BORDER_AXIS_BYTES = sum(ctypes.sizeof(struct_of(r)) for r in (BorderAxis, PackedSide, PackedSide))
NUMBERS = [
    *(
        0,
        1,
        -1,
        True,
        False,
        127,
        128,
        255,
        256,
        -129,
        2**24 + 1,
        2**31,
        2**53 + 1,
        2**63,
        -(2**63),
    ),
    *(0.0, -0.0, 3.0, 0.1, -2.5, 1e-40, 3.5e38, 1e300, np.inf, -np.inf, np.nan, -np.nan),
    *(np.int64(7), np.float32(7), 1j, None, "1"),
]
# Python must decide what each of these means.
ODD = [-1, 2**55, 2**63, 10**30, 1.0, True, None, "1", np.uint64(1), (), (1,), (1, 2, 3), {0: 1}]


@contextmanager
def recording():
    """The value lists the packed border of each job, and whether Python launched it."""
    records, launch, launched = [], STAGE.launch, []

    def observer(address):
        job = job_at(address)
        axes = BORDER_BYTES + call_at(job.call).rank * BORDER_AXIS_BYTES
        records.append((ctypes.string_at(job.border, axes), bool(launched)))

    with calling(observer=observer), pytest.MonkeyPatch.context() as patch:
        patch.setattr(STAGE, "launch", lambda *given: launched.append(1) or launch(*given))
        yield records


def outcome(function):
    with warnings.catch_warnings(action="error"):
        try:
            result = function()
        except Exception as error:
            return type(error), str(error)
    arrays = map(np.asarray, result if type(result) is tuple else [result])
    return [(a.shape, a.strides, a.dtype, a.view(f"V{a.itemsize}").tobytes()) for a in arrays]


def _holds_lists(given):
    return type(given) is list and type(given[0]) is list


def is_taken_and_agrees(function):
    """Assert that both ways give the same, and tell whether the short way took the call."""
    with recording() as short:
        got = outcome(function)
    with recording() as long, on_the_long_way():
        assert got == outcome(function)
    doubted = long[:1] if len(short) > len(long) else []  # Both ways try such a cast, in turn.
    if not (isinstance(function, partial) and _holds_lists(function.args[0])):
        # Python casts a list as it reads it, where the short way leaves that to the border.
        assert [record for record, _ in short] == [record for record, _ in doubted + long]
    return bool(short) and not short[0][1] and not doubted


def written(rng, values):
    """Integers or pairs of them, in one of the forms that a caller may write."""
    form = rng.randrange(5)
    if form == 0:
        return np.array(values, rng.choice(["i8", "i4"]))
    if form == 1:
        return [tuple(row) if row.ndim else row for row in np.array(values)]
    values = np.array(values).tolist()
    if form == 2 and rng.random() < 0.3:
        values[rng.randrange(len(values))] = rng.choice(ODD)
    return values if form == 3 else tuple(values)


def draw_widths(rng, shape):
    pairs = some.widths(rng, shape)
    by_axis = {axis - rng.choice([0, len(shape)]): pair for axis, pair in enumerate(pairs[1:], 1)}
    return rng.choice([pairs[0][0], by_axis, written(rng, pairs[0]), *[written(rng, pairs)] * 3])


def draw_sides(rng, rank=0):
    """A mode and a fill. Given a rank, they may differ by side."""
    if rank and rng.random() < 0.4:
        axes = [axis for axis in range(rank) if rng.random() < 0.9]
        modes = {axis: [rng.choice(MODES), rng.choice(MODES)] for axis in axes}
        filled = [axis for axis in axes if "constant" in modes[axis]]
        return modes, {axis: (rng.randint(0, 1), 1) for axis in filled} or None
    mode = rng.choice(MODES)
    has_fill = rng.random() < (0.5 if mode == "constant" else 0.05)
    return mode, rng.choice(NUMBERS) if has_fill else None


def draw_conversion(rng, x):
    colour = np.arange(1, 1 + rng.choice([1, x.shape[-1]]), dtype=rng.choice("fd"))
    table = {"table": np.arange(256, dtype="i2")}
    return rng.choice([{}, {}, {"mean": colour, "std": colour.tolist()}, {"dtype": "f8"}, table])


def a_pad(rng, x):
    widths, (mode, value) = draw_widths(rng, x.shape), draw_sides(rng, x.ndim)
    fill = {} if value is None else {"constant_values": value}
    return partial(pad, x, widths, mode, **fill, **draw_conversion(rng, x))


def an_unpad(rng, x):
    return partial(
        unpad, x, written(rng, [[rng.randint(0, n // 2) for _ in "ab"] for n in x.shape])
    )


def a_window(rng, x):
    start, shape = some.window(rng, x.shape)
    arguments = x, written(rng, start), written(rng, shape), *draw_sides(rng, x.ndim)
    order = rng.choice("CF")
    if some.coin(rng):
        return lambda: window(*arguments, out=np.zeros(shape, x.dtype, order))
    return partial(window, *arguments, **draw_conversion(rng, x))


def a_halo(rng, x):
    pairs, seed = some.widths(rng, x.shape), some.seed(rng)
    shape, axes = np.add(x.shape, np.sum(pairs, 1)), rng.sample(range(x.ndim), x.ndim)
    arguments = written(rng, pairs), *draw_sides(rng, x.ndim)

    def run():
        grid = random_bits(shape[axes], x.dtype, seed).transpose(np.argsort(axes))[::-1]
        return fill_halo(grid, *arguments) or grid

    return run


def a_batch(rng, x, converts=True):
    cuts = [[slice(rng.randint(rng.random() < 0.9, n)) for n in x.shape] for _ in range(4)]
    members = [x[tuple(cut)] for cut in cuts[: rng.randint(1, 4)]]
    members[-1] = rng.choice([members[-1], pickle.loads(pickle.dumps(members[-1]))])
    sizes = [rng.choice([None, n + 3, n, n - 1]) for n in x.shape]
    options = {
        "size": rng.choice([None, None, max(x.shape), sizes, {-1: 3}, rng.choice(ODD)]),
        "max_size": rng.choice([None, None, None, 2, {0: 3}]),
        "multiple": rng.choice([None, None, 4, [3, *[None] * (x.ndim - 1)]]),
        "align": rng.choice(["start", "center", "end"]),
        "overflow": rng.choice(["error", "crop", "keep"]),
    }
    mode, value = draw_sides(rng, x.ndim)
    options |= draw_conversion(rng, x) if converts else {}
    return partial(pad_batch, members, mode=mode, constant_value=value, **options)


def a_token_batch(rng, _):
    numbers = [0, 1, 200, -5, 70000] * 20 + [2**60, 2**64, 1.5, True, np.int64(3)]
    lists = [rng.choices(numbers, k=rng.randint(0, 5)) for _ in range(rng.randint(1, 4))]
    dtype, max_size = rng.choice([None, None, "i4", "i2", np.float32]), rng.choice([None, 3])
    return partial(pad_batch, lists, dtype=dtype, max_size=max_size, overflow="crop")


def a_cast_batch(rng, x):
    source, result = (np.dtype(rng.choice("?bBhHiIlQefd")) for _ in "ab")
    values = np.random.default_rng(some.seed(rng)).integers(0, rng.choice([2, 99, 70000]), x.shape)
    with np.errstate(over="ignore"):
        return partial(a_batch(rng, values.astype(source), False), dtype=result)


def a_torch_pad(rng, _):
    import torch

    import padengine.torch

    shape, names = some.shape(rng), ["bool", "uint8", "int16", "int64", "bfloat16", "float32"]
    x = torch.from_numpy(random_bits(shape, "?", some.seed(rng))).to(
        getattr(torch, rng.choice(names))
    )
    if x.ndim > 3 and some.coin(rng):
        x = x.movedim(-1, 1)
    widths = [w for pair in some.widths(rng, x.shape)[rng.randrange(x.ndim) :][::-1] for w in pair]
    mode, value = draw_sides(rng)
    mode = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
    bits = getattr(torch, f"int{8 * x.itemsize}")
    return lambda: padengine.torch.pad(x, widths, mode, value).view(bits).numpy()


CALLS = [a_pad, an_unpad, a_window, a_halo, a_batch, a_cast_batch, a_token_batch, a_torch_pad]
