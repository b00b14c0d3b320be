"""Reading widths, modes and fills into tables, with a row for each axis and a column for each side.

The code that reads an argument is chosen at compile time, by the argument's numba type. A type that
no code can read gets a `TypingError`.
"""

import inspect
from typing import Any, NamedTuple, cast

import numpy as np
from numba import errors, types
from numba.core import ir
from numba.core.ir_utils import mk_unique_var
from numba.core.rewrites.registry import Rewrite, register_rewrite
from numba.extending import overload

from padengine import ArgumentError
from padengine._arguments.spellings import mode_hint
from padengine._call.modes import MODES
from padengine.numba._operations import Compiled, counted, mode_number, pasted, stack_table

_CONSTANT = MODES.index("constant")
_LEFT_OUT = -1  # the mode of an axis that a dict does not name
LONGEST = 2**60  # No sum of a few such numbers overflows.
_SEQUENCES = (types.BaseTuple, types.List, types.ListType, types.LiteralList, types.Array)
_PARAMETERS: dict[int, list[str]] = {}  # Those of each overloaded function, by its id.
_UNUSED = "$padengine_unused"
_MIXED = (types.Tuple, types.LiteralList)
_SCALARS = (types.Number, types.Boolean, types.NPDatetime, types.NPTimedelta)
_NAMES = (types.UnicodeType, types.StringLiteral)


class Argument(NamedTuple):
    """An argument's name, and the type that it was given."""

    op: str
    name: str
    kind: Any

    @property
    def label(self) -> str:
        """How a message begins."""
        return f"{self.op}: '{self.name}'"

    @property
    def is_given(self) -> bool:
        """Whether it is anything but a default or `None`."""
        return not isinstance(self.kind, types.Omitted | types.NoneType | str | int | None)

    def refused(self, wanted: str) -> Exception:
        """The error for a type that cannot be compiled."""
        return errors.TypingError(
            f"{self.label} has type {self.kind}; in compiled code it must be {wanted}"
        )


def teach(function: Compiled, typer: Compiled, **options: Any) -> None:
    """Register `typer` as numba's overload of `function`.

    `typer` takes the arguments' types and returns the code to compile.
    """
    overload(function, cast(Any, options), strict=False)(typer)
    _PARAMETERS[id(function)] = list(inspect.signature(typer).parameters)


@register_rewrite("after-inference")
class _MendCalls(Rewrite):
    """Does for each call of our overloads two things that an overload cannot.

    It refuses a misspelt literal mode. If an overload raises, numba tries again with plain `str`.
    And it turns `y = pad(..., out=out)` into the call, and then `y = out`. Otherwise
    `parallel=True` takes the two for different arrays, and drops or reorders writes.
    """

    def match(self, _: Any, block: Any, typemap: Any, __: Any) -> bool:
        self._block, self._typemap = block, typemap
        for self._statement in block.find_insts(ir.Assign):
            call, name = self._statement.value, self._statement.target.name
            is_call = getattr(call, "op", None) == "call"
            function: Any = is_call and getattr(typemap.get(call.func.name), "typing_key", None)
            if names := _PARAMETERS.get(id(function)):
                given = dict([*zip(names, call.args, strict=False), *call.kws])
                if "mode" in given:
                    _check_literals(function.__name__, typemap[given["mode"].name])
                self._out = given.get("out")
                if self._out and typemap[self._out.name] == typemap[name] and _UNUSED not in name:
                    return True
        return False

    def apply(self) -> Any:
        statement, body, result = self._statement, self._block.body, self._statement.target
        statement.target = ir.Var(result.scope, mk_unique_var(_UNUSED), statement.loc)
        self._typemap[statement.target.name] = self._typemap[result.name]
        body.insert(body.index(statement) + 1, ir.Assign(self._out, result, statement.loc))
        return self._block


def _check_literals(op: str, kind: Any) -> None:
    if isinstance(kind, types.StringLiteral) and kind.literal_value not in MODES:
        hint = mode_hint(kind.literal_value, MODES)
        raise Argument(op, "mode", kind).refused(f"one of {', '.join(MODES)}{hint}")
    for entry in _entries(kind):
        _check_literals(op, entry)


def check_array(given: Argument, is_written: bool = False) -> None:
    """Refuse anything but an array of numbers or times that has an axis."""
    kind = given.kind
    if not (isinstance(kind, types.Array) and kind.ndim and isinstance(kind.dtype, _SCALARS)):
        raise given.refused("an array of numbers or times, of rank 1 or more")
    if is_written and not kind.mutable:
        raise given.refused("writable")


def _entries(kind: Any) -> list[Any]:
    """The types in a sequence. Anything else has none."""
    if not isinstance(kind, _SEQUENCES) or getattr(kind, "ndim", 1) == 0:
        return []
    if isinstance(kind, types.Array):
        return [kind.copy(ndim=kind.ndim - 1) if kind.ndim > 1 else kind.dtype]
    return list(getattr(kind, "types", None) or [getattr(kind, "dtype", None)])


def _reader(
    given: Argument, put: Compiled, leaves: Any, wanted: str, *, flat: str, may_broadcast: bool
) -> Compiled:
    """`read(argument, table)`, which calls `put(leaf, table, axis, side)` for each side.

    The argument is a leaf, or a sequence or dict of leaves or of pairs of them. `leaves` holds the
    numba types that a leaf may have, or classes of them, and `wanted` says that in words. `flat`
    is what a sequence of leaves runs over: "sides" or "axes".
    """
    not_a_pair = f"{given.label} must have one entry, or a (before, after) pair, for an axis"
    wrong_count = f"{given.label} must have one entry for each axis"
    wrong_axis = f"{given.label} names an axis that the array lacks, or names one twice"
    put = counted(put)

    def both(entry: Any, table: Any, axis: int) -> None:
        put(entry, table, axis, 0)
        put(entry, table, axis, 1)

    def each(entry: Any, table: Any, axis: int) -> None:
        if not 2 - may_broadcast <= len(entry) <= 2:
            raise ArgumentError(not_a_pair)
        put(entry[0], table, axis, 0)
        put(entry[-1], table, axis, 1)

    def for_all_axes(argument: Any, table: Any) -> None:
        for axis in range(len(table)):
            put_sides(argument, table, axis)

    def by_axis(argument: Any, table: Any) -> None:
        if len(argument) != len(table) and not (may_broadcast and len(argument) == 1):
            raise ArgumentError(wrong_count)
        for axis in range(len(table)):
            put_sides(argument[min(axis, len(argument) - 1)], table, axis)

    def by_key(argument: Any, table: Any) -> None:
        rank = len(table)
        for axis, entry in argument.items():
            if not -rank <= axis < rank or axis + rank in argument:
                raise ArgumentError(wrong_axis)
            put_sides(entry, table, axis % rank)

    def from_axis(axis: int) -> Compiled:
        """A reader of the entries from `axis` on, for a tuple whose entries differ in type.

        numba can index such a tuple only by a constant, so each axis gets its own function.
        """
        rest = from_axis(axis + 1) if axis + 1 < len(entries) else _read_nothing
        put_sides = for_sides[axis]

        def read(argument: Any, table: Any) -> None:
            if len(argument) != len(table):
                raise ArgumentError(wrong_count)
            put_sides(argument[axis], table, axis)
            rest(argument, table)

        return counted(read)

    kind, entries, read = given.kind, _entries(given.kind), by_axis
    if isinstance(kind, types.DictType) and isinstance(kind.key_type, types.Integer):
        entries, read = [kind.value_type], by_key
    elif not entries or (flat == "sides" and not any(map(_entries, entries))):
        entries, read = [kind], for_all_axes
    for leaf in (leaf for entry in entries for leaf in _entries(entry) or [entry]):
        if not any(own in leaves for own in (leaf, *type(leaf).__mro__)):
            raise given.refused(wanted)
    for_leaf, for_pair = counted(both), counted(each)
    for_sides = [for_pair if _entries(entry) else for_leaf for entry in entries]
    put_sides = for_sides[0]
    return from_axis(0) if read is by_axis and isinstance(kind, _MIXED) else counted(read)


@counted
def _read_nothing(argument: Any, table: Any) -> None:
    pass


def widths_reader(given: Argument, is_halo: bool) -> Compiled:
    """A reader of widths into a table of axes. A halo lies inside the array, and a pad outside."""
    out_of_range = f"{given.label} must be from 0 to 2**60"
    no_interior = f"{given.label} leaves an axis no cell as its interior"

    def put(width: int, axes: Any, number: int, side: int) -> None:
        if not 0 <= width <= LONGEST:
            raise ArgumentError(out_of_range)
        axis, cells = axes[number], np.int64(width)
        if side == 0:
            axis.start = -cells
        if is_halo:
            axis.size -= cells
            if cells and axis.size <= 0:
                raise ArgumentError(no_interior)
        else:
            axis.length += cells

    wanted = "an integer, a pair, or a pair for each axis"
    return _reader(given, put, [types.Integer], wanted, flat="sides", may_broadcast=not is_halo)


def integers_reader(given: Argument, array: Any, field: str, bounds: range, rule: str) -> Compiled:
    """A reader of an integer for each axis, or one for all, into `field` of a table of axes."""
    wanted, out_of_range = "an integer for each axis", f"{given.label} must be {rule}"
    has_pairs = any(map(_entries, _entries(given.kind))) or isinstance(given.kind, types.DictType)
    if has_pairs or (isinstance(given.kind, types.BaseTuple) and len(given.kind) != array.ndim):
        raise given.refused(wanted)
    least, most = bounds[0], bounds[-1]

    def put(number: Any, axes: Any, axis: int, side: int) -> None:
        signed = axes[axis][field] = np.int64(number)
        if not least <= signed <= most or signed < 0 < number:  # A large uint64 turns negative.
            raise ArgumentError(out_of_range)

    return _reader(given, put, [types.Integer], wanted, flat="axes", may_broadcast=False)


def sides_reader(mode: Any, fill: Argument, dtype: Any) -> Compiled:
    """`read(array, mode, fill)`, which returns a table of modes and one of fills."""
    is_numpys, read_modes = fill.op == "pad", _modes_reader(Argument(fill.op, "mode", mode))
    read_fills = _fills_reader(fill, dtype, is_numpys)
    needless = f"{fill.label} is given, but no side has mode 'constant'"
    has_fill, may_omit_axes = fill.is_given, isinstance(mode, types.DictType)
    may_be_zero = not is_numpys and isinstance(dtype, types.Number | types.Boolean)

    def read(array: Any, mode: Any, fill: Any) -> Any:
        modes, fills = stack_table(np.int64, array), stack_table(array.dtype, array)
        if may_omit_axes:
            modes[:] = _LEFT_OUT
        read_modes(mode, modes)
        read_fills(fill, fills)
        is_used, is_zero = False, may_be_zero
        for axis in range(len(modes) if has_fill else 0):
            for side in range(2):
                is_used |= modes[axis, side] == _CONSTANT
                if may_be_zero:
                    is_zero &= fills[axis, side] == 0
        if has_fill and not (is_used or is_zero):
            raise ArgumentError(needless)
        return modes, fills

    return pasted(read)  # The tables must be in the caller's frame.


def _modes_reader(given: Argument) -> Compiled:
    """A reader of modes into a table of zeros, as indices in `MODES`. Zero is `constant`."""
    if not given.is_given and given.kind != types.none:
        return _read_nothing
    unknown = f"{given.label} must be one of {', '.join(MODES)}"

    def put(name: str, table: Any, axis: int, side: int) -> None:
        table[axis, side] = mode_number(name)
        if table[axis, side] < 0:
            raise ArgumentError(unknown)

    wanted = "a name, or for each axis a name or a pair of them"
    return _reader(given, put, _NAMES, wanted, flat="axes", may_broadcast=False)


def _fills_reader(given: Argument, dtype: Any, is_numpys: bool) -> Compiled:
    """A reader of fills into a table of zeros.

    If `is_numpys`, they are cast as `numpy.pad` casts them. Otherwise `dtype` must hold them.
    """
    if not given.is_given:
        return _read_nothing
    if not is_numpys and _entries(given.kind):
        raise given.refused("one value or {axis: value or (before, after)}, and not a colour")
    must_be_equal = not is_numpys and isinstance(dtype, types.Integer | types.Boolean)
    must_be_finite = not is_numpys and isinstance(dtype, types.Float | types.Complex)
    is_truncated = is_numpys and isinstance(dtype, types.Integer)
    least, most = getattr(dtype, "minval", 0), getattr(dtype, "maxval", 0)
    too_much = f"{given.label} holds a value that {dtype} cannot hold"

    def put(value: Any, table: Any, axis: int, side: int) -> None:
        table[axis, side] = value
        stored, is_lost = table[axis, side], False
        if must_be_equal:
            is_lost = stored != value or (stored < 0) != (value < 0)
        elif must_be_finite:
            is_lost = np.isfinite(value) and not np.isfinite(stored)
        elif is_truncated:  # An integer may wrap, as in NumPy. A float must be in range.
            is_lost = isinstance(value, (np.float32, np.float64))
            is_lost &= not least - 1.0 < value < most + 1.0
        if is_lost:
            raise ArgumentError(too_much)

    leaves = [dtype]  # numba cannot store a time of another unit.
    if isinstance(dtype, types.Number | types.Boolean):
        leaves += [types.Integer, types.Float, types.Boolean, type(dtype)]
    wanted = f"made of values that can be stored as {dtype}"
    return _reader(given, put, leaves, wanted, flat="sides", may_broadcast=is_numpys)
