"""Markdown tables, and their marked places in the docs."""

import re
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

from workloads import ALL

ROOT = Path(__file__).parent.parent


def markdown(header, rows):
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def ms(seconds):
    return "" if seconds is None else f"{float(f'{1000 * seconds:.3g}'):g}"


def table(times, names, columns, ratios, has_means=True):
    """Milliseconds in `columns`, then each of `ratios`, whose geometric means close the table."""
    rows, found = [], defaultdict(list)
    for name in (name for name in names if name in times):
        rows.append([name, *(ms(times[name].get(column)) for column in columns)])
        for title, ratio in ratios.items():
            value = ratio(name, times[name])
            rows[-1].append(f"{value:.2f}" if value else "")
            found[title] += [value] if value else []
    if has_means and len(rows) > 2:
        means = [f"**{geometric_mean(values):.2f}**" if values else "" for values in found.values()]
        rows.append(["geometric mean", *[""] * len(columns), *means])
    return markdown(["", *columns, *ratios], rows)


def over(top, bottom, least_bytes=0):
    def ratio(name, times):
        is_counted = not least_bytes or ALL[name].nbytes > least_bytes
        return times[top] / times[bottom] if is_counted and top in times else None

    return ratio


def device_block(times, device):
    columns = ["pad", "gradient", "with transfers", "copy"]
    ratios = {f"{step} / copy": over(step, "copy", 10**6) for step in ("pad", "gradient")}
    for step in ("pad", "gradient"):
        if any(f"PyTorch {step}" in row for row in times.values()):
            columns.append(f"PyTorch {step}")
            ratios[f"{step}, speed-up on PyTorch"] = over(f"PyTorch {step}", step)
    return f"Device: {device}.\n\n{table(times, ALL, columns, ratios)}"


def write_blocks(blocks):
    for page in (ROOT / "README.md", ROOT / "docs/benchmarks.md"):
        text = page.read_text("utf-8")
        for name, block in blocks.items():
            pattern = rf"(<!-- {name} -->\n).*?(<!-- end -->)"
            text = re.sub(pattern, rf"\g<1>{block}\n\2", text, flags=re.DOTALL)
        page.write_text(text, "utf-8")
