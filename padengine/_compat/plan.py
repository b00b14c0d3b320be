"""The plan: a call with one mode, one fill and a dense result, as other people's `Pad` takes it."""

from typing import Any

import numpy as np

from padengine._compat.byte_form import Axis, ByteForm, byte_form
from padengine._planning.box import Box, lengths_of
from padengine._planning.call import Call, Target
from padengine._planning.fills import Fill
from padengine._planning.layout import Order, Shape
from padengine._planning.modes import check_mode


class Plan(Call):
    """One pad, in two equivalent forms. Plans are shared: treat them as frozen.

    As the caller sees it: `box`, `mode`, `fill`, `dtype`, and the result's `shape`, `order`,
    `strides` and `nbytes`.

    As bytes: the result is a row-major grid over `axes` (at least one) of items that are `item`
    bytes wide. An item comes from the source at `offset` plus each axis's index times its stride.
    Byte `b` of a filled item is `pattern[sum(i * fill_stride) + b % pattern_period]`.
    This form is worked out on first use.
    """

    mode: str
    fill: Fill

    def __init__(
        self,
        box: Box,
        mode: str,
        fill: Fill,
        dtype: np.dtype[Any],
        source_strides: Shape,
        order: Order,
    ) -> None:
        super().__init__(box, mode, fill, dtype, source_strides, Target(lengths_of(box), order))
        self.mode, self.fill = mode, fill

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The merged axes, outermost first."""
        return self.derived(_as_bytes).axes

    @property
    def item(self) -> int:
        """How many bytes move as one."""
        return self.derived(_as_bytes).item

    @property
    def offset(self) -> int:
        """From the source's first element to the first that the box can read."""
        return self.derived(_as_bytes).offset

    @property
    def pattern(self) -> bytes:
        """The fill, in the result's order."""
        return self.derived(_as_bytes).pattern

    @property
    def pattern_period(self) -> int:
        """After how many bytes of an item the fill repeats."""
        return self.derived(_as_bytes).pattern_period

    def split_items(self, widest: int, unit: int) -> tuple[tuple[Axis, ...], int]:
        """`axes` and `item`, with an item past `widest` turned into a last axis of `unit` bytes."""
        if self.item <= widest:
            return self.axes, self.item
        return (*self.axes, Axis(self.item // unit, self.item // unit, 0, unit)), unit


def _as_bytes(plan: Plan) -> ByteForm:
    check_mode("Plan", plan.mode)
    return byte_form(plan.box, plan.fill, plan.dtype, plan.source_strides, plan.order)


def as_plan(attrs: Any) -> Any:
    """The attrs of the kernel `Pad` or `PadGrad`, with a call as a `Plan`."""
    return attrs.derived(_plan_of) if type(attrs) is Call else attrs


def _plan_of(call: Call) -> Plan:
    mode, fill = call.modes[0][0], call.fills[0][0]
    return Plan(call.box, mode, fill, call.dtype, call.source_strides, call.order)
