"""The stand-in for `torch.nn.functional.pad`, and its module."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from padengine._errors import ArgumentTypeError
from padengine.torch._conventions import MODES, check_tensor, check_widths
from padengine.torch._derivatives import call, is_unobserved
from padengine.torch._operators import pad_op, run_pad, sides_op
from padengine.torch._sides import (
    NUMBERS,
    Mode,
    Value,
    check_mode,
    listed_mode,
    listed_values,
    unboxed,
)

_INTEGERS = (int, torch.SymInt)
_SEQUENCES, _PLAIN_VALUES = (tuple, list), (type(None), float, int)


def pad(
    input: torch.Tensor, pad: Sequence[int], mode: Mode = "constant", value: Value = None
) -> torch.Tensor:
    """`torch.nn.functional.pad`, plus mode `symmetric`, on any axes, by any width, in any dtype.

    `value` may hold one fill per channel. For sides that differ, `mode` is `{dim: entry}`, where an
    entry is a name or a (before, after) pair, and `value` is `{dim: value or (before, after)}`.

    >>> pad(torch.tensor([1, 2, 3]), (2, 4), "reflect")
    tensor([3, 2, 1, 2, 3, 2, 1, 2, 3])
    >>> pad(torch.tensor([[1, 2]]), (1, 1, 0, 1), {-1: "circular", -2: "constant"}, 7)
    tensor([[2, 1, 2, 1],
            [7, 7, 7, 7]])
    """
    is_plain = type(pad) in _SEQUENCES and type(value) in _PLAIN_VALUES
    if (
        is_plain
        and type(mode) is str
        and mode in MODES
        and is_unobserved(input)
        and _all_integers(pad)
    ):
        return run_pad(input, pad, mode, value)  # All that the dispatcher would do, but slowly.
    if isinstance(input, torch.fx.Proxy):  # Symbolic tracing: there is nothing to check yet.
        return input.tracer.create_proxy("call_function", _pad, (input, pad, mode, value), {})
    check_tensor("pad", "input", input)
    widths = _widths(pad, input.ndim)
    number = unboxed(value) if getattr(value, "ndim", 0) == 0 else value
    if number is None or isinstance(number, NUMBERS):
        check_mode("pad", mode, number)
        return call(pad_op, input, widths, listed_mode(mode, widths, input.ndim), number)  # type: ignore[no-any-return]
    check_mode("pad", mode, None)
    listed = listed_mode(mode, widths, input.ndim)
    colours = listed_values(value, listed, len(widths), input.ndim)
    check_mode("pad", mode, value)
    return call(sides_op, input, widths, listed, *colours)  # type: ignore[no-any-return]


_pad = pad  # The function, where its own argument hides it.


class Pad(torch.nn.Module):
    """`pad` as a module. `padding` lists (before, after) from the last axis backwards.

    >>> Pad((1, 1), "circular")(torch.tensor([1, 2, 3]))
    tensor([3, 1, 2, 3, 1])
    """

    def __init__(
        self, padding: Sequence[int], mode: Mode = "constant", value: Value = None
    ) -> None:
        super().__init__()
        check_mode("Pad", mode, value)
        self.padding, self.mode, self.value = tuple(_widths(padding, None)), mode, value

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        """Pad `input`."""
        return pad(input, self.padding, self.mode, self.value)

    def extra_repr(self) -> str:
        """The arguments, for `print(model)`."""
        return f"{self.padding}, mode={self.mode!r}, value={self.value}"


def _widths(pad: Any, rank: int | None) -> Sequence[int]:
    if not (isinstance(pad, (tuple, list)) and _all_integers(pad)):
        pad = [unboxed(width) for width in pad] if np.iterable(pad) else pad
        if not (isinstance(pad, list) and _all_integers(pad)):
            raise ArgumentTypeError(f"pad: 'pad' is {pad!r}; it must be a sequence of integers")
    check_widths(pad, rank)
    return pad  # type: ignore[no-any-return]


def _all_integers(widths: Sequence[Any]) -> bool:
    for width in widths:  # noqa: SIM110  A generator would triple the cost.
        if not isinstance(width, _INTEGERS):
            return False
    return True
