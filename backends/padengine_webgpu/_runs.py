"""The pad for software devices, whose invocations want long spans: see pad_runs.wgsl."""

import math
import struct
from typing import NamedTuple

from padengine.backend import MODES, period
from padengine_shaders.blocks import Axis, Block, merged, plain_axis
from padengine_shaders.declarations import Records
from padengine_shaders.launches import Launch, Limits
from padengine_shaders.records import Divisor, divisor
from padengine_shaders.rows import GROUP, rows_launch
from padengine_webgpu._dispatcher import Shader

_RANK = 4
# Bytes per invocation. A power of two would map a vector's lanes to one cache set.
_USUAL_SPAN, _LONGEST_SPAN = 1600, 8000


class RunAxis(NamedTuple):
    """Output i sits at position i + skip - before. At most one of the two is not zero."""

    length: Divisor
    period: Divisor
    size: int
    before: int
    skip: int
    stride: int


class Fill(NamedTuple):
    """The fill of any 16-byte group."""

    x: int
    y: int
    z: int
    w: int


class Runs(NamedTuple):
    """Word `i` holds bytes `lead + 4 * i` on of the block. An invocation writes `span` words."""

    columns: RunAxis
    rows: RunAxis
    planes: RunAxis
    batches: RunAxis
    row: Divisor
    item: Divisor
    fill: Fill
    mode: int
    source: int
    first_word: int
    lead: int
    words: int
    nbytes: int
    span: int


SHADERS = {
    name: Shader(
        ("pad_runs.wgsl",),
        Records(Runs, (), (RunAxis, Fill)),
        "pad_runs",
        (False, True),
        f"const ALIGNED = {is_aligned};",
    )
    for name, is_aligned in (("aligned runs", "true"), ("runs", "false"))
}


def runs_launch(block: Block, pattern: bytes, limits: Limits, may_spill: bool) -> Launch | None:
    """`rows_launch`, but in runs if the block has one mode, few axes and a short fill."""
    item, *axes = merged([axis._replace(fill_stride=0) for axis in block.axes])[::-1]
    modes = {mode for axis in axes if not axis.is_plain for mode in axis.modes} or {"edge"}
    nbytes, lead = len(block.target_bytes), -block.target % GROUP
    words = -(-(nbytes - lead) // 4) if may_spill else (nbytes - lead) // GROUP * 4
    if (
        len(modes) > 1
        or len(axes) > _RANK
        or GROUP % len(pattern)
        or words < 1
        or not block.source_bytes
    ):
        return rows_launch(block, pattern, limits, may_spill)
    mode, axes = modes.pop(), axes + [plain_axis(1, 0, 0)] * (_RANK - len(axes))
    row = axes[0].length * item.length
    # Whole rows keep a vector's lanes in step.
    span = min(max(_USUAL_SPAN // math.lcm(row, 4), 1) * math.lcm(row, 4), _LONGEST_SPAN) // 4
    source, target = limits.around(block.source_bytes), limits.around(block.target_bytes)
    header = Runs(
        columns=_record(axes[0], mode),
        rows=_record(axes[1], mode),
        planes=_record(axes[2], mode),
        batches=_record(axes[3], mode),
        row=divisor(row),
        item=divisor(item.length),
        fill=Fill(*struct.unpack_from("<4I", pattern * 2 * GROUP, lead)),
        mode=MODES.index(mode),
        source=block.source - source.start,
        first_word=(block.target + lead - target.start) // 4,
        lead=lead,
        words=words,
        nbytes=nbytes,
        span=span,
    )
    is_aligned = math.gcd(item.length, block.source, lead, *(axis.stride for axis in axes)) % 4 == 0
    kernel = "aligned runs" if is_aligned else "runs"
    return Launch(kernel, -(-words // span), header, (source, target))


def _record(axis: Axis, mode: str) -> RunAxis:
    return RunAxis(
        length=divisor(axis.length),
        period=divisor(max(period(axis.size, mode), 1)),
        size=axis.size,
        before=max(-axis.start, 0),
        skip=max(axis.start, 0),
        stride=axis.stride % 2**32,
    )
