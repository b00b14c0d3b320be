"""Stacking arrays of differing shapes."""

import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain
from operator import attrgetter, iadd
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine._arguments.fits import Fit, aligned, cells_before, grown
from padengine._arguments.values import check_nothing_is_lost, exact_cast, plain_array
from padengine._call.border import padded
from padengine._call.call import PIECE, Call, Target
from padengine._call.layout import Array, Shape, extremes
from padengine._call.modes import on_every_side
from padengine._errors import ArgumentError
from padengine._ops.gather import deliver
from padengine._runtime.base import Reading
from padengine._runtime.pool import returned

_dtype, _ndim, _shape = attrgetter("dtype"), attrgetter("ndim"), attrgetter("shape")
_LISTS_AT_ONCE = 64  # Their integers are read twice, and should stay in the cache meanwhile.
# Makes an uninitialised array of a shape and a dtype, for a front end that allocates its results.
NewArray = Callable[[Shape, np.dtype[Any]], Array]


class Members(NamedTuple):
    """A batch's arrays, or one array that holds them end to end."""

    source: Array | tuple[Array, ...]
    first: Array
    shapes: NDArray[np.int64]


def stacked(
    op: str, members: Members, fit: Fit, reading: Reading, out: Any, new: NewArray | None = None
) -> tuple[Any, NDArray[np.int64]]:
    """The batch, in `out` or an array from `new`, and the members' shapes after any crop."""
    (reader, *options), (source, first, shapes) = reading, members
    border = reader(first, *options)
    least, most = zip(*map(extremes, shapes.T), strict=True)
    slot = grown(op, most, fit)
    if 0 in least and border.modes != on_every_side("constant", len(slot)):
        for index in np.flatnonzero(~shapes.all(axis=1)):
            empty = tuple(shapes[index].tolist())
            padded(f"{op}: 'arrays[{index}]'", empty, aligned(op, empty, slot, fit.align), border)
    # The smallest lengths show which sides any array reaches.
    padding = padded(op, least, aligned(op, least, slot, fit.align), border)
    pieces = np.zeros(shapes.shape, PIECE)
    call = Call(padding, first.strides, Target.row_major((len(shapes), *slot)), pieces)
    pieces["size"], pieces["length"] = shapes, slot
    if type(source) is not tuple:
        pieces["crop"] = shapes.cumsum(axis=0) - shapes
    if fit.align != "start":
        pieces["start"] = -cells_before(op, pieces["length"] - shapes, fit.align)
    batch = deliver(op, call, source, new(call.shape, call.dtype) if new else out)
    return batch, returned(np.minimum(shapes, slot) if fit.overflow == "crop" else shapes)


def token_lists(given: Sequence[Any]) -> Members | None:
    """Lists of Python integers, which NumPy would take three times as long to read."""
    for tokens in given:
        if type(tokens) is not list or (tokens and type(tokens[0]) is not int):
            return None
    shapes = np.fromiter(map(len, given), np.int64, len(given)).reshape(-1, 1)
    flat, done = np.empty(shapes.sum(), np.int64), 0
    with suppress(struct.error):  # The general way names the list at fault.
        for first in range(0, len(given), _LISTS_AT_ONCE):
            tokens = reduce(iadd, given[first : first + _LISTS_AT_ONCE], [])
            struct.Struct(f"{len(tokens)}q").pack_into(flat.data, done * flat.itemsize, *tokens)
            done += len(tokens)
        return Members(flat, flat, shapes) if done else None
    return None


def members_of(op: str, given: list[Any], dtype: np.dtype[Any] | None, fill: Any = None) -> Members:
    """The members, cast to any `dtype`. Lists of words get a dtype that also holds the `fill`.

    Each check is a pass that stays in C. Only a failure is looked at member by member.
    """
    count = len(given)
    check_nothing_is_lost(op, "arrays", given)
    try:
        arrays = tuple(map(np.asarray, given))
    except (RuntimeError, TypeError, ValueError):  # `_made_alike` names the member at fault.
        arrays = ()
    has_text = next((array.dtype.kind in "SU" for array in arrays if array.size), False)
    texts = [array.dtype for array in arrays if array.size] if has_text else []
    if dtype is None and len({text.kind for text in texts}) == 1:
        is_widened = isinstance(fill, str | bytes) and not isinstance(given[0], np.ndarray)
        dtype = np.result_type(*set(texts), *[np.array(fill)] * is_widened)
    first = plain_array(op, "arrays[0]", given[0])
    rank, wanted = first.ndim, first.dtype if dtype is None else dtype
    if list(map(_ndim, arrays)).count(rank) + list(map(_dtype, arrays)).count(wanted) < 2 * count:
        arrays = _made_alike(op, given, dtype)
        first, rank = arrays[0], arrays[0].ndim
    lengths = map(len, arrays) if rank == 1 else chain.from_iterable(map(_shape, arrays))
    return Members(arrays, first, np.fromiter(lengths, np.int64, count * rank).reshape(count, rank))


def _made_alike(op: str, given: list[Any], dtype: np.dtype[Any] | None) -> tuple[Array, ...]:
    """The members in `dtype`. One of shape (0,), such as an empty list, is made like the rest."""
    arrays: dict[int, Array] = {}
    first = np.empty(0, float if dtype is None else dtype)
    for index, member in enumerate(given):
        array = plain_array(op, f"arrays[{index}]", member)
        if array.shape == (0,):
            first = first if arrays or dtype is not None else array
            continue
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


def write_mask(op: str, shapes: NDArray[np.int64], align: str, mask: NDArray[np.bool_]) -> None:
    """Set `mask` to true where members of `shapes` lie in their slots, and elsewhere to false."""
    inside: Any = True
    for axis, (held, length) in enumerate(zip(shapes.T, mask.shape[1:], strict=True)):
        # Row `i` of `steps` is true for all but its last `i` cells. Copying rows beats comparing.
        cells = b"\1" * length + bytes(length)
        steps = np.ndarray((length + 1, length), bool, cells, 0, (1, 1))
        spare = length - held
        if align == "start":
            rows = steps[spare]
        else:
            before = cells_before(op, spare, align)
            rows = steps[spare - before] > steps[length - before]
        rows = rows.reshape(len(mask), *[1] * axis, length, *[1] * (mask.ndim - 2 - axis))
        if axis and axis == mask.ndim - 2:
            np.logical_and(inside, rows, out=mask)
            return
        inside = inside & rows if axis else rows
    mask[...] = inside
