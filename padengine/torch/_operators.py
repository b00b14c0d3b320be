"""`padengine::pad`, its form with a fill for each side, and its adjoint, as torch operators."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import get_num_threads

from padengine._arguments.plan import plan
from padengine._arguments.sides import border_from
from padengine._call.border import Border, Fill, Fills
from padengine._call.call import Call, dense_call
from padengine._call.casts import is_number
from padengine._call.layout import Shape, Shaped, Strided, dense_outline, shapeless
from padengine._call.modes import on_every_side
from padengine._errors import ArgumentTypeError
from padengine._ops.gather import gather_array
from padengine._ops.gradients import array_adjoint, repeats_cells
from padengine._runtime.backends import short_way
from padengine.torch._arrays import (
    ARRAY_DTYPES,
    SUMMED_DTYPES,
    borrow,
    on_torchs_threads,
    outline_of,
    torch_dtype,
)
from padengine.torch._conventions import (
    ENGINE_NAMES,
    TorchArgumentError,
    check_widths,
    fill_bytes,
    pairs_of,
    resized,
    result_order,
    side_names,
    torch_padding,
)
from padengine.torch._sides import Colours, check_mode
from padengine.torch._storages import new_tensor, strides_in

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


# The dtypes that the short way takes. A complex tensor may be a lazy conjugate.
_SHORT_WAY_DTYPES = {
    torchs: numpys
    for torchs, numpys in ARRAY_DTYPES.items()
    if is_number(numpys) and not torchs.is_complex
}
# How it makes a small result, and a large one; and how it finds a result's memory.
_ALLOCATORS = (
    torch.Tensor.new_empty_strided,
    lambda x, shape, strides: new_tensor(x.dtype, shape, strides),
    torch.Tensor.data_ptr,
)


def by_short_way(x: torch.Tensor, pad: Any, reader: Any, mode: Any, value: Any) -> Any:
    """The pad of plain data on the CPU, or `NotImplemented`. It checks the other arguments."""
    try:
        source = x, x.data_ptr(), x.shape, x.stride(), _SHORT_WAY_DTYPES[x.dtype]
        reading = reader, len(pad), mode, value
    except (KeyError, RuntimeError, TypeError):  # It is sparse or nested, or `pad` is no sequence.
        return NotImplemented
    return short_way().torch_pad(source, pad, reading, get_num_threads(), _ALLOCATORS)


def checked_call(x: torch.Tensor, pad: Sequence[int], mode: str, fill: Any) -> Call:
    """The call for a pad of `x`. `fill` is a number, `None` or `Colours`."""
    return plan(_read, outline_of(x), tuple(pad), mode, _plain(fill))


def _plain(fill: Any) -> Any:
    return (list(fill.values), list(fill.shape)) if type(fill) is Colours else fill


def _run_sides(
    x: torch.Tensor, pad: list[int], mode: str, values: list[Any], shape: list[int]
) -> torch.Tensor:
    return run_pad(x, pad, mode, Colours(values, shape))


def run_pad(x: torch.Tensor, pad: Sequence[int], mode: str, value: Any) -> torch.Tensor:
    """The operator's CPU kernel."""
    if (result := by_short_way(x, pad, read_listed, mode, _plain(value))) is not NotImplemented:
        return result  # type: ignore[no-any-return]
    call = checked_call(x, pad, mode, value)
    if not x.ndim:
        return x.clone()
    result = new_tensor(x.dtype, call.shape, strides_in(call.order, call.shape))
    with on_torchs_threads():
        gather_array(call, borrow(x), borrow(result))
    return result


def _read(x: Strided, pad: Shape, mode: str, value: Any) -> Call:
    check_widths(pad, len(x.shape))
    padding = torch_padding(x.shape, pad, plan(read_listed, shapeless(x), len(pad), mode, value))
    return dense_call(padding, x, result_order(x.shape, x.strides))


def read_listed(x: Shaped, count: int, mode: str, value: Any) -> Border:
    """The border for `count` widths, as an operator takes it.

    `value` is a number, `None`, or the fields of `Colours`.
    """
    rank, dtype = len(x.shape), torch_dtype("pad", "'input' has dtype", x.dtype)
    if "," not in mode:
        check_mode("pad", mode, value[0] if isinstance(value, tuple) else value)
    if isinstance(value, tuple):
        fills = _side_fills(Colours(*value), count, rank, dtype)
    else:
        fills = on_every_side(
            Fill(fill_bytes("pad", value if "constant" in mode else None, dtype)), rank
        )
    modes = pairs_of([ENGINE_NAMES[name] for name in side_names(mode, count)], rank)
    return border_from(x.dtype, tuple(pair if pair[0] else None for pair in modes), fills)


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
    terms, dtype = borrow(dy), dy.dtype
    shape, order = resized(terms.shape, pad, -1), result_order(terms.shape, dy.stride())
    call = plan(_read, dense_outline(shape, terms.dtype, order), tuple(pad), mode, None)
    if repeats_cells(call) and dtype not in SUMMED_DTYPES:
        raise ArgumentTypeError(
            f"pad: the gradient of mode {mode!r} needs one of "
            f"{', '.join(sorted(map(str, SUMMED_DTYPES)))}, but got {dtype}"
        )
    dx = new_tensor(dtype, shape, strides_in(order, shape))
    with on_torchs_threads():
        array_adjoint(call, terms, borrow(dx), order)
    return dx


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
