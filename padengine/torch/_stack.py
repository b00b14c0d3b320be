"""One field of a batch: its tensors padded, converted and stacked."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import default_collate, get_worker_info

from padengine._errors import ArgumentTypeError
from padengine._ops.gather import gather_array
from padengine._planning.call import Call
from padengine._planning.conversion import Conversion, given_keywords, read_conversion
from padengine._planning.layout import Shape
from padengine._planning.paddings import PerAxis, aligned, grown
from padengine._planning.sides import two_sides
from padengine._planning.sums import BFLOAT16_BITS
from padengine.numpy._batch import Fit, Members, batch_mask, members_of, stack_call
from padengine.torch._arrays import (
    NUMBER_DTYPES,
    adopt,
    array_dtype,
    borrow,
    byte_strides,
    on_torchs_threads,
)
from padengine.torch._conventions import TorchArgumentError, check_tensor, fill_bytes
from padengine.torch._original import is_subclass
from padengine.torch._pad import pad
from padengine.torch._sides import Mode, Value, engine_modes, unboxed

OP = "collate_fn"
_TORCH_DTYPES = {numpys: torchs for torchs, numpys in NUMBER_DTYPES.items()}


class Options(NamedTuple):
    """What `collate_fn` takes for a field."""

    mode: Mode
    value: Value
    size: PerAxis
    multiple: PerAxis
    align: str
    overflow: str
    mask: bool
    dtype: Any
    mean: Any
    std: Any
    table: Any

    @property
    def converts(self) -> bool:
        """Whether the cells are to be cast, normalised or looked up."""
        return any(option is not None for option in (self.dtype, self.mean, self.std, self.table))

    @property
    def fit(self) -> Fit:
        """The options that decide the batch's shape."""
        return Fit(self.size, self.multiple, self.align, self.overflow)


def stack_tensors(column: Sequence[torch.Tensor], options: Options) -> Any:
    """`(batch, shapes)` or `(batch, mask)`, unless the tensors have no axis to pad."""
    if not column[0].ndim:
        return _stack(column)
    _check_alike(column)
    dtype = column[0].dtype
    stored = _number_dtype("a sample", dtype) if options.converts else array_dtype(dtype)
    if not all(map(_is_plain_data, column)):
        return _stack_by_torch(column, stored, options)
    held = [x.resolve_conj().resolve_neg() for x in column]
    return stack_arrays(members_of(OP, [_borrowed(x, stored) for x in held], None), dtype, options)


def stack_arrays(members: Members, dtype: torch.dtype, options: Options) -> Any:
    """The same for arrays that hold cells of `dtype`."""
    stored = members.first.dtype
    if conversion := _conversion(members.first, options):
        dtype, stored = _torch_dtype(conversion), conversion.dtype
    has_fill = options.value is not None and "constant" in repr(options.mode)
    fill = _fill(options.value, dtype, stored) if has_fill else None
    with on_torchs_threads():
        modes = engine_modes(options.mode)
        call, shapes = stack_call(OP, members, options.fit, modes, fill, conversion)
        if get_worker_info() is None or not call.nbytes:
            batch = adopt(gather_array(call, members.source), dtype)
        else:
            batch = _in_shared_memory(call, members, dtype)
    return batch, _shapes_or_mask(shapes, call.shape[1:], options)


def _in_shared_memory(call: Call, members: Members, dtype: torch.dtype) -> torch.Tensor:
    """A DataLoader's worker would copy any other batch there, to send it."""
    storage = torch.UntypedStorage._new_shared(call.nbytes)
    batch = torch.empty(0, dtype=dtype, device="cpu").set_(storage).view(call.shape)
    gather_array(call, members.source, _borrowed(batch, call.dtype))
    return batch


def _borrowed(x: torch.Tensor, stored: np.dtype[Any]) -> NDArray[Any]:
    return borrow(x, x.shape, stored, byte_strides(x.stride(), x.dtype))


def _is_plain_data(x: torch.Tensor) -> bool:
    return x.is_cpu and not is_subclass(x) and not (x.requires_grad and torch.is_grad_enabled())


def _stack(column: Sequence[torch.Tensor]) -> Any:
    """In a worker, `default_collate` stacks with `out=`, which passes no gradient."""
    is_tracked = any(x.requires_grad for x in column)
    return torch.stack(list(column)) if is_tracked else default_collate(list(column))


def _stack_by_torch(column: Sequence[torch.Tensor], stored: np.dtype[Any], options: Options) -> Any:
    """One `pad` for each tensor, which keeps its class, its device and its gradient."""
    shapes = np.array([x.shape for x in column], np.int64)
    longest = tuple(shapes.max(axis=0).tolist())
    target = grown(OP, longest, options.size, options.multiple, options.overflow)
    like = np.empty((0,) * len(target), stored)
    if conversion := _conversion(like, options):
        # The call is not run. Making it refuses a `mean` that varies along a padded axis.
        stack_call(OP, Members((), like, shapes), options.fit, "constant", None, conversion)
        column = [_convert_by_torch(x, conversion) for x in column]
    padded = []
    for x in column:
        pairs = aligned(OP, tuple(x.shape), target, options.align)
        padded.append(pad(x, [*chain(*pairs[::-1])], options.mode, options.value))
    return _stack(padded), _shapes_or_mask(np.minimum(shapes, target), target, options)


def _convert_by_torch(x: torch.Tensor, conversion: Conversion) -> torch.Tensor:
    dtype = _torch_dtype(conversion)
    if conversion.table is not None:
        table, shape = adopt(conversion.table, dtype).to(x.device), conversion.shape
        colours = torch.arange(math.prod(shape), device=x.device).view(shape)
        return table.reshape(-1, table.shape[-1])[colours, x.long()]
    if conversion.mean is not None:
        mean, std = (torch.tensor(a, device=x.device) for a in (conversion.mean, conversion.std))
        return ((x.to(mean.dtype) - mean) / std).to(dtype)
    if conversion.may_lose:
        conversion.check(_copied(x, conversion.source_dtype))
    return x.to(dtype)


def _copied(x: torch.Tensor, stored: np.dtype[Any]) -> NDArray[Any]:
    held = x.detach().cpu().resolve_conj().resolve_neg()
    return _borrowed(held, stored).copy()


def _conversion(first: NDArray[Any], options: Options) -> Conversion | None:
    if not options.converts:
        return None
    dtype = options.dtype
    dtype = _number_dtype("'dtype'", dtype) if isinstance(dtype, torch.dtype) else dtype
    mean, std, table = (
        _parameter(name, getattr(options, name)) for name in ("mean", "std", "table")
    )
    return read_conversion(OP, first, given_keywords(OP, dtype, mean, std, table))


def _parameter(name: str, given: Any) -> Any:
    if not isinstance(given, torch.Tensor):
        return given
    if given.requires_grad and torch.is_grad_enabled():
        raise TorchArgumentError(f"{OP}: '{name}' needs a gradient, but none passes to it")
    # The stand-in for bfloat16 can be moved, as a table's entries are, but is no number to NumPy.
    given = given.float() if given.dtype is torch.bfloat16 and name != "table" else given
    return _copied(given, _number_dtype(f"'{name}'", given.dtype))


def _number_dtype(what: str, dtype: torch.dtype) -> np.dtype[Any]:
    if dtype not in NUMBER_DTYPES:
        raise ArgumentTypeError(f"{OP}: {what} has dtype {dtype}, which no conversion takes")
    return NUMBER_DTYPES[dtype]


def _torch_dtype(conversion: Conversion) -> torch.dtype:
    dtype = BFLOAT16_BITS if conversion.dtype.name == "bfloat16" else conversion.dtype
    if dtype not in _TORCH_DTYPES:
        name = "dtype" if conversion.table is None else "table"
        raise ArgumentTypeError(f"{OP}: '{name}' asks for {dtype}, which no tensor holds")
    return _TORCH_DTYPES[dtype]


def _shapes_or_mask(shapes: NDArray[np.int64], size: Shape, options: Options) -> torch.Tensor:
    return torch.from_numpy(
        batch_mask(shapes, size, align=options.align) if options.mask else shapes
    )


def _fill(value: Any, dtype: torch.dtype, stored: np.dtype[Any]) -> Any:
    """`value` as `pad_batch` takes it, with each number cast as torch casts it."""

    def cast(colour: Any) -> NDArray[Any] | None:
        numbers = np.array(unboxed(colour), object)
        data = b"".join([fill_bytes(OP, unboxed(number), dtype) for number in numbers.flat])
        return np.ndarray(numbers.shape, stored, data)

    if not isinstance(value, Mapping):
        return cast(value)
    return {dim: list(map(cast, two_sides(entry))) for dim, entry in value.items()}


def _check_alike(column: Sequence[torch.Tensor]) -> None:
    first = column[0]
    for index, x in enumerate(column):
        check_tensor(OP, f"samples[{index}]", x)
        if x.dtype != first.dtype or x.ndim != first.ndim:
            raise TorchArgumentError(
                f"{OP}: 'samples[{index}]' has rank {x.ndim} and dtype {x.dtype}; "
                f"all must match the first, with rank {first.ndim} and dtype {first.dtype}"
            )
