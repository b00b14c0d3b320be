"""`padengine::pad`, its form with a fill for each side, and its adjoint, as torch operators."""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from padengine._errors import ArgumentTypeError
from padengine._ops.adjoint import array_adjoint
from padengine._ops.gather import gather_array
from padengine._planning.cache import LONGEST_KEY, cached
from padengine._planning.call import Call
from padengine._planning.fills import Fill, Fills, zero
from padengine._planning.layout import Shape
from padengine._planning.plan import make_call
from padengine._planning.sides import Outline
from padengine.torch._arrays import (
    SUMMED_DTYPES,
    adopt,
    array_dtype,
    borrow,
    byte_strides,
    on_torchs_threads,
)
from padengine.torch._conventions import (
    TorchArgumentError,
    check_widths,
    fill_bytes,
    padding_of,
    pairs_of,
    resized,
    result_order,
)
from padengine.torch._sides import Colours, check_mode

_NEVER_SHARED = 64 * 1024  # Below this, even asking torch for its threads would show.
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
        fill = Colours(tuple(fill.values), tuple(fill.shape))
    key = None if fill is None else repr(fill)  # It tells 0.0 from -0.0.
    run: Any = operator.call if key and len(key) > LONGEST_KEY else cached
    return run(_call, x.shape, x.stride(), x.dtype, tuple(pad), mode, fill, key)  # type: ignore[no-any-return]


def _run_sides(
    x: torch.Tensor, pad: list[int], mode: str, values: list[Any], shape: list[int]
) -> torch.Tensor:
    return run_pad(x, pad, mode, Colours(values, shape))


def run_pad(x: torch.Tensor, pad: Sequence[int], mode: str, value: Any) -> torch.Tensor:
    """The operator's CPU kernel."""
    call, shape, dtype = checked_call(x, pad, mode, value), x.shape, x.dtype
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
    if "," not in mode:
        check_mode("pad", mode, value.values if isinstance(value, Colours) else value)
    fill: Fills
    if isinstance(value, Colours):
        fill = _side_fills(value, len(pad), len(shape), dtype)
    else:
        fill = Fill(fill_bytes("pad", value if "constant" in mode else None, dtype))
    x = Outline(tuple(shape), array_dtype(dtype))
    padding = padding_of(x, pad, mode, fill)
    return make_call(*padding, x.dtype, byte_strides(steps, dtype), result_order(shape, steps))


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
    return pairs_of(fills, rank, unused) or unused


def _run_adjoint(dy: torch.Tensor, pad: list[int], mode: str) -> torch.Tensor:
    if not dy.ndim:
        return dy.clone()
    dtype, steps = dy.dtype, dy.stride()
    terms = borrow(dy, dy.shape, array_dtype(dtype), byte_strides(steps, dtype))
    shape, order = resized(terms.shape, pad, -1), result_order(terms.shape, steps)
    box, modes, _ = padding_of(Outline(shape, terms.dtype), pad, mode, zero(terms.dtype))
    if modes != "constant" and dtype not in SUMMED_DTYPES:
        raise ArgumentTypeError(
            f"pad: the gradient of mode {mode!r} needs one of "
            f"{', '.join(map(str, SUMMED_DTYPES))}, but got {dtype}"
        )
    with on_torchs_threads():
        return adopt(array_adjoint(terms, shape, box, modes, order), dtype)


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
