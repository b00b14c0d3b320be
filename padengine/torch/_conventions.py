"""torch's mode names, width order, fills and layouts, in the engine's terms."""

from collections.abc import Sequence
from typing import Any

import torch

from padengine._errors import ArgumentError, ArgumentTypeError, BackendError
from padengine._planning.box import Box, EmptyAxisError, Pairs, check_crop, pad_box, window_box
from padengine._planning.layout import Order, Shape, c_order

MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "symmetric": "symmetric",
    "replicate": "edge",
    "circular": "wrap",
}


class TorchArgumentError(ArgumentError, RuntimeError):
    """torch reports bad widths, modes and fills as a `RuntimeError`."""


def check_tensor(op: str, name: str, x: Any) -> None:
    """Refuse all but plain, strided tensors in host memory (or on `meta`, which has no data)."""
    if not isinstance(x, torch.Tensor):
        raise ArgumentTypeError(
            f"{op}: '{name}' is a {type(x).__name__}; it must be a torch.Tensor"
        )
    if not (x.is_cpu or x.is_meta):
        raise BackendError(
            f"{op}: '{name}' is on device {x.device}, which padengine does not drive; "
            "use torch.nn.functional.pad there, or move the tensor with .cpu()"
        )
    if x.layout != torch.strided or x.is_nested or x.is_quantized:
        raise ArgumentTypeError(
            f"{op}: '{name}' is sparse, nested or quantised; it must be a plain, strided tensor"
        )


def check_mode(op: str, mode: Any, value: Any) -> None:
    """Refuse an unknown mode, and a fill that the mode would ignore."""
    if not isinstance(mode, str) or mode not in MODES:
        raise TorchArgumentError(f"{op}: 'mode' is {mode!r}; it must be one of {', '.join(MODES)}")
    if mode != "constant" and value is not None and value != 0:
        raise TorchArgumentError(
            f"{op}: 'value' is {value!r}, but mode {mode!r} has no fill; "
            "leave it out or use mode 'constant'"
        )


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


def pairs_of(pad: Sequence[int], rank: int) -> Pairs:
    """A (before, after) pair per axis. torch lists the last axis first."""
    pairs = tuple(zip(pad[::2], pad[1::2], strict=True))
    return ((0, 0),) * (rank - len(pairs)) + pairs[::-1]


def resized(shape: Sequence[int], pad: Sequence[int], sign: int) -> Shape:
    """`shape` with the widths added (`sign` 1) or taken away (-1)."""
    pairs = pairs_of(pad, len(shape))
    return tuple(n + sign * sum(pair) for n, pair in zip(shape, pairs, strict=True))


def box_of(shape: Shape, pad: Sequence[int], mode: str) -> Box:
    """The box of a pad. `constant` and `circular` crop first; the rest read the uncropped data."""
    pairs = pairs_of(pad, len(shape))
    try:
        if mode in ("constant", "circular") or min(pad, default=0) >= 0:
            return pad_box("pad", shape, pairs, MODES[mode])
        window = []
        for axis, (size, (before, after)) in enumerate(zip(shape, pairs, strict=True)):
            check_crop("pad", axis, size, -before - after)
            window.append((-before, before + size + after))
        return window_box("pad", shape, tuple(window), MODES[mode])
    except EmptyAxisError as error:
        raise TorchArgumentError(str(EmptyAxisError("pad", error.axis, mode))) from None
    except ArgumentError as error:
        raise TorchArgumentError(*error.args) from None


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
