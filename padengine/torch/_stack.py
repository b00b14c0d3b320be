"""One field of a batch: its tensors, arrays or lists padded, converted and stacked."""

import math
from array import array
from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import default_collate

from padengine._arguments.conversions import KEYWORDS, given_keywords
from padengine._arguments.fits import Fit, PerAxis, aligned, grown
from padengine._arguments.sides import read_border, two_sides
from padengine._arguments.values import check_nothing_is_lost
from padengine._arguments.widths import as_axes
from padengine._call.border import Border, padded
from padengine._call.casts import is_number
from padengine._call.conversion import Conversion
from padengine._call.layout import Order, Shape, Shaped, c_order, shapeless
from padengine._errors import ArgumentTypeError
from padengine._ops.batch import Members, members_of, stacked, token_lists, write_mask
from padengine._runtime.backends import short_way
from padengine._runtime.base import Reading
from padengine.torch._arrays import (
    ARRAY_DTYPES,
    borrow,
    on_the_host,
    outline_of,
    tensor_of,
    torch_dtype,
)
from padengine.torch._conventions import TorchArgumentError, check_tensor, fill_bytes
from padengine.torch._original import is_subclass
from padengine.torch._pad import pad
from padengine.torch._shared import new_batch
from padengine.torch._sides import Mode, Value, check_mode, engine_modes, unboxed
from padengine.torch._storages import noted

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


def stack_tensors(column: Sequence[Any], options: Options) -> Stacked:
    """Tensors or arrays of rank 1 or more."""
    if all(isinstance(x, np.ndarray) for x in column):
        return _stacked(list(column), options)
    check_nothing_is_lost(OP, "samples", [x for x in column if isinstance(x, np.ndarray)])
    column = _alike(
        [torch.from_numpy(x.copy()) if isinstance(x, np.ndarray) else x for x in column]
    )
    if all(map(_is_plain_data, column)):
        return _stacked([borrow(x.resolve_conj().resolve_neg()) for x in column], options)
    return _stacked_by_torch(column, options)


def stack_lists(column: Sequence[Any], options: Options) -> Stacked | None:
    """Lists of numbers, in the dtype that `torch.tensor` would give. `None` for any other lists."""
    if result := _by_short_way(column, options):
        return result
    if not (members := token_lists(column)):
        if not (dtype := _dtype_of_lists(column)):
            return None
        # Python's floats must be rounded only once.
        dtype = _WIDEST.get(dtype, dtype) if options.conversion else dtype
        members = members_of(OP, [*map(list, column)], ARRAY_DTYPES[dtype])
    return _by_long_way(members, options)


def stack_as_they_are(column: Sequence[Any]) -> Any:
    """torch's collation. In a worker it stacks with `out=`, which passes no gradient."""
    check_nothing_is_lost(OP, "samples", [x for x in column if isinstance(x, np.ndarray)])
    is_tracked = any(isinstance(x, torch.Tensor) and x.requires_grad for x in column)
    return torch.stack(list(column)) if is_tracked else default_collate(list(column))


def _stacked(arrays: list[NDArray[Any]], options: Options) -> Stacked:
    return _by_short_way(arrays, options) or _by_long_way(members_of(OP, arrays, None), options)


def _by_short_way(members: Sequence[Any], options: Options) -> Stacked | None:
    new = partial(_new_batch, options)
    result = short_way().pad_batch(members, options[:5], _reading(options), None, new)
    return None if result is NotImplemented else _finished(tensor_of(result[0]), result[1], options)


def _by_long_way(members: Members, options: Options) -> Stacked:
    new = partial(_new_batch, options)
    batch, shapes = stacked(OP, members, Fit(*options[:5]), _reading(options), None, new)
    return _finished(tensor_of(batch), shapes, options)


def _new_batch(options: Options, shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
    return new_batch(
        torch_dtype(OP, "a field has dtype", dtype), shape, _order(options, len(shape))
    )


def _order(options: Options, rank: int) -> Order:
    if options.memory_format in (None, torch.contiguous_format):
        return c_order(rank)
    if len(order := _CHANNELS_LAST.get(options.memory_format, ())) != rank:
        raise TorchArgumentError(
            f"{OP}: 'memory_format' is {options.memory_format}, but the batch has rank {rank}"
        )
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
    return on_the_host(
        given.float() if given.dtype is torch.bfloat16 and name != "table" else given
    )


def _read_border(x: Shaped, mode: Any, value: Any, dtype: Any, *parameters: Any) -> Border:
    check_mode(OP, mode, value)
    if isinstance(dtype, str) and dtype.startswith("torch."):
        name = dtype.removeprefix("torch.")
        if not is_number(dtype := ARRAY_DTYPES[getattr(torch, name)]):
            raise ArgumentTypeError(f"{OP}: 'dtype' is torch.{name}, which no conversion takes")
    keywords = given_keywords(OP, dtype, *parameters)
    stored = read_border(OP, x, "constant", None, keywords).dtype
    cause = f"'{[*keywords][-1]}' asks for" if keywords else "a field has dtype"
    own = torch_dtype(OP, cause, stored)
    fill = _fill(value, own, stored) if value is not None and "constant" in repr(mode) else None
    return read_border(OP, x, engine_modes(mode), fill, keywords)


def _fill(value: Any, dtype: torch.dtype, stored: np.dtype[Any]) -> Any:
    """`value` as `pad_batch` takes it, with each number cast as torch casts it."""

    def cast(colour: Any) -> NDArray[Any] | None:
        numbers = np.array(unboxed(colour), object)
        data = b"".join([fill_bytes(OP, unboxed(number), dtype) for number in numbers.flat])
        return np.ndarray(numbers.shape, stored, data)

    if not isinstance(value, Mapping):
        return cast(value)
    return {dim: list(map(cast, two_sides(entry))) for dim, entry in value.items()}


def _is_plain_data(x: torch.Tensor) -> bool:
    return x.is_cpu and not is_subclass(x) and not (x.requires_grad and torch.is_grad_enabled())


def _alike(column: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Tensors of one rank and dtype. `torch.tensor([])` takes those of the rest."""
    for index, x in enumerate(column):
        check_tensor(OP, f"samples[{index}]", x)
    first = next((x for x in column if x.shape != (0,)), column[0])
    column = [first.new_empty(0, *first.shape[1:]) if x.shape == (0,) else x for x in column]
    for index, x in enumerate(column):
        if x.dtype != first.dtype or x.ndim != first.ndim:
            raise TorchArgumentError(
                f"{OP}: 'samples[{index}]' has rank {x.ndim} and dtype {x.dtype}; "
                f"all must match the first, with rank {first.ndim} and dtype {first.dtype}"
            )
    return column


def _stacked_by_torch(column: Sequence[torch.Tensor], options: Options) -> Stacked:
    """One `pad` for each tensor, which keeps its class, its device and its gradient."""
    shapes = np.array([x.shape for x in column], np.int64)
    slot = grown(OP, tuple(shapes.max(axis=0).tolist()), Fit(*options[:5]))
    border = _read_border(shapeless(outline_of(column[0])), *_reading(options)[1:])
    members = []
    for x in column:
        pairs = aligned(OP, tuple(x.shape), slot, options.align)
        padded(OP, tuple(x.shape), pairs, border)  # It refuses a `mean` that varies where it pads.
        x = _converted_by_torch(x, border.conversion) if border.conversion else x
        members.append(pad(x, [*chain(*pairs[::-1])], options.mode, options.value))
    batch = stack_as_they_are(members)
    if _order(options, batch.ndim) != c_order(batch.ndim):
        batch = batch.contiguous(memory_format=options.memory_format)
    return _finished(noted(batch), np.minimum(shapes, slot), options)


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


def _dtype_of_lists(column: Sequence[Any]) -> torch.dtype | None:
    """What `torch.tensor` would make of lists of numbers. `None` for lists of anything else."""
    leaves = column
    while leaves and all(isinstance(row, _ROWS) for row in leaves):
        kinds = set(map(type, chain.from_iterable(leaves)))
        if all(issubclass(kind, Number | np.bool_) for kind in kinds):
            return (
                torch.tensor([kind() for kind in kinds], device="cpu").dtype
                if kinds
                else torch.int64
            )
        leaves = list(chain.from_iterable(leaves))
    return None
