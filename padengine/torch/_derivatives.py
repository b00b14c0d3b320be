"""Derivatives. Both operators are linear and each is the other's gradient, so any order follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import _C
from torch.autograd import forward_ad, profiler
from torch.compiler import is_compiling
from torch.overrides import has_torch_function_unary

from padengine.torch._operators import adjoint_op, library, pad_op, sides_op

_AUTOCAST_DTYPES = (torch.float16, torch.bfloat16)


def is_unobserved(x: Any) -> bool:
    """Whether `x` is a plain CPU tensor, and no derivative, tracer or mode follows its ops."""
    return (
        not is_compiling()
        and type(x) is torch.Tensor
        and not has_torch_function_unary(x)
        and not (x.requires_grad and torch.is_grad_enabled())
        and forward_ad._current_level < 0
        and not (_C._are_functorch_transforms_active() or _C._len_torch_dispatch_stack())
        and not (_C._is_tracing() or profiler._is_profiler_enabled)
        and not (x.dtype in _AUTOCAST_DTYPES and _C._is_any_autocast_enabled())
        and x.is_cpu
        and not x.is_neg()
    )


def call(op: Any, x: torch.Tensor, pad: Sequence[int], mode: str, *fill: Any) -> Any:
    """Run one of the operators, differentiably in every way."""
    # torch.library covers neither torch.func.grad nor forward mode, where it drops the tangent.
    is_forward_mode = forward_ad._current_level >= 0
    if is_forward_mode or _C._are_functorch_transforms_active():
        arguments = _Arguments(op, tuple(pad), mode, fill)
        if not is_compiling():
            return _Transformed.apply(x, arguments)  # type: ignore[no-untyped-call]
        # The compiler would inline `forward` and lose the rules. Only vmap can do without them.
        if is_forward_mode or not _C._functorch.is_batchedtensor(x):
            return torch.compiler.disable(_Transformed.apply)(x, arguments)
    return op(x, pad, mode, *fill)


@dataclass(slots=True)
class _Arguments:
    """One object, so that the transforms do not look inside."""

    op: Any
    pad: Sequence[int]
    mode: str
    fill: tuple[Any, ...] = ()


def _linear_part(is_adjoint: bool, x: torch.Tensor, a: _Arguments) -> Any:
    if is_adjoint:
        return call(adjoint_op, x, a.pad, a.mode)
    return call(pad_op, x, a.pad, a.mode, None)


def _backward(ctx: Any, dy: torch.Tensor) -> tuple[Any, ...]:
    a = ctx.arguments
    dx = _linear_part(a.op is not adjoint_op, dy, a)
    return dx, *(None for _ in ctx.needs_input_grad[1:])


class _Transformed(torch.autograd.Function):
    """An operator with a rule for every transform. It costs more per call than the bare one."""

    generate_vmap_rule = True
    backward = staticmethod(_backward)

    @staticmethod
    def forward(x: torch.Tensor, a: _Arguments) -> Any:
        return a.op(x, a.pad, a.mode, *a.fill)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.arguments = inputs[1]

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor, _: None) -> Any:
        a = ctx.arguments
        return _linear_part(a.op is adjoint_op, tangent, a)


def _register(op: Any) -> None:
    def remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.arguments = _Arguments(op, *inputs[1:3])

    torch.library.register_autograd(op, _backward, setup_context=remember, lib=library)


_register(pad_op)
_register(sides_op)
_register(adjoint_op)
