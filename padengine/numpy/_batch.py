"""Ragged batches."""

from __future__ import annotations  # or `help` would spell out each alias

import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain
from operator import attrgetter, iadd
from typing import Any, NamedTuple, Never

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._planning.box import pad_box
from padengine._planning.call import PIECE, Call, Target, call_of
from padengine._planning.conversion import (
    Conversion,
    Keywords,
    LossError,
    given_keywords,
    is_number,
    read_conversion,
)
from padengine._planning.float_mode import in_ieee_mode
from padengine._planning.layout import Outline, Shape
from padengine._planning.paddings import PerAxis, aligned, cells_before, grown, int_per_axis
from padengine._planning.sides import (
    ModeLike,
    as_fills,
    as_modes,
    converting,
    once_converted,
    sided_box,
)
from padengine._planning.spellings import refuse_keywords
from padengine._planning.values import (
    check_nothing_is_lost,
    exact_cast,
    fixed_dtype,
    loaded,
    plain_array,
)
from padengine._runtime.backends import active_device, short_way
from padengine._runtime.base import check_host_fits
from padengine._tensors.tensor import Tensor
from padengine.numpy._out import deliver

_dtype, _ndim, _shape = attrgetter("dtype"), attrgetter("ndim"), attrgetter("shape")
_LISTS_AT_ONCE = 64  # Their integers are read twice, and should stay in the cache meanwhile.


class Members(NamedTuple):
    """A batch's arrays, or one array that holds them end to end."""

    source: NDArray[Any] | tuple[NDArray[Any], ...]
    first: NDArray[Any]
    shapes: NDArray[np.int64]


class Fit(NamedTuple):
    """The options of `paddings_for`."""

    size: PerAxis
    multiple: PerAxis
    align: str
    overflow: str


def pad_batch(
    arrays: Iterable[ArrayLike],
    *,
    mode: ModeLike = "constant",
    constant_value: Any = None,
    size: PerAxis = None,
    multiple: PerAxis = None,
    align: str = "start",
    overflow: str = "error",
    dtype: DTypeLike | None = None,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    table: ArrayLike | None = None,
    out: NDArray[Any] | Tensor | None = None,
    **unknown: Never,
) -> tuple[Any, NDArray[np.int64]]:
    """Pad arrays or lists of one rank and dtype straight into a stack; return it and their shapes.

    Each axis grows to the longest array, or to `size`, then up to `multiple`. Those two, `align`
    and `overflow` are as in `padengine.paddings_for`. An empty list fits any batch. The shapes are
    an int64 array with a row for each input, after any crop.

    `mode`, `constant_value`, `dtype`, `mean`, `std` and `table` are as in `padengine.pad`, and
    `out` as in `pad`.

    >>> batch, shapes = pad_batch([[1, 2, 3], [4]], constant_value=-1)
    >>> batch.tolist(), shapes.tolist()
    ([[1, 2, 3], [4, -1, -1]], [[3], [1]])
    >>> frames = [np.full((4, width, 3), 200, np.uint8) for width in (5, 6)]
    >>> views = [frame.transpose(2, 0, 1) for frame in frames]
    >>> batch, _ = pad_batch(views, size={1: 8, 2: 8}, mean=[[[0]], [[100]], [[150]]], std=50)
    >>> batch.shape, batch[0, :, 0, 0].tolist()
    ((2, 3, 8, 8), [4.0, 2.0, 1.0])
    """
    if unknown:
        refuse_keywords("pad_batch", unknown)
    op, is_cast = "pad_batch", mean is None and std is None and table is None
    wanted = fixed_dtype(op, dtype) if is_cast and dtype is not None else None
    if is_cast and out is None:
        plain = arrays, mode, constant_value, size, multiple, align, overflow, wanted
        entry = short_way().pad_batch
        result = entry(*plain) if wanted is None else in_ieee_mode(entry, *plain)
        if result is not NotImplemented:
            return result  # type: ignore[no-any-return]
    if type(arrays) is not list and not isinstance(arrays, Iterable):
        raise ArgumentTypeError(f"{op}: 'arrays' is {arrays!r}; it must be a sequence of arrays")
    given = loaded(list(arrays), 1)
    if not given:
        raise ArgumentError(f"{op}: 'arrays' is empty; it needs at least one array")
    fit = Fit(size, multiple, align, overflow)

    def batch(cast_first: np.dtype[Any] | None, keywords: Keywords | None) -> Any:
        members = token_lists(op, given, cast_first) or members_of(op, given, cast_first)
        conversion = read_conversion(op, members.first, keywords)
        call, shapes = stack_call(op, members, fit, mode, constant_value, conversion)
        return deliver(op, call, members.source, out), shapes

    # Without `PadConvert`, casting first keeps the batch one launch of the user's `PadRegions`.
    if wanted is None or (
        "PadConvert" in active_device().kernels and _are_alike_numbers(given, wanted)
    ):
        with suppress(LossError):  # Casting each member first names the one at fault.
            return batch(None, given_keywords(op, dtype, mean, std, table))  # type: ignore[no-any-return]
    return batch(wanted, None)  # type: ignore[no-any-return]


def _are_alike_numbers(given: list[Any], dtype: np.dtype[Any]) -> bool:
    """Whether one conversion can cast all the members to `dtype`."""
    count = len(given)
    if list(map(type, given)).count(np.ndarray) < count:
        return False
    own = given[0].dtype
    return list(map(_dtype, given)).count(own) == count and is_number(own) and is_number(dtype)


def stack_call(
    op: str, members: Members, fit: Fit, mode: ModeLike, value: Any, conversion: Conversion | None
) -> tuple[Call, NDArray[np.int64]]:
    """The call that stacks members that have been read, and their shapes after any crop."""
    source, first, shapes = members
    size, multiple, align, overflow = fit
    lengths = [(int(axis[axis.argmin()]), int(axis[axis.argmax()])) for axis in shapes.T]
    least, most = tuple(map(min, lengths)), tuple(map(max, lengths))
    target = grown(op, most, size, multiple, overflow)
    modes, dtype = as_modes(op, mode, len(least)), once_converted(first, conversion).dtype
    fill = as_fills(op, value, dtype, len(least), modes)
    if 0 in least and mode != "constant":
        for index in np.flatnonzero(~shapes.all(axis=1)):
            empty = Outline(tuple(shapes[index].tolist()), dtype)
            pairs = aligned(op, empty.shape, target, align)
            sided_box(f"{op}: 'arrays[{index}]'", pad_box, empty, pairs, modes, fill)
    # The smallest lengths show which sides any array reaches.
    pairs = aligned(op, least, target, align)
    padding = sided_box(op, pad_box, Outline(least, dtype), pairs, modes, fill)
    stack, pieces = Target.stack(len(shapes), target), np.zeros(shapes.shape, PIECE)
    call = call_of(converting(op, padding, conversion), first, stack, pieces)
    pieces["size"], pieces["length"] = shapes, target
    if type(source) is not tuple:
        pieces["crop"] = shapes.cumsum(axis=0) - shapes
    if align != "start":
        pieces["start"] = -cells_before(op, pieces["length"] - shapes, align)
    return call, np.minimum(shapes, target) if overflow == "crop" else shapes


def token_lists(op: str, given: list[Any], dtype: np.dtype[Any] | None) -> Members | None:
    """Lists of Python integers, which NumPy would take three times as long to read."""
    for tokens in given:
        if type(tokens) is not list or (tokens and type(tokens[0]) is not int):
            return None
    shapes = np.fromiter(map(len, given), np.int64, len(given))[:, None]
    flat, done = np.empty(shapes.sum(), np.int64), 0
    with suppress(struct.error, ArgumentError):  # The general way names the list at fault.
        for first in range(0, len(given), _LISTS_AT_ONCE):
            tokens = reduce(iadd, given[first : first + _LISTS_AT_ONCE], [])
            struct.Struct(f"{len(tokens)}q").pack_into(flat.data, done * flat.itemsize, *tokens)
            done += len(tokens)
        flat = flat if dtype is None else exact_cast(op, "arrays", flat, dtype)
        return Members(flat, flat, shapes) if done else None
    return None


def members_of(op: str, given: list[Any], dtype: np.dtype[Any] | None) -> Members:
    """Each check is a pass that stays in C. Only a failure is looked at member by member."""
    count = len(given)
    if list(map(type, given)).count(np.ndarray) < count:
        check_nothing_is_lost(op, "arrays", given)
    try:
        arrays = tuple(map(np.asarray, given))
    except ValueError:
        arrays = ()
    first = plain_array(op, "arrays[0]", given[0])
    rank, wanted = first.ndim, first.dtype if dtype is None else dtype
    if list(map(_ndim, arrays)).count(rank) + list(map(_dtype, arrays)).count(wanted) < 2 * count:
        arrays = _made_alike(op, given, dtype)
        first, rank = arrays[0], arrays[0].ndim
    lengths = map(len, arrays) if rank == 1 else chain.from_iterable(map(_shape, arrays))
    return Members(arrays, first, np.fromiter(lengths, np.int64, count * rank).reshape(count, rank))


def _made_alike(op: str, given: list[Any], dtype: np.dtype[Any] | None) -> tuple[NDArray[Any], ...]:
    """The members in `dtype`. An empty list has no dtype or rank, and takes those of the rest."""
    arrays: dict[int, NDArray[Any]] = {}
    first = np.empty(0, float if dtype is None else dtype)
    for index, member in enumerate(given):
        if isinstance(member, list | tuple) and not member:
            continue
        array = plain_array(op, f"arrays[{index}]", member)
        if dtype is not None:
            values = member if isinstance(member, list | tuple) else array
            array = exact_cast(op, f"arrays[{index}]", values, dtype)
        first = first if arrays else array
        if array.ndim != first.ndim or array.dtype != first.dtype:
            raise ArgumentError(
                f"{op}: 'arrays[{index}]' has rank {array.ndim} and dtype {array.dtype}; "
                f"all must match the first, with rank {first.ndim} and dtype {first.dtype}"
            )
        arrays[index] = array
    empty = np.empty((0, *first.shape[1:]), first.dtype)
    return tuple(arrays.get(index, empty) for index in range(len(given)))


def batch_mask(
    shapes: ArrayLike, size: Sequence[int], *, align: str = "start"
) -> NDArray[np.bool_]:
    """True where `pad_batch` put data. `size` is `batch.shape[1:]`, or its first axes alone.

    >>> batch, shapes = pad_batch([np.ones((2, 80)), np.ones((1, 80))])
    >>> batch_mask(shapes, batch.shape[1:2]).tolist()
    [[True, True], [True, False]]
    """
    op = "batch_mask"
    lengths = np.asarray(shapes)
    target: Shape = int_per_axis(op, "size", size, np.size(size))
    if lengths.ndim != 2 or lengths.dtype.kind not in "iu" or lengths.shape[1] < len(target):
        raise ArgumentError(
            f"{op}: 'shapes' must be integers with one row per array and at least {len(target)} "
            f"columns, but has shape {lengths.shape} and dtype {lengths.dtype}"
        )
    lengths = lengths[:, : len(target)]
    for extreme in (lengths.min(axis=0, initial=0), lengths.max(axis=0, initial=0)):
        grown(op, tuple(extreme.tolist()), target, None)
    check_host_fits((len(lengths), *target), 1)
    mask = np.ones(len(lengths), np.bool_)
    for axis, (held, length) in enumerate(zip(lengths.astype(np.int64).T, target, strict=True)):
        # Each row is three runs, which are quicker to repeat than its cells are to compare.
        runs = np.empty((len(held), 3), np.int64)
        runs[:, 0] = first = cells_before(op, length - held, align)
        runs[:, 1], runs[:, 2] = held, length - held - first
        inside = np.repeat(np.arange(runs.size) % 3 == 1, runs.ravel())
        inside = inside.reshape(len(lengths), *[1] * axis, length)
        mask = mask[..., None] & inside if axis else inside
    return mask
