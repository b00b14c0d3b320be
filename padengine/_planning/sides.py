"""A mode and a fill for each side of each axis, in each form that callers write them.

Only the sides that a call reaches count. If those agree, it has one mode and one fill after all.
"""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, compress
from typing import Any, Literal, NamedTuple

import numpy as np

from padengine._errors import ArgumentError
from padengine._planning.box import Box, Pairs
from padengine._planning.call import Padding
from padengine._planning.conversion import Conversion, Keywords, read_conversion
from padengine._planning.fills import Fill, Fills, cast_fill, check_colour, zero
from padengine._planning.layout import Outline, Shape, Shaped, broadcast_shape
from padengine._planning.modes import MODES, Modes, check_mode, is_uniform, on_every_side
from padengine._planning.paddings import by_axis
from padengine._planning.spellings import mode_hint

ModeName = Literal["constant", "reflect", "symmetric", "edge", "wrap"]
ModeEntry = ModeName | Sequence[ModeName]
# What callers may give as `mode`.
ModeLike = ModeName | Sequence[ModeEntry] | Mapping[int, ModeEntry]
# The names before and after each axis, or `None` for an axis that the caller left out.
GivenModes = tuple[tuple[str, str] | None, ...]
# For each axis, whether a call reaches past its first cell and past its last.
Reached = Sequence[tuple[bool, bool]]
BoxMaker = Callable[[str, Shape, Pairs, Modes], Box]


class Sides(NamedTuple):
    """What lies on the sides that a call reaches."""

    modes: Modes
    fills: Fills


def among_zeros(box: Box, dtype: np.dtype[Any]) -> Padding:
    """The padding that gives zeros wherever `box` reaches past the source."""
    return Padding(box, on_every_side("constant", len(box)), on_every_side(zero(dtype), len(box)))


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
        raise ArgumentError(
            f"{op}: 'mode' has {len(mode)} entries; it needs {rank}, one per axis"
            + (hint if (len(mode), rank) == (2, 1) else "")
        )
    return tuple(
        _mode_pair(op, axis, entries[axis], allowed) if axis in entries else None
        for axis in range(rank)
    )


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


def as_fills(
    op: str, value: Any, dtype: np.dtype[Any], rank: int, modes: GivenModes, default: Any = None
) -> Fills:
    """Read one fill, or a dict of axes. `default` serves each constant side that has none."""
    if not isinstance(value, Mapping):
        return on_every_side(_fill(op, value, dtype, rank, fill_mode(modes), default), rank)
    given, fills = side_values(op, "constant_value", value, rank), []
    for axis in range(rank):
        mode = fill_mode(modes[axis : axis + 1])
        for side in given.get(axis, [None, None]):
            fills.append(_fill(f"{op}, axis {axis}", side, dtype, rank, mode, default))
    return paired(op, fills, dtype)


def _fill(op: str, value: Any, dtype: np.dtype[Any], rank: int, mode: str, default: Any) -> Fill:
    is_default = value is None and mode == "constant"
    return cast_fill(op, default if is_default else value, dtype, rank, mode)


def paired(op: str, fills: list[Fill], dtype: np.dtype[Any]) -> Fills:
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
        fills = [Fill(np.broadcast_to(values, shape).tobytes(), shape) for values in cells]
    return tuple(zip(fills[::2], fills[1::2], strict=True))


def reached_by(box: Box) -> Reached:
    """The sides that a box reaches. It must have been made for mode `constant`."""
    return [(span.start < 0, span.start + span.length > span.size) for span in box]


def settled(
    op: str, reached: Reached, modes: GivenModes, fills: Fills, dtype: np.dtype[Any]
) -> Sides:
    """Replace the mode and fill of each side that is not `reached` with a used one, so that more
    calls go to the plain `Pad`.
    """
    if is_uniform(modes) and is_uniform(fills):
        return Sides(modes, fills)  # type: ignore[arg-type]
    names, used = [], set()
    for axis, (pair, sides) in enumerate(zip(modes, reached, strict=True)):
        if any(sides) and not pair:
            raise ArgumentError(f"{op}: 'mode' leaves out axis {axis}, which is padded")
        names.append([*compress(pair or (), sides)])
        for name, side in zip(names[-1], compress(fills[axis], sides), strict=True):
            used |= {side} if name == "constant" else set()
    any_name = next(chain(*names), "constant")
    if len(used) < 2:
        fills = on_every_side(max(used, default=zero(dtype)), len(fills))
    return Sides(tuple((own[0], own[-1]) if own else (any_name, any_name) for own in names), fills)


def check_colours(op: str, fills: Fills, box: Box) -> None:
    """Refuse fills that vary along a padded axis of `box`, or do not match an unpadded one."""
    if fills and fills[0][0].shape:
        check_colour(op, "constant_value", fills[0][0].shape, box)


def converting(op: str, padding: Padding, conversion: Conversion | None) -> Padding:
    """`padding` with `conversion`, which may vary only as a fill may."""
    if not conversion:
        return padding
    for name, shape in conversion._shapes().items():
        check_colour(op, name, shape, padding.box)
    return padding._replace(conversion=conversion)


def once_converted(x: Shaped, conversion: Conversion | None) -> Shaped:
    """`x` with the result's dtype, which is that of the fills."""
    return Outline(x.shape, conversion.dtype) if conversion else x


def sided_box(
    op: str, make_box: BoxMaker, x: Shaped, pairs: Pairs, given: GivenModes, fills: Fills
) -> Padding:
    """The box that `make_box` makes of `pairs`, with its sides settled."""
    modes: Any = given
    if not (is_uniform(given) and is_uniform(fills)):
        reached = reached_by(make_box(op, x.shape, pairs, ()))
        modes, fills = settled(op, reached, given, fills, x.dtype)
    box = make_box(op, x.shape, pairs, modes)
    check_colours(op, fills, box)
    return Padding(box, modes, fills)


def padding_of(
    op: str,
    make_box: BoxMaker,
    x: Shaped,
    pairs: Pairs,
    mode: Any,
    value: Any,
    keywords: Keywords | None = None,
    default: Any = None,
) -> Padding:
    """`sided_box` for the caller's own arguments. `default` is as in `as_fills`."""
    conversion = read_conversion(op, x, keywords)
    x, modes = once_converted(x, conversion), as_modes(op, mode, len(x.shape))
    fills = as_fills(op, value, x.dtype, len(x.shape), modes, default)
    return converting(op, sided_box(op, make_box, x, pairs, modes, fills), conversion)
