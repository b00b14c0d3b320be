"""`padengine::pad` and its adjoint, registered with `torch.library`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from padengine._errors import ArgumentTypeError
from padengine._ops.adjoint import array_adjoint
from padengine._ops.gather import gather_array
from padengine._planning.cache import cached
from padengine._planning.call import Call
from padengine._planning.fills import Fill
from padengine._planning.layout import Shape
from padengine._planning.plan import make_call
from padengine.torch._arrays import (
    SUMMED_DTYPES,
    adopt,
    array_dtype,
    borrow,
    byte_strides,
    on_torchs_threads,
)
from padengine.torch._conventions import (
    MODES,
    box_of,
    check_mode,
    check_widths,
    fill_bytes,
    resized,
    result_order,
)

_NEVER_SHARED = 64 * 1024  # Below this, even asking torch for its threads would show.
library = torch.library.Library("padengine", "DEF")
_TAGS = (torch.Tag.pt2_compliant_tag,)
library.define("pad(Tensor x, SymInt[] pad, str mode, Scalar? value) -> Tensor", tags=_TAGS)
library.define("pad_adjoint(Tensor dy, SymInt[] pad, str mode) -> Tensor", tags=_TAGS)
pad_op = torch.ops.padengine.pad.default
adjoint_op = torch.ops.padengine.pad_adjoint.default


def run_pad(x: torch.Tensor, pad: Sequence[int], mode: str, value: Any) -> torch.Tensor:
    """The operator's CPU kernel."""
    shape, dtype = x.shape, x.dtype
    key = None if value is None else repr(value)  # It tells 0.0 from -0.0.
    call = cached(_call, shape, x.stride(), dtype, tuple(pad), mode, value, key)
    if not shape:
        return x.clone()
    source = borrow(x, shape, call.dtype, call.source_strides)
    if call.nbytes < _NEVER_SHARED:
        return adopt(gather_array(call, source), dtype)
    with on_torchs_threads():
        return adopt(gather_array(call, source), dtype)


def _call(
    shape: Shape, steps: Shape, dtype: torch.dtype, pad: Shape, mode: str, value: Any, _: object
) -> Call:
    check_widths(pad, len(shape))
    check_mode("pad", mode, value)
    box, strides = box_of(shape, pad, mode), byte_strides(steps, dtype)
    fill = Fill(fill_bytes("pad", value if mode == "constant" else None, dtype))
    order = result_order(shape, steps)
    return make_call(box, MODES[mode], fill, array_dtype(dtype), strides, order)


def _run_adjoint(dy: torch.Tensor, pad: list[int], mode: str) -> torch.Tensor:
    if not dy.ndim:
        return dy.clone()
    dtype, steps = dy.dtype, dy.stride()
    if mode != "constant" and dtype not in SUMMED_DTYPES:
        raise ArgumentTypeError(
            f"pad: the gradient of mode {mode!r} needs one of "
            f"{', '.join(map(str, SUMMED_DTYPES))}, but got {dtype}"
        )
    terms = borrow(dy, dy.shape, array_dtype(dtype), byte_strides(steps, dtype))
    shape, order = resized(terms.shape, pad, -1), result_order(terms.shape, steps)
    with on_torchs_threads():
        return adopt(
            array_adjoint(terms, shape, box_of(shape, pad, mode), MODES[mode], order), dtype
        )


def _fake(sign: int, x: torch.Tensor, pad: Sequence[int], *_: Any) -> torch.Tensor:
    order = result_order(x.shape, x.stride())
    return torch.empty_permuted(resized(x.shape, pad, sign), order, dtype=x.dtype, device=x.device)


def _batched(op: Any, _: Any, dims: Any, x: torch.Tensor, *rest: Any) -> tuple[torch.Tensor, int]:
    # Widths count from the last axis, so one more in front changes nothing.
    return op(x.movedim(dims[0], 0), *rest), 0


for _op, _kernel, _sign in ((pad_op, run_pad, 1), (adjoint_op, _run_adjoint, -1)):
    library.impl(_op, _kernel, "CPU")
    torch.library.register_fake(_op, partial(_fake, _sign), lib=library)
    torch.library.register_vmap(_op, partial(_batched, _op), lib=library)
