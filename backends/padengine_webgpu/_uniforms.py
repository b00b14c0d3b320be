"""The uniforms, whose WGSL declarations and bytes both come from these records."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from padengine import BackendError, backend
from padengine_shaders.records import constants, declared, packed

_MODES = ("constant", "reflect", "symmetric", "edge", "wrap")  # those that fold.wgsl implements
_MOST_AXES = 64


class Divisor(NamedTuple):
    """Divides a number below 2^31 by a multiplication and a shift."""

    value: int
    factor: int = 0
    shift: int = 0


class Axis(NamedTuple):
    """Output i sits at position i + skip - before. At most one of the two is not zero."""

    length: Divisor
    period: Divisor
    size: int
    before: int
    skip: int
    stride: int
    fill_stride: int


class Pass(NamedTuple):
    """The parts of their buffers that the output and the input bindings show."""

    begin: int
    extent: int
    input_begin: int
    input_extent: int
    continues: int  # whether an earlier pass wrote this output
    reads_fill: int  # whether the input is the fill table


class Fill(NamedTuple):
    """The fill of any 16-byte group."""

    x: int
    y: int
    z: int
    w: int


class Plan(NamedTuple):
    """What all the passes share."""

    row: Divisor
    item: Divisor
    fill_period: Divisor
    fill: Fill
    offset: int
    rank: int
    mode: int
    span: int  # words per invocation


class Extent(NamedTuple):
    """An elementwise kernel's invocations, and the bytes of an element."""

    invocations: int
    itemsize: int


EXTENT_DECLARATION = declared("wgsl", "u32", Extent)
PLAN_DECLARATIONS = (
    constants("wgsl", backend.MODES, _MODES)
    + declared("wgsl", "u32", Divisor, Axis, Pass, Fill, Plan)
    + f"struct Uniforms {{ part: Pass, plan: Plan, axes: array<Axis, {_MOST_AXES}> }}\n"
)


def words(*records: tuple[object, ...]) -> bytes:
    """The bytes of `records`."""
    return packed("u32", *records)


def pass_words(
    output: range, source: range, continues: bool = False, reads_fill: bool = False
) -> bytes:
    """The start of the uniforms, which changes from pass to pass."""
    return words(Pass(output.start, len(output), source.start, len(source), continues, reads_fill))


def plan_words(
    axes: Sequence[backend.Axis],
    mode: str,
    offset: int,
    item: int = 1,
    fill_period: int = 1,
    fill: bytes = bytes(16),
    span: int = 1,
) -> bytes:
    """What follows `pass_words`: the plan, and its axes from the innermost outwards."""
    if mode not in _MODES:
        raise BackendError(f"backend 'webgpu' has no mode {mode!r}")
    plan = Plan(
        row=_divisor(axes[-1].length * item),
        item=_divisor(item),
        fill_period=_divisor(fill_period),
        fill=Fill(*struct.unpack("<4I", fill)),
        offset=offset,
        rank=len(axes),
        mode=backend.MODES.index(mode),
        span=span,
    )
    return words(plan, *(_axis(axis, mode) for axis in reversed(axes)))


def _axis(axis: backend.Axis, mode: str) -> Axis:
    return Axis(
        length=_divisor(axis.length),
        period=_divisor(max(backend.period(axis.size, mode), 1)),
        size=axis.size,
        before=max(-axis.start, 0),
        skip=max(axis.start, 0),
        stride=axis.stride,
        fill_stride=axis.fill_stride,
    )


def _divisor(value: int) -> Divisor:
    if value >= 2**31:  # larger than any number that it will divide
        return Divisor(value)
    shift = (value - 1).bit_length()
    return Divisor(value, -(-(2 ** (31 + shift)) // value), shift)


UNIFORM_BYTES = len(
    pass_words(range(0), range(0)) + plan_words([backend.Axis(1, 1, 0, 0)] * _MOST_AXES, "edge", 0)
)
