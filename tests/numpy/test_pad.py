"""padengine.numpy.pad against numpy.pad: values, casts, layouts and exception types."""

import numpy as np
import pytest

import padengine as pe
from helpers import MODES, assert_same_bytes, numpy_pad, random_bits
from padengine.numpy import pad

GRID = np.arange(1, 7).reshape(2, 3)


def assert_like_numpy(array, *arguments, **keywords):
    try:
        want = numpy_pad(array, *arguments, **keywords)
    except Exception as error:
        with pytest.raises(type(error)):
            pad(array, *arguments, **keywords)
        return
    for _ in range(2):  # The second call comes from the cache.
        got = pad(array, *arguments, **keywords)
        assert type(got) is np.ndarray and got.flags.writeable
        assert got.flags.c_contiguous == want.flags.c_contiguous
        assert got.flags.f_contiguous == want.flags.f_contiguous
        assert not np.shares_memory(got, array)
        if want.dtype.hasobject or want.dtype == np.longdouble:
            np.testing.assert_array_equal(got, want, strict=True)
        else:
            assert_same_bytes(got, want)


@pytest.mark.parametrize("mode", MODES)
def test_each_form_of_pad_width(backend, mode):
    for width in (
        *(0, 2, (1,), (1, 7), [[1, 2]], [[1], [2]], ((0, 1), (2, 3)), range(2)),
        *(np.int8(2), np.array([[1, 0], [0, 2]]), {0: 1}, {-1: (1, 2), 0: (0, 3)}, {}),
    ):
        assert_like_numpy(GRID, width, mode)


@pytest.mark.parametrize(
    "dtype",
    ["?", "i1", "u1", ">i2", "i4", "u8", "f2", "f4", "g", "c8", "M8[s]", "m8[ms]", "U2", "S3"],
)
def test_constants_are_cast_as_numpy_casts_them(backend, dtype):
    for value in (
        *(0, -1, 300, 2.7, -0.0, np.nan, np.inf, 1e300, 2**63 + 1, 2**70, 1j, True, None, "7"),
        *((300, -1), (1, 2.5), [[300], [1]], ((1, 2), (3, 300)), np.float32(1.5), [[[4]]]),
    ):
        assert_like_numpy(GRID.astype(dtype), 1, constant_values=value)


@pytest.mark.parametrize("mode", ["mean", "median", "maximum", "linear_ramp"])
def test_a_dict_of_widths_serves_every_mode(mode):
    assert_same_bytes(pad(GRID, {-1: (1, 2)}, mode), np.pad(GRID, [(0, 0), (1, 2)], mode))


def test_later_axes_win_the_corners(backend):
    values = ((1, 2), (3, 4), (5, 6))
    for widths in (1, ((0, 1), (2, 0), (0, 0)), ((1, 0), (0, 0), (0, 0))):
        for array in (np.zeros((2, 1, 3)), np.zeros((2, 2, 3), order="F"), np.zeros((2, 0, 1))):
            assert_like_numpy(array, widths, constant_values=values)


@pytest.mark.parametrize("mode", MODES)
def test_layouts_and_odd_inputs(backend, mode):
    cube = random_bits((3, 4, 5), "f4")
    for array in (
        *(cube.T, cube.transpose(1, 0, 2), cube[::-1, ::2], np.broadcast_to(cube[0], (2, 4, 5))),
        *(np.frombuffer(cube.tobytes(), "u4", 7, 1), np.ma.array(GRID), [[1, 2]], 5, np.array(2.0)),
        *(np.empty((0, 3)), np.array([(1, 2.5)], "i1, f8"), np.zeros(2, []), np.array(["a", "bc"])),
        *(np.array([None, "a"]), np.array(["a", "bc"], np.dtypes.StringDType())),
    ):
        if mode == "constant" or np.ndim(array) == 0 or np.asarray(array).itemsize:
            assert_like_numpy(array, 2, mode)
    assert_like_numpy(np.empty((0, 3)), {1: 2}, mode)


def test_the_cache_tells_equal_arguments_apart():
    x = np.ones(3, np.float32)
    for value in (0.0, -0.0, 1, 1.0, True, np.int32(1), np.int32(1).view("f4"), "1", b"2"):
        assert_like_numpy(x, 1, constant_values=value)
    for width in (1, 1.0, True, np.array([1, 0], "i4"), np.array([1], "i8"), np.array([1], "u8")):
        assert_like_numpy(x, width)
    for dtype in ("<i4", ">i4", "<f4", "M8[s]", "M8[D]"):
        assert_like_numpy(np.ones(3, dtype), 1, constant_values=2)
    widths = [1, 1]
    assert_like_numpy(x, widths)
    widths[1] = 2
    assert_like_numpy(x, widths)


def test_dtype_metadata_survives_the_cache():
    for metadata in ({"unit": "m"}, {"unit": "s"}):
        assert pad(np.ones(3, np.dtype("f4", metadata=metadata)), 1).dtype.metadata == metadata
        assert pad(np.ones(3, "f4"), 1).dtype.metadata is None


def test_a_cached_call_follows_the_backend_and_the_profiler(backend):
    pad(GRID, 1, "wrap")
    assert [k.backend for k in pe.profile(lambda: pad(GRID, 1, "wrap")).kernels] == [backend]


def _mark_edges(vector, widths, axis, keywords):
    vector[: widths[0]] = keywords["mark"] + axis


@pytest.mark.parametrize(
    ("array", "mode", "keywords"),
    [
        *((GRID, mode, {"stat_length": 2}) for mode in ("maximum", "minimum", "mean", "median")),
        (GRID, "linear_ramp", {"end_values": (5, -4)}),
        (GRID, "reflect", {"reflect_type": "odd"}),
        (GRID, "symmetric", {"reflect_type": "odd"}),
        (GRID, _mark_edges, {"mark": 8}),
        (GRID.astype(object), "wrap", {}),
    ],
)
def test_what_is_handed_to_numpy(array, mode, keywords):
    assert_like_numpy(array, 2, mode, **keywords)
    out = np.empty((6, 7), array.dtype)
    run = pe.profile(lambda: pad(array, 2, mode, out=out, **keywords))
    assert run.result is out and not run.kernels
    assert out.tolist() == np.pad(array, 2, mode, **keywords).tolist()


@pytest.mark.parametrize(
    ("width", "keywords"),
    [
        *((width, {}) for width in (-1, (1, -1), 1.5, "1", None, (1, 2, 3), [[1, 2]] * 3, 2**40)),
        (1, {"constant_values": (1, 2, 3)}),
    ],
)
def test_our_errors_are_also_numpys(width, keywords):
    with pytest.raises((TypeError, ValueError)) as numpys:
        np.pad(GRID, width, **keywords)
    with pytest.raises(numpys.type) as ours:
        pad(GRID, width, **keywords)
    assert isinstance(ours.value, pe.PadEngineError)


def test_numpys_other_errors():
    assert_like_numpy(GRID, {2: 1})
    assert_like_numpy(GRID, ((1, 2), 3))
    assert_like_numpy(GRID, 1, "mirror")
    assert_like_numpy(GRID, 1, "edge", constant_values=1)


@pytest.mark.parametrize("keywords", [{"mode": "reflect"}, {"constant_values": (7, 8)}])
def test_out_may_lie_in_any_order(backend, keywords, tmp_path):
    spaced = np.zeros((8, 10), GRID.dtype)
    for out in (
        np.empty((4, 5), GRID.dtype),
        np.empty((4, 5), GRID.dtype, "F"),
        np.empty((4, 5), GRID.dtype)[::-1],
        np.frombuffer(bytearray(161), GRID.dtype, 20, 1).reshape(4, 5),
        spaced[::2, ::2],
        np.lib.format.open_memmap(tmp_path / "out.npy", "w+", GRID.dtype, (4, 5)),
    ):
        assert pad(GRID, 1, out=out, **keywords) is out
        assert_same_bytes(out, np.pad(GRID, 1, **keywords))
    assert not spaced[1::2].any() and not spaced[:, 1::2].any()
    assert_same_bytes(np.load(tmp_path / "out.npy"), np.pad(GRID, 1, **keywords))


@pytest.mark.parametrize("mode", ["edge", "mean"])
def test_a_bad_out_is_refused_untouched(mode):
    memory = np.arange(10)
    read_only = np.zeros(5, memory.dtype)
    read_only.flags.writeable = False
    for out, error, message in (
        (np.zeros(4, memory.dtype), ValueError, r"shape \(4,\).*\(5,\)"),
        (np.zeros(5, "f4"), ValueError, "dtype float32"),
        (read_only, ValueError, "read-only"),
        (memory[2:7], ValueError, "overlaps"),
        ([0] * 5, TypeError, "list"),
    ):
        before = list(out)
        with pytest.raises(error, match=f"'out'.*{message}"):
            pad(memory[:3], 1, mode, out=out)
        assert list(out) == before


def test_out_may_interleave_with_the_input(backend):
    memory = np.arange(10)
    pad(memory[0:6:2], 1, "edge", out=memory[1::2])
    assert memory.tolist() == [0, 0, 2, 0, 4, 2, 6, 4, 8, 4]


def test_a_large_result_is_never_reused_while_a_view_of_it_lives(backend):
    corner = pad(np.ones((400, 400), "f4"), 1, "edge")[:2, :2]
    pad(np.zeros((400, 400), "f4"), 1, "edge")
    corner += 1
    assert corner.tolist() == [[2, 2], [2, 2]]
