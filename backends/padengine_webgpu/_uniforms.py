"""Packing the `Plan` struct of fold.wgsl."""

import struct
from collections.abc import Sequence

from padengine.backend import MODES, Axis, period


def pass_words(
    output: range, source: range, continues: bool = False, reads_fill: bool = False
) -> bytes:
    """The fields that change from pass to pass."""
    return _words(output.start, len(output), source.start, len(source), continues, reads_fill)


def plan_words(
    axes: Sequence[Axis],
    mode: str,
    offset: int,
    item: int = 1,
    fill_period: int = 1,
    fill: bytes = bytes(16),
    span: int = 1,
) -> bytes:
    """The fields that follow `pass_words`."""
    head = _words(offset, len(axes), MODES.index(mode), span, 0, 0)
    head += _divisor(axes[-1].length * item) + _divisor(item) + _divisor(fill_period) + fill
    return head + b"".join(_axis(axis, mode) for axis in reversed(axes))


def _axis(axis: Axis, mode: str) -> bytes:
    before, skip = max(-axis.start, 0), max(axis.start, 0)
    divisors = _divisor(axis.length) + _divisor(max(period(axis.size, mode), 1))
    return divisors + _words(axis.size, before, skip, axis.stride, axis.fill_stride, 0, 0, 0)


def _divisor(value: int) -> bytes:
    if value >= 2**31:  # larger than any number that it will divide
        return _words(value, 0, 0, 0)
    shift = (value - 1).bit_length()
    return _words(value, -(-(2 ** (31 + shift)) // value), shift, 0)


def _words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}I", *values)
