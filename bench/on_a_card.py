"""Checks the GPU backends' bytes, and then times them and `cpu`, in eight minutes at most.

It runs from a checkout with nothing installed and no network. It needs NumPy, and pyopencl or wgpu;
`cpu` needs numba. With a CUDA build of torch it races that too. Each backend has a process of its
own, so one that does not start, crashes or hangs is reported, and the next still runs.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import time
import timeit
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / folder) for folder in (".", "backends", "shaders")]

import numpy as np  # noqa: E402

import padengine as pe  # noqa: E402
from device_contenders import DEVICE, GRADIENTS, copy, cuda, from_the_host, waiting  # noqa: E402
from pages import over, table  # noqa: E402
from workloads import HEADLINE, HUGE, Workload  # noqa: E402

NOT_STARTED = 3
# Shares of a backend's time: when the checks end, and after which no new workload begins.
_CHECKING, _TIMING = 0.2, 0.85
_LEAST_BATCH = 0.02  # in seconds; a wait takes well under a millisecond


def random_case(rng):
    """The results of a pad, its gradient, a halo, windows and a batch, with sides of any kind."""
    rank = rng.integers(1, 5)
    shape = rng.integers(1, (5000, 200, 40, 12)[rank - 1], rank)
    dtype = np.dtype(rng.choice(["u1", "i2", "S3", "f2", "f4", "f4", "f8", "c8"]))
    widths = rng.integers(0, rng.choice([2, 4, 30]) // rank + 2, (rank, 2)) * (
        rng.random((rank, 1)) < 0.7
    )
    modes = rng.choice(pe.backend.MODES, (rank, 2) if rng.random() < 0.5 else ()).tolist()
    starts = rng.integers(-9, 30, (20, rank))

    def bits(shape):
        return rng.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0]

    x, dy = bits(shape), bits(shape + widths.sum(axis=1))
    fill = bits([1]) if "constant" in str(modes) else None

    members = [x[tuple(slice(rng.integers(n), None) for n in shape)][::-1].T for _ in range(3)]
    floats = {"mean": 9, "std": 7, "dtype": rng.choice(["f2", "f4", "f8"])}
    converting = floats if dtype.kind in "iu" else {}

    def results():
        found = [pe.pad(x, widths, modes, fill), pe.numpy.windows(x, starts, 7, modes, fill)]
        found.append(pe.numpy.pad_batch(members, mode=modes, align="center", **converting)[0])
        if dtype.kind in "fc":
            found.append(pe.grad(lambda t: t.pad(widths, modes))(x, dy))
        if pe.get_backend() == "reference":
            pe.numpy.fill_halo(halo := dy.copy(), widths, modes, fill)
        else:
            halo = pe.from_native(pe.to_native(pe.tensor(dy)), dy.shape, dtype)
            pe.fill_halo(halo, widths, modes, fill)
        return [np.asarray(result).tobytes() for result in (*found, halo)]

    return results, f"{dtype} {shape.tolist()} by {widths.tolist()} in {modes}"


def check_bytes(deadline):
    """Seeded cases against `reference`, until the deadline. Returns how many differ."""
    rng, wrong = np.random.default_rng(0), 0
    for count in itertools.count(1):
        results, described = random_case(rng)
        with pe.use_backend("reference"):
            want = results()
        try:
            is_same = results() == want
        except pe.BackendError as error:
            if "no float64" not in str(error):
                raise
            is_same = None
        if is_same is False:
            print(f"WRONG: {described}")
            wrong += 1
        if count == 2000 or time.monotonic() > deadline:
            print(f"Byte checks: {wrong} of {count} cases differ from `reference`.")
            break
    return wrong


def seconds_each(run):
    """The time of a launch, among so many that the one wait after them hardly counts."""
    launches = 1
    while True:
        times = timeit.repeat(partial(run, launches), timer=time.perf_counter, repeat=3, number=1)
        if min(times) >= _LEAST_BATCH:
            return statistics.median(times) / launches
        launches *= 4


def time_workload(name, work, contenders):
    """Each contender's seconds, and how many gave a wrong result."""
    x, times, wrong = work.data(), {}, 0
    padded = np.pad(x, work.pairs, work.mode, **work.options)
    for column, contender in contenders.items():
        if made := contender(work, x):
            run, read = made
            if not np.array_equal(read(run()), work.gradient(x) if column in GRADIENTS else padded):
                print(f"WRONG: {column} of {name}")
                wrong += 1
            times[column] = seconds_each(run)
    return times, wrong


def print_times(works, contenders, ratios, deadline, max_bytes=sys.maxsize):
    """A table, row by row. Returns how many results were wrong."""
    times, wrong = {}, 0
    print(f"\n{table(times, [], contenders, ratios)}")
    for name, work in works.items():
        if time.monotonic() > deadline or work.nbytes > max_bytes:
            continue
        times[name], count = time_workload(name, work, contenders)
        print(table(times, [name], contenders, ratios).splitlines()[-1])
        wrong += count
        pe.empty_pool()
    if len(times) > 2:
        print(table(times, times, contenders, ratios).splitlines()[-1])  # the means
    if left := [name for name in works if name not in times]:
        print(f"\nLeft out, for lack of time or room: {', '.join(left)}.")
    return wrong


def print_frames(count):
    """A row for frames that become a model's input on the device. Returns how many were wrong."""
    rng, mean, std = np.random.default_rng(0), np.float32([[[124]], [[116]], [[104]]]), 58
    sizes = [((480, 640), (640, 427), (360, 640))[number % 3] for number in range(count)]
    views = [rng.integers(0, 256, (*size, 3), np.uint8).transpose(2, 0, 1) for size in sizes]
    want = np.zeros((count, 3, 640, 640), np.float32)
    for slot, view in zip(want, views, strict=True):
        slot[:, : view.shape[1], : view.shape[2]] = (view - mean) / std
    out = pe.from_native(pe.to_native(pe.tensor(np.ones_like(want))), want.shape, want.dtype)
    options = {"mean": mean, "std": std, "out": out}
    batch = waiting(lambda: pe.numpy.pad_batch(views, size={1: 640, 2: 640}, **options))
    batch()
    if wrong := not np.array_equal(out, want):
        print("WRONG: the batch of frames")
    # Frames of one size, already on the device, show the kernel without the upload.
    resident = pe.tensor(np.stack([views[0].transpose(1, 2, 0)] * count).transpose(0, 3, 1, 2))
    floats = Workload(want.shape, "float32", {}, "constant")
    runs = {
        "kernel": waiting(lambda: pe.pad(resident, {2: (0, 160)}, **options)),
        "copy": copy(floats, want)[0],
        "with the upload": batch,
        "uploading floats": waiting(lambda: pe.tensor(want).dispose()),
    }
    times = {f"{count} frames to 640x640 NCHW": {n: seconds_each(run) for n, run in runs.items()}}
    ratios = {
        "kernel / copy": over("kernel", "copy"),
        "floats / bytes": over("uploading floats", "with the upload"),
    }
    print(f"\n{table(times, times, runs, ratios)}")
    return int(wrong)


def gpu_columns():
    """The contenders on a device, and the ratios of their times."""
    steps = ("pad", "gradient")
    ratios = {f"{step} / copy": over(step, "copy", 10**6) for step in steps}
    if not cuda():
        return {name: made for name, made in DEVICE.items() if "PyTorch" not in name}, ratios
    return DEVICE, ratios | {f"PyTorch / {step}": over(f"PyTorch {step}", step) for step in steps}


def cpu_columns():
    """`cpu` on 1, 2, 4 and more threads, up to all, and what all gain over one."""

    def on_threads(count, work, x):
        pe.set_num_threads(count)
        return from_the_host(work, x)

    most = pe.get_num_threads()
    counts = sorted({most, *(2**power for power in range(most.bit_length()))})
    contenders = {f"threads: {count}": partial(on_threads, count) for count in counts}
    return contenders, {"speed-up": over("threads: 1", f"threads: {most}")}


def run_backend(name, seconds):
    began = time.monotonic()
    try:
        pe.set_backend(name)
        if name == "cpu":
            pe.warm_up()
    except pe.BackendError as error:
        print(f"It does not start: {error}")
        return NOT_STARTED
    info, deadline = pe.find_backend(name).info, began + seconds * _TIMING
    print(f"Device: {info.name}.")
    if name == "cpu":
        return int(print_times(HEADLINE | HUGE, *cpu_columns(), deadline) > 0)
    if not info.is_hardware:
        print("It is a software device, whose times say nothing of a GPU.")
    wrong = check_bytes(began + seconds * _CHECKING)
    wrong += print_frames(16 if info.is_hardware else 2)
    works = HUGE | HEADLINE if info.is_hardware else HEADLINE
    return int(wrong + print_times(works, *gpu_columns(), deadline, info.max_bytes) > 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=160, help="the most for each backend")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)  # A run that is cut short leaves its rows.
    if args.only:
        return run_backend(args.only, args.seconds)
    print(
        "Milliseconds for each of many launches, with one wait after them. A time near that of\n"
        "the small image is what the host takes to start a launch, not the kernel's."
    )
    codes = {}
    for name in ("webgpu", "opencl", "cpu"):
        print(f"\n## {name}\n")
        command = [sys.executable, __file__, "--only", name, "--seconds", str(args.seconds)]
        try:
            codes[name] = subprocess.run(command, timeout=args.seconds, check=False).returncode
        except subprocess.TimeoutExpired:
            print(f"It was stopped after {args.seconds:g} s.")
            codes[name] = 1
        if codes[name] < 0:
            print(f"It was killed by signal {-codes[name]}.")
    has_failed = bool(set(codes.values()) - {0, NOT_STARTED})
    return int(has_failed or codes["webgpu"] == codes["opencl"] == NOT_STARTED)


if __name__ == "__main__":
    sys.exit(main())
