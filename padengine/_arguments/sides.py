"""Reading a mode and a fill for each side of each axis, in each form that callers write them."""

import reprlib
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, Literal

import numpy as np

from padengine._arguments.conversions import Keywords, given_keywords, read_conversion
from padengine._arguments.plan import plan
from padengine._arguments.spellings import check_choice, mode_hint
from padengine._arguments.values import exact_cast, with_rank
from padengine._arguments.widths import by_axis
from padengine._call.border import Border, Fill, Fills
from padengine._call.conversion import Conversion
from padengine._call.layout import Shaped, broadcast_shape, raw_items, shapeless
from padengine._call.modes import MODES, on_every_side
from padengine._errors import ArgumentError

ModeName = Literal["constant", "reflect", "symmetric", "edge", "wrap"]
ModeEntry = ModeName | Sequence[ModeName]
# What callers may give as `mode`.
ModeLike = ModeName | Sequence[ModeEntry] | Mapping[int, ModeEntry]
# The names before and after each axis, or `None` for an axis that the caller left out.
GivenModes = tuple[tuple[str, str] | None, ...]


def read_border(
    op: str, x: Shaped, mode: Any, value: Any, keywords: Keywords | None = None, default: Any = None
) -> Border:
    """The border for the rank and dtype of `x`. `default` fills each constant side with no fill."""
    return plan(_read_border, shapeless(x), op, mode, value, keywords, default)


def border_of(x: Shaped, op: str, mode: Any, value: Any, *conversion: Any) -> Border:
    """`read_border` as the short way calls it. `conversion` is `dtype, mean, std, table`."""
    return read_border(op, x, mode, value, given_keywords(op, *conversion))


def _read_border(
    x: Shaped, op: str, mode: Any, value: Any, keywords: Keywords | None, default: Any
) -> Border:
    conversion, rank = read_conversion(op, x, keywords), len(x.shape)
    dtype, modes = conversion.dtype if conversion else x.dtype, as_modes(op, mode, rank)
    if not isinstance(value, Mapping):
        fills = on_every_side(_fill(op, value, dtype, rank, fill_mode(modes), default), rank)
        return border_from(dtype, modes, fills, conversion)
    given = side_values(op, "constant_value", value, rank)
    sides = [
        _fill(f"{op}, axis {axis}", side, dtype, rank, fill_mode(modes[axis : axis + 1]), default)
        for axis in range(rank)
        for side in given.get(axis, [None, None])
    ]
    return border_from(dtype, modes, _paired(op, sides, dtype), conversion)


def border_from(
    dtype: np.dtype[Any], given: GivenModes, fills: Fills, conversion: Conversion | None = None
) -> Border:
    """The border with these sides. If its constant sides agree on a fill, all sides get that one.

    Kernels are quicker with a single fill.
    """
    modes = tuple(pair or ("constant", "constant") for pair in given)
    sides = [(axis, side) for axis, pair in enumerate(given) if pair for side in (0, 1)]
    used = {fills[axis][side] for axis, side in sides if modes[axis][side] == "constant"}
    if len(used) < 2:
        fills = on_every_side(max(used, default=Fill(bytes(dtype.itemsize))), len(fills))
    left_out = tuple(axis for axis, pair in enumerate(given) if not pair)
    return Border(dtype, modes, fills, conversion, left_out)


def check_mode(op: str, mode: object, allowed: tuple[str, ...] = MODES) -> None:
    """Refuse a mode that `op` does not take."""
    check_choice(op, "mode", mode, allowed)


def as_modes(op: str, mode: Any, rank: int, allowed: tuple[str, ...] = MODES) -> GivenModes:
    """Read a name, an entry per axis, or a dict of axes. An entry is a name or a pair of names."""
    if isinstance(mode, str) or not isinstance(mode, list | tuple | Mapping):
        check_mode(op, mode, allowed)
        return on_every_side(mode, rank)
    if isinstance(mode, Mapping):
        entries = by_axis(op, "mode", mode, rank)
    elif len(mode) == rank:
        entries = dict(enumerate(mode))
    else:
        hint = f"; for the two sides of one axis, write [{tuple(mode)!r}]"
        needs = f"it needs {rank}, one per axis" + (hint if (len(mode), rank) == (2, 1) else "")
        raise ArgumentError(f"{op}: 'mode' has {len(mode)} entries; {needs}")
    pairs = {axis: _mode_pair(op, axis, entry, allowed) for axis, entry in entries.items()}
    return tuple(map(pairs.get, range(rank)))


def _mode_pair(op: str, axis: int, entry: Any, allowed: tuple[str, ...]) -> tuple[str, str]:
    pair = tuple(entry) if isinstance(entry, list | tuple) else (entry, entry)
    if len(pair) != 2 or not all(isinstance(name, str) and name in allowed for name in pair):
        raise ArgumentError(
            f"{op}: 'mode' on axis {axis} is {reprlib.repr(entry)}; it must be one of "
            f"{', '.join(allowed)}, or a (before, after) pair of them{mode_hint(entry, allowed)}"
        )
    return str(pair[0]), str(pair[1])


def fill_mode(modes: GivenModes) -> str:
    """`constant` if any side uses it. Otherwise the first mode, to name in refusing a fill."""
    names = [*chain(*filter(None, modes))]
    return "constant" if "constant" in names or not names else names[0]


def two_sides(entry: Any) -> list[Any]:
    """An axis's fills before and after. A tuple or list of two is always a pair, not a colour."""
    return list(entry) if isinstance(entry, list | tuple) and len(entry) == 2 else [entry] * 2


def side_values(op: str, name: str, values: Mapping[Any, Any], rank: int) -> dict[int, list[Any]]:
    """The fills before and after each axis that `values` names."""
    return {axis: two_sides(entry) for axis, entry in by_axis(op, name, values, rank).items()}


def _fill(op: str, value: Any, dtype: np.dtype[Any], rank: int, mode: str, default: Any) -> Fill:
    """The fill for `value`, which must fit `dtype`."""
    value = default if value is None and mode == "constant" else value
    if value is None:
        return Fill(bytes(dtype.itemsize))
    array = exact_cast(op, "constant_value", value, dtype)
    data = raw_items(array).tobytes()
    if mode == "constant":
        shape = with_rank(op, "constant_value", array, rank).shape
        return Fill(data, shape if array.size != 1 else ())
    if any(data):
        raise ArgumentError(
            f"{op}: 'constant_value' is {reprlib.repr(value)}, but mode {mode!r} has no fill; "
            "leave it out or use mode 'constant'"
        )
    return Fill(bytes(dtype.itemsize))


def _paired(op: str, fills: list[Fill], dtype: np.dtype[Any]) -> Fills:
    """The fills before and after each axis, given end to end, as pairs of one shape."""
    shapes = {fill.shape for fill in fills}
    if len(shapes) > 1:
        try:
            shape = broadcast_shape(shapes)
        except ValueError:
            raise ArgumentError(
                f"{op}: 'constant_value' has fills of shapes {sorted(filter(None, shapes))}, "
                "which do not broadcast together"
            ) from None
        cells = (np.ndarray(fill.shape, f"V{dtype.itemsize}", fill.data) for fill in fills)
        # NumPy 2.1 cannot take the bytes of a broadcast view that has over 32 axes.
        fills = [Fill(np.broadcast_to(own, shape).copy().tobytes(), shape) for own in cells]
    return tuple(zip(fills[::2], fills[1::2], strict=True))
