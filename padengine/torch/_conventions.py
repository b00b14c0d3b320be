"""torch's mode names, width order, fills and layouts, in the engine's terms."""

from collections.abc import Sequence
from typing import Any

import torch

from padengine._arguments.spellings import mode_hint
from padengine._call.border import Border, Padding, checked
from padengine._call.box import Box, EmptyAxisError, Pairs, check_crop, pad_box, window_box
from padengine._call.layout import Order, Shape, c_order
from padengine._call.modes import MODE_TABLE, Modes, on_every_side
from padengine._errors import ArgumentError, ArgumentTypeError

TORCH_MODES = ("constant", "reflect", "replicate", "circular")
_RENAMED = {"edge": "replicate", "wrap": "circular"}
# Our name for each mode, by torch's.
ENGINE_NAMES = {_RENAMED.get(name, name): name for name in MODE_TABLE}


class TorchArgumentError(ArgumentError, RuntimeError):
    """torch reports bad widths, modes and fills as a `RuntimeError`."""


def check_tensor(op: str, name: str, x: Any, cause: Exception | None = None) -> None:
    """Refuse all but plain, strided tensors."""
    if not isinstance(x, torch.Tensor):
        raise ArgumentTypeError(
            f"{op}: '{name}' is a {type(x).__name__}; it must be a torch.Tensor"
        ) from cause
    if x.layout != torch.strided or x.is_nested or x.is_quantized:
        raise ArgumentTypeError(
            f"{op}: '{name}' is sparse, nested or quantised; it must be a plain, strided tensor"
        ) from cause


def check_widths(pad: Sequence[int], rank: int | None) -> None:
    """Refuse widths that are not pairs, or are for more axes than there are."""
    if len(pad) % 2:
        raise TorchArgumentError(
            f"pad: 'pad' has {len(pad)} entries; it needs two for each axis, the last axis first"
        )
    if rank is not None and len(pad) > 2 * rank:
        raise TorchArgumentError(
            f"pad: 'pad' has widths for {len(pad) // 2} axes, but 'input' has only {rank}"
        )


def pairs_of(sides: Sequence[Any], rank: int, other: Any = 0) -> tuple[tuple[Any, Any], ...]:
    """A (before, after) pair per axis. torch lists the last axis first, and may leave some out."""
    pairs = tuple(zip(sides[::2], sides[1::2], strict=True))
    return ((other, other),) * (rank - len(pairs)) + pairs[::-1]


def resized(shape: Sequence[int], pad: Sequence[int], sign: int) -> Shape:
    """`shape` with the widths added (`sign` 1) or taken away (-1)."""
    pairs = pairs_of(pad, len(shape))
    # Not `sum`, which torch 2.6 traces to an op that it cannot export.
    return tuple(n + sign * (a + b) for n, (a, b) in zip(shape, pairs, strict=True))


def side_names(mode: str, count: int) -> list[str]:
    """The mode of each of `count` widths. An operator's `mode` is one name, or one for each."""
    names = mode.split(",") if "," in mode else [mode] * count
    if len(names) != count or not all(name in ENGINE_NAMES for name in mode.split(",")):
        raise unknown_mode("pad", "'mode'", mode)
    return names


def unknown_mode(op: str, what: str, mode: Any) -> TorchArgumentError:
    """The error for a mode that torch's names do not cover."""
    names, hint = ", ".join(ENGINE_NAMES), mode_hint(mode, ENGINE_NAMES)
    return TorchArgumentError(f"{op}: {what} is {mode!r}; it must be one of {names}{hint}")


def torch_padding(shape: Shape, pad: Sequence[int], border: Border) -> Padding:
    """The box of a pad, with its border.

    On an axis that is cropped on one side, the other side's mode decides what it reads: `constant`
    and `circular` crop first, and the rest read the uncropped data.
    """
    lengths, modes = resized(shape, pad, 1), border.modes
    if min(lengths, default=1) == 0 and modes != on_every_side("constant", len(shape)):
        nothing = window_box("pad", shape, tuple((0, length) for length in lengths))
        return Padding(nothing, Border.zeros(border.dtype, len(shape)))  # Nothing is read.
    try:
        return checked("pad", _box(shape, pairs_of(pad, len(shape)), modes), border)
    except ArgumentError as error:
        raise in_torchs_words(error) from None


def in_torchs_words(error: ArgumentError) -> TorchArgumentError:
    """The engine's `error`, with this front end's names for modes and arguments."""
    if isinstance(error, EmptyAxisError):
        error = EmptyAxisError(error.op, error.axis, _RENAMED.get(error.mode, error.mode))
    return TorchArgumentError(str(error).replace("'constant_value'", "'value'"))


def _box(shape: Shape, pairs: Pairs, modes: Modes) -> Box:
    if min(map(min, pairs), default=0) >= 0:
        return pad_box("pad", shape, pairs, modes)
    cropped, windows = list(pairs), {}
    for axis, (before, after) in enumerate(pairs):
        if modes[axis][before < 0] not in ("constant", "wrap"):
            check_crop("pad", axis, shape[axis], -before - after)
            cropped[axis], windows[axis] = (0, 0), (-before, before + shape[axis] + after)
    window = tuple(windows.get(axis, (0, size)) for axis, size in enumerate(shape))
    boxes = pad_box("pad", shape, tuple(cropped), modes), window_box("pad", shape, window, modes)
    return tuple(boxes[axis in windows][axis] for axis in range(len(shape)))


def result_order(shape: Sequence[int], strides: Sequence[int]) -> Order:
    """torch's rule: channels-last stays, anything else becomes row-major."""
    rank = len(shape)
    if rank in (4, 5) and shape[1] > 1 and 0 < strides[1] < strides[-1]:
        order = (0, *range(2, rank), 1)
        steps = [strides[axis] for axis in order if shape[axis] > 1]
        if all(steps[i] >= steps[i + 1] for i in range(len(steps) - 1)):
            return order
    return c_order(rank)


def fill_bytes(op: str, value: Any, dtype: torch.dtype) -> bytes:
    """`value` as torch casts it, except that an integer never passes through a double."""
    if value is None:
        return bytes(dtype.itemsize)
    try:
        # torch checks the range only of a float, and only when it fills more than one cell.
        number = float(value) if isinstance(value, int) and abs(value) < 2**53 else value
        cell = torch.full((2,), number, dtype=dtype, device="cpu")[:1]
    except (OverflowError, RuntimeError, TypeError) as error:
        raise TorchArgumentError(
            f"{op}: 'value' is {value!r}, which {dtype} cannot hold"
        ) from error
    return bytes(cell.view(torch.uint8).tolist())
