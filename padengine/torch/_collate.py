"""Ragged batches for a DataLoader."""

from __future__ import annotations  # or `help` would spell out each alias

from array import array
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import chain
from numbers import Number
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import default_collate
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import gather_array
from padengine._planning.layout import Shape
from padengine._planning.paddings import PerAxis, aligned, grown
from padengine._planning.sides import two_sides
from padengine.numpy._batch import Fit, Members, batch_mask, members_of, stack_call, token_lists
from padengine.torch._arrays import adopt, array_dtype, borrow, byte_strides, on_torchs_threads
from padengine.torch._conventions import TorchArgumentError, check_tensor, fill_bytes
from padengine.torch._original import is_subclass
from padengine.torch._pad import pad
from padengine.torch._sides import Mode, Value, check_mode, engine_modes, unboxed

_OP = "collate_fn"
_ROWS = (list, tuple, range, array, deque)


class _Options(NamedTuple):
    mode: Mode
    value: Value
    size: PerAxis
    multiple: PerAxis
    align: str
    overflow: str
    mask: bool


def collate_fn(
    samples: Sequence[Any],
    *,
    mode: Mode = "constant",
    value: Value = None,
    size: PerAxis = None,
    multiple: PerAxis = None,
    align: str = "start",
    overflow: str = "error",
    mask: bool = False,
    fields: Mapping[Any, Mapping[str, Any]] | None = None,
) -> Any:
    """torch's default collation, but what is padded becomes `(batch, shapes)` or `(batch, mask)`.

    `fields={key or position: options}` pads those fields alone, each by its own options, and they
    may be Python lists. Without it, every tensor and array with axes is padded. The options are
    those of `padengine.numpy.pad_batch`, with torch's names for the modes and the fill. Bind them
    with `functools.partial`.

    >>> samples = [{"ids": [5, 6], "label": 1}, {"ids": [], "label": 0}]
    >>> batch = collate_fn(samples, fields={"ids": {"value": -1, "mask": True}})
    >>> [part.tolist() for part in batch["ids"]], batch["label"].tolist()
    ([[[5, 6], [-1, -1]], [[True, True], [False, False]]], [1, 0])
    """
    options = _Options(mode, value, size, multiple, align, overflow, mask)
    if not len(samples):
        raise ArgumentError(f"{_OP}: 'samples' is empty; it needs at least one sample")
    if fields is None:
        return _padded(samples, options, list if mask or overflow != "error" else ())
    return _by_field(samples, fields, options)


def _by_field(samples: Sequence[Any], fields: Any, defaults: _Options) -> Any:
    first = samples[0]
    if not isinstance(fields, Mapping) or not isinstance(first, Mapping | list | tuple):
        raise ArgumentTypeError(
            f"{_OP}: 'fields' must be a dict of options by key or position, for samples that are "
            f"dicts, tuples or lists; it is {fields!r}, and a sample is a {type(first).__name__}"
        )
    keys = _keys(first)
    for index, sample in enumerate(samples):
        if not isinstance(sample, Mapping | list | tuple) or set(_keys(sample)) != set(keys):
            raise ArgumentError(f"{_OP}: 'samples[{index}]' lacks the fields of the first, {keys}")
    chosen = {_key(name, first): _options(name, own, defaults) for name, own in fields.items()}
    columns = {}
    for key in keys:
        column = [sample[key] for sample in samples]
        try:
            columns[key] = (
                _padded(column, chosen[key], Sequence) if key in chosen else _unpadded(column)
            )
        except (RuntimeError, TypeError, ValueError) as error:
            hint = "" if key in chosen else "; to pad it, name it in 'fields'"
            raise TorchArgumentError(f"{_OP}, field {key!r}: {error}{hint}") from error
    if isinstance(first, Mapping):
        return columns
    return type(first)(*columns.values()) if hasattr(first, "_fields") else [*columns.values()]


def _keys(sample: Any) -> list[Any]:
    return list(sample if isinstance(sample, Mapping) else range(len(sample)))


def _key(name: Any, sample: Any) -> Any:
    keys = _keys(sample)
    aliases = {} if isinstance(sample, Mapping) else {key - len(keys): key for key in keys}
    aliases |= dict(zip(getattr(sample, "_fields", ()), keys, strict=False))
    if aliases.get(name, name) not in keys:
        raise ArgumentError(f"{_OP}: 'fields' names {name!r}, but a sample's fields are {keys}")
    return aliases.get(name, name)


def _options(name: Any, own: Any, defaults: _Options) -> _Options:
    if not isinstance(own, Mapping) or own.keys() - _Options._fields:
        raise ArgumentError(
            f"{_OP}: 'fields' has {own!r} for {name!r}; "
            f"it must be a dict with any of {', '.join(_Options._fields)}"
        )
    return defaults._replace(**own)


def _unpadded(column: Sequence[Any]) -> Any:
    return collate(column, collate_fn_map={**default_collate_fn_map, NoneType: _nothing})


def _nothing(column: Sequence[Any], **_: Any) -> Any:
    """A field that is `None` in the first sample. Beside strings it stays a list, as they do."""
    for index, value in enumerate(column):
        if not isinstance(value, str | bytes | None):
            raise TorchArgumentError(
                f"{_OP}: 'samples[0]' has None where 'samples[{index}]' has a "
                f"{type(value).__name__}"
            )
    return list(column) if column.count(None) < len(column) else None


def _padded(samples: Sequence[Any], options: _Options, padded_rows: Any) -> Any:
    """Pad the tensors in `samples`, and the sequences of numbers that are of type `padded_rows`."""
    check_mode(_OP, options.mode, options.value)

    def tensors(column: Sequence[torch.Tensor], **rest: Any) -> Any:
        if not column[0].ndim:
            return _stack(column)
        _check_alike(column)
        if not all(map(_is_plain_data, column)):
            return _padded_by_torch(column, options)
        dtype, held = column[0].dtype, [x.resolve_conj().resolve_neg() for x in column]
        bits = array_dtype(dtype)
        arrays = [borrow(x, x.shape, bits, byte_strides(x.stride(), dtype)) for x in held]
        return _stacked(members_of(_OP, arrays, None), dtype, options)

    def rows(column: Sequence[Any], **rest: Any) -> Any:
        # Whether rows are padded must not hang on their lengths, which some batch has all alike.
        if isinstance(column[0], padded_rows) and not hasattr(column[0], "_fields"):
            if tokens := token_lists(_OP, list(column), None):
                return _stacked(tokens, torch.int64, options)
            if dtype := _dtype_of_lists(column):
                stored = torch.empty(0, dtype=dtype).numpy().dtype
                return _stacked(members_of(_OP, [*map(list, column)], stored), dtype, options)
        if len(set(map(len, column))) > 1:
            raise TorchArgumentError(
                f"{_OP}: the samples have lists of unlike lengths; to pad Python lists of numbers, "
                "name their fields in 'fields', or pass mask=True"
            )
        if type(column[0]) is not list and not (type(column[0]) is tuple and is_named):
            return collate(column, collate_fn_map=but_rows)
        return [collate(part, **rest) for part in zip(*column, strict=True)]

    is_named = padded_rows is Sequence
    but_rows: dict[Any, Any] = {
        kind: tensors if isinstance(kind, type) and issubclass(kind, torch.Tensor) else function
        for kind, function in {**default_collate_fn_map, NoneType: _nothing}.items()
    }
    return collate(samples, collate_fn_map={**but_rows, Sequence if is_named else list: rows})


def _is_plain_data(x: torch.Tensor) -> bool:
    return x.is_cpu and not is_subclass(x) and not (x.requires_grad and torch.is_grad_enabled())


def _stack(column: Sequence[torch.Tensor]) -> Any:
    """In a worker, `default_collate` stacks with `out=`, which passes no gradient."""
    is_tracked = any(x.requires_grad for x in column)
    return torch.stack(list(column)) if is_tracked else default_collate(list(column))


def _padded_by_torch(column: Sequence[torch.Tensor], options: _Options) -> Any:
    """One `pad` for each tensor, which keeps its class, its device and its gradient."""
    shapes = np.array([x.shape for x in column], np.int64)
    longest = tuple(shapes.max(axis=0).tolist())
    target = grown(_OP, longest, options.size, options.multiple, options.overflow)
    padded = []
    for x in column:
        pairs = aligned(_OP, tuple(x.shape), target, options.align)
        padded.append(pad(x, [*chain(*pairs[::-1])], options.mode, options.value))
    return _stack(padded), _shapes_or_mask(np.minimum(shapes, target), target, options)


def _shapes_or_mask(shapes: NDArray[np.int64], size: Shape, options: _Options) -> torch.Tensor:
    return torch.from_numpy(
        batch_mask(shapes, size, align=options.align) if options.mask else shapes
    )


def _dtype_of_lists(column: Sequence[Any]) -> torch.dtype | None:
    """What `torch.tensor` would make of lists of numbers. `None` for lists of anything else."""
    leaves = column
    while leaves and all(isinstance(row, _ROWS) for row in leaves):
        kinds = set(map(type, chain.from_iterable(leaves)))
        if all(issubclass(kind, Number | np.bool_) for kind in kinds):
            return torch.tensor([kind() for kind in kinds]).dtype if kinds else torch.int64
        leaves = list(chain.from_iterable(leaves))
    return None


def _stacked(members: Members, dtype: torch.dtype, options: _Options) -> Any:
    has_fill = options.value is not None and "constant" in repr(options.mode)
    fill = _fill(options.value, dtype, members.first.dtype) if has_fill else None
    fit = Fit(options.size, options.multiple, options.align, options.overflow)
    with on_torchs_threads():
        call, shapes = stack_call(_OP, members, fit, engine_modes(options.mode), fill, None)
        batch = gather_array(call, members.source)
    return adopt(batch, dtype), _shapes_or_mask(shapes, batch.shape[1:], options)


def _fill(value: Any, dtype: torch.dtype, stored: np.dtype[Any]) -> Any:
    """`value` as `pad_batch` takes it, with each number cast as torch casts it."""

    def cast(colour: Any) -> NDArray[Any] | None:
        numbers = np.array(unboxed(colour), object)
        data = b"".join([fill_bytes(_OP, unboxed(number), dtype) for number in numbers.flat])
        return np.ndarray(numbers.shape, stored, data)

    if not isinstance(value, Mapping):
        return cast(value)
    return {dim: list(map(cast, two_sides(entry))) for dim, entry in value.items()}


def _check_alike(column: Sequence[torch.Tensor]) -> None:
    first = column[0]
    for index, x in enumerate(column):
        check_tensor(_OP, f"samples[{index}]", x)
        if x.dtype != first.dtype or x.ndim != first.ndim:
            raise TorchArgumentError(
                f"{_OP}: 'samples[{index}]' has rank {x.ndim} and dtype {x.dtype}; "
                f"all must match the first, with rank {first.ndim} and dtype {first.dtype}"
            )
