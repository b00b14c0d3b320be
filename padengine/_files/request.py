"""What the user asked for, before any file says what shape and dtype it applies to."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from padengine._arguments.fits import aligned, grown
from padengine._arguments.sides import ModeLike, as_modes
from padengine._arguments.values import check_paddable
from padengine._arguments.widths import as_pairs
from padengine._call.border import Padding
from padengine._call.box import Pairs, pad_box
from padengine._call.layout import Outline, Shape, Shaped
from padengine._errors import ArgumentError, PadEngineError
from padengine._files.image_formats import check_size
from padengine._places import Change

# Called with the amount just finished and the amount in all.
Progress = Callable[[int, int], None]
_FLAGS = {
    "'paddings'": "--width",
    "'constant_value'": "--value",
    "'source'": "the source",
    **{f"'{name}'": f"--{name}" for name in ("size", "multiple", "overflow", "mode")},
}
_IMAGE_AXES = {
    "axis 0": "the height",
    "axis 1": "the width",
    "shape (2, 2)": "as in '(top,bottom),(left,right)'",
}


class WidthByHeight(NamedTuple):
    """`640x480`, in the order of an image's axes."""

    height: int
    width: int


class Request(NamedTuple):
    """The options of `padengine pad`. `value` is still text, as its meaning depends on the file."""

    width: Any
    size: Any
    multiple: Any
    aspect: Fraction | None
    align: str
    overflow: str
    mode: ModeLike
    value: str | None
    backend: str | None
    scheduler: str | None
    quality: int | None
    strip: bool

    def pairs(self, shape: Shape) -> Pairs:
        """The widths for an array of `shape`."""
        if self.width is not None:
            return as_pairs("pad", self.width, len(shape))
        size = _with_ratio(*shape, ratio=self.aspect) if self.aspect else self.size
        target = grown("pad", shape, size, self.multiple, self.overflow)
        return aligned("pad", shape, target, self.align)

    def resolve(self, shape: Shape, dtype: np.dtype[Any]) -> Padding:
        """The padding of an array."""
        if self.aspect:
            raise ArgumentError("--aspect is for images; give an array its --size")
        for flag, sides in {"--size": self.size, "--multiple": self.multiple}.items():
            # A square has one meaning, whichever axis is the width.
            if isinstance(sides, WidthByHeight) and (len(shape), sides.height) != (2, sides.width):
                raise ArgumentError(
                    f"{flag} {sides.width}x{sides.height} is for images; "
                    "give an array one length per axis, with commas between them"
                )
        with _naming(_FLAGS):
            check_paddable("pad", "source", shape, dtype)
            if not dtype.itemsize:
                raise ArgumentError(f"the source has dtype {dtype}, whose elements hold no bytes")
            value: Any = self.value
            if value is not None and dtype.kind not in "SU":
                value = value.upper() if dtype.kind == "M" else numbers(value)
            return self._padding(Outline(shape, dtype), range(len(shape)), value)

    def change(self, shape: Shape, kind: str) -> Change:
        """What becomes of an image of `shape`. Raise if format `kind` cannot hold the result."""
        rows, columns = self.of_image(Outline(shape, np.dtype("u1")), (0, 1), None).box
        check_size(kind, rows.length, columns.length)
        above, beside = self.pairs(shape)
        return Change(rows.length, columns.length, *above, *beside)

    def of_image(self, x: Shaped, axes: tuple[int, int], value: Any) -> Padding:
        """The padding of an image whose height and width are `axes`, with the fill `value`."""
        with _naming(_FLAGS | _IMAGE_AXES if axes == (0, 1) else _FLAGS):
            return self._padding(x, axes, value)

    def _padding(self, x: Shaped, axes: Sequence[int], value: Any) -> Padding:
        """The padding of `x`, with the options applied to `axes` and the other axes unpadded."""
        rank, modes = len(x.shape), as_modes("pad", self.mode, len(axes))
        modes = tuple(map(dict(zip(axes, modes, strict=True)).get, range(rank)))
        widths = dict(zip(axes, self.pairs(tuple(x.shape[axis] for axis in axes)), strict=True))
        pairs = tuple(widths.get(axis, (0, 0)) for axis in range(rank))
        fill = as_fills("pad", value, x.dtype, rank, modes)
        return sided_box("pad", pad_box, x, pairs, modes, fill)

    @property
    def has_fill(self) -> bool:
        """Whether any side is in mode `constant`."""
        return "constant" in repr(self.mode)


class FileJob(NamedTuple):
    """One file to pad. `progress` is called with the bytes just written, and the total."""

    source: Path
    destination: Path
    request: Request
    progress: Progress = lambda part, whole: None


def _with_ratio(height: int, width: int, *, ratio: Fraction) -> Shape:
    """The shape with one side grown to `ratio`, to the nearest pixel, unless it already has it."""
    if height == round(width / ratio) or width == round(height * ratio):
        return height, width
    return max(height, round(width / ratio)), max(width, round(height * ratio))


@contextmanager
def _naming(names: dict[str, str]) -> Iterator[None]:
    """Reword the engine's errors by `names`, so they name options, not Python arguments."""
    try:
        yield
    except PadEngineError as error:
        text = re.sub(r"^pad[:,] ", "", str(error))
        text = re.sub("|".join(map(re.escape, names)), lambda name: names[name[0]], text)
        raise type(error)(text) from None


def numbers(text: str) -> Any:
    """The number or numbers that `text` spells, else `text` itself."""
    if re.fullmatch(r"\s*[-+]?\d+,0\d+\s*", text):
        raise ArgumentError(
            f"--value is {text}; write one number as 1000 or 0.05, and two with no leading zero"
        )
    with suppress(ValueError, SyntaxError, TypeError):
        return ast.literal_eval(text)
    with suppress(ValueError):
        values = tuple(map(_number, text.split(",")))
        return values if len(values) > 1 else values[0]
    return text


def _number(text: str) -> float:
    """Parse one number, even one that is no Python literal: `true`, `007`, `nan` or `inf`."""
    if (word := text.strip().lower()) in ("true", "false"):
        return word == "true"
    with suppress(ValueError):
        return int(text)
    return float(text)
