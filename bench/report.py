"""Turn pytest-benchmark's JSON into Markdown tables; with --write, into the docs and the chart."""

import argparse
import json
import re
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median

from contenders import COPIES, CORES, RIVALS
from workloads import ALL, HEADLINE, OTHERS

ROOT = Path(__file__).parent.parent
LIBRARIES = ("numpy", "torch", "opencv-python-headless", "jax", "onnxruntime", "numba")


def load(run):
    """`times[table][row][column]`: the median over the passes of each pass's median."""
    passes, devices = defaultdict(list), {}
    for result in run["benchmarks"]:
        info = result["extra_info"]
        passes[info["table"], info["row"], info["column"]].append(result["stats"]["median"])
        devices[info["table"]] = info.get("device")
    times = defaultdict(lambda: defaultdict(dict))
    for (table, row, column), seconds in passes.items():
        times[table][row][column] = median(seconds)
    return times, devices


def markdown(header, rows):
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def ms(seconds):
    return "" if seconds is None else f"{float(f'{1000 * seconds:.3g}'):g}"


def table(times, names, columns, ratios):
    """Milliseconds in `columns`, then each of `ratios`, whose geometric means close the table."""
    rows, found = [], defaultdict(list)
    for name in (name for name in names if name in times):
        rows.append([name, *(ms(times[name].get(column)) for column in columns)])
        for title, ratio in ratios.items():
            value = ratio(name, times[name])
            rows[-1].append(f"{value:.2f}" if value else "")
            found[title] += [value] if value else []
    means = [f"**{geometric_mean(values):.2f}**" if values else "" for values in found.values()]
    if len(rows) > 2:
        rows.append(["geometric mean", *[""] * len(columns), *means])
    return markdown(["", *columns, *ratios], rows)


def over(top, bottom, least_bytes=0):
    def ratio(name, times):
        is_counted = not least_bytes or ALL[name].nbytes > least_bytes
        return times[top] / times[bottom] if is_counted and top in times else None

    return ratio


def host_blocks(times):
    pads, gradients = times["pad"], times["gradient"]
    for row in pads.values():
        row["best rival"] = min(row[rival] for rival in RIVALS if rival in row)
        row["copy"] = min(row[copy] for copy in COPIES)
    for row in gradients.values():
        row["grad less forward"] = row["grad"] - row["forward"]
    speedups = {
        "speed-up on the best": over("best rival", "padengine"),
        "on NumPy": over("NumPy", "padengine"),
    }
    floor = {"out / copy": over("padengine out", "copy", 10**6)}
    backward, batch, startup = times["backward"], times["batch"], times["startup"]
    loops = ["pad_sequence", "numpy.pad and stack"]
    return {
        "rivals": table(pads, HEADLINE, ["padengine", *RIVALS], speedups),
        "others": table(pads, OTHERS, ["padengine", *RIVALS], speedups),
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
        "startup": table(
            startup, [*startup], ["padengine", "baseline"], {"ratio": over("padengine", "baseline")}
        ),
    }


def device_block(times, device):
    columns = ["resident", "with transfers", "copy"]
    ratios = {"resident / copy": over("resident", "copy", 10**6)}
    if any("PyTorch CUDA" in row for row in times.values()):
        columns.append("PyTorch CUDA")
        ratios["speed-up on CUDA"] = over("PyTorch CUDA", "resident")
    return f"Device: {device}.\n\n{table(times, ALL, columns, ratios)}"


def headline(pads):
    def speedups(rival):
        rows = [pads[name] for name in HEADLINE if rival in pads[name]]
        ratios = [row[rival] / row["padengine"] for row in rows]
        return f"{geometric_mean(ratios):.1f}x", f"{min(ratios):.2f}x"

    rivals = ["best rival", *RIVALS]
    means, worst = zip(*map(speedups, rivals), strict=True)
    header = ["speed-up on", "the best on each", *RIVALS]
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


def write_blocks(blocks):
    for page in (ROOT / "README.md", ROOT / "docs/benchmarks.md"):
        text = page.read_text("utf-8")
        for name, block in blocks.items():
            pattern = rf"(<!-- {name} -->\n).*?(<!-- end -->)"
            text = re.sub(pattern, rf"\g<1>{block}\n\2", text, flags=re.DOTALL)
        page.write_text(text, "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    run = json.loads(args.json.read_text("utf-8"))
    times, devices = load(run)
    hardware = f"{run['machine_info']['cpu']['brand_raw']}, {CORES} cores"
    blocks = {name: device_block(times[name], device) for name, device in devices.items() if device}
    if "pad" in times:
        versions = ", ".join(f"{library} {version(library)}" for library in LIBRARIES)
        blocks |= host_blocks(times) | {"machine": f"Measured on {hardware}, with {versions}."}
        blocks["headline"] = f"{headline(times['pad'])}\n\nFrom `make bench` on {hardware}."
    print("\n\n".join(f"## {name}\n\n{block}" for name, block in blocks.items()))
    if args.write:
        write_blocks(blocks)
        draw_chart(times["pad"], hardware)


if __name__ == "__main__":
    main()
