"""A pad made of torch's own ops: for other devices, and for programs that leave Python.

`by_slices` is for shapes that are known. It keeps to what TorchScript compiles, and its backward
has no atomics. `by_indices` holds for any shape that a traced program may later meet.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from padengine._call.modes import ModeRow
from padengine.torch._tracers import is_certain

_native_pad = torch._C._nn.pad  # `functional.pad` may have been pointed at ours.


class Side(NamedTuple):
    """One side of a dim. Its fill is `cells`, which broadcast, or failing those `number`.

    `row` is the mode's row of the table, which TorchScript cannot look up. Its default is for
    pickled modules, whose sides are listed anew before they are used.
    """

    width: int
    mode: str
    number: float
    cells: Tensor | None
    row: ModeRow = ModeRow(0, 0, 0, -1)


class Ends(NamedTuple):
    """The first and the last cells of a dim of `size` cells. Each may be the whole of it."""

    head: Tensor
    tail: Tensor
    size: int


def torch_has(x: Tensor, sides: list[Side]) -> bool:
    """Whether `functional.pad` takes these sides, at least if the widths are narrow."""
    first = sides[0]
    for side in sides:
        is_unlike = side.mode != first.mode or side.number != first.number
        if is_unlike or side.cells is not None:
            return False
    if first.mode == "constant":
        return True
    if first.mode not in ["reflect", "replicate", "circular"]:
        return False
    dims = len(sides) // 2
    return dims <= 3 and dims < x.dim() <= dims + 2 and x.dtype != torch.bool


def by_torch(x: Tensor, sides: list[Side]) -> Tensor:
    """The pad, if `torch_has` it."""
    widths, first = [side.width for side in sides], sides[0]
    if first.mode == "constant":
        return _native_pad(x, widths, "constant", first.number)
    return _native_pad(x, widths, first.mode)


def is_narrow(x: Tensor, sides: list[Side]) -> bool:
    """Whether torch's own pad takes these widths: no reflect or circular border is too wide for its
    dim, and nothing is cropped or empty.
    """
    for place, side in enumerate(sides):
        widest = x.size(-1 - place // 2) - (1 if side.mode == "reflect" else 0)
        if side.width < 0 or (side.width > widest and side.mode in ["reflect", "circular"]):
            return False
    return x.numel() > 0


def by_slices(x: Tensor, sides: list[Side]) -> Tensor:
    """The pad, as a new tensor."""
    if len(sides) == 0:
        return x.clone()
    # On a GPU, torch sums the gradient of these two modes with atomics.
    is_summed = (
        x.requires_grad and torch.is_grad_enabled() and sides[0].mode in ["reflect", "replicate"]
    )
    if torch_has(x, sides) and is_narrow(x, sides) and not is_summed:
        return by_torch(x, sides)
    given = x
    for is_padded in [False, True]:  # Crops come first: a colour has the length that they leave.
        for place in range(len(sides) - 2, -1, -2):
            before, after = sides[place], sides[place + 1]
            is_changed = before.width != 0 or after.width != 0
            if is_changed and (max(before.width, after.width) > 0) == is_padded:
                x = _pad_dim(x, x.dim() - 1 - place // 2, before, after)
    return x.clone() if x is given else x


def _pad_dim(x: Tensor, dim: int, before: Side, after: Side) -> Tensor:
    size, first = x.size(dim), max(-before.width, 0)
    length = size + before.width + after.width
    crops_first = (after.mode if before.width < 0 else before.mode) in ["constant", "circular"]
    if crops_first and min(before.width, after.width) < 0:
        size -= first + max(-after.width, 0)
        x, first = x.narrow(dim, first, size), 0
    ends, middle = Ends(x, x, size), [x]
    # Splitting off the ends makes the backward one pass, where each `narrow` would take its own.
    depth = max(before.width, after.width) + 1
    if 0 < 2 * depth < size:
        middle = list(x.split([depth, size - 2 * depth, depth], dim))
        ends = Ends(middle[0], middle[2], size)
    parts = _border(ends, dim, before, True) + middle + _border(ends, dim, after, False)
    padded = torch.cat(parts, dim)
    return padded if padded.size(dim) == length else padded.narrow(dim, first, length).clone()


def _border(ends: Ends, dim: int, side: Side, is_before: bool) -> list[Tensor]:
    """The border on one side, or nothing. It follows the mode's `Rule`."""
    width, size, shape = side.width, ends.size, list(ends.head.shape)
    if width <= 0:
        return []
    shape[dim] = width
    if side.mode == "constant":
        cells = side.cells
        if cells is None:
            return [ends.head.new_full(shape, side.number)]
        return [cells.to(ends.head.device, ends.head.dtype).expand(shape)]
    if side.row.period_scale == 0 or size == 1:
        return [_cells(ends, dim, 0 if is_before else size - 1, 1).expand(shape)]
    period = side.row.period_scale * size + side.row.period_shift
    mirror = side.row.mirror_scale * size + side.row.mirror_shift
    # Going outwards, a border has the mirrored part of a period first, and then the dim as it is.
    mirrored = min(width, period - size)
    upright = min(width - mirrored, size)
    parts: list[Tensor] = []
    if mirrored > 0:
        first = mirror + 1 - (period if is_before else size + mirrored)
        parts.append(_cells(ends, dim, first, mirrored).flip(dim))
    if upright > 0:
        parts.insert(
            0 if is_before else 1, _cells(ends, dim, size - upright if is_before else 0, upright)
        )
    cells = parts[0] if len(parts) == 1 else torch.cat(parts, dim)
    if period < width:
        turns = [1] * len(shape)
        turns[dim] = (width - 1) // period + 1
        cells = cells.repeat(turns)
    return [cells.narrow(dim, cells.size(dim) - width if is_before else 0, width)]


def _cells(ends: Ends, dim: int, first: int, count: int) -> Tensor:
    if first + count <= ends.head.size(dim):
        return ends.head.narrow(dim, first, count)
    return ends.tail.narrow(dim, first - ends.size + ends.tail.size(dim), count)


def by_indices(x: Tensor, sides: Sequence[Side]) -> Tensor:
    """The pad, with no choice that hangs on a size or a width: either may be a symbol."""
    padded = []
    for place in range(len(sides) - 2, -1, -2):
        before, after = sides[place : place + 2]
        if not (is_certain(before.width <= 0) and is_certain(after.width <= 0)):
            padded.append(place)
        elif not (is_certain(before.width == 0) and is_certain(after.width == 0)):
            x = _native_pad(x, [0] * place + [before.width, after.width])
    for place in padded:
        x = _gather_dim(x, x.dim() - 1 - place // 2, sides[place], sides[place + 1])
    return x


def _gather_dim(x: Tensor, dim: int, before: Side, after: Side) -> Tensor:
    size = x.size(dim)
    at = torch.arange(size + before.width + after.width, device=x.device) - before.width
    if before.mode == after.mode == "constant":
        y = _native_pad(x, [0, 0] * (x.dim() - 1 - dim) + [before.width, after.width])
    else:
        zeros = torch.zeros_like(at)
        low, high = (
            (zeros - before.width).clamp(min=0),
            zeros + size + (zeros + after.width).clamp(max=0),
        )
        cells = [_fold(at, side, zeros + size, low, high) for side in (before, after)]
        y = x.index_select(
            dim, cells[0] if before.mode == after.mode else cells[0].where(at < 0, cells[1])
        )
    for side, is_outside in ((before, at < 0), (after, at >= size)):
        if side.mode == "constant" and not is_certain(side.width <= 0):
            fill: Any = x.new_full((), side.number) if side.cells is None else side.cells.to(x)
            y = torch.where(is_outside.reshape(-1, *[1] * (x.dim() - 1 - dim)), fill, y)
    return y


def _fold(at: Tensor, side: Side, size: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The cell that each position reads. A crop leaves cells `low` to `high` for `circular`."""
    row = side.row
    if side.mode == "circular":
        return low + (at - low) % (high - low).clamp(min=1)
    if not row.period_scale:
        return torch.minimum(at.clamp(min=0), size - 1)
    phase = at % (row.period_scale * size + row.period_shift).clamp(min=1)
    return torch.where(phase < size, phase, row.mirror_scale * size + row.mirror_shift - phase)
