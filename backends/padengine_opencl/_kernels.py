"""The registered kernels: each packs its plan and picks a program."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import pyopencl as cl

from padengine import BackendError
from padengine.backend import MODES, Axis, Elements, Plan, lane_of

_GROUP = 128
_UNIT_TYPES = {1: "uchar", 2: "ushort", 4: "uint", 16: "uint4"}
# In bytes. The first three serve CPU devices; the largest tile is fixed in pad_runs.cl.
SHARE = 256 * 1024
WIDEST_ITEM = 4096
LONGEST_TILED_ROW = 256
_LARGEST_TILE = 512


def _pad(backend: Any, plan: Plan, x: cl.Buffer, out: cl.Buffer) -> None:
    packed, *launch = plan.derived(_run_launch if backend._prefers_runs else _word_launch)
    queue = backend._queue
    queue.launch(*launch[:5], queue.constants(packed), x, out, *launch[5:])


def _pad_grad(backend: Any, plan: Plan, dy: cl.Buffer, dx: cl.Buffer) -> None:
    width = lane_of(plan.dtype).itemsize
    lanes = plan.source_nbytes // width
    constants = backend._queue.constants(_packed(plan, plan.axes, plan.item // width, lanes))
    backend._queue.launch(*_sums(backend, plan), "pad_grad", lanes, _GROUP, constants, dy, dx)


def _add(backend: Any, elements: Elements, a: cl.Buffer, b: cl.Buffer, out: cl.Buffer) -> None:
    lanes = elements.size * elements.dtype.itemsize // lane_of(elements.dtype).itemsize
    backend._queue.launch(*_sums(backend, elements), "add", lanes, _GROUP, a, b, out, lanes)


def _lookup(backend: Any, elements: Elements, *buffers: cl.Buffer) -> None:
    defines, count = f"-DUnit={_UNIT_TYPES[elements.dtype.itemsize]}", elements.size
    backend._queue.launch(("lookup.cl",), defines, "lookup", count, _GROUP, *buffers, count)


KERNELS = {"Pad": _pad, "PadGrad": _pad_grad, "Add": _add, "Lookup": _lookup}


def _sums(backend: Any, attrs: Plan | Elements) -> tuple[tuple[str, ...], str]:
    lane = lane_of(attrs.dtype).name
    if lane == "float64" and not backend._has_float64:
        raise BackendError(
            f"{backend.info.name} has no float64 arithmetic, which a {attrs.dtype} gradient needs; "
            "use float32, or the 'cpu' or 'webgpu' backend"
        )
    flushes = "" if backend._keeps_subnormals else " -DFLUSHES_SUBNORMALS"
    return ("fold.cl", "sums.cl"), f"-D{lane.upper()}{flushes}"


def _word_launch(plan: Plan) -> tuple[Any, ...]:
    strides = [stride for axis in plan.axes for stride in (axis.stride, axis.fill_stride)]
    common = math.gcd(plan.item, plan.offset, *strides)
    unit = next(width for width in (16, 4, 1) if common % width == 0)
    # Kernels read whole units of the pattern, so a shorter one is written out to a multiple.
    cycle = math.lcm(plan.pattern_period, unit)
    if cycle != plan.pattern_period and any(axis.fill_stride for axis in plan.axes):
        unit, cycle = 1, plan.pattern_period
    packed = _packed(plan, plan.axes, plan.item, plan.nbytes, cycle // plan.pattern_period)
    defines = f"-DUNIT={unit} -DUnit={_UNIT_TYPES[unit]}"
    return packed, ("fold.cl", "pad_words.cl"), defines, "pad", -(-plan.nbytes // 16), _GROUP


def _run_launch(plan: Plan) -> tuple[Any, ...]:
    axes, item = plan.split_items(WIDEST_ITEM, plan.pattern_period)
    head = (_packed(plan, axes, item, plan.nbytes), ("fold.cl", "pad_runs.cl"), "")
    lengths = [axis.length for axis in axes]
    fitting = (n for n in range(1, len(axes)) if item * math.prod(lengths[n:]) <= _LARGEST_TILE)
    outer = next(fitting, 0)
    is_plain = all(axis.size and not axis.fill_stride for axis in axes)
    if not (outer and is_plain and item * lengths[-1] <= LONGEST_TILED_ROW):
        share = max(SHARE // item, 1)
        return *head, "pad", -(-plan.nbytes // (share * item)), 1, share
    items = math.prod(lengths[outer:])
    share = max(SHARE // (items * item), 1)
    group = max(16 // max(items * item, axes[outer - 1].stride), 1)
    source_end = plan.offset + item + sum((axis.size - 1) * axis.stride for axis in axes)
    shares = -(-plan.nbytes // (share * items * item))
    return *head, "pad_tiles", shares, 1, share, outer, items, group, source_end


def _packed(plan: Plan, axes: Sequence[Axis], item: int, total: int, repeats: int = 1) -> bytes:
    """The `Plan` struct of fold.cl."""
    header = (MODES.index(plan.mode), len(axes), item, plan.offset, plan.pattern_period * repeats)
    words = [*header, total, *(word for axis in axes for word in axis), *[0] * 5 * (len(axes) % 2)]
    return struct.pack(f"{len(words)}q", *words) + plan.pattern * repeats
