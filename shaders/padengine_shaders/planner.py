"""Choosing the launches of a pad."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from padengine import BackendError
from padengine.backend import Call
from padengine_shaders import cursor
from padengine_shaders.blocks import Block, call_blocks, cut, narrowed
from padengine_shaders.launches import GROUP, LARGEST_BINDING, Launch, Limits
from padengine_shaders.rows import LONGEST_PATTERN, rows_launch


@dataclass(frozen=True, slots=True)
class PadPlanner:
    """Turns a `Call` into launches. `is_in_place` says that source and target are one buffer."""

    limits: Limits
    is_in_place: bool = False

    def __call__(self, call: Call) -> list[Launch]:
        if slots := cursor.dense_slots(call):
            return [*self._of_slots(call, slots)]
        return [launch for block in call_blocks(call) for launch in self._of_block(call, block)]

    def _of_slots(self, call: Call, slots: cursor.Slots) -> Iterator[Launch]:
        """One launch of `stack` for all the slots if they fit, and else launches for each half."""
        block, count = cursor.shared_block(call, slots), len(slots.sources)
        if launch := cursor.slots_launch(block, slots, self.limits):
            yield launch
        elif count == 1:
            yield from self._of_block(call, block)
        else:
            for half in (slice(0, count // 2), slice(count // 2, count)):
                yield from self._of_slots(call, cursor.Slots(*(field[half] for field in slots)))

    def _of_block(self, call: Call, whole: Block) -> Iterator[Launch]:
        for block in cut(narrowed(whole), self._axis_to_cut):
            if self.is_in_place or not block.is_dense:
                yield cursor.regions_launch(block, self.limits, self.is_in_place)
            elif block.conversion or any(axis.stride < 0 for axis in block.axes):
                yield cursor.stack_launch(block, self.limits)
            else:
                is_last = block.target_bytes.stop == call.nbytes
                yield from self._of_copy(block, call.may_spill and is_last)

    def _of_copy(self, block: Block, may_spill: bool) -> list[Launch]:
        """The launches that copy a dense block: one of `rows` if it can, or else one of `regions`.

        After `rows`, `regions` writes the unaligned ends, and any fills that have no `_pattern`.
        """
        nbytes, pattern = len(block.target_bytes), _pattern(block)
        if not (rows := rows_launch(block, pattern or bytes(1), self.limits, may_spill)):
            return [cursor.regions_launch(block, self.limits)]
        lead = -block.target % GROUP
        ends = range(lead), range(lead + GROUP * rows.work_items, nbytes)
        rest = [cursor.regions_launch(block, self.limits, only=end) for end in ends if end]
        for place, axis in enumerate(() if pattern else block.axes):
            parts = [block.part(place, border.outputs) for border in axis.borders if border.is_fill]
            rest += [cursor.regions_launch(part, self.limits) for part in parts]
        return [rows, *rest]

    def _axis_to_cut(self, block: Block) -> int | None:
        """The axis that adds most to a target, source or table that is too large for a launch."""
        axes, limits = block.axes, self.limits
        # In place, source and target share a binding, or else must not overlap. If each is at most
        # half a binding, one of the two holds.
        most = max(limits.binding // 2 if self.is_in_place else limits.binding, limits.alignment)
        if len(limits.around(block.target_bytes)) > most:
            shares = [(axis.length - 1) * axis.target_stride for axis in axes]
        elif len(limits.around(block.source_bytes)) > most:
            shares = [(axis.size - 1) * abs(axis.stride) * (axis.length > 1) for axis in axes]
        elif max(axis.size for axis in axes) > LARGEST_BINDING:  # A broadcast axis takes no bytes.
            shares = [axis.size for axis in axes]
        elif cursor.table_bytes(block) > limits.table:
            shares = [(axis.length - 1) * axis.fill_stride for axis in axes]
        else:
            return None
        if not max(shares):
            raise BackendError(f"bindings of {limits.binding} bytes are too small for this pad")
        return shares.index(max(shares))


def _pattern(block: Block) -> bytes | None:
    """One period of the block's fill, or `None` if that is long or there are several fills."""
    if not (block.fills and (used := block.fills_in_use)):
        return bytes(1)
    first = next((at for at, axis in enumerate(block.axes) if axis.fill_stride), -1)
    shape, strides = zip(*((a.length, a.fill_stride) for a in block.axes[first:]), strict=True)
    if len(used) > 1 or math.lcm(math.prod(shape), GROUP) > LONGEST_PATTERN:
        return None
    return np.ndarray(shape, np.uint8, used.pop(), 0, strides).tobytes()
