"""One field of a batch: its tensors, arrays or lists padded, converted and stacked."""

from __future__ import annotations  # or each batch would evaluate those of `new`

import math
from array import array
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import default_collate

from padengine._arguments.conversions import KEYWORDS, given_keywords, read_conversion
from padengine._arguments.fits import Fit, PerAxis, aligned, grown
from padengine._arguments.plan import plan
from padengine._arguments.values import check_nothing_is_lost
from padengine._arguments.widths import as_axes
from padengine._call.border import Border, padded
from padengine._call.casts import is_number
from padengine._call.conversion import Conversion
from padengine._call.layout import Order, Outline, Shape, Shaped, c_order, shapeless
from padengine._errors import ArgumentTypeError
from padengine._ops.batch import Members, members_of, stacked, token_lists, write_mask
from padengine._runtime.backends import short_way
from padengine._runtime.base import Reading
from padengine.torch import _memory as memory
from padengine.torch._conventions import Mode, TorchArgumentError, Value, check_tensor, unboxed
from padengine.torch._memory import ARRAY_DTYPES, on_the_host, tensor_of, torch_dtype
from padengine.torch._operators import read_sides
from padengine.torch._pad import pad
from padengine.torch._routes import is_subclass
from padengine.torch._workers import new_batch

OP = "collate_fn"
_ROWS = (list, tuple, range, array, deque)
_WIDEST = {torch.float32: torch.float64, torch.complex64: torch.complex128}
_CHANNELS_LAST = {torch.channels_last: (0, 2, 3, 1), torch.channels_last_3d: (0, 2, 3, 4, 1)}
Stacked = tuple[torch.Tensor, torch.Tensor]  # a batch, and its shapes or its mask


class Options(NamedTuple):
    """What `collate_fn` takes for a field. The first five are those of `Fit`."""

    size: PerAxis = None
    multiple: PerAxis = None
    max_size: PerAxis = None
    align: str = "start"
    overflow: str = "error"
    mode: Mode = "constant"
    value: Value = None
    mask: bool | str = False
    mask_axes: Sequence[int] | int | None = None
    memory_format: torch.memory_format | None = None
    dtype: Any = None
    mean: Any = None
    std: Any = None
    table: Any = None

    @property
    def conversion(self) -> dict[str, Any]:
        """Those that were given of the options that cast, normalise or look up the cells."""
        return {name: own for name in KEYWORDS if (own := getattr(self, name)) is not None}


def first_of(column: Sequence[Any]) -> Any:
    """The member that says what a column holds. An empty list may stand for any array."""
    return next((x for x in column if type(x) is not list or x), column[0])


def stack(column: Sequence[Any], options: Options) -> Stacked | None:
    """Tensors or arrays of rank 1 or more, or lists of numbers. `None` for any other lists."""
    are_arrays = isinstance(first_of(column), torch.Tensor | np.ndarray)
    if are_arrays and not all(isinstance(x, np.ndarray) for x in column):
        check_nothing_is_lost(OP, "samples", [x for x in column if isinstance(x, np.ndarray)])
        column = [torch.from_numpy(x.copy()) if isinstance(x, np.ndarray) else x for x in column]
        column = [torch.tensor(x, device="cpu") if type(x) in (list, tuple) else x for x in column]
        for index, x in enumerate(column):
            check_tensor(OP, f"samples[{index}]", x)
        is_tracked = torch.is_grad_enabled() and any(x.requires_grad for x in column)
        if is_tracked or any(is_subclass(x) or not x.is_cpu for x in column):
            return _stacked_by_torch(column, options)
        column = [memory.borrow(x.resolve_conj().resolve_neg()) for x in column]

    def new(shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
        own = torch_dtype(OP, "a field has dtype", dtype)
        return new_batch(own, shape, _order(options.memory_format, len(shape)))

    column, reading = list(column), _reading(options)
    result = short_way().pad_batch(column, options[:5], reading, None, new)
    if result is NotImplemented:
        members = members_of(OP, column, None) if are_arrays else _list_members(column, options)
        if not members:
            return None
        result = stacked(OP, members, Fit(*options[:5]), reading, None, new)
    return _finished(tensor_of(result[0]), result[1], options)


def stack_as_they_are(column: Any) -> Any:
    """torch's collation. In a worker it stacks with `out=`, which passes no gradient."""
    check_nothing_is_lost(OP, "samples", [x for x in column if isinstance(x, np.ndarray)])
    is_tracked = any(isinstance(x, torch.Tensor) and x.requires_grad for x in column)
    return memory.noted(torch.stack(list(column)) if is_tracked else default_collate(column))


def _order(layout: Any, rank: int) -> Order:
    if layout in (None, torch.contiguous_format):
        return c_order(rank)
    if len(order := _CHANNELS_LAST.get(layout, ())) != rank:
        raise TorchArgumentError(f"{OP}: 'memory_format' is {layout}; the batch has rank {rank}")
    return order


def _finished(batch: torch.Tensor, shapes: NDArray[np.int64], options: Options) -> Stacked:
    if not options.mask and options.mask_axes is None:
        own = new_batch(torch.int64, shapes.shape, (0, 1))
        own[...] = shapes
        return batch, tensor_of(own)
    axes = as_axes(OP, options.mask_axes, batch.ndim - 1, "mask_axes")
    shape = (len(shapes), *(batch.shape[axis + 1] for axis in axes))
    mask = new_batch(torch.bool, shape, c_order(len(shape)))
    write_mask(OP, shapes if options.mask_axes is None else shapes[:, axes], options.align, mask)
    return batch, tensor_of(mask)


def _reading(options: Options) -> Reading:
    """The border's options, as values that the cache can compare."""
    dtype = str(options.dtype) if isinstance(options.dtype, torch.dtype) else options.dtype
    parameters = (_parameter(name, getattr(options, name)) for name in KEYWORDS[1:])
    return _read_border, options.mode, unboxed(options.value), dtype, *parameters


def _parameter(name: str, given: Any) -> Any:
    if not isinstance(given, torch.Tensor):
        return given
    if given.requires_grad and torch.is_grad_enabled():
        raise TorchArgumentError(f"{OP}: '{name}' needs a gradient, but none passes to it")
    # The stand-in for bfloat16 can be moved, as a table's entries are, but is no number to NumPy.
    is_widened = given.dtype is torch.bfloat16 and name != "table"
    return on_the_host(given.float() if is_widened else given)


def _read_border(x: Shaped, mode: Any, value: Any, dtype: Any, *parameters: Any) -> Border:
    if isinstance(dtype, str) and dtype.startswith("torch."):
        name = dtype.removeprefix("torch.")
        if not is_number(dtype := ARRAY_DTYPES[getattr(torch, name)]):
            raise ArgumentTypeError(f"{OP}: 'dtype' is torch.{name}, which no conversion takes")
    return plan(_converting, shapeless(x), mode, value, given_keywords(OP, dtype, *parameters))


def _converting(x: Shaped, mode: Any, value: Any, keywords: Any) -> Border:
    """The border that `pad` would give to the converted cells, with their conversion."""
    conversion = read_conversion(OP, x, keywords)
    result = Outline(x.shape, conversion.dtype if conversion else x.dtype)
    cause = f"'{[*keywords][-1]}' asks for" if keywords else "a field has dtype"
    torch_dtype(OP, cause, result.dtype)  # It refuses a dtype that torch lacks.
    return replace(read_sides(result, 2 * len(x.shape), mode, value), conversion=conversion)


def _stacked_by_torch(column: Sequence[torch.Tensor], options: Options) -> Stacked:
    """One `pad` for each tensor, which keeps its class, its device and its gradient."""
    # The engine checks arrays that stand in for the tensors, and shapes each `torch.tensor([])`.
    stand_ins = [np.broadcast_to(np.empty((), ARRAY_DTYPES[x.dtype]), x.shape) for x in column]
    _, first, shapes = members_of(OP, stand_ins, None)
    like = next((x for x in column if x.shape != (0,)), column[0])
    slot = grown(OP, tuple(shapes.max(axis=0).tolist()), Fit(*options[:5]))
    border = _read_border(first, *_reading(options)[1:])
    members = []
    for given in column:
        x = like.new_empty(0, *like.shape[1:]) if given.shape == (0,) else given
        pairs = aligned(OP, tuple(x.shape), slot, options.align)
        padded(OP, tuple(x.shape), pairs, border)  # It refuses a `mean` that varies where it pads.
        x = _converted_by_torch(x, border.conversion) if border.conversion else x
        members.append(pad(x, [*chain(*pairs[::-1])], options.mode, options.value))
    batch = stack_as_they_are(members)
    if _order(options.memory_format, batch.ndim) != c_order(batch.ndim):
        batch = batch.contiguous(memory_format=options.memory_format)
    return _finished(memory.noted(batch), np.minimum(shapes, slot), options)


def _converted_by_torch(x: torch.Tensor, conversion: Conversion) -> torch.Tensor:
    dtype = torch_dtype(OP, "'dtype' is", conversion.dtype)
    if conversion.table is not None:
        table = torch.tensor(conversion.table.view(np.uint8), device=x.device).view(dtype)
        colours = torch.arange(math.prod(conversion.shape), device=x.device).view(conversion.shape)
        return table.reshape(-1, table.shape[-1])[colours, x.long()]
    if conversion.mean is not None:
        mean, std = (torch.tensor(a, device=x.device) for a in (conversion.mean, conversion.std))
        return ((x.to(mean.dtype) - mean) / std).to(dtype)
    if conversion.may_lose:
        conversion.check(on_the_host(x))
    return x.to(dtype)


def _list_members(column: Sequence[Any], options: Options) -> Members | None:
    """Lists of numbers, in the dtype that `torch.tensor` would give. `None` for other lists."""
    if members := token_lists(column):
        return members
    leaves = column
    while all(isinstance(row, _ROWS) for row in leaves):
        leaves = list(chain.from_iterable(leaves))
        kinds = set(map(type, leaves)) or {int}
        if all(issubclass(kind, Number | np.bool_) for kind in kinds):
            zeros = [0 if issubclass(kind, int) and kind is not bool else kind() for kind in kinds]
            dtype = torch.tensor(zeros, device="cpu").dtype
            # Python's floats must be rounded only once.
            dtype = _WIDEST.get(dtype, dtype) if options.conversion else dtype
            return members_of(OP, [*map(list, column)], ARRAY_DTYPES[dtype])
    return None
