"""One file's job: what the user asked for, how that pads an array, and the notices it gives."""

import ast
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine import ArgumentError, PadEngineError, paddings_for
from padengine._arguments.sides import as_modes
from padengine._arguments.widths import as_pairs
from padengine._places import Change
from padengine.numpy import window

Shape = tuple[int, ...]
Region = tuple[slice, ...]
Pairs = tuple[tuple[int, int], ...]
Reader = Callable[[Region], Any]
Progress = Callable[[int, int], None]  # It takes the amount just finished, and the amount in all.
TILE_BYTES = 32 * 2**20
_MOST_CHUNKS_IN_A_TILE = 128  # Ctrl-C waits while a tile is read.
_FLAGS = {
    "'paddings'": "--width",
    "'constant_value'": "--value",
    **{f"'{name}'": f"--{name}" for name in ("size", "multiple", "overflow", "mode")},
}
IMAGE_AXES = {
    "axis 0": "the height",
    "axis 1": "the width",
    "shape (2, 2)": "as in '(top,bottom),(left,right)'",
}
_EXTENSIONS = {
    "PNG": ".png .apng",
    "JPEG": ".jpg .jpeg .jpe .jfif",
    "TIFF": ".tif .tiff",
    "WEBP": ".webp",
    "GIF": ".gif",
    "BMP": ".bmp",
    "PPM": ".pbm .pgm .ppm .pnm .pfm",
    "AVIF": ".avif .avifs",
    "JPEG2000": ".jp2 .jpf .jpx",
    "J2K": ".j2k .j2c .jpc",  # JPEG 2000's bare codestream, which has no room for metadata.
}
FORMATS = tuple(_EXTENSIONS)
FORMAT_BY_EXTENSION = {end: kind for kind, ends in _EXTENSIONS.items() for end in ends.split()}
LOSSY = ("JPEG", "WEBP", "AVIF")  # Those that take --quality.
_LIMITS = {
    "pixels on a side": {"JPEG": 65_500, "GIF": 65_535, "WEBP": 16_383, "AVIF": 32_768},
    "pixels": {"AVIF": 2**28, "BMP": 2**30 - 2**16},  # libavif's limit, and 4 GiB of RGBA.
}


@dataclass
class _Cropped:
    """The cells that a crop leaves, from `start` on. They are read when they are sliced."""

    read: Reader
    start: list[int]
    shape: Shape
    dtype: np.dtype[Any]
    chunks = None  # This tells `window` that the array is lazy.

    def __getitem__(self, region: Region) -> Any:
        parts = zip(self.start, region, strict=True)
        return self.read(tuple(slice(at + part.start, at + part.stop) for at, part in parts))


class Padding(NamedTuple):
    """How to pad an array of `dtype` into one of `shape`."""

    shape: Shape
    dtype: np.dtype[Any]
    pairs: Pairs
    mode: Any
    value: Any  # An array has a number for each cell of the last axis.

    def of(self, read: Reader, region: Region = (), out: Any = None) -> NDArray[Any]:
        """`region` of the result, or all of it. `read` gives a region of the source."""
        region = region or tuple(slice(0, length) for length in self.shape)
        added = np.maximum(self.pairs, 0)
        kept = tuple((self.shape - added.sum(axis=1)).tolist())
        source = _Cropped(read, [max(-before, 0) for before, _ in self.pairs], kept, self.dtype)
        start = [part.start for part in region] - added[:, 0]
        shape, value = [part.stop - part.start for part in region], self.value
        if isinstance(value, np.ndarray):
            value = value[region[-1]].tolist()
        with naming(_FLAGS):
            return window(source, start, shape, self.mode, value, out=out)  # type: ignore[call-overload,no-any-return]

    def tile_of(self, chunk: Shape) -> Shape:
        """The shape of a tile of whole chunks that fits in memory.

        It is close to a cube, which has the fewest chunks on its faces, where two tiles read them.
        """
        most = min(TILE_BYTES // (math.prod(chunk) * self.dtype.itemsize), _MOST_CHUNKS_IN_A_TILE)
        counts = [1] * len(chunk)
        while short := [a for a, length in enumerate(self.shape) if counts[a] * chunk[a] < length]:
            axis = min(short, key=counts.__getitem__)
            if math.prod(counts) // counts[axis] * (counts[axis] + 1) > most:
                break
            counts[axis] += 1
        return tuple(count * length for count, length in zip(counts, chunk, strict=True))


@contextmanager
def naming(names: dict[str, str]) -> Iterator[None]:
    """Reword the engine's errors by `names`, so they name options, not Python arguments."""
    try:
        yield
    except PadEngineError as error:
        text = re.sub(r"^(pad|paddings_for|window)[:,] ", "", str(error))
        text = re.sub("|".join(map(re.escape, names)), lambda name: names[name[0]], text)
        raise ArgumentError(text) from None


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
    mode: Any
    value: str | None
    backend: str | None
    scheduler: str | None
    quality: int | None
    strip: bool

    def pairs(self, shape: Shape) -> Pairs:
        """The widths for an array of `shape`."""
        if self.width is None:
            size = _with_ratio(*shape, ratio=self.aspect) if self.aspect else self.size
            placing = {"align": self.align, "overflow": self.overflow}
            return paddings_for(shape, size=size, multiple=self.multiple, **placing)
        pairs = as_pairs("pad", self.width, len(shape))
        for axis, (length, pair) in enumerate(zip(shape, pairs, strict=True)):
            if (cut := -sum(min(width, 0) for width in pair)) > length:
                raise ArgumentError(f"--width crops {cut} cells from axis {axis}, of {length}")
        return pairs

    def of_array(self, shape: Shape, dtype: np.dtype[Any]) -> Padding:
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
        if not shape or dtype.hasobject or not dtype.itemsize:
            found = f"has dtype {dtype}" if shape else "is a scalar"
            raise ArgumentError(f"the source {found}; it needs an axis and a fixed-size dtype")
        value: Any = self.value
        if value is not None and dtype.kind not in "SU":
            value = value.upper() if dtype.kind == "M" else numbers(value)
        padding = self.along(range(len(shape)), shape, dtype, value)
        if not isinstance(value, list | dict if dtype.names else list | dict | tuple):
            return padding
        cells = np.array(value, object)
        if cells.shape != padding.shape[-1:] or max(padding.pairs[-1]) > 0:
            raise ArgumentError(
                f"--value is {self.value}; give one number, "
                "or one for each cell of the last axis, which must then not be padded"
            )
        return padding._replace(value=cells)

    def along(self, axes: Any, shape: Shape, dtype: np.dtype[Any], value: Any) -> Padding:
        """The padding of an array's `axes`, with the fill `value`. The other axes stay."""
        with naming(_FLAGS):
            modes = zip(axes, as_modes("pad", self.mode, len(axes)), strict=True)
            widths = dict(zip(axes, self.pairs(tuple(shape[axis] for axis in axes)), strict=True))
        pairs = tuple(widths.get(axis, (0, 0)) for axis in range(len(shape)))
        grown = tuple(length + sum(pair) for length, pair in zip(shape, pairs, strict=True))
        return Padding(grown, dtype, pairs, {axis: pair for axis, pair in modes if pair}, value)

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

    @property
    def kind(self) -> str:
        """The format of a result that is an image, as its extension names it."""
        if kind := FORMAT_BY_EXTENSION.get(self.destination.suffix.lower()):
            return kind
        raise ArgumentError(f"{self.destination} needs an image's extension: {', '.join(FORMATS)}")

    @property
    def is_lossy(self) -> bool:
        """Whether the pixels of a result that is an image will not be exact."""
        return self.kind == "JPEG" or bool(self.request.quality and self.kind in LOSSY)

    def change(self, shape: Shape, orientation: int = 1) -> Change:
        """What becomes of an image of `shape`. Raise if the format cannot hold the result."""
        with naming(_FLAGS | IMAGE_AXES):
            rows, columns = self.request.pairs(shape)
        height, width = shape[0] + sum(rows), shape[1] + sum(columns)
        if not 0 < min(height, width) <= max(height, width) < 2**31:
            raise ArgumentError(f"an image cannot be {height} pixels high and {width} wide")
        sizes = {"pixels on a side": max(height, width), "pixels": height * width}
        for unit, size in sizes.items():
            if size > (most := _LIMITS[unit].get(self.kind, size)):
                raise ArgumentError(
                    f"the result has {size:,} {unit}, and {self.kind} allows {most:,}; try .tif"
                )
        return Change(height, width, *rows, *columns, orientation)


def _with_ratio(height: int, width: int, *, ratio: Fraction) -> Shape:
    """The shape with one side grown to `ratio`, to the nearest pixel, unless it already has it."""
    if height == round(width / ratio) or width == round(height * ratio):
        return height, width
    return max(height, round(width / ratio)), max(width, round(height * ratio))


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


class Fate(StrEnum):
    """What became of some metadata, in the words that the user sees."""

    DROPPED = "dropped, as it would no longer be true"
    COPIED = "copied, but may no longer be true"
    NOT_CARRIED = "dropped, as it cannot be written in this format"
    CUT = "dropped, as it may show what was cropped away"


Notices = set[tuple[Fate, str]]
NOTICES: ContextVar[Notices] = ContextVar("notices")  # Those of the job that this thread runs.


def notify(fate: Fate, what: str) -> None:
    """Record the fate of some metadata. It is printed at the end, if the running job succeeds."""
    NOTICES.get().add((fate, what))
