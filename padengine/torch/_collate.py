"""Ragged batches for a DataLoader."""

from __future__ import annotations  # or `help` would spell out each alias

from collections.abc import Mapping, Sequence
from itertools import chain
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import default_collate
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from padengine._errors import ArgumentError, ArgumentTypeError, BackendError
from padengine._planning.paddings import PerAxis
from padengine._planning.sides import two_sides
from padengine.numpy._batch import Fit, Members, batch_mask, members_of, stacked, token_lists
from padengine.torch._arrays import adopt, array_dtype, borrow, byte_strides, on_torchs_threads
from padengine.torch._conventions import TorchArgumentError, check_tensor, fill_bytes
from padengine.torch._sides import Mode, Value, check_mode, engine_modes, unboxed

_OP = "collate_fn"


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
        return _padded(samples, options, takes_lists=mask or overflow != "error")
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
                _padded(column, chosen[key], True) if key in chosen else default_collate(column)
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


def _padded(samples: Sequence[Any], options: _Options, takes_lists: bool) -> Any:
    check_mode(_OP, options.mode, options.value)

    def tensors(column: Sequence[torch.Tensor], **rest: Any) -> Any:
        if not column[0].ndim:
            return default_collate_fn_map[torch.Tensor](column, **rest)
        dtype = column[0].dtype
        held = [_checked(f"samples[{index}]", x, dtype) for index, x in enumerate(column)]
        bits = array_dtype(dtype)
        arrays = [borrow(x, x.shape, bits, byte_strides(x.stride(), dtype)) for x in held]
        return _stacked(members_of(_OP, arrays, None), dtype, options)

    def lists(column: Sequence[Any], **rest: Any) -> Any:
        # Whether lists are padded must not hang on their lengths, which some batch has all alike.
        if takes_lists and (tokens := token_lists(_OP, list(column), None)):
            return _stacked(tokens, torch.int64, options)
        if takes_lists and (dtype := _dtype_of_lists(column)):
            stored = torch.empty(0, dtype=dtype).numpy().dtype
            return _stacked(members_of(_OP, list(column), stored), dtype, options)
        if len(set(map(len, column))) > 1:
            raise TorchArgumentError(
                f"{_OP}: the samples have lists of unlike lengths; to pad Python lists of numbers, "
                "name their fields in 'fields', or pass mask=True"
            )
        if type(column[0]) is not list:
            return collate(column, collate_fn_map=but_lists)
        return [collate(part, **rest) for part in zip(*column, strict=True)]

    but_lists = {**default_collate_fn_map, torch.Tensor: tensors}
    return collate(samples, collate_fn_map={**but_lists, list: lists})


def _dtype_of_lists(column: Sequence[Any]) -> torch.dtype | None:
    """What `torch.tensor` would make of lists of numbers. `None` for lists of anything else."""
    leaves = column
    while leaves and all(isinstance(row, list | tuple) for row in leaves):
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
        batch, shapes = stacked(_OP, members, fit, engine_modes(options.mode), fill)
    second = batch_mask(shapes, batch.shape[1:], align=options.align) if options.mask else shapes
    return adopt(batch, dtype), torch.from_numpy(second)


def _fill(value: Any, dtype: torch.dtype, stored: np.dtype[Any]) -> Any:
    """`value` as `pad_batch` takes it, with each number cast as torch casts it."""

    def cast(colour: Any) -> NDArray[Any] | None:
        numbers = np.array(unboxed(colour), object)
        data = b"".join([fill_bytes(_OP, unboxed(number), dtype) for number in numbers.flat])
        return np.ndarray(numbers.shape, stored, data)

    if not isinstance(value, Mapping):
        return cast(value)
    return {dim: list(map(cast, two_sides(entry))) for dim, entry in value.items()}


def _checked(name: str, x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    check_tensor(_OP, name, x)
    if not (x.is_cpu or x.is_meta):
        raise BackendError(
            f"{_OP}: '{name}' is on device {x.device}; collate on the CPU and move the batch, "
            "or use pad and torch.stack"
        )
    if x.dtype != dtype:
        raise ArgumentError(
            f"{_OP}: '{name}' has dtype {x.dtype}; all must match the first, with {dtype}"
        )
    if x.is_meta or (x.requires_grad and torch.is_grad_enabled()):
        raise ArgumentError(
            f"{_OP}: '{name}' requires a gradient or has no data; "
            "detach it, or use pad and torch.stack"
        )
    return x.resolve_conj().resolve_neg()
