"""Choosing the launches of a pad."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from padengine import BackendError
from padengine.backend import Call
from padengine_shaders.blocks import Block, Fills, call_blocks, fills_in_use, narrowed
from padengine_shaders.launches import Launch, Limits
from padengine_shaders.regions import regions_launch
from padengine_shaders.rows import GROUP, LONGEST_PATTERN, rows_launch
from padengine_shaders.stack import has_dense_slots, stack_launches


@dataclass(frozen=True, slots=True)
class PadPlanner:
    """Turns a `Call` into launches. `is_in_place` says that source and target are one buffer."""

    limits: Limits
    is_in_place: bool = False

    def __call__(self, call: Call) -> list[Launch]:
        fills: Fills = [(before.data, after.data) for before, after in call.fills]
        if not any(data.strip(b"\0") for pair in fills or () for data in pair):
            fills = None
        # Only `stack` converts, and only it reads a source backwards.
        needs_stack = call.conversion or (call.views and (call.views.strides < 0).any())
        if (needs_stack or call.is_stack) and has_dense_slots(call):
            return [*stack_launches(call, fills, self.limits)]
        if needs_stack:
            raise BackendError("Pad: a GPU converts or reverses cells only into dense slots")
        launches = []
        for whole in call_blocks(call, bool(fills)):
            for block in self._cut(narrowed(whole), fills):
                is_last = call.may_spill and block.target_bytes.stop == call.nbytes
                launches += self._launches(block, fills, is_last)
        return launches

    def _excess(self, block: Block, fills: Fills) -> list[int] | None:
        """`None` if the block fits a launch.

        Otherwise its target, source or fill is too large: return the bytes that each axis adds.
        """
        axes, limits = block.axes, self.limits
        # In place, source and target share a binding, or else must not overlap. If each is at most
        # half a binding, one of the two holds.
        most = limits.binding // 2 if self.is_in_place else limits.binding
        if len(limits.around(block.target_bytes)) > max(most, limits.alignment):
            return [(axis.length - 1) * axis.target_stride for axis in axes]
        if len(limits.around(block.source_bytes)) > max(most, limits.alignment):
            return [(axis.size - 1) * axis.stride * (axis.length > 1) for axis in axes]
        if fills and _table_bytes(block) > limits.table:
            return [(axis.length - 1) * axis.fill_stride for axis in axes]
        return None

    def _cut(self, block: Block, fills: Fills) -> Iterator[Block]:
        """Halve the block until each part fits a launch."""
        excess = self._excess(block, fills)
        if excess is None:
            yield block
            return
        if not max(excess):
            raise BackendError(
                f"bindings of {self.limits.binding} bytes are too small for this pad"
            )
        for half in block.halves(excess.index(max(excess))):
            yield from self._cut(half, fills)

    def _launches(self, block: Block, fills: Fills, may_spill: bool) -> list[Launch]:
        """The launches that write `block`: one of `rows` if it can, or else one of `regions`.

        After `rows`, `regions` writes the unaligned ends, and any fills that have no `_pattern`.
        """
        nbytes, pattern, rows = len(block.target_bytes), _pattern(block, fills), None
        if block.is_dense and not self.is_in_place:
            rows = rows_launch(block, pattern or bytes(1), self.limits, may_spill)
        if not rows:
            return [regions_launch(block, fills, self.limits, self.is_in_place)]
        lead = -block.target % GROUP
        ends = range(lead), range(nbytes if may_spill else nbytes - (nbytes - lead) % GROUP, nbytes)
        rest = [regions_launch(block, fills, self.limits, only=end) for end in ends if end]
        for place, axis in enumerate(() if pattern else block.axes):
            parts = [block.part(place, border.outputs) for border in axis.borders if border.is_fill]
            rest += [regions_launch(part, fills, self.limits) for part in parts]
        return [rows, *rest]


def _table_bytes(block: Block) -> int:
    sides = sum(not axis.is_plain for axis in block.axes) * 2
    return 4 + sides * (len(block.fill_bytes) + 3)


def _pattern(block: Block, fills: Fills) -> bytes | None:
    """One period of the block's fill, or `None` if that is long or there are several fills."""
    used = set(fills_in_use(block, fills).values())
    if not (fills and used):
        return bytes(1)
    first = next((at for at, axis in enumerate(block.axes) if axis.fill_stride), -1)
    shape, strides = zip(*((a.length, a.fill_stride) for a in block.axes[first:]), strict=True)
    if len(used) > 1 or math.lcm(math.prod(shape), GROUP) > LONGEST_PATTERN:
        return None
    return np.ndarray(shape, np.uint8, used.pop(), 0, strides).tobytes()
