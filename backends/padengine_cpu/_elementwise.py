"""The two kernels that need no index map."""

from typing import Any

import numpy as np

from padengine_cpu._bytes import word
from padengine_cpu._lanes import read, write, zero
from padengine_cpu._layout import WIDTH
from padengine_cpu._machine import inlined, load, store


@inlined
def add_cells(
    lane: Any, table: int, a: int, b: int, target: int, target_end: int, first: int, stop: int
) -> int:
    """Sum lanes `first` to `stop` of two gradients."""
    for index in range(first, stop):
        write(lane, target, index - first, zero(lane) + read(lane, a, index) + read(lane, b, index))
    return a + stop * word(table, WIDTH)


@inlined
def lookup_cells(
    lane: Any, table: int, x: int, values: int, target: int, target_end: int, first: int, stop: int
) -> int:
    """Replace elements `first` to `stop`, of one or two bytes, through a table."""
    if word(table, WIDTH) == 1:
        for index in range(first, stop):
            store(np.uint8, target, index - first, load(np.uint8, values, load(np.uint8, x, index)))
    else:
        for index in range(first, stop):
            value = load(np.uint16, values, load(np.uint16, x, index))
            store(np.uint16, target, index - first, value)
    return x + stop * word(table, WIDTH)
