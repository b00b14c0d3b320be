"""The registered kernels: each packs its plan and picks a program."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import pyopencl as cl

from padengine import BackendError
from padengine.backend import Elements, Plan, lane_of
from padengine_opencl._queue import Kernel
from padengine_opencl._records import plan_bytes

_UNIT_TYPES = {1: "uchar", 2: "ushort", 4: "uint", 16: "uint4"}
# In bytes, for CPU devices.
SHARE = 256 * 1024
WIDEST_ITEM = 4096
LONGEST_STAMPED_ROW = 256
_LARGEST_STAMP = 512
_RUNS = Kernel(("fold.cl", "pad_runs.cl"), "pad", f"-DSTAMP_BYTES={_LARGEST_STAMP}", group=1)
_STAMPS = _RUNS._replace(name="pad_stamps")


class _Launch(NamedTuple):
    packed_plan: bytes
    kernel: Kernel
    work_items: int
    numbers: tuple[int, ...] = ()


def _pad(backend: Any, plan: Plan, x: cl.Buffer, out: cl.Buffer) -> None:
    launch = plan.derived(_run_launch if backend._prefers_runs else _word_launch)
    constants = backend._queue.constants(launch.packed_plan)
    backend._queue.launch(launch.kernel, launch.work_items, constants, x, out, *launch.numbers)


def _pad_grad(backend: Any, plan: Plan, dy: cl.Buffer, dx: cl.Buffer) -> None:
    width = lane_of(plan.dtype).itemsize
    lanes = plan.source_nbytes // width
    constants = backend._queue.constants(plan_bytes(plan, plan.axes, plan.item // width, lanes))
    backend._queue.launch(_summing(backend, plan, "pad_grad"), lanes, constants, dy, dx)


def _add(backend: Any, elements: Elements, a: cl.Buffer, b: cl.Buffer, out: cl.Buffer) -> None:
    lanes = elements.size * elements.dtype.itemsize // lane_of(elements.dtype).itemsize
    backend._queue.launch(_summing(backend, elements, "add"), lanes, a, b, out, lanes)


def _lookup(backend: Any, elements: Elements, *buffers: cl.Buffer) -> None:
    defines, count = f"-DUnit={_UNIT_TYPES[elements.dtype.itemsize]}", elements.size
    backend._queue.launch(Kernel(("lookup.cl",), "lookup", defines), count, *buffers, count)


KERNELS: dict[str, Callable[..., None]] = {
    "Pad": _pad,
    "PadGrad": _pad_grad,
    "Add": _add,
    "Lookup": _lookup,
}


def _summing(backend: Any, attrs: Plan | Elements, name: str) -> Kernel:
    lane = lane_of(attrs.dtype).name
    if lane == "float64" and not backend._has_float64:
        raise BackendError(
            f"{backend.info.name} has no float64 arithmetic, which a {attrs.dtype} gradient needs; "
            "use float32, or the 'cpu' or 'webgpu' backend"
        )
    flushes = "" if backend._keeps_subnormals else " -DFLUSHES_SUBNORMALS"
    return Kernel(("fold.cl", "sums.cl"), name, f"-D{lane.upper()}{flushes}")


def _word_launch(plan: Plan) -> _Launch:
    strides = [stride for axis in plan.axes for stride in (axis.stride, axis.fill_stride)]
    common = math.gcd(plan.item, plan.offset, *strides)
    unit = next(width for width in (16, 4, 1) if common % width == 0)
    # Kernels read whole units of the pattern, so a shorter one is written out to a multiple.
    cycle = math.lcm(plan.pattern_period, unit)
    if cycle != plan.pattern_period and any(axis.fill_stride for axis in plan.axes):
        unit, cycle = 1, plan.pattern_period
    packed = plan_bytes(plan, plan.axes, plan.item, plan.nbytes, cycle // plan.pattern_period)
    defines = f"-DUNIT={unit} -DUnit={_UNIT_TYPES[unit]}"
    return _Launch(
        packed, Kernel(("fold.cl", "pad_words.cl"), "pad", defines), -(-plan.nbytes // 16)
    )


def _run_launch(plan: Plan) -> _Launch:
    axes, item = plan.split_items(WIDEST_ITEM, plan.pattern_period)
    packed = plan_bytes(plan, axes, item, plan.nbytes)
    lengths = [axis.length for axis in axes]
    fitting = (n for n in range(1, len(axes)) if item * math.prod(lengths[n:]) <= _LARGEST_STAMP)
    outer = next(fitting, 0)
    is_plain = all(axis.size and not axis.fill_stride for axis in axes)
    if not (outer and is_plain and item * lengths[-1] <= LONGEST_STAMPED_ROW):
        share = max(SHARE // item, 1)
        return _Launch(packed, _RUNS, -(-plan.nbytes // (share * item)), (share,))
    items = math.prod(lengths[outer:])
    share = max(SHARE // (items * item), 1)
    group = max(16 // max(items * item, axes[outer - 1].stride), 1)
    source_end = plan.offset + item + sum((axis.size - 1) * axis.stride for axis in axes)
    shares = -(-plan.nbytes // (share * items * item))
    return _Launch(packed, _STAMPS, shares, (share, outer, items, group, source_end))
