"""The paths of the GPU backends that a roomy software device would never take."""

import itertools
import re
import shutil
from collections import Counter
from functools import partial

import numpy as np
import pytest

import conversions
import padengine as pe
import properties
import strategies
from gpu_paths import launching
from helpers import (
    GPU_BACKENDS,
    ROOT,
    assert_same_bytes,
    call_of,
    forget_plans,
    missing,
    numpy_pad,
    random_bits,
    require_backend,
    run_isolated,
)
from padengine_shaders.launches import Arena, Limits
from padengine_shaders.sums import GradientPlanner

each_gpu = pytest.mark.parametrize("name", GPU_BACKENDS)


def kernel_for(prop):
    if prop in properties.OF_THE_GRADIENT:
        return "sum_groups"
    return "stack" if prop is properties.windows_are_a_stack_of_windows else "rows"


@each_gpu
@pytest.mark.parametrize(
    "prop", [*properties.OF_THE_PLAIN_PAD, *properties.OF_BOUNDARIES, *properties.OF_THE_GRADIENT]
)
def test_the_kernels_for_graphics_cards(name, prop):
    with launching(name) as seen:
        properties.check(prop)
    assert seen[kernel_for(prop)] >= 10
    assert seen.keys() <= {
        "rows",
        "regions",
        "stack",
        "sum_groups",
        "accumulate",
        "add",
        "round_sums",
        "at an offset",
    }


@pytest.mark.parametrize(
    ("name", "kind", "kernel"),
    [("opencl", "gpu", "rows"), ("opencl", "cpu", "pad_runs"), ("webgpu", "cpu", "rows")],
)
def test_the_kind_of_device_can_be_overridden(name, kind, kernel):
    with launching(name, kind) as seen:
        pe.pad(np.ones((3, 200), "f4"), 1, "wrap")
    assert +seen == {kernel: 1}


@each_gpu
def test_an_unknown_kind_of_device_is_refused(name, monkeypatch):
    require_backend(name)
    factory = type(pe.find_backend(name))
    monkeypatch.setenv("PADENGINE_DEVICE_KIND", "tpu")
    with pytest.raises(pe.BackendError, match="PADENGINE_DEVICE_KIND is 'tpu'"):
        factory()


@each_gpu
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_borders_of_every_width_around_the_seam(name, dtype):
    modes = ["constant", "wrap", ("constant", "reflect"), ("edge", "constant")]
    widths = [(0, 1), (15, 0), (16, 17), (70, 3)]
    with launching(name) as seen:
        for size, pair, mode in itertools.product((1, 15, 16, 17, 67), widths, modes):
            call = partial(
                pe.pad, random_bits((3, size), dtype), [(2, 1), pair], ["constant", mode], 7
            )
            with pe.use_backend("reference"):
                want = call().numpy()
            assert_same_bytes(call(), want)
    assert seen["rows"] >= 76  # The rest are smaller than a group.


@each_gpu
def test_tables_stay_small_beside_the_data(name):
    for shape, widths, mode, kernel in [
        ((2**20,), 2**20, "constant", "rows"),
        ((2**20,), 2**20, "wrap", "regions"),
        ((2**18, 3), {1: (0, 1)}, "edge", "rows"),
        ((2**16, 40), 3, "reflect", "rows"),
        ((0, 0), 500, "constant", "rows"),
    ]:
        x = random_bits(shape, "u1")
        with launching(name) as seen:
            assert_same_bytes(pe.pad(x, widths, mode), numpy_pad(x, widths, mode))
        assert +seen == {kernel: 1} and seen.largest_table < 16384


@pytest.mark.parametrize(
    "prop", [*properties.OF_THE_PLAIN_PAD, properties.mixed_modes_equal_numpy_one_side_at_a_time]
)
def test_opencl_work_items_meet_anywhere(prop, monkeypatch):
    monkeypatch.setattr("padengine_opencl._runs.GRAIN", 700)
    monkeypatch.setattr("padengine_opencl._runs.WIDEST_ITEM", 24)
    forget_plans()
    with launching("opencl", "cpu") as seen:
        properties.check(prop)
    forget_plans()
    assert seen["pad_runs"] and seen["pad_shuffles"]


@pytest.mark.parametrize(
    ("shape", "widths", "mode", "colour", "kernel"),
    [
        ((9, 20, 3), {0: 2, 1: 3}, {0: "wrap", 1: ("edge", "reflect")}, (), "pad_shuffles"),
        ((9, 3, 4, 4), {0: 2}, "constant", (3, 1, 1), "pad_runs"),  # It varies inside an item.
        ((3, 9, 5), {1: 2}, "constant", (3, 1, 5), "pad_runs"),
        ((2, 3, 5000), {0: 1}, "constant", (3, 1), "pad_runs"),  # too wide for an item
    ],
)
def test_opencl_copies_runs_for_mixed_modes_and_any_colour(shape, widths, mode, colour, kernel):
    fill = random_bits(colour, "u2", 1) if colour else None
    call = partial(pe.pad, random_bits(shape, "u2"), widths, mode, fill)
    with pe.use_backend("reference"):
        want = call().numpy()
    with launching("opencl", "cpu") as seen:
        assert_same_bytes(call(), want)
    assert +seen == {kernel: 1}


def test_opencl_says_when_the_device_has_no_float64(monkeypatch):
    require_backend("opencl")
    monkeypatch.setattr(pe.find_backend("opencl"), "_has_float64", False)
    with pe.use_backend("opencl"):
        assert pe.pad(np.array([0.1]), 1, "edge").tolist() == [0.1] * 3
        with pytest.raises(pe.BackendError, match="no float64 arithmetic"):
            pe.grad(lambda t: t.pad(1, "edge"))(np.ones(3))


@pytest.mark.parametrize(
    "prop",
    [
        *properties.OF_THE_PLAIN_PAD,
        *properties.OF_THE_GRADIENT,
        properties.mixed_modes_equal_numpy_one_side_at_a_time,
    ],
)
@pytest.mark.parametrize(
    ("name", "limits"),
    [("opencl", {"binding": 1024}), ("webgpu", {"binding": 2048}), ("webgpu", {"groups": 2})],
    ids=str,
)
def test_work_is_cut_to_lowered_limits(name, limits, prop):
    with launching(name, **limits) as seen:
        properties.check(prop, examples=40)
    assert seen["at an offset"]


@each_gpu
@pytest.mark.parametrize("prop", properties.OF_THE_GRADIENT)
def test_long_sums_are_cut_and_keep_their_order(name, prop):
    with launching(name, steps=60) as seen:
        properties.check(prop, examples=25)
    assert seen["accumulate"] > 50


def test_no_work_item_gets_a_long_sum_and_the_work_grows_with_the_terms():
    def launches(shape, widths):
        call = call_of(shape, "f4", widths, "edge")
        return GradientPlanner(Limits(2**27, 256, 60_000))(call)

    assert len(launches((1, 1), ((4000, 4000),) * 2)) > 8001**2 / 60_000
    small, large = (
        sum(launch.work_items for launch in launches((4, n), ((0, 0), (0, n))))
        for n in (50_000, 500_000)
    )
    assert large < 11 * small


@each_gpu
def test_a_colour_longer_than_a_table(name):
    x, colour = random_bits((3, 1500), "u2"), random_bits(1500, "u2", 1)
    with launching(name, binding=2048):
        assert_same_bytes(pe.pad(x, {0: 1}, constant_value=colour), np.vstack([colour, x, colour]))


@each_gpu
def test_launches_outlive_the_arenas_turns(name, monkeypatch):
    x = random_bits((5, 40), "u1")
    with launching(name):
        monkeypatch.setattr(pe.find_backend("temporary")._launcher._arena, "nbytes", 8192)
        results = [(width, pe.pad(x, width, "wrap")) for width in [*range(40)] * 2]
        for width, result in results:
            assert_same_bytes(result, np.pad(x, width, "wrap"))


def test_webgpu_refuses_a_tensor_past_the_buffer_limit():
    with launching("webgpu", binding=2048, buffer=2**16):
        with pytest.raises(MemoryError, match="at most 65,536 bytes"):
            pe.pad([1], 2**13)
        assert pe.pad([1], (0, 2**14 - 1)).numpy().sum() == 1


@pytest.mark.slow
@each_gpu
def test_large_tensors_on_the_kernels_for_graphics_cards(name):
    """Past one binding, and past one row of a dispatch."""
    x = np.resize(np.arange(1, 250, dtype="f4"), (6000, 6001))
    with launching(name) as seen:
        y, dx = pe.value_and_grad(lambda t: t.pad(2, ["wrap", "reflect"]))(x)
        assert np.array_equal(
            y, np.pad(np.pad(x, [(2, 2), (0, 0)], "wrap"), [(0, 0), (2, 2)], "reflect")
        )
        readers = [
            np.bincount(np.pad(np.arange(n), 2, m)) for n, m in ((6000, "wrap"), (6001, "reflect"))
        ]
        assert np.array_equal(dx, np.outer(*readers))
    assert seen["rows"] and (name == "opencl" or seen["at an offset"])
    pe.empty_pool()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "shape", "kernel"),
    [
        ("cpu", (1_000_003,), "pad_runs"),
        ("cpu", (251, 2**16), "pad_runs"),
        ("gpu", (251, 2**16), "rows"),
    ],
    ids=str,
)
def test_opencl_writes_and_reads_past_32_bits(kind, shape, kernel):
    """One large buffer, which stays on the device. `make soak` moves and compares every byte."""
    x = random_bits(shape, "u1")
    seam, count = 2**31 // x[0].size, 2 * len(x)
    with launching("opencl", kind) as seen:
        y = pe.pad(x, {0: (0, seam)}, "wrap")
        assert (+seen).keys() - {"at an offset"} == {kernel}
        # The first window reads both ends. Only that gives a kernel offsets past 32 bits.
        for first in (-len(x), seam // 2, seam - len(x)):
            part = pe.window(y, (first, 0)[: x.ndim], (count, *shape[1:]), "wrap")
            assert_same_bytes(part, x[np.arange(first, first + count) % y.shape[0] % len(x)])
        y.dispose()
    pe.empty_pool()


@pytest.mark.soak
def test_opencl_kernels_for_graphics_cards_past_32_bits():
    x = np.resize(random_bits(1_000_003, "u1"), (2**15 + 1, 2**16))
    with launching("opencl") as seen:
        y = pe.pad(x, {-1: (0, 2)}, "reflect").numpy()
    assert_same_bytes(y[:, -2:], x[:, [-2, -3]])
    assert all(map(np.array_equal, np.array_split(y[:, :-2], 64), np.array_split(x, 64)))
    assert seen["rows"] > 2
    pe.empty_pool()


def test_no_shader_rests_on_what_a_driver_may_choose():
    for path in (ROOT / "shaders/padengine_shaders").glob("*.wgsl"):
        code = re.sub("//.*", "", path.read_text())
        bindings = re.findall(r"@group\(\d\) @binding\(\d\)", code)
        assert len(set(bindings)) == len(bindings), path  # HLSL would give two one register.
        # A user's positions are signed. `test_fold_source.py` holds their remainders to the rule.
        kinds = "f32" if path.name == "user_fold.wgsl" else "[fi]32"
        assert not re.search(rf"num_workgroups|\b{kinds}\b", code), path


def test_a_sum_of_more_terms_than_a_shader_may_loop(backend):
    dx = pe.grad(lambda t: t.pad([(0, 400), (300, 0)], "edge"))(np.ones((2, 2), "f4"))
    assert dx.tolist() == [[301, 1], [401 * 301, 401]]


def test_wgpu_holds_no_more_buffers_after_a_thousand_pads():
    require_backend("webgpu")
    import gc

    import wgpu

    def native_buffers():
        gc.collect()
        pe.empty_pool()
        pe.synchronize()
        return wgpu.diagnostics.wgpu_native_counts.get_dict()["Buffer"]["count"]

    with pe.use_backend("webgpu"):
        pe.pad([1], 1).numpy()  # From now on the device has a buffer for reads.
        before = native_buffers()
        held = pe.tensor([1])
        assert native_buffers() == before + 1
        for width in range(1000):
            held.pad(width, "wrap").numpy()
        held.dispose()
        assert native_buffers() == before


def _under_oclgrind():
    from padengine_opencl import _backend, _launcher, _runs

    # Oclgrind gives a new buffer the record of a freed one, so none may be freed.
    held, new = [], _launcher.new_buffer
    _backend.new_buffer = _launcher.new_buffer = lambda *args: held.append(new(*args)) or held[-1]
    _runs.GRAIN = 700
    # It loses track of a buffer that the host writes in parts, which is also how it fills one.
    pe.set_pool_limit(0)
    Arena.BYTES = 1
    _backend.OpenCLBackend._clear = lambda self, sums: self.upload(sums, bytes(sums.size))
    ran = Counter()
    for options in ({"kind": "cpu"}, {"kind": "gpu"}, {"binding": 1024, "steps": 300}):
        with launching("opencl", **options) as seen:
            assert "Oclgrind" in pe.find_backend("temporary").info.name
            for prop in properties.ALL:
                if prop not in properties.OF_REGIONS:  # Those are composed of plain pads.
                    properties.check(prop, examples=6)
            for prop in (*conversions.ALL, properties.a_batch_equals_a_loop_of_pads):
                if options == {"kind": "gpu"}:  # Their tables outgrow the lowered binding.
                    properties.check(prop, examples=8)
            for shape in [(300, 3), (20, 5, 5)]:  # long stretches of shuffles
                x = random_bits(shape, "u1")
                assert_same_bytes(pe.pad(x, {-1: 1}), numpy_pad(x, {-1: 1}))
        ran += seen
    pads = {"pad_runs", "pad_shuffles", "rows", "regions", "stack"}
    assert ran.keys() >= {*pads, "sum_groups", "accumulate"}


def _with_three_axes():
    """Borders on four or five axes take nearly all of Oclgrind's time."""
    shape = strategies.shape
    strategies.shape = lambda *args: shape(*args)[:3]
    _under_oclgrind()


def _planted_overrun():
    import pyopencl as cl

    queue = pe.find_backend("opencl").queue
    program = cl.Program(queue.context, "kernel void k(global int *a) { a[9] = 1; }").build()
    program.k(queue, (1,), None, cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4)).wait()
    cl.Context(queue.context.devices)  # It must not hide the report.


@pytest.mark.slow
@pytest.mark.parametrize(
    ("job", "is_clean"),
    [
        (_with_three_axes, True),
        pytest.param(_under_oclgrind, True, marks=pytest.mark.soak),
        (_planted_overrun, False),
    ],
)
def test_oclgrind(job, is_clean):
    if not shutil.which("oclgrind"):
        missing("oclgrind is not installed")
    # Its `--log` is no use here: each new context empties that file.
    prefix = ["oclgrind", "--data-races", "--uninitialized"]
    report = run_isolated(job, prefix=prefix, env={"PYOPENCL_NO_CACHE": "1"}, timeout=280).stderr
    assert (report == "") == is_clean, report[:2000]
