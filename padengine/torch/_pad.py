"""The stand-in for `torch.nn.functional.pad`, and its module, which saved models find here."""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from typing import Any, Never, Self

import numpy as np
import torch

from padengine._arguments.spellings import refuse_keywords
from padengine._call.border import Border
from padengine._call.layout import Shaped
from padengine._errors import ArgumentTypeError
from padengine.torch._conventions import (
    TorchArgumentError,
    check_tensor,
    check_widths,
)
from padengine.torch._derivatives import call, is_unobserved
from padengine.torch._operators import by_short_way, pad_op, read_listed, run_pad, sides_op
from padengine.torch._original import (
    by_original,
    changes_the_layout,
    is_better_left_to_torch,
    is_unreadable,
    torchs_pad,
)
from padengine.torch._own_ops import Side, by_slices
from padengine.torch._routes import listed_sides, needs_own_ops, pad_with_own_ops, torch_takes
from padengine.torch._sides import (
    NUMBERS,
    Colours,
    Mode,
    Value,
    check_mode,
    listed_mode,
    listed_values,
    unboxed,
)
from padengine.torch._storages import noted
from padengine.torch._tracers import is_tracing

_MOST_SCRIPTED_DIMS = 8
_INTEGERS = (int, torch.SymInt)
_SEQUENCES = (tuple, list)


def pad(
    input: torch.Tensor,
    pad: Sequence[int],
    mode: Mode = "constant",
    value: Value = None,
    **unknown: Never,
) -> torch.Tensor:
    """`torch.nn.functional.pad`, plus mode `symmetric`, on any axes, by any width, in any dtype.

    `mode` is `constant`, `reflect`, `symmetric`, `replicate` or `circular`. `value` is cast as
    torch casts it, so 2.7 is 2 in an integer dtype. A flat sequence or tensor has a fill per
    channel: it runs along the dim before those that `pad` lists, or else along the last. Any other
    shape broadcasts.

    For sides that differ, `mode` is `{dim: name or (before, after)}`, and `value` is
    `{dim: value or (before, after)}`. The corners belong to the higher dim.

    Autograd works to any order, backward and forward. On the CPU the backward has the same bits on
    every run and at every thread count. It sums float16, bfloat16, float32, float64, complex64 and
    complex128; 16-bit floats sum in float32.

    Channels-last stays channels-last; any other result is contiguous. On `cpu`, nothing is copied
    in or out. A bad width, mode or value is a `RuntimeError`, as in torch, and a `PadEngineError`.

    >>> pad(torch.tensor([1, 2, 3]), (2, 4), "reflect")
    tensor([3, 2, 1, 2, 3, 2, 1, 2, 3])
    >>> pad(torch.tensor([[1, 2]]), (1, 1, 0, 1), {-1: "circular", -2: "constant"}, 7)
    tensor([[2, 1, 2, 1],
            [7, 7, 7, 7]])
    """
    if unknown:
        refuse_keywords("pad", unknown, "value")
    # The dispatcher has nothing to do for such a tensor, and would take longer than a small pad.
    if is_plain := is_unobserved(input) and not (mode == "circular" and changes_the_layout(input)):
        result = by_short_way(input, pad, _read_border, mode, value)
        if result is not NotImplemented:
            return result  # type: ignore[no-any-return]
    for given in (input, value, *(pad if type(pad) in _SEQUENCES else [pad])):
        if isinstance(given, torch.fx.Proxy):  # Symbolic tracing: there is nothing to check yet.
            tracer: Any = given.tracer
            return tracer.create_proxy("call_function", _pad, (input, pad, mode, value), {})  # type: ignore[no-any-return]
    refusal = None
    if is_unreadable(input):
        try:
            return by_original(input, pad, mode, value)  # type: ignore[no-any-return]
        except (RuntimeError, TypeError) as error:
            refusal = error
    check_tensor("pad", "input", input, refusal)
    widths = _widths("pad", pad, input.ndim)
    listed, fill = _listed(widths, mode, value, input.ndim)
    if is_plain and not input.is_conj():
        return run_pad(input, widths, listed, fill)
    if needs_own_ops(input):
        return noted(pad_with_own_ops(input, widths, listed, fill))
    if is_better_left_to_torch(input, listed) and torch_takes(input, widths, listed, fill):
        return noted(by_original(input, widths, listed, fill))
    if not isinstance(fill, Colours):
        return call(pad_op, input, widths, listed, fill)  # type: ignore[no-any-return]
    return call(sides_op, input, widths, listed, *fill)  # type: ignore[no-any-return]


def _listed(widths: Sequence[int], mode: Any, value: Any, rank: int) -> tuple[str, Any]:
    """`mode` and `value`, checked, as the operators take them."""
    fill: Any = unboxed(value) if getattr(value, "ndim", 0) == 0 else value
    is_number = fill is None or isinstance(fill, NUMBERS)
    check_mode("pad", mode, fill if is_number else None)
    listed = listed_mode(mode, widths, rank)
    if not is_number:
        fill = listed_values(value, listed, len(widths), rank)
        check_mode("pad", mode, value)
    return listed, fill


def _read_border(x: Shaped, count: int, mode: Any, value: Any) -> Border:
    """The reader for the short way, for any `count` widths."""
    return read_listed(x, count, *_listed([1] * count, mode, value, len(x.shape)))


_pad = pad  # The function, where its own argument hides it.
# TorchScript cannot compile it, and so takes torch's own.
pad.__prepare_scriptable__ = lambda: torchs_pad  # type: ignore[attr-defined]


class Pad(torch.nn.Module):
    """`pad` as a module. `padding` lists (before, after) from the last axis backwards.

    >>> Pad((1, 1), "circular")(torch.tensor([1, 2, 3]))
    tensor([3, 1, 2, 3, 1])
    """

    _sides_by_rank: dict[int, list[Side]]

    def __init__(
        self, padding: Sequence[int], mode: Mode = "constant", value: Value = None, **unknown: Never
    ) -> None:
        if unknown:
            refuse_keywords("Pad", unknown, "value")
        super().__init__()
        check_mode("Pad", mode, value)
        self.padding, self.mode, self.value = tuple(_widths("Pad", padding, None)), mode, value

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        """Pad `input`."""
        if torch.jit.is_scripting():  # type: ignore[attr-defined]
            if input.dim() not in self._sides_by_rank:
                raise RuntimeError("Pad: the padding, mode or value does not suit the input's rank")
            return by_slices(input, self._sides_by_rank[input.dim()])
        else:  # noqa: RET505  TorchScript skips only an `else`.
            return pad(input, self.padding, self.mode, self.value)

    def extra_repr(self) -> str:
        """The arguments, for `print(model)`."""
        return f"{self.padding}, mode={self.mode!r}, value={self.value}"

    def __prepare_scriptable__(self) -> Self:
        """TorchScript has no dict of mixed types, so the sides are listed for each rank."""
        self._sides_by_rank, count = {}, len(self.padding)
        for rank in range(count // 2, _MOST_SCRIPTED_DIMS + 1):
            with suppress(TorchArgumentError):
                mode = listed_mode(self.mode, self.padding, rank)
                fill = listed_values(self.value, mode, count, rank)
                self._sides_by_rank[rank] = listed_sides(self.padding, mode, fill)
        return self


def _widths(name: str, pad: Any, rank: int | None) -> Sequence[int]:
    """The widths as integers. Under `torch.jit.trace`, those from a shape stay tensors."""
    if not (isinstance(pad, (tuple, list)) and _all_integers(pad)):
        argument = "padding" if name == "Pad" else "pad"
        if isinstance(pad, (Mapping, Set)):  # Iterating would take its keys for widths.
            raise ArgumentTypeError(
                f"{name}: '{argument}' is {pad!r}; it must be a sequence of integers, two for each "
                "dim, the last dim first"
            )
        if isinstance(pad, (int, np.integer)):
            raise ArgumentTypeError(
                f"{name}: '{argument}' is {pad}; it must be a sequence of integers, two for each "
                f"dim: ({pad}, {pad}) pads the last dim, and {(pad,) * 4} the last two"
            )
        is_traced = is_tracing()
        given = list(pad) if np.iterable(pad) else [None]
        kept = [
            is_traced and isinstance(w, torch.Tensor) and not w.is_floating_point() for w in given
        ]
        widths = [
            width if keep else _as_number(width) for width, keep in zip(given, kept, strict=True)
        ]
        if not all(keep or isinstance(w, _INTEGERS) for w, keep in zip(widths, kept, strict=True)):
            raise ArgumentTypeError(
                f"{name}: '{argument}' is {pad!r}; it must be a sequence of integers"
            )
        pad = widths
    check_widths(pad, rank)
    return pad  # type: ignore[no-any-return]


def _as_number(width: Any) -> Any:
    is_one_cell = isinstance(width, torch.Tensor) and width.numel() == 1
    return width.item() if is_one_cell else unboxed(width)


def _all_integers(widths: Sequence[Any]) -> bool:
    for width in widths:  # noqa: SIM110  A generator would triple the cost.
        if not isinstance(width, _INTEGERS):
            return False
    return True
