"""Ragged batches for a DataLoader."""

from __future__ import annotations  # or `help` would spell out each alias

from array import array
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import chain
from numbers import Number
from types import NoneType
from typing import Any, Never

import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._planning.paddings import PerAxis
from padengine._planning.spellings import keyword_hint, refuse_keywords
from padengine.numpy._batch import members_of, token_lists
from padengine.torch._conventions import TorchArgumentError
from padengine.torch._sides import Mode, Value, check_mode
from padengine.torch._stack import OP, Options, stack_arrays, stack_tensors

_ROWS = (list, tuple, range, array, deque)
_WIDEST = {torch.float32: torch.float64, torch.complex64: torch.complex128}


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
    dtype: torch.dtype | DTypeLike | None = None,
    mean: torch.Tensor | ArrayLike | None = None,
    std: torch.Tensor | ArrayLike | None = None,
    table: torch.Tensor | ArrayLike | None = None,
    **unknown: Never,
) -> Any:
    """torch's default collation, but what is padded becomes `(batch, shapes)` or `(batch, mask)`.

    The options are `mode` and `value` as in `pad`, and `size`, `multiple`, `align`, `overflow`,
    `dtype`, `mean`, `std` and `table` as in `padengine.numpy.pad_batch`, or as torch's dtypes and
    tensors. With `mask`, a mask in the batch's shape replaces the shapes. Bind options with
    `functools.partial`.

    `fields={key or position: options}` pads those fields alone, and the options given here are
    their defaults. Without it, every axis of every tensor and array is padded.

    Python lists of numbers are padded if `fields` names them, or with `mask` or `overflow`. They
    get the dtype that `torch.tensor` would give; empty ones are int64. A named field may also hold
    tuples or ranges. A field that is `None` in every sample is `None`. Tensors of a subclass, on
    another device or with a gradient are handled by torch's ops, and keep all three.

    In a DataLoader worker the batch is built in shared memory, as torch's own is.

    >>> samples = [{"ids": [5, 6], "label": 1}, {"ids": [], "label": 0}]
    >>> batch = collate_fn(samples, fields={"ids": {"value": -1, "mask": True}})
    >>> [part.tolist() for part in batch["ids"]], batch["label"].tolist()
    ([[[5, 6], [-1, -1]], [[True, True], [False, False]]], [1, 0])
    >>> images = [torch.full((3, 2, width), 200, dtype=torch.uint8) for width in (1, 2)]
    >>> batch, _ = collate_fn(images, mean=100, std=50, dtype=torch.float16)
    >>> batch[:, 0, 0].tolist()
    [[2.0, 0.0], [2.0, 2.0]]
    """
    if unknown:
        refuse_keywords(OP, unknown, "value")
    options = Options(mode, value, size, multiple, align, overflow, mask, dtype, mean, std, table)
    if not len(samples):
        raise ArgumentError(f"{OP}: 'samples' is empty; it needs at least one sample")
    if fields is None:
        return _padded(samples, options, list if mask or overflow != "error" else ())
    return _by_field(samples, fields, options)


def _by_field(samples: Sequence[Any], fields: Any, defaults: Options) -> Any:
    first = samples[0]
    if not isinstance(fields, Mapping) or not isinstance(first, Mapping | list | tuple):
        raise ArgumentTypeError(
            f"{OP}: 'fields' must be a dict of options by key or position, for samples that are "
            f"dicts, tuples or lists; it is {fields!r}, and a sample is a {type(first).__name__}"
        )
    keys = _keys(first)
    for index, sample in enumerate(samples):
        if not isinstance(sample, Mapping | list | tuple) or set(_keys(sample)) != set(keys):
            raise ArgumentError(f"{OP}: 'samples[{index}]' lacks the fields of the first, {keys}")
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
            raise TorchArgumentError(f"{OP}, field {key!r}: {error}{hint}") from error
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
        raise ArgumentError(f"{OP}: 'fields' names {name!r}, but a sample's fields are {keys}")
    return aliases.get(name, name)


def _options(name: Any, own: Any, defaults: Options) -> Options:
    if not isinstance(own, Mapping) or own.keys() - Options._fields:
        raise ArgumentError(
            f"{OP}: 'fields' has {own!r} for {name!r}; "
            f"it must be a dict with any of {', '.join(Options._fields)}"
            + keyword_hint(own if isinstance(own, Mapping) else (), "value")
        )
    return defaults._replace(**own)


def _unpadded(column: Sequence[Any]) -> Any:
    return collate(column, collate_fn_map={**default_collate_fn_map, NoneType: _nothing})


def _nothing(column: Sequence[Any], **_: Any) -> Any:
    """A field that is `None` in the first sample. Beside strings it stays a list, as they do."""
    for index, value in enumerate(column):
        if not isinstance(value, str | bytes | None):
            raise TorchArgumentError(
                f"{OP}: 'samples[0]' has None where 'samples[{index}]' has a {type(value).__name__}"
            )
    return list(column) if column.count(None) < len(column) else None


def _padded(samples: Sequence[Any], options: Options, padded_rows: Any) -> Any:
    """Pad the tensors in `samples`, and the sequences of numbers that are of type `padded_rows`."""
    check_mode(OP, options.mode, options.value)

    def tensors(column: Sequence[torch.Tensor], **rest: Any) -> Any:
        return stack_tensors(column, options)

    def rows(column: Sequence[Any], **rest: Any) -> Any:
        # Decide by type, not by length: otherwise a batch whose rows happen to be equally long
        # would come out in another structure.
        if isinstance(column[0], padded_rows) and not hasattr(column[0], "_fields"):
            if tokens := token_lists(OP, list(column), None):
                return stack_arrays(tokens, torch.int64, options)
            if dtype := _dtype_of_lists(column):
                if options.converts:  # Python's floats must be rounded only once.
                    dtype = _WIDEST.get(dtype, dtype)
                stored = torch.empty(0, dtype=dtype).numpy().dtype
                return stack_arrays(members_of(OP, [*map(list, column)], stored), dtype, options)
        if len(set(map(len, column))) > 1:
            raise TorchArgumentError(
                f"{OP}: the samples have lists of differing lengths; to pad lists of numbers, "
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


def _dtype_of_lists(column: Sequence[Any]) -> torch.dtype | None:
    """What `torch.tensor` would make of lists of numbers. `None` for lists of anything else."""
    leaves = column
    while leaves and all(isinstance(row, _ROWS) for row in leaves):
        kinds = set(map(type, chain.from_iterable(leaves)))
        if all(issubclass(kind, Number | np.bool_) for kind in kinds):
            return torch.tensor([kind() for kind in kinds]).dtype if kinds else torch.int64
        leaves = list(chain.from_iterable(leaves))
    return None
