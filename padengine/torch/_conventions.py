"""torch's mode names, width order and errors, and the form in which an operator takes its sides.

The compiler traces all of this, so it stays plain Python.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from padengine._arguments.spellings import mode_hint
from padengine._arguments.widths import by_axis
from padengine._call.box import EmptyAxisError
from padengine._call.layout import Order, Shape, c_order
from padengine._call.modes import MODE_TABLE
from padengine._errors import ArgumentError, ArgumentTypeError

Mode = str | Mapping[int, str | Sequence[str]]
Value = complex | Sequence[Any] | Mapping[int, Any] | torch.Tensor | NDArray[Any] | None
Listed = tuple[str, list[Any], list[int]]
"""The `mode`, `values` and `shape` of the operator, in the order of the widths.

`mode` is one name, or one for each width with commas between; a dim with no mode has empty names.
`values` holds row-major fills of `shape`, end to end: one for all widths, or one for each. With no
values, the fill is zero.
"""
ROWS = (list, tuple)  # The compiler of torch 2.6 cannot trace `list | tuple`.
_NUMBERS = (int, float, complex, torch.SymInt, torch.SymFloat)
_BOXED = (np.generic, np.ndarray, torch.Tensor)
_RENAMED = {"edge": "replicate", "wrap": "circular"}
# Our name for each mode, by torch's.
ENGINE_NAMES = {_RENAMED.get(name, name): name for name in MODE_TABLE}


class TorchArgumentError(ArgumentError, RuntimeError):
    """torch reports bad widths, modes and fills as a `RuntimeError`."""


def in_torchs_words(error: ArgumentError) -> TorchArgumentError:
    """The engine's `error`, with this front end's names for modes and arguments."""
    if isinstance(error, EmptyAxisError):
        error = EmptyAxisError(error.op, error.axis, _RENAMED.get(error.mode, error.mode))
    return TorchArgumentError(str(error).replace("'constant_value'", "'value'"))


def is_strided(x: torch.Tensor) -> bool:
    """Whether the shape, dtype and strides of `x` say all that there is to know of its memory."""
    return x.layout == torch.strided and not (x.is_nested or x.is_quantized)


def check_tensor(op: str, name: str, x: Any) -> None:
    """Refuse all but plain, strided tensors."""
    is_tensor = isinstance(x, torch.Tensor)
    if not (is_tensor and is_strided(x)):
        kind = "sparse, nested or quantised" if is_tensor else f"a {type(x).__name__}"
        raise ArgumentTypeError(f"{op}: '{name}' is {kind}; it must be a plain, strided tensor")


def check_widths(pad: Sequence[int], rank: int | None) -> None:
    """Refuse widths that are not pairs, or are for more axes than there are."""
    if len(pad) % 2:
        raise TorchArgumentError(f"pad: 'pad' has {len(pad)} entries; it needs two for each axis")
    if rank is not None and (count := len(pad) // 2) > rank:
        raise TorchArgumentError(f"pad: 'pad' has widths for {count} axes; 'input' has only {rank}")


def check_mode(op: str, mode: Any, value: Any = None) -> None:
    """Refuse an unknown mode, and a fill that every mode would ignore."""
    if isinstance(mode, ROWS):
        raise TorchArgumentError(
            f"{op}: 'mode' is {mode!r}; write mixed modes as {{dim: name or (before, after)}}"
        )
    names = []
    for dim, entry in mode.items() if isinstance(mode, Mapping) else [(None, mode)]:
        for name in _two_sides(entry):
            if not (isinstance(name, str) and name in ENGINE_NAMES):
                where = "" if dim is None else f" on dim {dim}"
                known = ", ".join(ENGINE_NAMES) + mode_hint(entry, ENGINE_NAMES)
                raise TorchArgumentError(f"{op}: 'mode'{where} is {entry!r}; use one of {known}")
            names.append(name)
    if "constant" not in names and not _is_zero(value):
        raise TorchArgumentError(
            f"{op}: 'value' is {value!r}, but mode {mode!r} has no fill; "
            "leave it out or use mode 'constant'"
        )


def _is_zero(value: Any) -> bool:
    value = list(value.values()) if isinstance(value, Mapping) else unboxed(value)
    if isinstance(value, ROWS):
        return all(_is_zero(part) for part in value)
    return value is None or bool(value == 0)


def engine_modes(mode: Any) -> Any:
    """A checked `mode`, in the engine's names."""
    if isinstance(mode, str):
        return ENGINE_NAMES[mode]
    return {dim: [ENGINE_NAMES[name] for name in _two_sides(entry)] for dim, entry in mode.items()}


def list_sides(pad: Sequence[int], mode: Any, value: Any, rank: int) -> Listed:
    """Check `mode` and `value`, and list them as the operator takes them."""
    check_mode("pad", mode, value)
    dims = [rank - 1 - place // 2 for place in range(len(pad))]
    if not isinstance(mode, str):
        names = _by_width("mode", mode, dims, rank, "")
        for dim, name, width in zip(dims, names, pad, strict=True):
            if not name and width > 0:
                raise TorchArgumentError(f"pad: 'mode' leaves out dim {dim}, which is padded")
        mode = ",".join(names) or "constant"
    if value is None:
        return mode, [], []
    if not isinstance(value, Mapping):
        return mode, *_colour(value, len(pad) // 2, rank)
    sides = _by_width("value", value, dims, rank, 0)
    pairs = pairs_of(side_names(mode, len(pad)), rank)
    for dim, side in zip(dims, sides, strict=True):
        if "constant" not in pairs[dim] and not _is_zero(side):
            raise TorchArgumentError(f"pad: 'value' has a fill for dim {dim}, but no constant side")
    colours = [_colour(0 if side is None else side, len(pad) // 2, rank) for side in sides]
    shapes = [shape for _, shape in colours if shape] or [[]]
    if any(shape != shapes[0] for shape in shapes):
        raise TorchArgumentError(f"pad: 'value' has fills of shapes {shapes}; they must match")
    values = []
    for own, shape in colours:
        values += own if shape else own * math.prod(shapes[0])
    return mode, values, shapes[0]


def _by_width(name: str, given: Any, dims: list[int], rank: int, default: Any) -> list[Any]:
    """What the dict `given` has for each width. `dims` has the dim of each width."""
    try:
        entries = by_axis("pad", name, given, rank)
    except ArgumentError as error:
        raise in_torchs_words(error) from None
    return [_two_sides(entries.get(dim, default))[place % 2] for place, dim in enumerate(dims)]


def _two_sides(entry: Any) -> Sequence[Any]:
    """A tuple or list of two is always (before, after), not a colour."""
    return entry if isinstance(entry, ROWS) and len(entry) == 2 else (entry, entry)


def _colour(value: Any, padded_dims: int, rank: int) -> tuple[list[Any], list[int]]:
    """The numbers of one fill, and their shape.

    A flat colour runs along the dim before the padded ones, as channels do, or else the last.
    """
    is_tracked = isinstance(value, torch.Tensor) and value.requires_grad and torch.is_grad_enabled()
    if is_tracked and value.ndim:  # `F.pad` takes a single number, and drops its gradient.
        raise TorchArgumentError("pad: no gradient passes to 'value'; detach it")
    values, shape = [unboxed(value)], []
    while values and all(isinstance(row, ROWS) and len(row) == len(values[0]) for row in values):
        shape.append(len(values[0]))
        values = [unboxed(entry) for row in values for entry in row]
    if not values or not all(isinstance(entry, _NUMBERS) for entry in values):
        raise ArgumentTypeError(
            f"pad: 'value' is {value!r}; it must be a number, one for each channel, or None"
        )
    if len(shape) == 1 and padded_dims < rank:
        shape += [1] * padded_dims
    if len(shape) > rank:
        raise TorchArgumentError(f"pad: 'value' has shape {shape}; its rank must be {rank} or less")
    return values, shape if len(values) != 1 else []


def unboxed(number: Any) -> Any:
    """An array or a tensor as Python's numbers and lists; anything else as it is."""
    return number.tolist() if isinstance(number, _BOXED) else number


def side_names(mode: str, count: int) -> list[str]:
    """The name for each of `count` widths, from a listed `mode`."""
    return mode.split(",") if "," in mode else [mode] * count


def side_fills(cells: list[Any], size: int, count: int) -> list[list[Any]]:
    """The `size` cells of the fill for each of `count` widths, from listed values."""
    cells = cells * count if len(cells) == size else cells
    return [cells[place * size : (place + 1) * size] for place in range(count)]


def pairs_of(sides: Sequence[Any], rank: int, other: Any = 0) -> tuple[tuple[Any, Any], ...]:
    """A (before, after) pair per axis. torch lists the last axis first, and may leave some out."""
    pairs = tuple(zip(sides[::2], sides[1::2], strict=True))
    return ((other, other),) * (rank - len(pairs)) + pairs[::-1]


def resized(shape: Sequence[int], pad: Sequence[int], sign: int) -> Shape:
    """`shape` with the widths added (`sign` 1) or taken away (-1)."""
    pairs = pairs_of(pad, len(shape))
    # Not `sum`, which torch 2.6 traces to an op that it cannot export.
    return tuple(n + sign * (a + b) for n, (a, b) in zip(shape, pairs, strict=True))


def result_order(shape: Sequence[int], strides: Sequence[int]) -> Order:
    """torch's rule: channels-last stays, anything else becomes row-major."""
    rank = len(shape)
    if rank in (4, 5) and shape[1] > 1 and 0 < strides[1] < strides[-1]:
        order = (0, *range(2, rank), 1)
        steps = [strides[axis] for axis in order if shape[axis] > 1]
        if all(steps[i] >= steps[i + 1] for i in range(len(steps) - 1)):
            return order
    return c_order(rank)
