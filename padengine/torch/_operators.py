"""`padengine::pad` and its adjoint, registered with `torch.library`."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import torch

from padengine._errors import ArgumentTypeError
from padengine._ops.adjoint import array_adjoint
from padengine._ops.gather import gather_array
from padengine._planning.box import Box
from padengine._planning.layout import Order, Shape
from padengine._planning.plan import PLAN_CACHE_SIZE, Plan, plan_for
from padengine._planning.values import Fill
from padengine.torch._arrays import SUMMED_DTYPES, adopt, array_dtype, borrow, byte_strides
from padengine.torch._conventions import MODES, box_of, fill_bytes, resized, result_order

library = torch.library.Library("padengine", "DEF")
_TAGS = (torch.Tag.pt2_compliant_tag,)
library.define("pad(Tensor x, SymInt[] pad, str mode, Scalar? value) -> Tensor", tags=_TAGS)
library.define("pad_adjoint(Tensor dy, SymInt[] pad, str mode) -> Tensor", tags=_TAGS)
pad_op = torch.ops.padengine.pad.default
adjoint_op = torch.ops.padengine.pad_adjoint.default


def _pad(x: torch.Tensor, pad: list[int], mode: str, value: Any) -> torch.Tensor:
    if not x.ndim:
        return x.clone()
    dtype = x.dtype
    plan, strides = _plan(x.shape, x.stride(), dtype, tuple(pad), mode, value, repr(value))
    return adopt(gather_array(borrow(x, plan.dtype, strides), plan), dtype)


@lru_cache(PLAN_CACHE_SIZE)
def _plan(
    shape: Shape, steps: Shape, dtype: torch.dtype, pad: Shape, mode: str, value: Any, _: str
) -> tuple[Plan, Shape]:
    """The last argument, the value's `repr`, tells 0.0 from -0.0 in the cache."""
    box, strides = box_of(shape, pad, mode), byte_strides(steps, dtype)
    fill = Fill(fill_bytes("pad", value if mode == "constant" else None, dtype))
    order = result_order(shape, steps)
    return plan_for(box, MODES[mode], fill, array_dtype(dtype), strides, order), strides


def _adjoint(dy: torch.Tensor, pad: list[int], mode: str) -> torch.Tensor:
    if not dy.ndim:
        return dy.clone()
    dtype = dy.dtype
    shape, box, order, strides = _adjoint_plan(dy.shape, dy.stride(), dtype, tuple(pad), mode)
    terms = borrow(dy, array_dtype(dtype), strides)
    return adopt(array_adjoint(terms, shape, box, MODES[mode], order), dtype)


@lru_cache(PLAN_CACHE_SIZE)
def _adjoint_plan(
    padded: Shape, steps: Shape, dtype: torch.dtype, pad: Shape, mode: str
) -> tuple[Shape, Box, Order, Shape]:
    if mode != "constant" and dtype not in SUMMED_DTYPES:
        raise ArgumentTypeError(
            f"pad: the gradient of mode {mode!r} needs one of "
            f"{', '.join(map(str, SUMMED_DTYPES))}, but got {dtype}"
        )
    shape = resized(padded, pad, -1)
    return shape, box_of(shape, pad, mode), result_order(padded, steps), byte_strides(steps, dtype)


def _fake(sign: int, x: torch.Tensor, pad: Sequence[int], *_: Any) -> torch.Tensor:
    order = result_order(x.shape, x.stride())
    return torch.empty_permuted(resized(x.shape, pad, sign), order, dtype=x.dtype, device=x.device)


def _batched(op: Any, _: Any, dims: Any, x: torch.Tensor, *rest: Any) -> tuple[torch.Tensor, int]:
    # Widths count from the last axis, so one more in front changes nothing.
    return op(x.movedim(dims[0], 0), *rest), 0


for _op, _kernel, _sign in ((pad_op, _pad, 1), (adjoint_op, _adjoint, -1)):
    library.impl(_op, _kernel, "CPU")
    torch.library.register_fake(_op, partial(_fake, _sign), lib=library)
    torch.library.register_vmap(_op, partial(_batched, _op), lib=library)
