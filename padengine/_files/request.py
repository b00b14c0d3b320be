"""What the user asked for, before any file says what shape and dtype it applies to."""

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from padengine._errors import ArgumentError
from padengine._planning.box import Pairs, pad_box
from padengine._planning.layout import Shape
from padengine._planning.paddings import aligned, as_pairs, grown
from padengine._planning.sides import ModeLike, Outline, Padding, as_fills, as_modes, sided_box
from padengine._planning.values import check_paddable

# Called with the bytes just finished and the bytes in all.
Progress = Callable[[int, int], None]


class Request(NamedTuple):
    """The options of `padengine pad`. `value` is still text, as its meaning depends on the file."""

    width: Any
    size: Any
    multiple: Any
    align: str
    mode: ModeLike
    value: str | None
    backend: str | None
    scheduler: str | None

    def pairs(self, shape: Shape) -> Pairs:
        """The widths for an array of `shape`."""
        if self.width is not None:
            return as_pairs("--width", self.width, len(shape))
        return aligned("pad", shape, grown("pad", shape, self.size, self.multiple), self.align)

    def resolve(self, shape: Shape, dtype: np.dtype[Any]) -> Padding:
        """The padding of an array."""
        check_paddable("pad", "source", shape, dtype)
        if not dtype.itemsize:
            raise ArgumentError(f"the source has dtype {dtype}, whose elements hold no bytes")
        value: Any = self.value
        if value is not None and dtype.kind not in "SUM":
            value = numbers(value)
        return self.padding(Outline(shape, dtype), range(len(shape)), value)

    def padding(self, x: Outline, axes: Sequence[int], value: Any) -> Padding:
        """The padding of `x` with the fill `value`, where the options speak of `axes` alone."""
        rank, modes = len(x.shape), as_modes("--mode", self.mode, len(axes))
        if not isinstance(modes, str):
            modes = tuple(map(dict(zip(axes, modes, strict=True)).get, range(rank)))
        widths = dict(zip(axes, self.pairs(tuple(x.shape[axis] for axis in axes)), strict=True))
        pairs = tuple(widths.get(axis, (0, 0)) for axis in range(rank))
        fill = as_fills("--value", value, x.dtype, rank, modes)
        return sided_box("pad", pad_box, x, pairs, modes, fill)

    @property
    def has_fill(self) -> bool:
        """Whether any side is in mode `constant`."""
        return "constant" in repr(self.mode)


def numbers(text: str) -> Any:
    """The number or numbers that `text` spells, else `text` itself."""
    with suppress(ValueError, SyntaxError, TypeError):
        return ast.literal_eval(text)
    with suppress(ValueError):
        values = tuple(map(_number, text.split(",")))
        return values if len(values) > 1 else values[0]
    return text


def _number(text: str) -> float:
    """What Python has no literal for: `true`, `007`, `nan` and `inf`."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(ValueError):
        return int(text)
    return float(text)
