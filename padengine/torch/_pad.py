"""The stand-in for `torch.nn.functional.pad`, and its module, which saved models find here."""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from typing import Any, Never, Self

import numpy as np
import torch

from padengine._arguments.spellings import refuse_keywords
from padengine._errors import ArgumentTypeError
from padengine.torch import _conventions as conventions
from padengine.torch import _routes as routes
from padengine.torch._conventions import ROWS, Mode, Value, list_sides
from padengine.torch._memory import noted
from padengine.torch._operators import by_short_way, call, pad_op, read_sides, run_pad
from padengine.torch._own_ops import Side, by_slices, pad_with_own_ops, sides_of, torch_takes
from padengine.torch._routes import changes_the_layout, is_unobserved, needs_own_ops

_MOST_SCRIPTED_DIMS = 8
_INTEGERS = (int, torch.SymInt)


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
        result = by_short_way(input, pad, read_sides, (mode, value))
        if result is not NotImplemented:
            return result  # type: ignore[no-any-return]
    for given in (input, value, *(pad if type(pad) in ROWS else [pad])):
        if isinstance(given, torch.fx.Proxy):  # Symbolic tracing: there is nothing to check yet.
            tracer: Any = given.tracer
            return tracer.create_proxy("call_function", _pad, (input, pad, mode, value), {})  # type: ignore[no-any-return]
    if not (isinstance(input, torch.Tensor) and conventions.is_strided(input)):
        try:  # Only torch can pad such a tensor, or a stand-in for a tensor.
            return routes.by_original(input, pad, mode, value)  # type: ignore[no-any-return]
        except (AttributeError, RuntimeError, TypeError):
            conventions.check_tensor("pad", "input", input)
    widths = _widths("pad: 'pad'", pad, input.ndim)
    listed = list_sides(widths, mode, value, input.ndim)
    if is_plain and not input.is_conj():
        return run_pad(input, widths, *listed)
    if needs_own_ops(input):
        return noted(pad_with_own_ops(input, widths, listed))
    prefers_torch = routes.is_better_left_to_torch(input, listed[0])
    if prefers_torch and torch_takes(input, sides_of(widths, *listed)):
        return noted(routes.by_original(input, widths, listed[0], *listed[1]))
    return call(pad_op, input, widths, *listed)  # type: ignore[no-any-return]


_pad = pad  # The function, where its own argument hides it.
# TorchScript cannot compile it, and so takes torch's own.
pad.__prepare_scriptable__ = lambda: routes.torchs_pad  # type: ignore[attr-defined]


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
        conventions.check_mode("Pad", mode, value)
        self.padding = tuple(_widths("Pad: 'padding'", padding, None))
        self.mode, self.value = mode, value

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
        self._sides_by_rank = {}
        for rank in range(len(self.padding) // 2, _MOST_SCRIPTED_DIMS + 1):
            with suppress(conventions.TorchArgumentError):
                listed = list_sides(self.padding, self.mode, self.value, rank)
                self._sides_by_rank[rank] = sides_of(self.padding, *listed)
        return self


def _widths(label: str, pad: Any, rank: int | None) -> Any:
    """The widths as integers. `label` is how an error begins."""
    # Iterating over a dict or a set would take its keys for widths.
    is_listed = isinstance(pad, ROWS) or (np.iterable(pad) and not isinstance(pad, (Mapping, Set)))
    widths: Any = [w if type(w) is int else _as_width(w) for w in pad] if is_listed else [None]
    if any(width is None for width in widths):
        hint = ", the last dim first"
        if isinstance(pad, (int, np.integer)):
            hint = f": ({pad}, {pad}) pads the last dim, and {(pad,) * 4} the last two"
        raise ArgumentTypeError(
            f"{label} is {pad!r}; it must be a sequence of integers, two for each dim{hint}"
        )
    conventions.check_widths(widths, rank)
    return widths


def _as_width(given: Any) -> Any:
    """An integer, or `None`. Under `torch.jit.trace`, a width from a shape stays a tensor."""
    is_tensor = isinstance(given, torch.Tensor)
    if is_tensor and routes.is_tracing() and not given.is_floating_point():
        return given
    width = given.item() if is_tensor and given.numel() == 1 else conventions.unboxed(given)
    return width if isinstance(width, _INTEGERS) else None
