"""Checks the GPU backends' bytes, and then times them, in under eight minutes.

It runs from a checkout with nothing installed and no network. It needs NumPy, and pyopencl or wgpu;
with a CUDA build of torch it races that too. Each backend has a process of its own, so one that
does not start, crashes or hangs is reported, and the next still runs.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / folder) for folder in (".", "backends", "shaders")]

import numpy as np  # noqa: E402

import padengine as pe  # noqa: E402
from device_contenders import DEVICE, GRADIENTS  # noqa: E402
from pages import device_block  # noqa: E402
from workloads import HEADLINE, HUGE  # noqa: E402

NOT_STARTED = 3
# Shares of a backend's time: when the checks end, and after which no new workload begins.
_CHECKING, _TIMING = 0.3, 0.8


def random_case(rng):
    """The results of a pad, its gradient, a halo and some windows, with sides of any kind."""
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

    def results():
        found = [pe.pad(x, widths, modes, fill), pe.numpy.windows(x, starts, 7, modes, fill)]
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
            print(f"WRONG: {described}", flush=True)
            wrong += 1
        if count == 2000 or time.monotonic() > deadline:
            print(f"Byte checks: {wrong} of {count} cases differ from `reference`.", flush=True)
            break
    return wrong


def median_seconds(call):
    times, began = [], time.perf_counter()
    while len(times) < 3 or (len(times) < 200 and time.perf_counter() - began < 0.15):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_workload(name, work):
    """Each contender's seconds, and how many gave a wrong result."""
    x, times, wrong = work.data(), {}, 0
    padded = np.pad(x, work.pairs, work.mode, **work.options)
    for column, contender in DEVICE.items():
        if made := contender(work, x):
            call, read = made
            if not np.array_equal(
                read(call()), work.gradient(x) if column in GRADIENTS else padded
            ):
                print(f"WRONG: {column} of {name}", flush=True)
                wrong += 1
            times[column] = median_seconds(call)
    return times, wrong


def run_backend(name, seconds):
    began = time.monotonic()
    try:
        pe.set_backend(name)
    except pe.BackendError as error:
        print(f"It does not start: {error}")
        return NOT_STARTED
    info, times = pe.find_backend(name).info, {}
    wrong = check_bytes(began + seconds * _CHECKING)
    for title, work in (HUGE | HEADLINE if info.is_hardware else HEADLINE).items():
        if time.monotonic() > began + seconds * _TIMING or work.nbytes > info.max_bytes:
            print(f"Left out, for lack of time or room: {title}", flush=True)
            continue
        times[title], count = time_workload(title, work)
        wrong += count
        pe.empty_pool()
    kind = "hardware" if info.is_hardware else "a software device, whose times say nothing of a GPU"
    print(f"\n{device_block(times, f'{info.name}, {kind}')}\n\nTimes are in milliseconds.")
    return int(wrong > 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=220, help="the most for each backend")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.only:
        return run_backend(args.only, args.seconds)
    codes = []
    for name in ("webgpu", "opencl"):
        print(f"\n## {name}\n", flush=True)
        command = [sys.executable, __file__, "--only", name, "--seconds", str(args.seconds)]
        try:
            codes.append(subprocess.run(command, timeout=args.seconds, check=False).returncode)
        except subprocess.TimeoutExpired:
            print(f"It was stopped after {args.seconds:g} s.")
            codes.append(1)
        if codes[-1] < 0:
            print(f"It was killed by signal {-codes[-1]}.")
    return int(set(codes) - {NOT_STARTED} != {0})


if __name__ == "__main__":
    sys.exit(main())
