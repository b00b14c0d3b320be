"""Ragged batches for a DataLoader: walking the structure of the samples."""

from __future__ import annotations  # or `help` would spell out each alias

from collections.abc import Mapping, MutableMapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Any, Never

import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike
from torch.utils.data._utils.collate import default_collate_fn_map

from padengine._arguments.fits import PerAxis
from padengine._arguments.spellings import keyword_hint, refuse_keywords
from padengine._errors import ArgumentError, ArgumentTypeError, BackendError
from padengine.torch._conventions import Mode, TorchArgumentError, Value, in_torchs_words
from padengine.torch._memory import on_torchs_threads
from padengine.torch._stack import OP, Options, Stacked, first_of, stack, stack_as_they_are
from padengine.torch._workers import ready_worker

Path = tuple[Any, ...]  # the keys and positions that lead to a field


def collate_fn(
    samples: Sequence[Any],
    *,
    mode: Mode = "constant",
    value: Value = None,
    size: PerAxis = None,
    max_size: PerAxis = None,
    multiple: PerAxis = None,
    align: str = "start",
    overflow: str = "error",
    mask: bool | str = False,
    mask_axes: Sequence[int] | int | None = None,
    memory_format: torch.memory_format | None = None,
    fields: Mapping[Any, Mapping[str, Any] | None] | None = None,
    dtype: torch.dtype | DTypeLike | None = None,
    mean: torch.Tensor | ArrayLike | None = None,
    std: torch.Tensor | ArrayLike | None = None,
    table: torch.Tensor | ArrayLike | None = None,
    **unknown: Never,
) -> Any:
    """torch's default collation, but what is padded becomes `(batch, shapes)` or `(batch, mask)`.

    `mode` and `value` are as in `pad`. `size`, `max_size`, `multiple`, `align`, `overflow`,
    `dtype`, `mean`, `std` and `table` are as in `padengine.numpy.pad_batch`, or torch's dtypes and
    tensors. `memory_format` may be channels-last. Bind options with `functools.partial`.

    With `mask`, a mask replaces the shapes. It has the batch's shape, or just the sample's
    `mask_axes`. For a field of a mapping, `mask="key"` leaves a bare batch and puts the mask under
    that key; if the samples have their own mask there, that one is padded with zeros.

    `fields={key or position: options}` pads those fields alone, and the options given here are
    their defaults. A tuple of keys is a path to a nested field, and `None` for the options leaves a
    field as a list. Without `fields`, every axis of every tensor and array is padded, and a sample
    with several cannot be converted.

    Python lists of numbers are padded if `fields` names them, or with `mask`, `max_size` or
    `overflow`. They get the dtype that `torch.tensor` would give; empty ones are int64. A named
    field may also hold tuples or ranges. A field that is `None` in every sample is `None`. Tensors
    of a subclass, on another device or with a gradient are handled by torch's ops, and keep all
    three.

    In a DataLoader worker the batch is built in shared memory, which is reused once no process can
    reach it.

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
    fit, conversion = (size, multiple, max_size, align, overflow), (dtype, mean, std, table)
    options = Options(*fit, mode, value, mask, mask_axes, memory_format, *conversion)
    if not len(samples):
        raise ArgumentError(f"{OP}: 'samples' is empty; it needs at least one sample")
    ready_worker()
    walk = _Walk(samples[0], fields, options)
    with on_torchs_threads():
        batch = walk.collated(samples, (), options if fields is None else None)
    if len(walk.converted) > 1:
        first, *others = (path[0] if len(path) == 1 else path for path in walk.converted)
        own = ", ".join(f"{name!r}: ..." for name in options.conversion)
        rest = ", ".join(f"{other!r}: {{}}" for other in others)
        raise TorchArgumentError(
            f"{OP}: {[*options.conversion]} would change all of a sample's several arrays; "
            f"name those to convert, as in fields={{{first!r}: {{{own}}}, {rest}}}"
        )
    return batch


class _Walk:
    """One collation. A *column* has one field of each sample."""

    def __init__(self, sample: Any, fields: Any, defaults: Options) -> None:
        if not isinstance(fields, Mapping | None):
            raise ArgumentTypeError(f"{OP}: 'fields' must be a dict of options; it is {fields!r}")
        given = [(name, _path(name, sample), own) for name, own in (fields or {}).items()]
        self._given = {path: own for _, path, own in given}
        self._chosen = {path: _options(name, own, defaults) for name, path, own in given}
        self._has_fields = fields is not None
        wants_lists = defaults.mask or defaults.max_size is not None or defaults.overflow != "error"
        self._padded_rows = Sequence if self._has_fields else list if wants_lists else ()
        self.converted: list[Path] = []  # the fields that a conversion reached with no `fields`

    def collated(self, column: Any, path: Path, options: Options | None, masks: Any = None) -> Any:
        """The batch of a column. `options` are `None` if it is not to be padded.

        If a mapping holds the field, `masks` collects the masks that go under keys of that mapping.
        """
        if path in self._chosen and not (options := self._chosen[path]):
            return list(column)
        first = column[0]
        if first is None:
            return _nothing(column, path)
        is_leaf = type(first) is not list and isinstance(first, tuple(default_collate_fn_map))
        if isinstance(first, Mapping) and not is_leaf:
            return self._mapping(column, path, options)
        try:
            if options and (padded := self._padded(column, path, options)):
                key = options.mask
                return _keep_mask(masks, key, *padded) if isinstance(key, str) else padded
            if is_leaf or not isinstance(first, Sequence):
                return stack_as_they_are(column)
            if len(set(map(len, column))) > 1:
                raise TorchArgumentError(
                    "the samples have lists of differing lengths; to pad lists of numbers, "
                    "name their fields in 'fields', or pass mask=True"
                )
        except BackendError:
            raise
        except (RuntimeError, TypeError, ValueError) as error:
            raise _at(path, error, is_named=bool(options)) from error
        row = list if self._has_fields and not path else tuple  # Strings come back in this.
        columns = enumerate(map(row, zip(*column, strict=True)))
        parts = [self.collated(own, (*path, place), options) for place, own in columns]
        if isinstance(first, tuple):
            return first._make(parts) if hasattr(first, "_make") else parts
        return _like(first, parts)

    def _padded(self, column: Sequence[Any], path: Path, options: Options) -> Stacked | None:
        # Decide by type, not by length: otherwise a batch whose rows happen to be equally long
        # would come out in another structure.
        first, is_converted = first_of(column), not self._has_fields and bool(options.conversion)
        is_row = isinstance(first, self._padded_rows) and not isinstance(first, str | bytes)
        is_array = isinstance(first, torch.Tensor | np.ndarray) and first.ndim
        if not (is_array or is_row) or hasattr(first, "_make"):
            return None
        # A second conversion will be refused, once all such fields are known.
        padded = stack(column, Options() if is_converted and self.converted else options)
        self.converted += [path] if padded and is_converted else []
        return padded

    def _mapping(self, column: Sequence[Any], path: Path, options: Options | None) -> Any:
        first = column[0]
        for index, sample in enumerate(column):
            if not isinstance(sample, Mapping) or sample.keys() != first.keys():
                keys = list(sample) if isinstance(sample, Mapping) else type(sample).__name__
                raise _at(path, f"'samples[{index}]' has {keys}, but the first has {list(first)}")
        chosen = (self._chosen.get((*path, key), options) for key in first)
        owners = {o.mask: o for o in chosen if o and isinstance(o.mask, str) and o.mask in first}
        masks: dict[str, torch.Tensor] = {}
        parts = dict.fromkeys(first)
        for key in sorted(first, key=owners.__contains__):  # A sample's own masks come last.
            own, given = owners.get(key), self._given.get((*path, key), {})
            if own and given is not None:  # It shares its field's fit, but no fill or conversion.
                has_own_axes = own.mask_axes is not None and key in masks
                fit = (masks[key].shape[1:], None, None, *own[3:5]) if has_own_axes else own[:5]
                self._chosen[*path, key] = Options(*fit, mask=key)._replace(**given)
            parts[key] = self.collated([x[key] for x in column], (*path, key), options, masks)
        return _like(first, parts | {key: mask for key, mask in masks.items() if key not in parts})


def _keep_mask(masks: Any, key: str, batch: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Put `mask` under `key` of `masks`, and return the bare batch."""
    if masks is None:
        raise ArgumentError(f"'mask' is {key!r}, but the field is in no mapping")
    if masks.setdefault(key, mask) is not mask and not masks[key].equal(mask):
        raise ArgumentError(f"its mask differs from another that goes under {key!r}")
    return batch


def _like(sample: Any, parts: Any) -> Any:
    """`parts` in the class of `sample`, as torch's collation does it."""
    with suppress(TypeError):
        if not isinstance(sample, MutableMapping):
            return type(sample)(parts)
        (batch := copy(sample)).update(parts)
        return batch
    return parts


def _at(path: Path, error: Exception | str, is_named: bool = True) -> Exception:
    """`error` in this function's words, with the field that it concerns."""
    text = str(in_torchs_words(error) if isinstance(error, ArgumentError) else error)
    text = text.removeprefix(f"{OP}: ").removeprefix("pad: ").replace("'arrays", "'samples")
    where = f", field {path[0] if len(path) == 1 else path!r}" if path else ""
    hint = "" if is_named or "'fields'" in text else "; to pad it, name it in 'fields'"
    kind = ArgumentTypeError if isinstance(error, ArgumentTypeError) else TorchArgumentError
    return kind(f"{OP}{where}: {text}{hint}")


def _path(name: Any, sample: Any) -> Path:
    """The path that a key of `fields` names. Positions count from 0 in it."""
    is_path = type(name) is tuple and not (isinstance(sample, Mapping) and name in sample)
    path = []
    for step in name if is_path else [name]:
        if isinstance(sample, Mapping):
            keys = {key: key for key in sample}
        else:
            count = len(sample) if isinstance(sample, list | tuple) else 0
            keys = {place: place % count for place in range(-count, count)}
            keys |= {key: place for place, key in enumerate(getattr(sample, "_fields", ()))}
        if step not in keys:
            there = [*dict.fromkeys(keys.values())] or f"none: it is a {type(sample).__name__}"
            raise ArgumentError(f"{OP}: 'fields' names {name!r}, but a sample's fields are {there}")
        path.append(keys[step])
        sample = sample[keys[step]]
    return tuple(path)


def _options(name: Any, own: Any, defaults: Options) -> Options | None:
    if own is None:
        return None
    if not isinstance(own, Mapping) or own.keys() - Options._fields:
        raise ArgumentError(
            f"{OP}: 'fields' has {own!r} for {name!r}; "
            f"it must be None, or a dict with any of {', '.join(Options._fields)}"
            + keyword_hint(own if isinstance(own, Mapping) else (), "value")
        )
    return defaults._replace(**own)


def _nothing(column: Sequence[Any], path: Path) -> Any:
    """A field that is `None` in the first sample. Beside strings it stays a list, as they do."""
    for index, value in enumerate(column):
        if not isinstance(value, str | bytes | None):
            kind = type(value).__name__
            raise _at(path, f"'samples[0]' has None where 'samples[{index}]' has type {kind}")
    return list(column) if column.count(None) < len(column) else None
