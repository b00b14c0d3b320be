"""The stand-in for `torch.nn.functional.pad`, and its module."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from padengine._errors import ArgumentTypeError
from padengine.torch._conventions import check_mode, check_tensor, check_widths
from padengine.torch._derivatives import call, is_unobserved
from padengine.torch._operators import pad_op, run_pad

_INTEGERS = (int, torch.SymInt)
_NUMBERS = (int, float, complex, torch.SymInt, torch.SymFloat)
_SEQUENCES, _PLAIN_VALUES = (tuple, list), (type(None), float, int)
_BOXED = (np.generic, torch.Tensor)


def pad(
    input: torch.Tensor, pad: Sequence[int], mode: str = "constant", value: complex | None = None
) -> torch.Tensor:
    """`torch.nn.functional.pad`, plus mode `symmetric`, on any axes, by any width, in any dtype.

    >>> pad(torch.tensor([1, 2, 3]), (2, 4), "reflect")
    tensor([3, 2, 1, 2, 3, 2, 1, 2, 3])
    """
    is_plain = type(pad) in _SEQUENCES and type(mode) is str and type(value) in _PLAIN_VALUES
    if is_plain and is_unobserved(input) and _all_integers(pad):
        return run_pad(input, pad, mode, value)  # All that the dispatcher would do, but slowly.
    if isinstance(input, torch.fx.Proxy):  # Symbolic tracing: there is nothing to check yet.
        return pad_op(input, pad, mode, value)
    check_tensor("pad", "input", input)
    widths = _widths(pad, input.ndim)
    if value is not None:
        value = _unboxed(value)
        if not isinstance(value, _NUMBERS):
            raise ArgumentTypeError(f"pad: 'value' is {value!r}; it must be a number or None")
    check_mode("pad", mode, value)
    result: torch.Tensor = call(pad_op, input, widths, mode, value)
    return result


class Pad(torch.nn.Module):
    """`pad` as a module. `padding` lists (before, after) from the last axis backwards.

    >>> Pad((1, 1), "circular")(torch.tensor([1, 2, 3]))
    tensor([3, 1, 2, 3, 1])
    """

    def __init__(
        self, padding: Sequence[int], mode: str = "constant", value: complex | None = None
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
        pad = [_unboxed(width) for width in pad] if np.iterable(pad) else pad
        if not (isinstance(pad, list) and _all_integers(pad)):
            raise ArgumentTypeError(f"pad: 'pad' is {pad!r}; it must be a sequence of integers")
    check_widths(pad, rank)
    return pad  # type: ignore[no-any-return]


def _all_integers(widths: Sequence[Any]) -> bool:
    for width in widths:  # noqa: SIM110  A generator would triple the cost.
        if not isinstance(width, _INTEGERS):
            return False
    return True


def _unboxed(number: Any) -> Any:
    return number.tolist() if isinstance(number, _BOXED) else number
