"""`padengine::pad`, its form with a fill for each side, and its adjoint, as torch operators."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import from_numpy, get_num_threads

from padengine._errors import ArgumentTypeError
from padengine._ops.adjoint import array_adjoint
from padengine._ops.gather import gather_array
from padengine._planning.call import Call, dense_call
from padengine._planning.fills import Fill, Fills
from padengine._planning.layout import Outline, Shape, Strided, dense_outline
from padengine._planning.modes import on_every_side
from padengine._planning.plan import plan
from padengine._runtime.backends import short_way
from padengine.torch._arrays import (
    SHORT_WAY_DTYPES,
    SUMMED_DTYPES,
    adopt,
    array_dtype,
    borrow,
    byte_strides,
    on_torchs_threads,
)
from padengine.torch._conventions import (
    ENGINE_NAMES,
    TorchArgumentError,
    check_widths,
    fill_bytes,
    pairs_of,
    resized,
    result_order,
    torch_padding,
)
from padengine.torch._sides import Colours, check_mode

# A smaller result runs on one thread, so skip the cost of reading torch's thread count.
_NEVER_SHARED = 64 * 1024
library = torch.library.Library("padengine", "DEF")
_TAGS = (torch.Tag.pt2_compliant_tag,)
library.define("pad(Tensor x, SymInt[] pad, str mode, Scalar? value) -> Tensor", tags=_TAGS)
library.define("pad_adjoint(Tensor dy, SymInt[] pad, str mode) -> Tensor", tags=_TAGS)
library.define(
    "pad_sides(Tensor x, SymInt[] pad, str mode, Scalar[] values, int[] shape) -> Tensor",
    tags=_TAGS,
)
sides_op = torch.ops.padengine.pad_sides.default
pad_op = torch.ops.padengine.pad.default
adjoint_op = torch.ops.padengine.pad_adjoint.default


def checked_call(x: torch.Tensor, pad: Sequence[int], mode: str, fill: Any) -> Call:
    """The call for a pad of `x`. `fill` is a number, `None` or `Colours`."""
    if type(fill) is Colours:
        fill = (list(fill.values), list(fill.shape))
    source = Outline(x.shape, array_dtype(x.dtype), byte_strides(x.stride(), x.dtype))
    return plan(_read, source, str(x.dtype), tuple(pad), mode, fill)


def _run_sides(
    x: torch.Tensor, pad: list[int], mode: str, values: list[Any], shape: list[int]
) -> torch.Tensor:
    return run_pad(x, pad, mode, Colours(values, shape))


def run_pad(x: torch.Tensor, pad: Sequence[int], mode: str, value: Any) -> torch.Tensor:
    """The operator's CPU kernel."""
    shape, dtype = x.shape, x.dtype
    # The short way casts a fill by NumPy's dtype, which bfloat16 lacks.
    seen = SHORT_WAY_DTYPES.get(dtype)
    if seen is not None and (value is None or dtype is not torch.bfloat16):
        result = short_way().torch_pad(
            x.data_ptr(),
            shape,
            x.stride(),
            seen,
            tuple(pad),
            ENGINE_NAMES.get(mode),
            value,
            get_num_threads(),
        )
        if result is not NotImplemented:
            return from_numpy(result).view(dtype) if dtype is torch.bfloat16 else from_numpy(result)
    call = checked_call(x, pad, mode, value)
    if not shape:
        return x.clone()
    source = borrow(x, shape, call.dtype, call.source_strides)
    if call.nbytes < _NEVER_SHARED:
        return adopt(gather_array(call, source), dtype)
    with on_torchs_threads():
        return adopt(gather_array(call, source), dtype)


def _read(x: Strided, dtype_name: str, pad: Shape, mode: str, value: Any) -> Call:
    """`value` is a number, `None`, or the fields of `Colours`."""
    rank, dtype = len(x.shape), getattr(torch, dtype_name.removeprefix("torch."))
    check_widths(pad, rank)
    if "," not in mode:
        check_mode("pad", mode, value[0] if type(value) is tuple else value)
    if type(value) is tuple:
        fills = _side_fills(Colours(*value), len(pad), rank, dtype)
    else:
        fill = Fill(fill_bytes("pad", value if "constant" in mode else None, dtype))
        fills = on_every_side(fill, rank)
    return dense_call(torch_padding(x, pad, mode, fills), x, result_order(x.shape, x.strides))


def _side_fills(colours: Colours, count: int, rank: int, dtype: torch.dtype) -> Fills:
    cells = math.prod(colours.shape)
    shape = (*[1] * (rank - len(colours.shape)), *colours.shape) if colours.shape else ()
    if len(colours.values) != count * cells or len(shape) > rank:
        raise TorchArgumentError(f"pad: 'values' must hold a fill of shape {shape} for each width")
    data = [fill_bytes("pad", value, dtype) for value in colours.values]
    fills = [
        Fill(b"".join(data[side * cells : (side + 1) * cells]), shape) for side in range(count)
    ]
    unused = Fill(bytes(cells * dtype.itemsize), shape)
    return pairs_of(fills, rank, unused)


def _run_adjoint(dy: torch.Tensor, pad: list[int], mode: str) -> torch.Tensor:
    if not dy.ndim:
        return dy.clone()
    dtype, steps = dy.dtype, dy.stride()
    terms = borrow(dy, dy.shape, array_dtype(dtype), byte_strides(steps, dtype))
    shape, order = resized(terms.shape, pad, -1), result_order(terms.shape, steps)
    x = dense_outline(shape, terms.dtype, order)
    call = plan(_read, x, str(dtype), tuple(pad), mode, None)
    if call.modes != on_every_side("constant", dy.ndim) and dtype not in SUMMED_DTYPES:
        raise ArgumentTypeError(
            f"pad: the gradient of mode {mode!r} needs one of "
            f"{', '.join(map(str, SUMMED_DTYPES))}, but got {dtype}"
        )
    with on_torchs_threads():
        return adopt(array_adjoint(call, terms, shape, order), dtype)


def _fake(sign: int, x: torch.Tensor, pad: Sequence[int], *_: Any) -> torch.Tensor:
    order = result_order(x.shape, x.stride())
    return torch.empty_permuted(resized(x.shape, pad, sign), order, dtype=x.dtype, device=x.device)


def _batched(op: Any, _: Any, dims: Any, x: torch.Tensor, *rest: Any) -> tuple[torch.Tensor, int]:
    # Widths count from the last axis, so one more in front changes nothing.
    return op(x.movedim(dims[0], 0), *rest), 0


for _op, _kernel in ((pad_op, run_pad), (sides_op, _run_sides), (adjoint_op, _run_adjoint)):
    library.impl(_op, _kernel, "CPU")
    torch.library.register_fake(_op, partial(_fake, -1 if _op is adjoint_op else 1), lib=library)
    torch.library.register_vmap(_op, partial(_batched, _op), lib=library)
