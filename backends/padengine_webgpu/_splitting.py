"""Cutting work into parts that fit one binding."""

import math
from collections.abc import Iterable, Sequence

from padengine.backend import Axis, fold, reads


def bindings(ranges: Iterable[range], size: int, alignment: int) -> list[range]:
    """Ascending, disjoint ranges of at most `size` that start aligned and cover `ranges`."""
    found: list[range] = []
    for wanted in sorted(filter(None, ranges), key=lambda span: span.start):
        start, stop = wanted.start // alignment * alignment, wanted.stop
        if found and start < found[-1].start + size:
            stop = max(stop, found[-1].stop)
            start = found.pop().start
        found += [range(at, min(at + size, stop)) for at in range(start, stop, size)]
    return found


def source_ranges(
    axes: Sequence[Axis], mode: str, offset: int, item: int, output: range
) -> list[range]:
    """Ranges of the source that hold all that a range of the output reads, in the strides' unit."""
    if not axes:
        return [range(offset + output.start, offset + output.stop)]
    axis, inner = axes[0], axes[1:]
    step = item * math.prod(axis.length for axis in inner)
    first, last = output.start // step, (output.stop - 1) // step
    if first == last:
        index = int(fold(axis.start + first, axis.size, mode))
        rest = range(output.start - first * step, output.stop - first * step)
        return source_ranges(inner, mode, offset + index * axis.stride, item, rest) * (index >= 0)
    if not all(axis.size for axis in axes):
        return []
    extent = item + sum((axis.size - 1) * axis.stride for axis in inner)
    parts = reads(axis.start + first, last - first + 1, axis.size, mode)[0]
    return [
        range(offset + part[0] * axis.stride, offset + part[-1] * axis.stride + extent)
        for part in parts
        if part
    ]
