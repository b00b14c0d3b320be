"""The arrays and buffers that users of a device hold, and what a steady loop sends there."""

from threading import Timer
from types import SimpleNamespace

import numpy as np
import pytest

import padengine as pe
from gpu_paths import launching
from helpers import GPU_BACKENDS, assert_same_bytes, random_bits, require_backend

X = random_bits((6, 10), "i2")
VIEWS = [np.s_[:], np.s_[2:], np.s_[1:5, 3:], np.s_[::2, 1::3], np.s_[:, 4]]


@pytest.fixture(params=["cpu", "gpu"])
def cl(request):
    """pyopencl, with the active backend's `queue` and the count of its launches."""
    with launching("opencl", kind=request.param) as seen:
        import pyopencl.array
        import pyopencl.tools

        queue = pe.find_backend("temporary").queue
        pool = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(queue))

        def send(values, queue=queue):
            return pyopencl.array.to_device(queue, values, allocator=pool)

        yield SimpleNamespace(**vars(pyopencl), queue=queue, send=send, seen=seen)


def test_a_pooled_array_is_read_where_it_lies(cl, monkeypatch):
    array, fortran = cl.send(X), cl.send(np.asfortranarray(X))
    monkeypatch.setattr(pe.find_backend("temporary"), "upload", pytest.fail)
    for x in (array, fortran, pe.from_native(array), pe.from_native(array.data, X.shape, X.dtype)):
        run = pe.profile(lambda x=x: pe.pad(x, 2, "wrap"))
        assert len(run.kernels) == 1
        assert_same_bytes(run.result, np.pad(X, 2, "wrap"))
    assert pe.to_native(pe.from_native(array)) is array.data
    assert pe.from_native(array, np.array(X.shape), "i2").shape == X.shape
    with pytest.raises(pe.ArgumentError, match="from_native: the array has shape"):
        pe.from_native(array, X.size)


@pytest.mark.parametrize("view", [*VIEWS, np.s_[::-1, 7:2:-2], np.s_[3:3]], ids=str)
def test_a_view_gives_its_own_cells(cl, view):
    x, want = cl.send(X)[view], np.pad(X[view], 1, constant_values=3)
    assert_same_bytes(pe.pad(x, 1, constant_value=3), want)
    assert_same_bytes(pe.numpy.pad(x, 1, constant_values=3), want)
    assert_same_bytes(pe.pad(x, 1, constant_value=3, dtype="f4"), want.astype("f4"))
    assert_same_bytes(pe.from_native(x), X[view])
    assert_same_bytes(pe.numpy.pad_batch([x])[0][0], X[view])


@pytest.mark.parametrize("view", VIEWS, ids=str)
def test_a_view_is_written_and_nothing_beside_it(cl, view):
    inner = pe.numpy.unpad(X[view], 1).astype("i1")
    for call in (
        lambda out: pe.pad(cl.send(inner.astype("i2")), 1, "edge", out=out),
        lambda out: pe.pad(cl.send(inner), 1, "edge", dtype="i2", out=out),
        lambda out: pe.numpy.pad(inner, 1, "edge", dtype="i2", out=out),
    ):
        array, want = cl.send(X), X.copy()
        assert call(out := array[view]) is out
        want[view] = np.pad(inner, 1, "edge")
        assert_same_bytes(array.get(), want)
    pe.fill_halo(array[view], 1, "wrap")
    want[view] = np.pad(inner, 1, "wrap")
    assert_same_bytes(array.get(), want)


def test_an_op_waits_for_the_arrays_events_and_is_waited_for(cl):
    other = cl.CommandQueue(cl.queue.context)
    x, out, gate = cl.send(X * 0, other), cl.send(X * 0, other), cl.UserEvent(other.context)
    t = pe.from_native(x)
    pe.pad(t, 0, out=out)  # This builds the kernel.
    x.add_event(cl.enqueue_copy(other, x.data, X, is_blocking=False, wait_for=[gate]))
    pe.pad(t, 0, out=out)
    assert out.events[-1].command_execution_status != cl.command_execution_status.COMPLETE
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert_same_bytes(out.get(), X)


def _gradient(dy):
    return pe.grad(lambda t: t.pad(1, "edge"))(np.zeros((4, 8), "f2"), pe.from_native(dy))


READS = {
    "pad": lambda x: pe.pad(x, 1),
    "a view": lambda x: pe.pad(x[1:, ::2], 1),
    "a copy of a view": lambda x: pe.from_native(pe.to_native(pe.from_native(x[1:])), [50], "f2"),
    "a gradient": _gradient,
    "into a buffer": lambda x: pe.pad(x, 0, out=pe.from_native(x.copy().data, x.shape, x.dtype)),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_later_write_on_the_arrays_own_queue_waits_for_the_op(cl, read, monkeypatch):
    other, backend = cl.CommandQueue(cl.queue.context), pe.find_backend("temporary")
    x, gate = cl.send(np.ones((6, 10), "f2"), other), cl.UserEvent(other.context)
    want, launch = read(x).numpy(), backend._launch
    with monkeypatch.context() as patch:
        patch.setattr(
            backend, "_launch", lambda *a: (cl.enqueue_barrier(cl.queue, [gate]), launch(*a))
        )
        result = read(x)
    opening = Timer(0.05, gate.set_status, [cl.command_execution_status.COMPLETE])
    opening.start()
    cl.enqueue_copy(other, x.data, np.zeros(60, "f2"))
    opening.join()
    assert_same_bytes(result, want)


@pytest.mark.parametrize("view", [*VIEWS, np.s_[::-1, 7:2:-2]], ids=str)
@pytest.mark.parametrize("dtype", [None, "f4"])
def test_a_view_is_read_with_no_copy(cl, view, dtype):
    run = pe.profile(lambda: pe.pad(cl.send(X)[view], 2, "wrap", dtype=dtype))
    assert len(run.kernels) == 1
    assert_same_bytes(run.result, np.pad(X[view], 2, "wrap").astype(dtype or X.dtype))


def test_cells_at_odd_addresses_are_copied_before_a_conversion(cl):
    memory = cl.send(X.view("u1").ravel())
    x = cl.array.Array(cl.queue, (9,), "i2", data=memory.data, offset=1)
    run = pe.profile(lambda: pe.pad(x, 0, dtype="f4"))
    assert len(run.kernels) == 2
    assert run.result.tolist() == np.frombuffer(X.tobytes(), "i2", 9, 1).tolist()


def test_a_native_tensor_follows_its_buffer_after_a_use_on_another_backend(cl):
    array = cl.send(X)
    for t in (pe.from_native(array), pe.from_native(array.data, X.shape, X.dtype)):
        with pe.use_backend("cpu"):
            assert_same_bytes(t.pad(1), np.pad(array.get(), 1))
        array += 1
        assert t.backend == "temporary"
        assert_same_bytes(t.pad(1), np.pad(array.get(), 1))


def test_an_arrays_own_description_is_not_trusted(cl):
    shape = pe.from_native(cl.array.empty(cl.queue, (np.int32(2), np.int64(3)), "f4")).shape
    assert list(map(type, shape)) == [int, int]
    too_long = cl.array.Array(cl.queue, (17,), "f4", data=cl.Buffer(cl.queue.context, 0, 64))
    with pytest.raises(pe.ArgumentError, match="has 64 bytes; it needs 68"):
        pe.fill_halo(too_long, 1)


def test_an_array_that_the_backend_cannot_read_is_refused_by_name(cl):
    foreign = cl.array.to_device(cl.CommandQueue(cl.Context([cl.queue.device])), X)
    cuda = SimpleNamespace(__cuda_array_interface__={}, shape=(2,))
    for pad in (pe.pad, pe.numpy.pad):
        with pytest.raises(pe.ArgumentError, match="another context"):
            pad(foreign, 1)
        with pytest.raises(pe.ArgumentTypeError, match="is a CUDA array"):
            pad(cuda, 1)
        with pe.use_backend("cpu"), pytest.raises(pe.ArgumentTypeError, match="pyopencl.*'cpu'"):
            pad(foreign, 1)
    with pytest.raises(pe.ArgumentError, match="reversed view"):
        pe.pad(X, 0, out=cl.send(X)[::-1])


def test_an_overlap_is_seen_through_any_alias(cl):
    memory, context = np.zeros(4096, "f4"), cl.queue.context
    whole, array = cl.Buffer(context, 0, memory.nbytes), cl.send(memory)

    def on_host(cells):
        buffer = cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=cells)
        return pe.from_native(buffer, cells.shape, "f4")

    for x, out in [
        (
            pe.from_native(whole.get_sub_region(8192, 4096), [1024], "f4"),
            pe.from_native(whole, [4096], "f4"),
        ),
        (on_host(memory[1024:2048]), on_host(memory)),
        (array[2047:1023:-1], array[:1026]),
    ]:
        with pytest.raises(pe.ArgumentError, match="'out' overlaps 'x'"):
            pe.pad(x, (out.shape[0] - 1024, 0), out=out)
    array[:4] = np.float32([1, 2, 3, 4])
    pe.pad(array[:4], 1, "edge", out=array[4:10])
    assert array[:11].get().tolist() == [1, 2, 3, 4, 1, 1, 2, 3, 4, 4, 0]


def test_an_unaligned_host_pointer_is_refused(cl):
    memory = np.zeros(64, "f4")
    cells = next(memory[at:] for at in range(4) if memory[at:].ctypes.data % 16 == 4)
    buffer = cl.Buffer(cl.queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=cells)
    with pytest.raises(pe.ArgumentError, match="aligned to 16 bytes"):
        pe.from_native(buffer, (8,), "f4")


def test_any_host_object_with_dlpack_is_an_array(backend):
    class Exporter:
        def __dlpack__(self, **options):
            return X.__dlpack__(**options)

        def __dlpack_device__(self):
            return X.__dlpack_device__()

    for pad in (pe.pad, pe.numpy.pad):
        assert_same_bytes(pad(Exporter(), 1), np.pad(X, 1))
    assert_same_bytes(pe.numpy.pad_batch([Exporter()])[0][0], X)


@pytest.mark.parametrize("name", GPU_BACKENDS)
def test_a_native_buffer_holds_nothing_of_an_earlier_result(name):
    require_backend(name)
    with pe.use_backend(name):
        pe.pad(np.full(1022, 171, "u1"), 1, "edge").dispose()
        buffer = pe.to_native(pe.pad(np.ones(1007, "u1"), 1, "edge"))
        assert pe.from_native(buffer, [1024], "u1").tolist() == [1] * 1009 + [0] * 15


@pytest.mark.parametrize("name", GPU_BACKENDS)
def test_the_end_of_a_native_buffer_is_cleared_once(name):
    with launching(name) as seen:
        t = pe.tensor(np.ones(5, "u1"))
        assert pe.to_native(t) is pe.to_native(t)
    assert seen["regions"] == 1


@pytest.mark.parametrize("name", GPU_BACKENDS)
def test_flipped_windows_that_are_each_past_the_largest_tensor(name, monkeypatch):
    x, sides = np.arange(900, dtype="f4"), [("edge", "wrap")]
    monkeypatch.setattr("padengine._runtime.transfers._TILE_BYTES", 1024)
    with launching(name):
        backend = pe.find_backend("temporary")
        monkeypatch.setattr(backend, "info", backend.info._replace(max_bytes=2048))
        found = pe.numpy.windows(x, [[0], [0]], 900, sides, flips=[[False], [True]])
    assert_same_bytes(found, np.stack([x, x[::-1]]))


@pytest.mark.parametrize("name", GPU_BACKENDS)
def test_a_converted_stack_past_the_largest_tensor(name, monkeypatch):
    frames = [np.full((3, 200, 160), k, "u1") for k in range(7)]
    with launching(name) as seen:
        backend = pe.find_backend("temporary")
        monkeypatch.setattr(backend, "info", backend.info._replace(max_bytes=2**20))
        batch, _ = pe.numpy.pad_batch(frames, size={1: 210}, std=2)
    assert (batch[:, :, :200] == np.arange(7)[:, None, None, None] / 2).all()
    assert not batch[:, :, 200:].any() and seen["stack"] == 4


@pytest.mark.parametrize("name", GPU_BACKENDS)
@pytest.mark.parametrize("keyword", ["mean", "table"])
def test_a_steady_loop_sends_its_pixels_and_little_else(name, keyword, monkeypatch):
    values = np.arange(4 * (65536 if keyword == "table" else 1), dtype="f4")
    options = {
        keyword: values.reshape(4, 1, 1, -1) if keyword == "table" else values.reshape(4, 1, 1)
    }
    sent, made = [], []

    def counting(owner, method, notes, size):
        real = getattr(owner, method)
        monkeypatch.setattr(owner, method, lambda *a, **k: notes.append(size(*a)) or real(*a, **k))

    def run(height):
        chips = [np.ones((4, height, 30), "u2") for _ in range(3)]
        return pe.numpy.pad_batch(chips, size={1: 32, 2: 32}, **options)

    with launching(name):
        backend = pe.find_backend("temporary")
        run(30)
        if name == "opencl":
            import pyopencl

            counting(pyopencl, "Buffer", made, lambda *a: a)
            counting(
                pyopencl,
                "enqueue_copy",
                sent,
                lambda *a: len(a[2]) if hasattr(a[2], "__len__") else 0,
            )
        else:
            counting(backend.device, "create_buffer", made, lambda *a: a)
            counting(backend.device.queue, "write_buffer", sent, lambda *a: len(a[2]))
        for height in (29, 27, 30):
            run(height)
    pixels = 3 * 4 * (29 + 27 + 30) * 30 * 2
    assert not made and pixels <= sum(sent) < pixels + 3 * 2048


def test_an_array_that_gives_numpy_its_cells_is_padded_as_numpy_pads_it():
    class LikeJax:
        __cuda_array_interface__ = None

        def __array__(self, dtype=None, copy=None):
            return X

    assert_same_bytes(pe.numpy.pad(LikeJax(), 1), np.pad(X, 1))


@pytest.mark.parametrize("part", [lambda b: b, lambda b: b.get_sub_region(0, 64)])
def test_no_launch_outlives_the_host_memory_under_its_buffer(cl, part):
    memory = np.ones(64, "f4")
    cells = memory[-memory.ctypes.data % 16 // 4 :]
    buffer = cl.Buffer(cl.queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=cells)
    x, gate = pe.from_native(part(buffer), [16], "f4"), cl.UserEvent(cl.queue.context)
    pe.pad(x, 1)  # This builds the kernel.
    cl.enqueue_barrier(cl.queue, [gate])
    Timer(0.05, gate.set_status, [cl.command_execution_status.COMPLETE]).start()
    padded = pe.pad(x, 1, "edge")
    memory[:] = 0
    assert padded.tolist() == [1] * 18
