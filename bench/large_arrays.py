"""Large arrays: `padengine.dask.pad` against `dask.array.pad`, and `padengine pad` on 4 GB files.

    python bench/large_arrays.py [--quick] [--folder DIR]

Prints Markdown tables. The full run needs 13 GB of free disk, and Linux for the memory figures.
"""

import argparse
import gc
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import rasterio
import zarr
from numpy.lib.format import open_memmap

import padengine.dask

MODES = ("constant", "reflect", "symmetric", "edge", "wrap")
PADS = (padengine.dask.pad, da.pad)
WIDTH = 16
MAPS = {
    "float32 in strips": (1, "float32", {}),
    "RGBA in tiles": (4, "uint8", {"tiled": True}),
    "float32 in tiles, LZW": (1, "float32", {"tiled": True, "compress": "lzw"}),
}
# The command syncs its result before it renames it, so the copy is timed with and without that.
COPY = """
import os, sys, rasterio.shutil
rasterio.shutil.copy(sys.argv[1], sys.argv[2], **{})
if sys.argv[3:]:
    os.fsync(os.open(sys.argv[2], os.O_RDWR))
"""


def table(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def medians(calls, repeats):
    """Seconds per call. The calls take turns, so that a busy spell slows them alike."""
    times = [[] for _ in calls]
    for _ in range(repeats):
        for call, seconds in zip(calls, times, strict=True):
            gc.collect()
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
    return [statistics.median(seconds) for seconds in times]


def compute(pad, x, mode):
    return pad(x, WIDTH, mode).compute(scheduler="threads")


def task_counts(array):
    return f"{len(array.dask)} / {len(dask.optimize(array)[0].dask)}"


def against_dask(quick):
    table(
        f"Build and compute, float32, width {WIDTH}, on threads (tasks: as built / optimised)",
        *("array", "chunks", "mode", "padengine, ms", "dask, ms", "speed-up"),
        *("padengine tasks", "dask tasks"),
    )
    cases = [((512, 512), 128)] if quick else [((4096, 4096), 512), ((256, 256, 256), 64)]
    for shape, chunk in cases:
        x = da.from_array(np.random.default_rng(0).random(shape, np.float32), chunk)
        for mode in MODES:
            np.testing.assert_array_equal(*(compute(pad, x, mode) for pad in PADS))
            ours, theirs = medians([partial(compute, pad, x, mode) for pad in PADS], 5)
            row(
                *("x".join(map(str, shape)), x.npartitions, mode),
                *(f"{ours * 1e3:.0f}", f"{theirs * 1e3:.0f}", f"{theirs / ours:.2f}x"),
                *(task_counts(pad(x, WIDTH, mode)) for pad in PADS),
            )


def graph_building(quick):
    table("Building the graph, reflect", "chunks", "padengine, ms", "per chunk, us", "dask, ms")
    for grid in [(10, 100), (100, 100), (250, 400)][: 1 if quick else None]:
        x = da.zeros([64 * count for count in grid], chunks=64)
        ours, theirs = medians([partial(pad, x, WIDTH, "reflect") for pad in PADS], 3)
        count = math.prod(grid)
        row(f"{count:,}", f"{ours * 1e3:.0f}", f"{ours / count * 1e6:.1f}", f"{theirs * 1e3:.0f}")


def run(*arguments):
    """The seconds that Python takes, and its peak anonymous memory, sampled every 5 ms."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, *arguments]) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s+(\d+)", status))])
            time.sleep(0.005)
    if process.returncode:
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - start, peak * 1024


def run_command(source, destination):
    options = ["--width", str(WIDTH), "--mode", "reflect"]
    return run("-m", "padengine", "pad", source, destination, *options)


def files(quick, parent):
    side, chunk = (4096 if quick else 32768), 1024
    shape = (side, side)
    table(
        f"`padengine pad`, {side}x{side} float32, reflect {WIDTH}, start-up included",
        *("format", "size, GB", "time, s", "peak anonymous memory, MB"),
    )
    formats = {
        ".npy": (partial(open_memmap, mode="w+"), partial(np.load, mmap_mode="r")),
        ".zarr": (partial(zarr.create_array, chunks=(chunk, chunk)), zarr.open_array),
    }
    band = np.random.default_rng(0).integers(0, 4096, (chunk, side)).astype(np.float32)
    for suffix, (create, read) in formats.items():
        with tempfile.TemporaryDirectory(dir=parent) as folder:
            source, destination = Path(folder, f"in{suffix}"), Path(folder, f"out{suffix}")
            x = create(source, shape=shape, dtype=np.dtype("float32"))
            for top in range(0, side, chunk):
                x[top : top + chunk] = band + top
            seconds, peak = run_command(source, destination)
            last_rows = np.pad(x[side - chunk :], [(0, WIDTH), (WIDTH, WIDTH)], "reflect")
            np.testing.assert_array_equal(read(destination)[-len(last_rows) :], last_rows)
            row(suffix, f"{x.nbytes / 1e9:.2f}", f"{seconds:.1f}", f"{peak / 1e6:.0f}")
            del x


def maps(quick, parent):
    side = 4096 if quick else 32768
    table(
        f"A {side}x{side} GeoTIFF, reflect {WIDTH}, against `rasterio.shutil.copy`",
        *(
            "layout",
            "time, s",
            "over the copy's",
            "over the copy's with no sync",
            "peak memory, MB",
        ),
    )
    for name, (count, dtype, options) in MAPS.items():
        with tempfile.TemporaryDirectory(dir=parent) as folder:
            source, result = Path(folder, "in.tif"), Path(folder, "out.tif")
            place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)}
            options = options | {"bigtiff": "yes"}
            band = np.random.default_rng(0).integers(0, 16, (count, 1024, side)).astype(dtype)
            with rasterio.open(
                source, "w", "GTiff", side, side, count, dtype=dtype, **place, **options
            ) as file:
                for top in range(0, side, 1024):
                    file.write(band, window=((top, top + 1024), (0, side)))
            copy = ("-c", COPY.format(options), source, result)
            jobs = [
                partial(run, *copy, "sync"),
                partial(run, *copy),
                partial(run_command, source, result),
            ]
            runs = []
            for job in jobs * 3:
                result.unlink(missing_ok=True)
                os.sync()
                runs.append(job())
            with rasterio.open(result) as file:
                last_rows = np.pad(band, [(0, 0), (0, WIDTH), (WIDTH, WIDTH)], "reflect")
                window = ((file.height - 1024 - WIDTH, file.height), (0, file.width))
                np.testing.assert_array_equal(file.read(window=window), last_rows)
            synced, bare, ours = (statistics.median(t for t, _ in runs[n::3]) for n in range(3))
            peak = max(peak for _, peak in runs[2::3])
            row(
                name,
                f"{ours:.1f}",
                f"{ours / synced:.2f}x",
                f"{ours / bare:.2f}x",
                f"{peak / 1e6:.0f}",
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="small sizes, to check that it runs")
    parser.add_argument("--folder", help="where to put the files (default: the temporary folder)")
    args = parser.parse_args()
    against_dask(args.quick)
    graph_building(args.quick)
    files(args.quick, args.folder)
    maps(args.quick, args.folder)


if __name__ == "__main__":
    main()
