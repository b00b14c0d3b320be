"""Turn pytest-benchmark's JSON into Markdown tables; with --write, into the docs and the chart."""

import argparse
import json
from collections import defaultdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median

from contenders import COPIES, CORES, RIVALS
from model_inputs import RIVALS as PLAIN_CODE
from pages import ROOT, device_block, markdown, over, table, write_blocks
from test_loaders import LOADERS
from varied import FORMS, LAYOUTS, SERIES
from workloads import ALL, HEADLINE, OTHERS

ONE_THREAD = "pad, one thread"
WITH_A_BASELINE = ("small", "mixed", "halo", "windows", "computed", "compiled", "recipes", "folder")
ON_BASELINE = {"speed-up": over("baseline", "padengine")}
LIBRARIES = ("numpy", "torch", "opencv-python-headless", "jax", "onnxruntime", "numba")


def load(runs):
    """`times[table][row][column]`: the median over the passes of each pass's median."""
    passes, devices = defaultdict(list), {}
    for result in (result for run in runs for result in run["benchmarks"]):
        info = result["extra_info"]
        timed = {info["column"]: result["stats"]["median"]} if "column" in info else {}
        for column, figure in (timed | info.get("figures", {})).items():
            passes[info["table"], info["row"], column].append(figure)
        devices[info["table"]] = info.get("device")
    times = defaultdict(lambda: defaultdict(dict))
    for (name, row, column), seconds in passes.items():
        times[name][row][column] = median(seconds)
    return times, devices


BY_FORM = {f"speed-up, {form}": over(f"NumPy, {form}", f"padengine, {form}") for form in FORMS}


def host_blocks(times):
    pads, gradients = times["pad"], times["gradient"]
    for row in (*pads.values(), *times[ONE_THREAD].values()):
        row["best rival"] = min(row[rival] for rival in RIVALS if rival in row)
        row["copy"] = min(row[copy] for copy in COPIES)
    for row in gradients.values():
        row["grad less forward"] = row["grad"] - row["forward"]
    speedups = {
        "speed-up on the best": over("best rival", "padengine"),
        "on NumPy": over("NumPy", "padengine"),
    }
    floor = {"out / copy": over("padengine out", "copy", 10**6)}
    backward, batch, startup = (times[name] for name in ("backward", "batch", "startup"))
    loops = ["zeros and a loop", "pad_sequence"]
    return {
        "rivals": table(pads, HEADLINE, ["padengine", *RIVALS], speedups),
        "others": table(pads, OTHERS, ["padengine", *RIVALS], speedups),
        "one thread": table(
            times[ONE_THREAD],
            HEADLINE | OTHERS,
            ["padengine", *RIVALS],
            speedups | {"out / copy": over("padengine out", "copy", 10**6)},
        ),
        "floor": table(pads, [*HEADLINE][1:], ["padengine out", "copy"], floor),
        "scaling": table(pads, ["4K, a tenth", "4K"], ["padengine out", "copy"], floor),
        "gradient": table(
            gradients,
            ALL,
            ["forward", "gradient", "grad less forward"],
            {
                "gradient / forward": over("gradient", "forward"),
                "through grad": over("grad less forward", "forward"),
            },
        ),
        "backward": table(
            backward,
            [*backward],
            ["padengine", "PyTorch"],
            {"speed-up": over("PyTorch", "padengine")},
        ),
        "batch": table(
            batch,
            [*batch],
            ["padengine", *loops],
            {f"speed-up on {loop}": over(loop, "padengine") for loop in loops},
        ),
        "shapes": table(times["shapes"], SERIES, ["padengine, tuples", "NumPy, tuples"], BY_FORM),
        "sweep": sweep_block(times["sweep"]),
        "startup": table(
            startup,
            [*startup],
            ["padengine", "NumPy", "padengine, MB", "NumPy, MB"],
            {"time ratio": over("padengine", "NumPy")},
        ),
        "launch": table(
            times["launch"],
            [*times["launch"]],
            ["pad", "pad, both threads", "bare launch", "small numpy.pad"],
            {
                "extra / numpy.pad": _extra_cost("pad"),
                "with both threads": _extra_cost("pad, both threads"),
            },
            False,
        ),
        **{name: against_baseline(times[name]) for name in WITH_A_BASELINE},
        "blending": on_all_and_on_one(
            times,
            "blending",
            ["padengine", "baseline", "padengine, MB", "baseline, MB"],
            ON_BASELINE,
        ),
        "lazy": table(
            times["lazy"],
            [*times["lazy"]],
            ["Zarr", "in memory"],
            {"time ratio": over("Zarr", "in memory")},
        ),
        "peak": table(times["peak"], [*times["peak"]], ["peak, MB"], {}),
        "epochs": "\n\n".join(map(partial(epoch_block, times), LOADERS)),
        "stages": table(times["stages"], [*startup], ["longest call", "time to full speed"], {}),
    }


def epoch_block(times, loader):
    own = times[f"epochs, {loader}"]
    columns = ["padengine", "baseline", "padengine, faults", "baseline, faults"]
    return f"With {loader}:\n\n{table(own, sorted(own), columns, ON_BASELINE)}"


def on_all_and_on_one(times, name, columns, ratios):
    """A table's jobs on all cores, and then on one thread."""
    parts = [
        f"{title}:\n\n{table(times[name + suffix], sorted(times[name]), columns, ratios)}"
        for title, suffix in (("On all cores", ""), ("On one thread", ", one thread"))
    ]
    return "\n\n".join(parts)


def on_plain_code(row):
    """The speed-up on the fastest plain NumPy, torch or OpenCV in a row."""
    rivals = (*PLAIN_CODE, "baseline")
    return min(row[rival] for rival in rivals if rival in row) / row["padengine"]


def model_input_blocks(times):
    both = partial(on_all_and_on_one, times)
    plain = {"speed-up on plain code": lambda _, row: on_plain_code(row)}
    blocks = {
        "frames": both(
            "frames",
            ["padengine", *PLAIN_CODE[:3], "DALI"],
            plain | {"on DALI": over("DALI", "padengine")},
        ),
        "crops": both("crops", ["padengine", *PLAIN_CODE], plain),
    }
    if "processor" in times:
        blocks["processor"] = both("processor", ["padengine", "baseline"], ON_BASELINE)
    if "sliding" in times:
        own = times["sliding"]
        blocks["sliding"] = table(own, sorted(own), ["padengine", "baseline"], ON_BASELINE)
    return blocks


def mean_and_worst(rows):
    return "{} (worst {})".format(*summary([*map(on_plain_code, rows.values())]))


def whole_jobs(times):
    """The README's first table."""
    epochs = [times[f"epochs, {loader}"] for loader in LOADERS]
    rows = []
    for title, word in (("JPEGs, decoding included", "JPEGs"), ("Decoded frames", "decoded")):
        own = [{name: row for name, row in found.items() if word in name} for found in epochs]
        rows.append([title, *map(mean_and_worst, own)])
    return markdown(["an epoch: speed-up on a plain collator", *LOADERS], rows)


def stages_of_jobs(times):
    """The README's second table: the stages that gain most, and one that gains little."""
    families = {
        "16 frames of differing sizes to a normalised 640x640 batch": "frames",
        "512 random crops with flips, normalised": "crops",
        "Blending the overlapping 3-D patches of a segmentation": "blending",
    }
    rows = [
        [title, mean_and_worst(times[name]), mean_and_worst(times[f"{name}, one thread"])]
        for title, name in families.items()
    ]
    recipes = {
        "Letterboxing 16 frames, with OpenCV's resize": "letterbox, 16 frames resized by OpenCV",
        "Collating 64 short lists of tokens": "64 lists of up to 128 tokens, with a mask",
    }
    rows += [
        [title, f"{on_plain_code(times['recipes'][name]):.1f}x", ""]
        for title, name in recipes.items()
    ]
    header = "a stage: speed-up on the best plain NumPy, torch or OpenCV"
    return markdown([header, "all cores", "one thread"], rows)


def _extra_cost(column):
    return lambda _, times: (times[column] - times["bare launch"]) / times["small numpy.pad"]


def against_baseline(times):
    return table(times, [*times], ["padengine", "baseline"], ON_BASELINE, False)


def summary(ratios):
    return [f"{geometric_mean(ratios):.1f}x", f"{min(ratios):.2f}x"]


def sweep_block(times):
    ratios = [times[number]["NumPy"] / times[number]["padengine"] for number in sorted(times)]
    rows = [[name, *summary(ratios[at :: len(LAYOUTS)])] for at, name in enumerate(LAYOUTS)]
    return markdown(["layout", "geometric mean", "worst"], [*rows, ["all", *summary(ratios)]])


def headline(times):
    def repeated(rival, table="pad"):
        rows = [times[table][name] for name in HEADLINE]
        return summary([row[rival] / row["padengine"] for row in rows if rival in row])

    new = [ratio(*row) for row in times["shapes"].items() for ratio in BY_FORM.values()]
    columns = [summary(new), *map(repeated, [*RIVALS, "best rival"])]
    means, worst = zip(*columns, repeated("best rival", ONE_THREAD), strict=True)
    header = [
        "speed-up on",
        "NumPy, new shapes",
        *RIVALS,
        "the best on each",
        "the best, one thread",
    ]
    return markdown(header, [["geometric mean", *means], ["worst workload", *worst]])


def draw_chart(pads, hardware):
    from matplotlib.figure import Figure

    names = list(HEADLINE)[::-1]
    speedups = [pads[name]["best rival"] / pads[name]["padengine"] for name in names]
    winners = [min(RIVALS, key=lambda r, n=name: pads[n].get(r, float("inf"))) for name in names]
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(names, speedups, color=["#2b7bba" if s >= 1 else "#c8553d" for s in speedups])
    labels = [f"{speedup:.2f}x {rival}" for speedup, rival in zip(speedups, winners, strict=True)]
    axes.bar_label(bars, labels, padding=4, bbox={"color": "white", "pad": 1})
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlim=(0, 1.3 * max(speedups)), xlabel=f"times as fast as the best rival ({hardware})")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs/speed.png", dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, nargs="+")
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    runs = [json.loads(path.read_text("utf-8")) for path in args.json]
    times, devices = load(runs)
    hardware = f"{runs[0]['machine_info']['cpu']['brand_raw']}, {CORES} cores"
    blocks = {name: device_block(times[name], device) for name, device in devices.items() if device}
    if "pad" in times:
        versions = ", ".join(f"{library} {version(library)}" for library in LIBRARIES)
        blocks |= host_blocks(times) | {"machine": f"Measured on {hardware}, with {versions}."}
        blocks |= model_input_blocks(times)
        blocks |= {"jobs": whole_jobs(times), "job stages": stages_of_jobs(times)}
        blocks["headline"] = f"{headline(times)}\n\nFrom `make bench` on {hardware}."
    print("\n\n".join(f"## {name}\n\n{block}" for name, block in blocks.items()))
    if args.write:
        write_blocks(blocks)
        draw_chart(times["pad"], hardware)


if __name__ == "__main__":
    main()
