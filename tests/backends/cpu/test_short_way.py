"""The short way gives what Python would, from the same record, and harms no object."""

import ctypes
import gc
import pickle
import random
import sys
import threading
import tracemalloc
import warnings
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import product

import numpy as np
import pytest

import padengine as pe
import properties
import strategies as some
from cpu_paths import calling, job_at, on_the_long_way
from helpers import MODES, assert_same_bytes, random_bits, run_isolated, run_python
from padengine.backend import PIECE
from padengine.numpy import fill_halo, pad, pad_batch, unpad, window
from padengine_cpu._records import PackedCall, struct_of
from padengine_cpu._stage import STAGE

call_at = struct_of(PackedCall).from_address
X = np.arange(12.0).reshape(3, 4)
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
    """The value lists the record of each job, and whether Python launched it."""
    records, launch, launched = [], STAGE.launch, []

    def observer(address):
        job = job_at(address)
        call = call_at(job.call)
        pieces = ctypes.string_at(job.pieces, call.piece_count * call.rank * PIECE.itemsize)
        records.append((ctypes.string_at(job.call, call.nbytes) + pieces, bool(launched)))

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


def is_taken_and_agrees(function):
    """Assert that both ways give the same, and tell whether the short way took the call."""
    with recording() as short:
        got = outcome(function)
    with recording() as long, on_the_long_way():
        assert got == outcome(function)
    doubted = long[:1] if len(short) > len(long) else []  # Both ways try such a cast, in turn.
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
    return rng.choice([pairs[0][0], written(rng, pairs[0]), *[written(rng, pairs)] * 3])


def draw_sides(rng):
    mode = rng.choice(MODES)
    return mode, rng.choice(NUMBERS) if rng.random() < (
        0.5 if mode == "constant" else 0.05
    ) else None


def a_pad(rng, x):
    widths, (mode, value) = draw_widths(rng, x.shape), draw_sides(rng)
    return partial(pad, x, widths, mode, **{} if value is None else {"constant_values": value})


def an_unpad(rng, x):
    return partial(
        unpad, x, written(rng, [[rng.randint(0, n // 2) for _ in "ab"] for n in x.shape])
    )


def a_window(rng, x):
    start, shape = some.window(rng, x.shape)
    arguments = x, written(rng, start), written(rng, shape), *draw_sides(rng)
    order = rng.choice("CF")
    if some.coin(rng):
        return lambda: window(*arguments, out=np.zeros(shape, x.dtype, order))
    return partial(window, *arguments)


def a_halo(rng, x):
    pairs, seed = some.widths(rng, x.shape), some.seed(rng)
    shape, axes = np.add(x.shape, np.sum(pairs, 1)), rng.sample(range(x.ndim), x.ndim)
    arguments = written(rng, pairs), *draw_sides(rng)

    def run():
        grid = random_bits(shape[axes], x.dtype, seed).transpose(np.argsort(axes))[::-1]
        return fill_halo(grid, *arguments) or grid

    return run


def a_batch(rng, x):
    cuts = [[slice(rng.randint(rng.random() < 0.9, n)) for n in x.shape] for _ in range(4)]
    members = [x[tuple(cut)] for cut in cuts[: rng.randint(1, 4)]]
    members[-1] = rng.choice([members[-1], pickle.loads(pickle.dumps(members[-1]))])
    sizes = [rng.choice([None, n + 3, n, n - 1]) for n in x.shape]
    options = {
        "size": rng.choice([None, None, max(x.shape), sizes, rng.choice(ODD)]),
        "multiple": rng.choice([None, None, 4, [3, *[None] * (x.ndim - 1)]]),
        "align": rng.choice(["start", "center", "end"]),
        "overflow": rng.choice(["error", "crop", "keep"]),
    }
    mode, value = draw_sides(rng)
    return partial(pad_batch, members, mode=mode, constant_value=value, **options)


def a_cast_batch(rng, x):
    source, result = (np.dtype(rng.choice("?bBhHiIlQefd")) for _ in "ab")
    values = np.random.default_rng(some.seed(rng)).integers(0, rng.choice([2, 99, 70000]), x.shape)
    with np.errstate(over="ignore"):
        return partial(a_batch(rng, values.astype(source)), dtype=result)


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


CALLS = [a_pad, an_unpad, a_window, a_halo, a_batch, a_cast_batch, a_torch_pad]


@pytest.mark.parametrize("draw", CALLS)
def test_both_ways_fill_the_record_alike(draw):
    if draw is a_torch_pad:
        pytest.importorskip("torch")
    taken = []
    properties.check(lambda rng: taken.append(is_taken_and_agrees(draw(rng, some.array(rng)))), 400)
    assert 100 < sum(taken) < 400


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "c8", ">f4"]
)
def test_every_fill_is_cast_alike(dtype):
    x = np.ones(2, dtype)
    taken = [
        is_taken_and_agrees(function)
        for value in NUMBERS
        for function in (
            partial(pad, x, 1, constant_values=value),
            partial(window, x, [-1], [2], "constant", value),
        )
    ]
    assert any(taken) == x.dtype.isnative


@pytest.mark.parametrize("number", ["i4", "u4", "f4"])
def test_a_number_with_fields_is_filled_and_cast_by_python(number):
    plain = np.ones(2, number)
    x = plain.view((number, [("low", "i2"), ("high", "i2")]))
    for function in (
        partial(pad, x, 1, constant_values=7),
        partial(window, x, [-1], [3], "constant", 7),
        lambda: fill_halo(grid := x.copy(), [(1, 0)], "constant", 7) or grid,
        partial(pad_batch, [x], size=3, constant_value=7),
        partial(pad_batch, [x], dtype="f8"),
        partial(pad_batch, [np.ones(2, "u1")], size=3, constant_value=7, dtype=x.dtype),
    ):
        assert not is_taken_and_agrees(function)
    assert is_taken_and_agrees(partial(pad_batch, [plain, x], size=3, constant_value=7))
    assert is_taken_and_agrees(partial(pad, x, 1, "wrap"))


def test_unlike_dtypes_of_one_user_defined_class_are_told_apart():
    scaled = np._core._multiarray_umath._get_sfloat_dtype()  # NumPy's own example of such a class
    x, y = np.ones(2).view(scaled(1.0)), np.ones(2).view(scaled(2.0))
    for function in (
        partial(pad, x, 0, "edge", out=y),
        partial(pad_batch, [x, y], mode="edge"),
        partial(pad_batch, [x], mode="edge", dtype=y.dtype),
    ):
        assert not is_taken_and_agrees(function)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_fill_just_past_the_largest_float32_is_refused_as_torch_refuses_it(sign):
    torch = pytest.importorskip("torch")
    from padengine.torch import pad as torch_pad

    largest = torch.finfo(torch.float32).max
    for value, fits in [(largest, True), (np.inf, True), (3.4028235e38, False)]:
        function = partial(torch_pad, torch.ones(2), (1, 1), "constant", sign * value)
        assert is_taken_and_agrees(function) == fits


@pytest.mark.parametrize("odd", [*ODD, 2**27, 2**56 - 1, 2**62], ids=repr)
def test_odd_and_overflowing_arguments_are_pythons(odd):
    x = np.ones((2, 2, 2))
    for function in (
        partial(pad, x, odd),
        partial(pad, x, [(odd, odd)] * 3, "wrap"),
        partial(pad, x, 1, odd),
        partial(pad, x, 1, out=odd),
        partial(unpad, x, odd),
        partial(window, x, [odd] * 3, [1] * 3, "reflect"),
        partial(window, x, [0] * 3, [odd] * 3),
        partial(pad_batch, [x, odd]),
        partial(pad_batch, [x], multiple=odd),
        partial(pad_batch, [x], align=odd),
        partial(pad_batch, [x], overflow=odd),
        lambda: fill_halo(x, odd) or x,
    ):
        is_taken_and_agrees(function)


def _pad_axes_of_one_cell():
    pe.set_backend("cpu")
    strides = 2**63 - 1, -(2**63), 2**62, -(2**62), (2**64 + 2) // 3
    for stride, dtype, mode in product(strides, "Bh", ("constant", "edge")):
        values = random_bits((40, 1), dtype)
        x = np.lib.stride_tricks.as_strided(values, strides=(values.itemsize, stride))
        want = np.pad(values, [(0, 0), (1, 20)], mode)
        assert_same_bytes(pad(x, [(0, 0), (1, 20)], mode), want)
        means = np.arange(40, dtype="f4")[:, None]  # Each row is then converted on its own.
        assert_same_bytes(pad(x, [(0, 0), (1, 20)], "edge", mean=means)[:, :1], values - means)
        batch, _ = pad_batch([x], mode=mode, size=[None, 21], dtype="f4")
        assert_same_bytes(batch[0], want[:, 1:].astype("f4"))


def test_an_axis_of_one_cell_may_have_any_stride():
    run_isolated(_pad_axes_of_one_cell)


def test_an_out_that_overlaps_or_is_read_only_is_refused():
    memory = np.zeros(8)
    for out, message in [(memory[2:6], "overlaps"), (np.broadcast_to(np.zeros(4), 4), "read-only")]:
        with pytest.raises(pe.ArgumentError, match=message):
            pad(memory[1:3], 1, out=out)
    assert is_taken_and_agrees(lambda: pad(memory[:2], 1, out=memory[2:6]))


def test_an_array_that_warns_when_written_is_left_to_python():
    grid, _ = np.broadcast_arrays(np.zeros(6), np.zeros((3, 1)))
    assert not is_taken_and_agrees(lambda: fill_halo(grid, [(0, 0), (1, 1)]) or grid)


def test_a_subnormal_is_no_integer_fill_when_subnormals_are_flushed():
    torch = pytest.importorskip("torch")
    function = partial(window, np.ones(2, "i4"), [-1], [2], "constant", 5e-324)
    torch.set_flush_denormal(True)
    try:
        assert not is_taken_and_agrees(function)
    finally:
        torch.set_flush_denormal(False)


@pytest.mark.parametrize("closer", ["backend", "Pad", "PadRegions", "profile"])
def test_it_is_closed_for_another_backend_or_kernel_and_in_a_profile(closer):
    kernel, function = pe.get_kernel("Pad", "cpu"), partial(pad, X, 1)
    assert is_taken_and_agrees(function)
    with recording() as records:
        if closer.startswith("Pad"):
            pe.register_kernel(closer, "cpu", lambda *arguments: kernel(*arguments))
        try:
            with pe.use_backend("reference") if closer == "backend" else nullcontext():
                pe.profile(function) if closer == "profile" else function()
        finally:
            for name in ("Pad", "PadRegions"):
                pe.register_kernel(name, "cpu", kernel)
    assert [is_long for _, is_long in records] == [True] * (closer != "backend")
    assert is_taken_and_agrees(function)


def test_a_large_result_comes_from_the_pool_and_returns_to_it():
    x = random_bits((600, 600), "f4")
    assert is_taken_and_agrees(partial(pad, x, 1, "wrap"))
    with pe.use_backend("cpu"):
        first = pad(x, 1, "wrap")
        address, second = first.ctypes.data, pad(x, 2, "edge")
        assert_same_bytes(first, np.pad(x, 1, "wrap"))
        del first
        assert pad(x, 1).ctypes.data == address != second.ctypes.data


@pytest.mark.parametrize("name", ["pooled_bytes", "count_threads"])
@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_an_exception_in_what_it_calls_arrives_and_leaks_nothing(name, error):
    def fail(*_):
        raise error

    x = np.ones((600, 600), np.dtype("f8", metadata={}))
    before = sys.getrefcount(x), sys.getrefcount(x.dtype)
    with calling(**{name: fail}):
        for function in (partial(pad, x, 1), partial(pad_batch, [x, x])):
            with pytest.raises(error):
                function()
    del function
    assert (sys.getrefcount(x), sys.getrefcount(x.dtype)) == before


def test_every_allocation_may_fail():
    pytest.importorskip("_testcapi")
    run_python(
        """
        import _testcapi, sysconfig, numpy as np, padengine as pe
        from padengine._runtime.short_way import OPEN
        pe.set_backend("cpu"), pe.warm_up()
        x, failures = np.ones((3, 300)), 0
        many, widths = [x] * 40, np.array([[300, 1], [2, 300]])
        if sysconfig.get_config_var("Py_GIL_DISABLED"):
            widths = widths.tolist()  # There, `tolist` itself crashes if it cannot allocate.
        far, floats = np.int64(299), []
        for entry, *arguments in [
            (OPEN.window, x, (0, far), (1, 1), "constant", far, None),
            (OPEN.window, x, (0, -1), (1, 2), "constant", True, None),
            (OPEN.pad, x, widths, "wrap", None, {}),
            (OPEN.pad_batch, many, "edge", None, [400, None], None, "end", "error", None),
            (OPEN.pad_batch, many, "edge", None, None, None, "end", "error", np.dtype("f4")),
        ]:
            for first in range(40):
                floats += map(float, range(200))  # This empties Python's list of spare floats.
                _testcapi.set_nomemory(first, first + 1)
                try:
                    try:
                        result = entry(*arguments)
                    finally:
                        _testcapi.remove_mem_hooks()
                    assert (result[0] == 1).all()
                except MemoryError:
                    failures += 1
        assert failures > 6
        """
    )


def test_references_and_memory_stay_flat():
    """`make soak` runs this for longer."""
    rng = random.Random(0)
    functions = [draw(rng, some.array(rng)) for draw in CALLS[:-1] for _ in range(40)]

    def held():
        gc.collect()
        # Python's cache of attributes keeps up to 4,096 names alive, and fills slowly.
        (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()
        given = [x for f in functions for x in getattr(f, "args", ())]
        given += [x for row in given if type(row) in (list, tuple) for x in row]
        given += [x.dtype for x in given if type(x) is np.ndarray]
        watched = [x for x in given if type(x) is not int or abs(x) > 256]
        return [*map(sys.getrefcount, [*watched, None, NotImplemented, np.dtype("i8")])]

    def run(rounds):
        for function in functions * rounds:
            outcome(function)
        return np.array(held()), tracemalloc.get_traced_memory()[0]

    rounds = max(properties.SOAK_CALLS // len(functions), 20)
    tracemalloc.start()
    try:
        with pe.use_backend("cpu"):
            (references, nbytes), (later_references, later_nbytes) = run(20), run(rounds)
    finally:
        tracemalloc.stop()
    assert abs(later_references - references).max() < rounds / 2
    assert later_nbytes - nbytes < 32 * 1024


def _empty_a_list_while_collecting():
    members, collections = [], []

    def on_collection(*_):
        collections.pop() if collections else members.clear()

    pe.set_backend("cpu")
    gc.freeze()
    for delay, threshold in product(range(20), (1, 2, 3)):
        members[:], collections[:] = [X] * 100, range(delay)
        gc.collect()
        gc.set_threshold(threshold)
        gc.callbacks.append(on_collection)
        with suppress(pe.PadEngineError):
            pad_batch(members)
        gc.callbacks.remove(on_collection)
    assert gc.isenabled()
    gc.disable()
    pad_batch([X])
    assert not gc.isenabled()


def test_a_list_that_is_emptied_during_a_garbage_collection():
    run_isolated(_empty_a_list_while_collecting, env={"PYTHONMALLOC": "debug"})


def test_lists_that_another_thread_changes():
    members, widths, done = [np.ones(50_000)] * 8, [[1, 1]], threading.Event()

    def churn():
        while not done.is_set():
            members[:] = [np.ones(random.randint(1, 50_000)) for _ in range(random.randint(1, 9))]
            widths[:] = [[300 + random.randint(0, 9)] * 2]

    thread, interval = threading.Thread(target=churn), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    thread.start()
    try:
        with recording() as records:
            for _ in range(200):
                batch, shapes = pad_batch(members)
                assert np.array_equal(batch.sum(axis=1), shapes[:, 0])
                row = pad(X[0], widths)
                assert np.array_equal(row, np.pad(X[0], len(row) // 2 - 2))
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(interval)
    assert len(records) == 400 and not any(is_long for _, is_long in records)
