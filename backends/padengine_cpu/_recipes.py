"""Recipes for small blocks. Each depends on the block alone, so many shapes share one."""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine.backend import Axis, fold
from padengine_cpu._compile import Compiled, compiled
from padengine_cpu._tiles import FILLED, HEADER_BYTES, STEP_BYTES, write_recipe

_SHORTEST_SPAN = 3


def _source_offsets(axes: tuple[Axis, ...], mode: str, item: int) -> NDArray[np.int64]:
    """For each byte of the padded block, its offset in the source, or `FILLED`."""
    offsets = np.arange(item)
    for axis in reversed(axes):
        index = fold(np.arange(axis.start, axis.start + axis.length), axis.size, mode)[:, None]
        offsets = np.where((index < 0) | (offsets == FILLED), FILLED, index * axis.stride + offsets)
        offsets = offsets.ravel()
    return offsets


def tile_fill(axes: tuple[Axis, ...], item: int, pattern: bytes, period: int) -> bytes:
    """The fill of a whole block, for a colour that varies across it."""
    whole = tuple(Axis(axis.length, axis.length, 0, axis.fill_stride) for axis in axes)
    starts = _source_offsets(whole, "constant", 1)[:, None]
    return np.frombuffer(pattern, np.uint8).take(starts + np.arange(item) % period).tobytes()


@cache
def _recipe_writer() -> Compiled:
    return compiled(write_recipe, "write_recipe")


@lru_cache(128)
def tile_recipe(
    axes: tuple[Axis, ...], mode: str, item: int, pattern: bytes, stride: int
) -> NDArray[Any]:
    """The shuffles for a block over `axes`, and for its followers `stride` apart if it is tiny."""
    offsets = _source_offsets(axes, mode, item)
    read = offsets[offsets != FILLED]
    group = 1
    if stride > 0 and len(offsets) < 64 and len(read):
        # As many as one shuffle covers; failing that, enough for most shuffles to be full.
        group = min(16 // len(offsets), (15 - int(np.ptp(read))) // stride + 1)
        group = group if group * len(offsets) > 8 else 4
        shifts = stride * np.arange(group)[:, None]
        offsets = np.where(offsets == FILLED, FILLED, offsets + shifts).ravel()
    fill = np.frombuffer(pattern * (len(offsets) // len(pattern)), np.uint8)
    recipe = np.zeros(HEADER_BYTES + STEP_BYTES * len(offsets), np.uint8)
    used = _recipe_writer()(id(recipe), id(offsets), id(fill), len(offsets), group)
    return recipe[:used].copy()


@lru_cache(128)
def sum_recipe(axes: tuple[Axis, ...], mode: str, item: int, lane: int) -> NDArray[np.int32]:
    """The terms of each lane of a dense block, in the lists that `_sum_block` reads."""
    targets = _source_offsets(axes, mode, item)[::lane] // lane
    counts = np.bincount(targets, minlength=axes[0].size * axes[0].stride // lane)
    terms = np.argsort(targets, kind="stable")
    firsts = np.cumsum(counts) - counts

    alone = np.flatnonzero(counts == 1)
    sources = terms[firsts[alone]]
    breaks = (np.diff(alone, prepend=-2) != 1) | (np.diff(sources, prepend=-2) != 1)
    lengths = np.diff(np.flatnonzero(breaks), append=len(alone))
    spans = np.column_stack((alone[breaks], sources[breaks], lengths))[lengths >= _SHORTEST_SPAN]
    singles = np.column_stack((alone, sources))[np.repeat(lengths < _SHORTEST_SPAN, lengths)]
    twice = np.flatnonzero(counts == 2)
    pairs = np.column_stack((twice, terms[firsts[twice]], terms[firsts[twice] + 1]))
    others = np.flatnonzero((counts == 0) | (counts > 2))
    rest = [[i, counts[i], *terms[firsts[i] : firsts[i] + counts[i]]] for i in others]
    lists = (spans, singles, pairs, rest)
    parts: list[Any] = [[len(entries) for entries in lists], spans, singles, pairs, *rest]
    return np.concatenate([np.ravel(part) for part in parts]).astype(np.int32)
