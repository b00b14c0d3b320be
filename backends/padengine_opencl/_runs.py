"""The pad for CPU devices, whose work items want long stretches: see pad_runs.cl."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from padengine import BackendError, backend
from padengine.backend import Axis
from padengine_opencl._queue import Program
from padengine_shaders.blocks import KNOWN_MODES
from padengine_shaders.launches import Launch
from padengine_shaders.records import constants, declared, packed

# In bytes.
SHARE = 256 * 1024
WIDEST_ITEM = 4096
LONGEST_STAMPED_ROW = 256
_LARGEST_STAMP = 512


class Plan(NamedTuple):
    """The axes and the fill pattern follow it."""

    mode: int
    rank: int
    item: int
    offset: int
    period: int
    nbytes: int
    share: int  # a work item's items, or stamps
    # For stamps: the axes outside one, its items, how many a pass writes, and where reading ends.
    outer: int = 0
    items: int = 0
    group: int = 0
    source_end: int = 0


RUNS = Program(
    ("launch.cl", "fold.cl", "pad_runs.cl"),
    constants("cl", backend.MODES, KNOWN_MODES)
    + declared("cl", "long", Axis, Plan)
    + f"#define STAMP_BYTES {_LARGEST_STAMP}\n",
    group=1,
)


def run_launches(plan: backend.Plan) -> list[Launch]:
    """The launch for a plan."""
    if plan.mode not in KNOWN_MODES:
        raise BackendError(f"backend 'opencl' has no mode {plan.mode!r}")
    axes, item = plan.split_items(WIDEST_ITEM, plan.pattern_period)
    header = Plan(
        mode=backend.MODES.index(plan.mode),
        rank=len(axes),
        item=item,
        offset=plan.offset,
        period=plan.pattern_period,
        nbytes=plan.nbytes,
        share=max(SHARE // item, 1),
    )
    stamped = _with_stamps(header, axes)
    header = stamped or header
    shares = -(-plan.nbytes // (header.share * (header.items or 1) * item))
    records = packed("long", header, *axes) + plan.pattern
    return [Launch("pad_stamps" if stamped else "pad", shares, (), (None, None), records)]


def _with_stamps(plan: Plan, axes: Sequence[Axis]) -> Plan | None:
    item, lengths = plan.item, [axis.length for axis in axes]
    fitting = (n for n in range(1, len(axes)) if item * math.prod(lengths[n:]) <= _LARGEST_STAMP)
    outer = next(fitting, 0)
    is_plain = all(axis.size and not axis.fill_stride for axis in axes)
    if not (outer and is_plain and item * lengths[-1] <= LONGEST_STAMPED_ROW):
        return None
    items = math.prod(lengths[outer:])
    return plan._replace(
        share=max(SHARE // (items * item), 1),
        outer=outer,
        items=items,
        group=max(16 // max(items * item, axes[outer - 1].stride), 1),
        source_end=plan.offset + item + sum((axis.size - 1) * axis.stride for axis in axes),
    )
