"""Batches and conversions on a GPU: what goes up, what is launched, and what comes down."""

from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import conversions
import padengine as pe
import properties
from gpu_paths import launching, users
from helpers import GPU_BACKENDS, assert_same_bytes, random_bits, temporary_backend

pytestmark = pytest.mark.parametrize("name", GPU_BACKENDS)
BY_CHANNEL = {"mean": [[[124]], [[116]], [[104]]], "std": [[[58]], [[57]], [[59]]]}


@contextmanager
def traffic(name, **limits):
    """The sizes of the `uploads` and `downloads` of cells in a block, and the `launches`."""
    with launching(name, **limits) as launches, pytest.MonkeyPatch.context() as patch:
        backend = pe.find_backend("temporary")
        seen = SimpleNamespace(uploads=[], downloads=[], launches=launches)
        for method, sizes in (("upload", seen.uploads), ("download", seen.downloads)):
            move = getattr(backend, method)
            patch.setattr(backend, method, partial(_counted, move, sizes))
        patch.setattr(backend, "_entries_of", partial(_uncounted, backend._entries_of, seen))
        yield seen


def _counted(move, sizes, buffer, data):
    sizes.append(len(data))
    move(buffer, data)


def _uncounted(entries_of, seen, conversion):
    """A conversion's table goes up once for all calls, as `test_device_arrays.py` checks."""
    count = len(seen.uploads)
    buffer = entries_of(conversion)
    del seen.uploads[count:]
    return buffer


def on_reference(call, **options):
    with pe.use_backend("reference"):
        return np.asarray(call(**options))


def frames(dtype="u1"):
    return [random_bits((height, width, 3), dtype, width) for height, width in ((9, 12), (4, 30))]


def batch_of(arrays, **options):
    return lambda **out: pe.numpy.pad_batch(arrays, **options, **out)[0]


def planes(arrays):
    return [frame[..., ::-1].transpose(2, 0, 1) for frame in arrays]


def flipped_windows(array, **options):
    starts, flips = [[-2, 3, 0], [5, -4, 0], [1, 1, 0]], np.tri(3, 3, -1, bool)
    return partial(pe.numpy.windows, array, starts, (7, 9, 3), "reflect", flips=flips, **options)


FRAME = frames()[0]
# Each call, and the bytes that it should upload.
TRIPS = {
    "batch": (batch_of(frames(), mode="edge", size={0: 11, 1: 31}), 684),
    "planar BGR": (batch_of(planes(frames()), size={1: 11, 2: 31}, **BY_CHANNEL), 684),
    "16 bits": (batch_of(planes(frames(">i2")), dtype="f2", mode="wrap", **BY_CHANNEL), 1368),
    "wide cells, which go up converted": (batch_of(frames("i8"), std=3, dtype="f2"), 1368),
    "crops of one frame": (batch_of([FRAME, FRAME[2:], FRAME[::-1, 3:]], mean=1), 324),
    "a sparse view": (batch_of([FRAME[::4, ::4], FRAME[::4, ::4].copy()], mean=1), 28 + 27),
    "token lists": (batch_of([[1, 2, 3], [4], []], constant_value=-1), 32),
    "flipped windows": (flipped_windows(FRAME), 324),
    "flipped, converted windows": (flipped_windows(FRAME, mean=(1, 2, 3)), 324),
    "windows of a huge array": (flipped_windows(random_bits((200, 200, 3), "u1")), 3 * 189),
    "one frame": (partial(pe.pad, planes([FRAME])[0], {2: 1}, "edge", **BY_CHANNEL), 324),
}


@pytest.mark.parametrize(("call", "nbytes"), TRIPS.values(), ids=TRIPS)
def test_one_upload_one_launch_and_no_download_into_the_users_buffer(name, call, nbytes):
    want = on_reference(call)
    with traffic(name) as seen:
        out, read = users(random_bits(want.shape, want.dtype))
        seen.uploads.clear()
        assert call(out=out) is out
        assert len(seen.uploads) == 1 and seen.uploads[0] <= nbytes and not seen.downloads
        assert read() == want.tobytes()
    assert +seen.launches == {"stack": 1}


@pytest.mark.parametrize("trip", [name for name in TRIPS if name != "one frame"])
def test_a_batch_for_the_host_makes_one_trip(name, trip):
    call, _ = TRIPS[trip]
    want = on_reference(call)
    for out in (None, np.empty_like(want, order="F"), np.empty_like(want)[::-1]):
        with traffic(name) as seen:
            assert_same_bytes(call(out=out), want)
        assert (len(seen.uploads), +seen.launches, seen.downloads) == (
            1,
            {"stack": 1},
            [want.nbytes],
        )


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_tensor_converts_where_it_is(name, dtype):
    x = planes(frames(dtype))[0]
    pad = partial(pe.pad, paddings={1: 2, 2: (1, 0)}, mode="reflect", dtype="f8", **BY_CHANNEL)
    want = on_reference(pad, x=x)
    with traffic(name) as seen:
        t, (out, read) = pe.tensor(x), users(np.zeros_like(want))
        seen.uploads.clear()
        result, _ = pad(t), pad(t, out=out)
        assert (seen.uploads, seen.downloads, +seen.launches) == ([], [], {"stack": 2})
        assert_same_bytes(result, want)
        assert read() == want.tobytes()


def test_wide_cells_reach_the_users_buffer_converted(name):
    x = random_bits((3, 14), "i8")
    want = on_reference(pad := partial(pe.pad, x, 1, std=2))
    with traffic(name) as seen:
        out, read = users(np.zeros_like(want))
        seen.uploads.clear()
        pad(out=out)
        assert (seen.uploads, seen.downloads, +seen.launches) == ([4 * x.size], [], {"rows": 1})
        assert read() == want.tobytes()


def test_a_lossy_cast_is_refused_before_anything_is_written(name):
    x, before = np.int16([1, 2, 300]), random_bits((2, 3), "u1")
    with traffic(name) as seen:
        out, read = users(before)
        for call in (
            batch_of([x[:2], x]),
            partial(pe.numpy.windows, x, [[-1], [0]], 3),
            partial(pe.pad, x[None], {0: (0, 1)}),
            partial(pe.pad, pe.tensor(x[None]), {0: (0, 1)}),
            partial(pe.pad, pe.tensor(x[None], "i8"), {0: (0, 1)}),
        ):
            with pytest.raises(pe.ArgumentError, match="cannot hold"):
                call(dtype="u1", out=out)
        assert read() == before.tobytes() and not +seen.launches


@pytest.mark.parametrize("mode", [("wrap", "reflect"), ("symmetric", "constant"), ("edge", "wrap")])
def test_far_apart_windows_keep_the_mode_of_their_side(name, mode):
    x, starts = random_bits(5000, "i4"), [[-7], [-2], [-5002], [40], [4997], [5003], [9998]]
    for options in ({}, {"std": 2}):
        call = partial(pe.numpy.windows, x, starts, 5, [mode], **options)
        with traffic(name) as seen:
            assert_same_bytes(call(), on_reference(call))
        assert len(seen.uploads) == 1 and seen.uploads[0] <= 7 * 5 * 4


def test_odd_members(name):
    unaligned = np.ndarray((3, 4), "u2", random_bits(40, "u1"), 1, (11, 2))
    for call in (
        batch_of([unaligned, unaligned[1:]], std=2),
        batch_of([np.empty((0, 2), "u1")] * 2, size=(2, 3), constant_value=7, std=2),
        batch_of([np.broadcast_to(FRAME[:1], (2**40, 12, 3))], size={0: 3}, overflow="crop", std=2),
        batch_of(frames(), table=random_bits((3, 256), "S3")),
    ):
        with launching(name) as seen:
            assert_same_bytes(call(), on_reference(call))
        assert +seen == {"stack": 1}


def test_a_table_of_too_many_colours_is_left_to_the_host(name):
    call = partial(pe.pad, random_bits((2, 200), "u2"), {0: 1}, mean=np.arange(200))
    with launching(name) as seen:
        assert_same_bytes(call(), on_reference(call))
    assert +seen == {"rows": 1}


@pytest.mark.parametrize("prop", conversions.ALL)
def test_conversions_are_cut_to_lowered_limits(name, prop):
    with launching(name, binding=2**14, groups=12) as seen:
        properties.check(lambda rng: prop(rng, [np.dtype("u1")]), examples=30)
    assert seen["at an offset"] and seen["stack"] > 20


@pytest.mark.parametrize("options", [{}, {"dtype": "f2", "mean": 3}], ids=str)
def test_a_batch_is_cut_between_and_within_its_slots(name, options):
    arrays = [random_bits((n, 2 * n, 3), "u1", n) for n in (31, 2, 5, 1, 17)]
    for size in (3, 33):
        fit = {"size": {1: size, 2: 2 * size + 1}, "overflow": "crop", "align": "center"}
        call = batch_of(planes(arrays), mode="reflect", **fit, **options)
        want = on_reference(call)
        with traffic(name, binding=2048) as seen:
            out, read = users(np.zeros_like(want))
            seen.uploads.clear()
            call(out=out)
            assert len(seen.uploads) == 1 and read() == want.tobytes()
        assert seen.launches["stack"] > 1 or size == 3


@pytest.mark.parametrize(
    "call",
    [
        batch_of(planes(frames()), **BY_CHANNEL),
        batch_of([[1, 2, 3], [4]], size=20),
        partial(pe.numpy.windows, FRAME, [[-1, 0, 0], [2, 3, 0]], FRAME.shape),
    ],
    ids=["frames", "token lists", "windows"],
)
def test_a_stack_past_the_largest_buffer_goes_slot_by_slot(name, call, monkeypatch):
    want = on_reference(call)
    with traffic(name) as seen:
        backend = pe.find_backend("temporary")
        monkeypatch.setattr(backend, "info", backend.info._replace(max_bytes=want.nbytes - 16))
        assert_same_bytes(call(), want)
    assert seen.downloads == [want[0].nbytes] * 2


def test_a_wrapper_of_the_kernel_gets_the_same_single_launch(name):
    with launching(name):
        backend, built_in, calls = pe.find_backend("temporary"), pe.get_kernel("Pad", name), []
    with temporary_backend(lambda: backend):
        pe.register_kernel("Pad", "temporary", lambda *given: calls.append(built_in(*given)))
        for call, _ in TRIPS.values():
            out, read = users(np.zeros_like(want := on_reference(call)))
            call(out=out)
            assert read() == want.tobytes()
    assert len(calls) == len(TRIPS)
