"""When a pad runs as torch's own ops, and in which of their forms."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch.compiler import is_compiling

from padengine._call.modes import MODE_TABLE
from padengine.torch._conventions import (
    ENGINE_NAMES,
    TORCH_MODES,
    resized,
    result_order,
    side_names,
)
from padengine.torch._operators import checked_call
from padengine.torch._original import by_original, is_functional, is_subclass
from padengine.torch._own_ops import Side, by_indices, by_slices, by_torch, is_narrow, torch_has
from padengine.torch._sides import Colours
from padengine.torch._tracers import (
    hides_its_transform,
    is_certain,
    is_exporting_to_onnx,
    is_saving,
    is_tracing,
)

_SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)


def needs_own_ops(x: torch.Tensor) -> bool:
    """Whether the engine cannot reach `x`, or a program is being saved that must run without it."""
    if is_subclass(x) and type(x).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return True
    return not (x.is_cpu or x.is_meta) or is_saving() or hides_its_transform() or is_functional()


def torch_takes(x: torch.Tensor, pad: Sequence[int], mode: str, fill: Any) -> bool:
    """Whether `functional.pad` takes the call, and gives the same values as the engine."""
    if not pad or mode not in TORCH_MODES or isinstance(fill, Colours) or is_saving():
        return False
    if mode == "constant":
        return _fits_a_double(fill) and min(resized(x.shape, pad, 1)) > 0
    if _moves_as_bits(x.dtype) or not torch_has(x, listed_sides(pad, mode, None)):
        return False
    for place in range(0, len(pad), 2):
        size, before, after = x.size(-1 - place // 2), pad[place], pad[place + 1]
        left = size + min(before, 0) + min(after, 0)
        widest = {"reflect": size - 1, "circular": left}.get(mode)
        if left <= 0 or (widest is not None and max(before, after) > widest):
            return False
    return x.numel() > 0


def _moves_as_bits(dtype: torch.dtype) -> bool:
    return dtype in _UNSIGNED or (dtype.is_floating_point and dtype.itemsize == 1)


def listed_sides(pad: Sequence[int], mode: str, fill: Any) -> list[Side]:
    """A side for each width. `fill` is a number, `None` or `Colours`."""
    colours = (
        fill if isinstance(fill, Colours) else Colours([0 if fill is None else fill] * len(pad), [])
    )
    count, sides = math.prod(colours.shape), []
    for place, name in enumerate(side_names(mode, len(pad))):
        values = list(colours.values[place * count : (place + 1) * count])
        row = MODE_TABLE[ENGINE_NAMES[name]]
        if name != "constant":
            sides.append(Side(pad[place], name, 0.0, None, row))
        elif not colours.shape and _fits_a_double(values[0]):
            sides.append(Side(pad[place], name, 1.0 * values[0], None, row))
        else:
            cells = torch.tensor(values, dtype=_widest(values), device="cpu").reshape(colours.shape)
            sides.append(Side(pad[place], name, 0.0, cells, row))
    return sides


def _fits_a_double(number: Any) -> bool:
    return not isinstance(number, complex) and not (isinstance(number, int) and abs(number) > 2**53)


def _widest(numbers: list[Any]) -> torch.dtype:
    if all(isinstance(number, int) for number in numbers):
        return torch.int64 if max(numbers, default=0) < 2**63 else torch.uint64
    return torch.complex128 if any(isinstance(n, complex) for n in numbers) else torch.float64


def pad_with_own_ops(x: torch.Tensor, pad: Sequence[int], mode: str, fill: Any) -> torch.Tensor:
    """What the operators give, on the device and stream of `x`."""
    if is_tracing():
        # It warns of each constant and each test of a size, and these hold for any input.
        with warnings.catch_warnings(action="ignore", category=torch.jit.TracerWarning):  # type: ignore[attr-defined, call-overload]
            return _for_saving(x, _cast(listed_sides(pad, mode, fill), x.dtype))
    if not is_compiling() and all(type(n) is int for n in (*x.shape, *pad)):
        # For the same errors as on the CPU. A fake or functional fill cannot be read.
        is_readable = type(x) is torch.Tensor and not is_functional()
        call = checked_call(x, pad, mode, fill if is_readable else None)
        if not call.nbytes:
            return _empty_result(x, call.shape)
    # For `reflect`, torch's backward has atomics, and refuses to run if it must be deterministic.
    needs_slices = x.requires_grad and torch.are_deterministic_algorithms_enabled()
    if torch_takes(x, pad, mode, fill) and not (needs_slices or _moves_as_bits(x.dtype)):
        return by_original(x, pad, mode, fill)  # type: ignore[no-any-return]
    sides, dtype = _cast(listed_sides(pad, mode, fill), x.dtype), x.dtype
    if is_saving():
        return _for_saving(x, sides)
    if _moves_as_bits(dtype):
        y = by_slices(x.view(_SIGNED[dtype.itemsize]), [_as_bits(side, dtype) for side in sides])
        return _laid_out_as(x, y.view(dtype))
    return _laid_out_as(x, by_slices(x, sides))


def _empty_result(x: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """It is cut from `x`, so that a gradient passes. torch 2.6 cannot pad to a length of 0."""
    return _laid_out_as(x, x.unsqueeze(0)[:0].reshape(shape).clone())


def _cast(sides: list[Side], dtype: torch.dtype) -> list[Side]:
    """On the host, as some devices have no float64."""
    return [
        side
        if side.cells is None
        else Side(side.width, side.mode, 0.0, side.cells.to(dtype), side.row)
        for side in sides
    ]


def _for_saving(x: torch.Tensor, sides: list[Side]) -> torch.Tensor:
    shape = resized(x.shape, [side.width for side in sides], 1)
    if any(is_certain(length == 0) for length in shape):
        return _empty_result(x, shape)
    if sides and _is_a_plain_pad(x, sides):
        return by_torch(x, sides)
    y = by_indices(x, sides)
    return y.clone() if y is x else y


def _is_a_plain_pad(x: torch.Tensor, sides: list[Side]) -> bool:
    """Whether to save one `pad` node, whose mode may limit the widths."""
    mode = sides[0].mode
    if not torch_has(x, sides) or (mode != "constant" and x.dtype in _UNSIGNED):
        return False
    if mode == "constant":
        return True
    if is_tracing() or is_exporting_to_onnx():
        return all(type(side.width) is int for side in sides) and bool(is_narrow(x, sides))
    # `torch.export` would keep any test of a symbol as a limit on the program's inputs.
    return all(
        is_certain(side.width >= 0) and is_certain(side.width < x.size(-1 - place // 2))
        for place, side in enumerate(sides)
    )


def _as_bits(side: Side, dtype: torch.dtype) -> Side:
    """torch has few ops for these dtypes, so they move as integers."""
    cells = (
        torch.full((), side.number, dtype=dtype, device="cpu") if side.cells is None else side.cells
    )
    return (
        side._replace(cells=cells.view(_SIGNED[dtype.itemsize]))
        if side.mode == "constant"
        else side
    )


def _laid_out_as(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    layout = torch.contiguous_format
    if x.ndim > 3 and result_order(x.shape, x.stride())[-1] == 1:
        layout = torch.channels_last if x.ndim == 4 else torch.channels_last_3d
    return y if y.is_contiguous(memory_format=layout) else y.clone(memory_format=layout)
