"""What the user asked for, before any file says what shape and dtype it applies to."""

import ast
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from padengine._errors import ArgumentError
from padengine._planning.box import Box, Pairs, pad_box
from padengine._planning.fills import Fill, as_fill
from padengine._planning.layout import Shape
from padengine._planning.paddings import aligned, as_pairs, grown
from padengine._planning.values import check_paddable

# Called with the bytes just finished and the bytes in all.
Progress = Callable[[int, int], None]


class Request(NamedTuple):
    """The options of `padengine pad`. `value` is still text, as its meaning depends on the file."""

    width: Any
    size: Any
    multiple: Any
    align: str
    mode: str
    value: str | None
    backend: str | None
    scheduler: str | None

    def pairs(self, shape: Shape) -> Pairs:
        """The widths for an array of `shape`."""
        if self.width is not None:
            return as_pairs("--width", self.width, len(shape))
        return aligned("pad", shape, grown("pad", shape, self.size, self.multiple), self.align)

    def resolve(self, shape: Shape, dtype: np.dtype[Any]) -> tuple[Box, Fill]:
        """The box and the fill for an array."""
        check_paddable("pad", "source", shape, dtype)
        if not dtype.itemsize:
            raise ArgumentError(f"the source has dtype {dtype}, whose elements hold no bytes")
        box = pad_box("pad", shape, self.pairs(shape), self.mode)
        value: Any = self.value
        if value is not None and dtype.kind not in "SUM":
            value = numbers(value)
        return box, as_fill("--value", value, dtype, box, self.mode)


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
