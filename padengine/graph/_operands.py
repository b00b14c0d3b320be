"""The entries of a graph's operand table, and how messages show the names from a model file."""

import math
import numbers
import reprlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from padengine import ArgumentError, ArgumentTypeError, PadEngineError, Quantization, Tensor
from padengine._arguments.conversions import check_quantization
from padengine._arguments.values import as_array

Array = NDArray[Any]
Value = Tensor | Array
Dims = tuple[int | None, ...]

MAX_RANK = 64  # NumPy's limit
_MAX_ELEMENTS = 2**40


class Operand:
    """An entry in a graph's operand table: a tensor that is fed, computed or constant.

    - `name`: a string that can stand for this operand in the feeds of `Graph.run`.
    - `shape`: the lengths, with `None` for a dynamic one. A `shape` of `None` is unknown.
    - `dtype`: anything that `numpy.dtype` takes, or `None` if it is unknown.
    - `quantization`: a `padengine.Quantization`, for int8, uint8 or int16 data.
    - `value`: an array or nested list, which is copied and makes the operand a constant. It also
      gives the shape and dtype, if those are left out.

    >>> Operand("widths", value=np.array([[1, 2]], "int32"))
    Operand('widths', shape=(1, 2), dtype=int32, constant)
    """

    def __init__(
        self,
        name: str = "",
        shape: Iterable[int | None] | None = None,
        dtype: DTypeLike | None = None,
        quantization: Quantization | None = None,
        value: Any = None,
    ) -> None:
        if not isinstance(name, str):
            raise ArgumentTypeError(f"Operand: 'name' is {name!r}; it must be a string")
        self.name = name
        """The operand's name in the model, which may be empty."""
        self.shape = None if shape is None else checked_shape(shape)
        """A tuple of lengths with `None` for a dynamic one, or `None` if the rank is unknown."""
        try:
            self.dtype = None if dtype is None else np.dtype(dtype)
            """The NumPy dtype, or `None` if it is unknown or not supported."""
        except TypeError as error:
            raise ArgumentTypeError(f"Operand: 'dtype' is {dtype!r}: {error}") from None
        self._read: Callable[[], Array] | None = None
        self._fault: str | None = None  # Why the file's format forbids the node that writes this.
        self._sources: Iterable[Operand] = ()  # The constants that `load` computed this from.
        if value is not None:
            array = as_array("Operand", "value", value, self.dtype).copy()
            if not fits(array.shape, self.shape):
                raise ArgumentError(
                    f"Operand: 'value' has shape {array.shape}, but 'shape' is {self.shape}"
                )
            self.shape, self.dtype, self._read = array.shape, array.dtype, array.view
        if quantization is not None:
            check_quantization("Operand", "quantization", quantization, np.dtype(self.dtype))
        self.quantization = quantization
        """The scale and zero point of the whole tensor, as a `Quantization`, or `None`."""

    @property
    def is_constant(self) -> bool:
        """Whether the operand has a `value`. Unlike `value`, this never reads external data."""
        return self._read is not None

    @cached_property
    def value(self) -> Array | None:
        """A constant's read-only array, or else `None`. External data is read on first use."""
        if self._read is None:
            return None
        array = self._read()
        array.flags.writeable = False
        return array

    def __repr__(self) -> str:
        facts = f"{self.name!r}, shape={self.shape}, dtype={self.dtype}"
        if self.quantization:
            facts += f", quantization={self.quantization}"
        return f"Operand({facts}{', constant' * self.is_constant})"


def stored_in(operand: Operand, read: Callable[[], Array]) -> Operand:
    """Make `operand` a constant whose value stays where the file has it, with no copy."""
    operand._read = read
    return operand


def checked_shape(shape: Iterable[int | None]) -> Dims:
    """Return `shape` as a tuple. Raise if no real tensor could have that shape."""
    if not isinstance(shape, Iterable):
        raise ArgumentTypeError(f"the shape is {shape!r}; it must be a sequence of lengths")
    dims = tuple(shape)
    if len(dims) > MAX_RANK:
        raise ArgumentError(f"the shape has {len(dims)} axes; the limit is {MAX_RANK}")
    if not all(n is None or (isinstance(n, numbers.Integral) and n >= 0) for n in dims):
        raise ArgumentError(f"the shape is {reprlib.repr(dims)}; lengths must be 0 or more")
    dims = tuple(None if n is None else int(n) for n in dims)
    if math.prod(n or 1 for n in dims) >= _MAX_ELEMENTS:
        raise ArgumentError(f"the shape {reprlib.repr(dims)} is absurd: 2**40 elements or more")
    return dims


def fits(shape: tuple[int, ...], declared: Dims | None) -> bool:
    """Whether `shape` agrees with all that `declared` says."""
    return declared is None or (
        len(shape) == len(declared)
        and all(want in (None, got) for got, want in zip(shape, declared, strict=True))
    )


def decoded(name: str | bytes | None) -> str:
    """A stored name as a string, whether or not it is valid UTF-8."""
    return name.decode(errors="backslashreplace") if isinstance(name, bytes) else name or ""


def plain(text: str, limit: int = 300) -> str:
    """`text` made safe to print: cut to `limit` characters, with control characters escaped."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:limit])
    return shown + "..." * (len(text) > limit)


def label(part: str, name: str) -> str:
    """How a message refers to a part of a model, such as "operand 3", which may have a name."""
    return f"{part} '{plain(name)}'" if name else part


@contextmanager
def located(where: str) -> Iterator[None]:
    """Begin the message of any padengine error in the block with `where`, once."""
    try:
        yield
    except PadEngineError as error:
        error.args = (f"{where}: {str(error).removeprefix(f'{where}: ')}",)
        raise
