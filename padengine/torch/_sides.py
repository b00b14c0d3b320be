"""Modes and fills by dim, turned into the strings and flat lists that an operator can take.

Both follow the order of the widths. The compiler traces all of this, so it stays plain Python.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from padengine._arguments.widths import by_axis
from padengine._errors import ArgumentError, ArgumentTypeError
from padengine.torch._conventions import ENGINE_NAMES, TorchArgumentError, unknown_mode

Mode = str | Mapping[int, str | Sequence[str]]
Value = complex | Sequence[Any] | Mapping[int, Any] | torch.Tensor | NDArray[Any] | None
NUMBERS = (int, float, complex, torch.SymInt, torch.SymFloat)
_BOXED = (np.generic, np.ndarray, torch.Tensor)
_ROWS = (list, tuple)  # The compiler of torch 2.6 cannot trace `list | tuple`.


class Colours(NamedTuple):
    """Row-major fills, end to end, and the shape of one. It broadcasts from the last dim."""

    values: Sequence[Any]
    shape: Sequence[int]


def check_mode(op: str, mode: Any, value: Any) -> None:
    """Refuse an unknown mode, and a fill that every mode would ignore."""
    if isinstance(mode, Mapping):
        names = [name for dim, entry in mode.items() for name in _names(op, dim, entry)]
    elif isinstance(mode, _ROWS):
        raise TorchArgumentError(
            f"{op}: 'mode' is {mode!r}; write mixed modes as {{dim: name or (before, after)}}"
        )
    elif isinstance(mode, str) and mode in ENGINE_NAMES:
        names = [mode]
    else:
        raise unknown_mode(op, "'mode'", mode)
    if "constant" not in names and not _is_zero(value):
        raise TorchArgumentError(
            f"{op}: 'value' is {value!r}, but mode {mode!r} has no fill; "
            "leave it out or use mode 'constant'"
        )


def _names(op: str, dim: Any, entry: Any) -> list[str]:
    pair = list(entry) if isinstance(entry, _ROWS) else [entry, entry]
    if len(pair) != 2 or not all(isinstance(name, str) and name in ENGINE_NAMES for name in pair):
        raise unknown_mode(op, f"'mode' on dim {dim}", entry)
    return pair


def _is_zero(value: Any) -> bool:
    value = list(value.values()) if isinstance(value, Mapping) else unboxed(value)
    if isinstance(value, _ROWS):
        return all(_is_zero(part) for part in value)
    return value is None or bool(value == 0)


def engine_modes(mode: Any) -> Any:
    """A checked `mode`, in the engine's names."""
    if isinstance(mode, str):
        return ENGINE_NAMES[mode]
    return {
        dim: [ENGINE_NAMES[name] for name in _names("", dim, entry)] for dim, entry in mode.items()
    }


def listed_mode(mode: Any, pad: Sequence[int], rank: int) -> str:
    """A checked `mode` as an operator takes it: one name, or one for each width, with commas."""
    if isinstance(mode, str):
        return mode
    entries, names = _by_dim("mode", mode, rank), []
    for place in range(0, len(pad), 2):
        dim = rank - 1 - place // 2
        if dim not in entries and (pad[place] > 0 or pad[place + 1] > 0):
            raise TorchArgumentError(f"pad: 'mode' leaves out dim {dim}, which is padded")
        names += _names("pad", dim, entries.get(dim, "constant"))
    return ",".join(names) or "constant"


def listed_values(value: Any, mode: str, count: int, rank: int) -> Colours:
    """A fill for each of `count` widths, from a colour or a dict of dims. `mode` is listed."""
    sides = [value] * count
    if isinstance(value, Mapping):
        entries = _by_dim("value", value, rank)
        sides = [_side(entries.get(rank - 1 - place // 2, 0), place % 2) for place in range(count)]
        names = mode.split(",")
        for place in range(0, count if len(names) > 1 else 0, 2):
            if "constant" not in names[place : place + 2] and not _is_zero(
                sides[place : place + 2]
            ):
                raise TorchArgumentError(
                    f"pad: 'value' has a fill for dim {rank - 1 - place // 2}, "
                    "which has no side in mode 'constant'"
                )
    colours = [_colour(side, count // 2, rank) for side in sides]
    shape = [*(colour.shape for colour in colours if colour.shape), []][0]
    values: list[Any] = []
    for colour in colours:
        if colour.shape and colour.shape != shape:
            raise TorchArgumentError(
                f"pad: 'value' has fills of shapes {shape} and {colour.shape}; they must match"
            )
        values += colour.values if colour.shape else [*colour.values] * math.prod(shape)
    return Colours(values, shape)


def _side(entry: Any, side: int) -> Any:
    """A tuple or list of two is always (before, after), not a colour."""
    return entry[side] if isinstance(entry, _ROWS) and len(entry) == 2 else entry


def _colour(value: Any, padded_dims: int, rank: int) -> Colours:
    """A flat colour runs along the dim before the padded ones, as channels do, or else the last."""
    if isinstance(value, torch.Tensor) and value.requires_grad and torch.is_grad_enabled():
        raise TorchArgumentError("pad: no gradient passes to 'value'; detach it")
    values: list[Any] = [0 if value is None else unboxed(value)]
    shape = []
    while values and all(isinstance(row, _ROWS) and len(row) == len(values[0]) for row in values):
        shape.append(len(values[0]))
        values = [unboxed(entry) for row in values for entry in row]
    if not all(isinstance(entry, NUMBERS) for entry in values):
        raise ArgumentTypeError(
            f"pad: 'value' is {value!r}; it must be a number, one for each channel, or None"
        )
    if len(shape) == 1 and padded_dims < rank:
        shape += [1] * padded_dims
    if len(shape) > rank:
        raise TorchArgumentError(f"pad: 'value' has shape {shape}; its rank must be {rank} or less")
    return Colours(values, shape if len(values) != 1 else [])


def _by_dim(name: str, given: Mapping[Any, Any], rank: int) -> dict[int, Any]:
    try:
        return by_axis("pad", name, given, rank)
    except ArgumentError as error:
        raise TorchArgumentError(*error.args) from None


def unboxed(number: Any) -> Any:
    """An array or a tensor as Python's numbers and lists; anything else as it is."""
    return number.tolist() if isinstance(number, _BOXED) else number
