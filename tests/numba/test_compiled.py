"""Borders inside `@njit`. Each signature takes seconds to compile, so few serve many cases."""

import numpy as np
import pytest
from numba import errors, njit, prange, types

import oracles
import padengine as pe
import properties
import strategies as some
from helpers import MODES, assert_same_bytes, random_bits, run_isolated, run_python
from padengine.numba import at
from padengine.numpy import fill_halo, window

SECONDS, DAY = np.zeros(2, "M8[s]"), np.datetime64(1, "D")


@njit
def everything(x, widths, modes, fills, start, shape, grid, out):
    by_axis = {0: (fills[0, 0], fills[0, 1]), 1: (fills[1, 0], fills[1, 1])}
    by_axis[-1] = fills[2, 0], fills[2, 1]
    fill_halo(grid, widths, modes, by_axis)
    pe.numpy.pad(x, widths, modes, constant_values=fills, out=out)
    return window(x, start, shape, modes, by_axis), at(x, start, modes, by_axis)


@pytest.fixture(scope="module")
def compiled():
    volume, table, row = (types.Array(types.int16, 3, "A"), types.int64[:, ::1], types.int64[::1])
    modes = types.UniTuple(types.UniTuple(types.unicode_type, 2), 3)
    everything.compile((volume, table, modes, types.int16[:, ::1], row, row, volume, volume))
    everything.disable_compile()
    return everything


def test_any_layout_with_modes_and_fills_by_side_at_run_time(compiled):
    def is_numpys(rng):
        x = properties.draw_target(rng, [rng.randint(1, 6) for _ in range(3)], "i2")[0]
        pairs, (start, shape) = some.widths(rng, x.shape), some.window(rng, x.shape)
        modes, values, _ = properties.draw_sides(rng, x, [False] * 3)
        modes = (*modes[:2], ("constant", modes[2][1])) if "constant" not in str(modes) else modes
        want = oracles.side_by_side(x, properties.window_of(x.shape, pairs), modes, values)
        (grid, memory), (out, _) = (properties.draw_target(rng, want.shape, "i2") for _ in range(2))
        grid[tuple(slice(a, a + n) for (a, _), n in zip(pairs, x.shape, strict=True))] = x
        expected = properties._expected_memory(grid, memory, want)
        arguments = np.array(pairs), modes, values.reshape(3, 2), np.array(start), np.array(shape)
        box, cell = compiled(x, *arguments, grid, out)
        assert_same_bytes(out, want)
        assert_same_bytes(memory, expected)
        assert_same_bytes(
            box, oracles.side_by_side(x, [*zip(start, shape, strict=True)], modes, values)
        )
        assert (
            cell == oracles.side_by_side(x, [(first, 1) for first in start], modes, values).item()
        )

    properties.check(is_numpys, 500)


@pytest.mark.parametrize("mode", ["reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("constant_axis", range(3))
def test_a_border_of_many_periods(compiled, mode, constant_axis):
    x, fills = np.arange(12, dtype="i2").reshape(2, 3, 2), np.int16([[-1, -2]] * 3)
    modes = tuple(("constant",) * 2 if axis == constant_axis else (mode,) * 2 for axis in range(3))
    pairs, start, shape = [(13, 9), (0, 37), (21, 2)], (-50, -7, 1), (71, 33, 29)
    want = oracles.side_by_side(x, properties.window_of(x.shape, pairs), modes, fills)
    out = np.empty_like(want, order="F")
    arguments = np.array(pairs), modes, fills, np.array(start), np.array(shape)
    box, _ = compiled(x, *arguments, want.copy(), out)
    assert_same_bytes(out, want)
    assert_same_bytes(box, oracles.side_by_side(x, [*zip(start, shape, strict=True)], modes, fills))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"widths": [[0, -1]] * 3}, "'widths' must be from 0 to"),
        ({"widths": [[2**62, 2**62]] * 3}, "'widths' must be from 0 to"),
        ({"widths": [[2, 2]] * 3}, "'widths' leaves an axis no cell"),
        ({"widths": [[1, 1]] * 2}, "'widths' must have one entry for each axis"),
        ({"widths": [[1, 1, 1]] * 3}, "'widths' must have .* pair"),
        ({"mode": "mirror"}, "'mode' must be one of constant"),
        ({"mode": "wr\u0101p"}, "'mode' must be one of constant"),
        ({"mode": "edge"}, "'constant_value' is given, but no side"),
        ({"out": (4, 4, 5)}, "'out' must have the result's shape"),
        ({"start": [0, 0]}, "'start' must have one entry for each axis"),
        ({"start": [0, 0, -(2**63)]}, "'start' must be within"),
        ({"shape": [1, -1, 1]}, "'shape' must be from 0"),
    ],
)
def test_bad_values_raise_before_anything_is_written(compiled, change, message):
    given = {"widths": [[1, 1]] * 3, "start": [0] * 3, "shape": [1] * 3} | change
    widths, start, shape = (np.array(given[name]) for name in ("widths", "start", "shape"))
    memory, modes = np.full((2, 6, 6, 7), 9, "i2"), ((change.get("mode", "constant"),) * 2,) * 3
    grid, out = memory[0, 1:5, 1:5, 1:5], memory[1, 1:5, 1:5, 1 : 1 + change.get("out", [4])[-1]]
    with pytest.raises(pe.ArgumentError, match=message):
        compiled(
            np.ones((2, 2, 2), "i2"), widths, modes, np.ones((3, 2), "i2"), start, shape, grid, out
        )
    if change.keys() & {"out", "start", "shape"}:  # The calls before the bad one have written.
        grid[...] = 9
    if change.keys() & {"start", "shape"}:
        out[...] = 9
    assert (memory == 9).all()


def test_numpy_pad_in_each_form_of_its_arguments():
    def forms(x, mode):
        return [
            np.pad(x, 2),
            np.pad(x, (1, 9), mode),
            np.pad(x, [(0, 3), (2, 0)], mode="symmetric"),
            np.pad(x, ((1,), (2,)), constant_values=(-1, 2.5)),
        ]

    x, ours = np.asfortranarray(random_bits((3, 4), "c16")), njit(forms)
    x.flags.writeable = False
    for mode in MODES:
        for got, want in zip(ours(x, mode), forms(x, mode), strict=True):
            assert_same_bytes(got, want)
            assert got.flags.f_contiguous


def test_one_axis_with_few_cells_or_none():
    ours = njit(lambda x, width, mode: np.pad(x, width, mode))
    for mode in MODES:
        for size in (1, 2, 5 * 2**20):
            x = random_bits(size, "u1")
            assert_same_bytes(ours(x, 7, mode), np.pad(x, 7, mode))
        assert ours(x[:0], 0, mode).shape == (0,)
    assert ours(x[:0], 1, "constant").tolist() == [0, 0]
    with pytest.raises(ValueError, match="only 'mode' constant can extend an empty axis"):
        ours(x[:0], 1, "edge")
    with pytest.raises((ValueError, MemoryError)):
        ours(x, 2**60, "edge")


def test_at_gives_the_same_in_and_out_of_compiled_code():
    x, ours = np.uint8([1, 2, 3]), njit(lambda x, index, mode, fill: at(x, index, mode, fill))
    for mode in MODES:
        fill = 7 * (mode == "constant")
        for index in (*range(-8, 9), -(2**63), 2**63 - 1):
            cell = pe.backend.fold(index, 3, mode)
            assert ours(x, index, mode, fill) == at(x, index, mode, fill) == [1, 2, 3, 7][cell]
    for function in (ours, at):
        with pytest.raises(pe.ArgumentError, match=r"'constant_value'.*uint8"):
            function(x, -1, "constant", 300)
    with pytest.raises(pe.ArgumentError, match="at: 'index' has 2 entries"):
        at(x, (0, 0))


def test_at_raises_where_it_cannot_give_the_right_cell():
    ours = njit(lambda x, row: at(x, (row, 9), ("wrap", "constant")))
    assert ours(np.ones((3, 1)), np.uint64(2**63 - 1)) == 0
    with pytest.raises(pe.ArgumentError, match="at: 'index' must be under"):
        ours(np.ones((3, 1)), np.uint64(2**63))
    with pytest.raises(pe.ArgumentError, match="only 'mode' constant can extend an empty axis"):
        ours(np.ones((0, 1)), np.uint64(0))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.pad(x, 1, "mean"), "pad: 'mode' has type Literal.*one of constant"),
        (lambda x: np.pad(x, 1.5), "pad: 'pad_width' has type float64"),
        (lambda x: np.pad(x, np.array(1)), "pad: 'pad_width' has type array.*0d"),
        (lambda x: np.pad(x, 1, 3), "pad: 'mode' has type"),
        (lambda x: np.pad(x, 1, None), "pad: 'mode' has type none"),
        (lambda x: at(SECONDS, 0, "constant", DAY), r"at: 'constant_value' has type .*\[D\]"),
        (lambda x: np.pad(x, 1, constant_values=1j), "pad: 'constant_values' has type complex"),
        (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), "'reflect_type'"),
        (lambda x: np.pad([1, 2], 1), "pad: 'array' has type list"),
        (lambda x: window(x, (0, 0), 1), "window: 'start' has type"),
        (lambda x: window(x, 0, 1, "constant", (1, 2)), "window: 'constant_value'.*not a colour"),
        (lambda x: fill_halo(x, 1), "fill_halo: 'array' has type readonly.*writable"),
        (lambda x: at(x, 0.5), "at: 'index' has type float64"),
    ],
)
def test_what_cannot_be_compiled_is_named(function, message):
    with pytest.raises(errors.TypingError, match=message):
        njit(function)(np.broadcast_to(1.0, 3))


SOLVER = """
import numba
import numpy as np
import padengine.numba
from padengine.numpy import fill_halo

@numba.njit(cache=True, nogil=True, parallel=True)
def refresh(grids, width):
    for number in numba.prange(len(grids)):
        fill_halo(grids[number], width, [("constant", "edge"), "wrap"], {0: 100})

def check():
    grids = np.random.default_rng(0).random((9, 5, 6))
    want = grids.copy()
    for grid in want:
        fill_halo(grid, 1, [("constant", "edge"), "wrap"], {0: 100})
    refresh(grids, 1)
    assert (grids == want).all()
    try:
        refresh(grids, 3)
    except (ValueError, SystemError):
        assert (grids == want).all()
    else:
        raise AssertionError("a bad width did not raise")
    return len(refresh.stats.cache_hits)
"""


def test_a_cached_parallel_solver(tmp_path):
    (tmp_path / "solver.py").write_text(SOLVER)
    for hits in (0, 1):
        code = f"import sys; sys.path.append({str(tmp_path)!r}); import solver"
        run_python(f"{code}; assert solver.check() == {hits}")


def test_a_numpy_pad_of_numbas_own_is_left_alone():
    run_python(
        """
        import sys
        import numpy as np
        import padengine.numpy
        assert "numba" not in sys.modules
        import numba.extending

        @numba.extending.overload(np.pad)
        def theirs(array, pad_width):
            return lambda array, pad_width: -1

        import padengine.numba
        context = numba.core.registry.cpu_target.typing_context
        context.refresh()
        assert len(context.resolve_value_type(np.pad).templates) == 1
        assert numba.njit(lambda x: np.pad(x, 1))(np.ones(1)) == -1
        """
    )


def test_a_float_that_no_integer_can_hold_is_refused():
    padded = njit(lambda x, value: np.pad(x, 1, constant_values=value))
    assert padded(np.int32([1]), -2.7).tolist() == [-2, 1, -2]
    for value in (np.nan, -np.inf, 2.0**31):
        with pytest.raises(ValueError, match="int32 cannot hold"):
            padded(np.int32([1]), value)


def _doubled_through_the_result():
    @njit(parallel=True)
    def work(x, out):
        y = pe.numpy.pad(x, 1, "edge", out=out)
        for i in prange(len(y)):
            y[i] *= 2

    work(np.array([1.0, 2.0]), out := np.zeros(4))
    assert out.tolist() == [2, 2, 4, 4]


def test_writes_to_the_result_reach_out_under_parallel():
    run_isolated(_doubled_through_the_result)  # numba's threads would not survive a later fork.


def test_an_overlap_is_seen_through_a_negative_stride():
    padded, memory = njit(lambda x, out: pe.numpy.pad(x, 1, out=out)), np.zeros(12)
    for x, out in [(memory[7:3:-1], memory[:6]), (memory[:4], memory[7:1:-1])]:
        with pytest.raises(ValueError, match="overlaps the input"):
            padded(x, out)
