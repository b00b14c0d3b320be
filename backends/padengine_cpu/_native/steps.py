"""What microtiles and lists share: the map of a small block, and the steps that are made from it."""

import numpy as np

from padengine_cpu._native.layouts import STEP, Nest, axis_at, size_of
from padengine_cpu._native.machine import CACHE_LINE, inlined, move, native, store
from padengine_cpu._native.nest import lengths_product, locate
from padengine_cpu._native.vectors import VECTOR
from padengine_cpu._records import Address

FILLED = -(2**62)
_ALIGNMENT = min(VECTOR, CACHE_LINE)
PICKS_AT = size_of(STEP) + -size_of(STEP) % _ALIGNMENT
FILL_AT = PICKS_AT + VECTOR
STEP_BYTES = FILL_AT + VECTOR


@inlined
def microtile_items(nest: Nest, level: int) -> int:
    """How many items the axes below `level` give."""
    return lengths_product(nest, 0, level)


@native
def map_microtile(nest: Nest, level: int, unit: int, offsets: Address, fills: Address) -> None:
    """List the source offset, or `FILLED`, of every `unit` bytes that the axes below `level` give.

    Unless `fills` is 0, it gets the bytes that are filled.
    """
    axis, item, items = axis_at(nest.axes, 0), nest.item, microtile_items(nest, level)
    number = entry = 0
    while number < items:
        stretch = locate(nest, 0, level, number)
        for cell in range(max(stretch.cells, 1)):
            source = stretch.source + cell * stretch.direction * axis.stride
            fill, phase = stretch.fill + stretch.colour + cell * axis.fill_stride, 0
            byte = 0
            while byte < item:
                store(np.int64, offsets, entry, source + byte if stretch.filler < 0 else FILLED)
                if fills and stretch.filler >= 0:
                    move(fills + entry, fill + phase, 1)
                    phase = phase + 1 if phase + 1 < nest.fill_period else 0
                entry, byte = entry + 1, byte + unit
        number += max(stretch.cells, 1)
