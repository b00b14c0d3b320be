"""A pad made of torch's own ops: for other devices, and for programs that leave Python.

`by_slices` is for shapes that are known. It keeps to what TorchScript compiles, and its backward
has no atomics. `_by_indices` holds for any shape that a traced program may later meet.
"""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from padengine._call.modes import MODE_TABLE, ModeRow
from padengine.torch import _conventions as conventions
from padengine.torch import _routes as routes
from padengine.torch._conventions import Listed
from padengine.torch._operators import checked_call
from padengine.torch._routes import is_certain

_native_pad = torch._C._nn.pad  # `functional.pad` may have been pointed at ours.
_SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class Side(NamedTuple):
    """One side of a dim. Its fill is `cells`, which broadcast, or failing those `number`."""

    width: int
    mode: str
    number: float
    cells: Tensor | None
    # The defaults let older pickled modules load. Their sides are listed anew before any use.
    row: ModeRow = MODE_TABLE["constant"]  # TorchScript cannot look it up in the table.
    is_for_all: bool = False  # whether every side was given this one mode and fill


def sides_of(pad: Sequence[int], mode: str, values: list[Any], shape: list[int]) -> list[Side]:
    """A side for each width, from listed sides."""
    names = [name or "constant" for name in conventions.side_names(mode, len(pad))]
    fills = conventions.side_fills(values if shape or values else [0], math.prod(shape), len(pad))
    sides, is_for_all = [], "," not in mode and len(values) <= 1
    for width, name, fill in zip(pad, names, fills, strict=True):
        row = MODE_TABLE[conventions.ENGINE_NAMES[name]]
        if shape or isinstance(fill[0], complex) or (type(fill[0]) is int and abs(fill[0]) > 2**53):
            cells = torch.tensor(fill, dtype=_widest(fill), device="cpu").reshape(shape)
            sides.append(Side(width, name, 0.0, cells, row, is_for_all))
        else:
            sides.append(Side(width, name, 1.0 * fill[0], None, row, is_for_all))
    return sides


def _widest(numbers: Sequence[Any]) -> torch.dtype:
    if all(isinstance(number, int) for number in numbers):
        return torch.int64 if max(numbers, default=0) < 2**63 else torch.uint64
    return torch.complex128 if any(isinstance(n, complex) for n in numbers) else torch.float64


def _torch_has(x: Tensor, sides: list[Side]) -> bool:
    """Whether `functional.pad` has the mode and fill of these sides, for this rank and dtype."""
    if len(sides) == 0 or not sides[0].is_for_all or sides[0].cells is not None:
        return False
    mode, dims = sides[0].mode, len(sides) // 2
    if mode not in ["reflect", "replicate", "circular"]:
        return mode == "constant"
    has_dtype = x.dtype != torch.bool and not _moves_as_bits(x)
    return has_dtype and dims <= 3 and dims < x.dim() <= dims + 2


def torch_takes(x: Tensor, sides: list[Side]) -> bool:
    """Whether `functional.pad` takes these sides and widths, and gives the engine's values."""
    if not _torch_has(x, sides):
        return False
    mode = sides[0].mode
    for place in range(0, len(sides), 2):
        size, before, after = x.size(-1 - place // 2), sides[place].width, sides[place + 1].width
        left, widest = size + min(before, 0) + min(after, 0), max(before, after)
        if (mode == "reflect" and widest >= size) or (mode == "circular" and widest > left):
            return False
        if (size + before + after if mode == "constant" else left) <= 0:
            return False
    return mode == "constant" or x.numel() > 0


def _moves_as_bits(x: Tensor) -> bool:
    """Whether torch has so few ops for the dtype of `x` that its cells must move as integers."""
    is_float8 = x.is_floating_point() and x.element_size() == 1
    return is_float8 or x.dtype in [torch.uint16, torch.uint32, torch.uint64]


def _by_torch(x: Tensor, sides: list[Side]) -> Tensor:
    return _native_pad(x, [side.width for side in sides], sides[0].mode, sides[0].number)


def _fill(like: Tensor, side: Side) -> Tensor:
    """The fill, in the dtype of `like`. It is cast before it moves: a device may lack float64."""
    cells = side.cells
    return like.new_full([], side.number) if cells is None else cells.to(like.dtype).to(like.device)


def pad_with_own_ops(x: Tensor, pad: Sequence[int], listed: Listed) -> Tensor:
    """What the operator gives, on the device and stream of `x`."""
    if routes.is_tracing():
        # It warns of each constant and each test of a size, and these hold for any input.
        with warnings.catch_warnings(action="ignore", category=torch.jit.TracerWarning):  # type: ignore[attr-defined, call-overload]
            return _for_saving(x, sides_of(pad, *listed))
    if not torch.compiler.is_compiling() and all(type(n) is int for n in (*x.shape, *pad)):
        # For the same errors as on the CPU. A fake or functional fill cannot be read.
        is_readable = type(x) is Tensor and not routes.is_functional()
        call = checked_call(x, pad, *(listed if is_readable else listed[:1]))
        if not call.nbytes:
            return _empty_result(x, call.shape)
    sides = sides_of(pad, *listed)
    if routes.is_saving():
        return _for_saving(x, sides)
    if _moves_as_bits(x):
        host, signed = torch.empty(0, dtype=x.dtype, device="cpu"), _SIGNED[x.element_size()]
        sides = [side._replace(cells=_fill(host, side).view(signed)) for side in sides]
        return _laid_out_as(x, by_slices(x.view(signed), sides).view(x.dtype))
    # For `reflect`, torch's backward has atomics, and refuses to run if it must be deterministic.
    needs_slices = x.requires_grad and torch.are_deterministic_algorithms_enabled()
    if not needs_slices and torch_takes(x, sides):
        return routes.by_original(x, pad, listed[0], *listed[1])  # type: ignore[no-any-return]
    return _laid_out_as(x, by_slices(x, sides))


def _empty_result(x: Tensor, shape: Sequence[int]) -> Tensor:
    """It is cut from `x`, so that a gradient passes. torch 2.6 cannot pad to a length of 0."""
    return _laid_out_as(x, x.unsqueeze(0)[:0].reshape(shape).clone())


def _laid_out_as(x: Tensor, y: Tensor) -> Tensor:
    layout = torch.contiguous_format
    if x.ndim > 3 and conventions.result_order(x.shape, x.stride())[-1] == 1:
        layout = torch.channels_last if x.ndim == 4 else torch.channels_last_3d
    return y if y.is_contiguous(memory_format=layout) else y.clone(memory_format=layout)


def _for_saving(x: Tensor, sides: list[Side]) -> Tensor:
    shape = conventions.resized(x.shape, [side.width for side in sides], 1)
    if any(is_certain(length == 0) for length in shape):
        return _empty_result(x, shape)
    if _torch_has(x, sides) and (sides[0].mode == "constant" or _is_narrow(x, sides)):
        return _by_torch(x, sides)
    return _by_indices(x, sides)


def _is_narrow(x: Tensor, sides: list[Side]) -> bool:
    """Whether to save one `pad` node, although its mode limits the widths."""
    if routes.is_tracing() or routes.is_called_from("torch.onnx."):
        are_plain = all(type(side.width) is int and side.width >= 0 for side in sides)
        return are_plain and bool(torch_takes(x, sides))
    # `torch.export` would keep any test of a symbol as a limit on the program's inputs.
    return all(
        is_certain(side.width >= 0) and is_certain(side.width < x.size(-1 - place // 2))
        for place, side in enumerate(sides)
    )


def by_slices(x: Tensor, sides: list[Side]) -> Tensor:
    """The pad, as a new tensor."""
    # On a GPU, torch sums the gradient of `reflect` and `replicate` with atomics.
    is_tracked = x.requires_grad and torch.is_grad_enabled()
    if torch_takes(x, sides) and not (is_tracked and sides[0].mode in ["reflect", "replicate"]):
        return _by_torch(x, sides)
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
    # Splitting off the ends makes the backward one pass, where each `narrow` would take its own.
    depth = max(before.width, after.width) + 1
    pieces = list(x.split([depth, size - 2 * depth, depth], dim)) if 0 < 2 * depth < size else [x]
    borders = _border(pieces, size, dim, before, True), _border(pieces, size, dim, after, False)
    padded = torch.cat(borders[0] + pieces + borders[1], dim)
    return padded if padded.size(dim) == length else padded.narrow(dim, first, length).clone()


def _border(pieces: list[Tensor], size: int, dim: int, side: Side, is_before: bool) -> list[Tensor]:
    """The parts of one side's border, by the mode's `Rule`. `pieces` make up a dim of `size`."""
    width, row, shape = side.width, side.row, list(pieces[0].shape)
    if width <= 0:
        return []
    shape[dim] = width
    if side.mode == "constant":
        return [_fill(pieces[0], side).expand(shape)]
    if row.period_scale == 0 or size == 1:
        return [_cells(pieces, size, dim, 0 if is_before else size - 1, 1).expand(shape)]
    period = row.period_scale * size + row.period_shift
    mirror = row.mirror_scale * size + row.mirror_shift
    # Going outwards, a border has the mirrored part of a period first, and then the dim as it is.
    mirrored = min(width, period - size)
    upright = min(width - mirrored, size)
    first = mirror + 1 - (period if is_before else size + mirrored)
    parts = [_cells(pieces, size, dim, first, mirrored).flip(dim)] if mirrored > 0 else []
    if upright > 0:
        cells = _cells(pieces, size, dim, size - upright if is_before else 0, upright)
        parts.insert(0 if is_before else len(parts), cells)
    if width <= period:
        return parts
    turns = [(width - 1) // period + 1 if own == dim else 1 for own in range(len(shape))]
    cells = torch.cat(parts, dim).repeat(turns)
    return [cells.narrow(dim, cells.size(dim) - width if is_before else 0, width)]


def _cells(pieces: list[Tensor], size: int, dim: int, first: int, count: int) -> Tensor:
    """`count` cells of the dim from `first` on. They lie in its first piece or in its last."""
    if first + count <= pieces[0].size(dim):
        return pieces[0].narrow(dim, first, count)
    return pieces[-1].narrow(dim, first - size, count)


def _by_indices(x: Tensor, sides: Sequence[Side]) -> Tensor:
    """The pad, with no choice that hangs on a size or a width: either may be a symbol."""
    given, padded = x, []
    for place in range(len(sides) - 2, -1, -2):
        widths = [side.width for side in sides[place : place + 2]]
        if not all(is_certain(width <= 0) for width in widths):
            padded.append(place)
        elif not all(is_certain(width == 0) for width in widths):
            x = _native_pad(x, [0] * place + widths)
    for place in padded:
        x = _gather_dim(x, x.dim() - 1 - place // 2, sides[place], sides[place + 1])
    return x.clone() if x is given else x


def _gather_dim(x: Tensor, dim: int, before: Side, after: Side) -> Tensor:
    size = x.size(dim)
    at = torch.arange(size + before.width + after.width, device=x.device) - before.width
    if before.mode == after.mode == "constant":
        y = _native_pad(x, [0, 0] * (x.dim() - 1 - dim) + [before.width, after.width])
    else:
        cells = _fold(at, before.mode, size, before, after)
        if before.mode != after.mode:
            cells = cells.where(at < 0, _fold(at, after.mode, size, before, after))
        y = x.index_select(dim, cells)
    for side, is_outside in ((before, at < 0), (after, at >= size)):
        if side.mode == "constant" and not is_certain(side.width <= 0):
            y = torch.where(is_outside.reshape(-1, *[1] * (x.dim() - 1 - dim)), _fill(x, side), y)
    return y


def _fold(at: Tensor, mode: str, length: int, before: Side, after: Side) -> Tensor:
    """The cell that each position reads in `mode`, on a dim of `length` with these two sides."""
    row, zeros = MODE_TABLE[conventions.ENGINE_NAMES[mode]], torch.zeros_like(at)
    size = zeros + length
    if mode == "circular":  # It repeats the cells that a crop leaves.
        low, high = (zeros - before.width).clamp(min=0), size + (zeros + after.width).clamp(max=0)
        return low + (at - low) % (high - low).clamp(min=1)
    if not row.period_scale:
        return torch.minimum(at.clamp(min=0), size - 1)
    phase = at % (row.period_scale * size + row.period_shift).clamp(min=1)
    return torch.where(phase < size, phase, row.mirror_scale * size + row.mirror_shift - phase)
