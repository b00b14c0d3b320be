"""The pad nodes, each with its format's rules for widths, and the visitor that walks them."""

import numbers
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Generic, TypeVar

from padengine import ArgumentError
from padengine._arguments.sides import check_mode
from padengine._call.modes import MODES
from padengine.graph._operands import MAX_RANK, Array, Dims

T = TypeVar("T")
Pairs = tuple[tuple[int, int], ...]  # the widths before and after each axis


class Visitor(ABC, Generic[T]):
    """The base class of a pass over pad nodes.

    Subclass it and define `visit_pad`. `node.accept(visitor)` calls the method for that kind of
    node and returns its result. The other two methods call `visit_pad` unless you override them.

    >>> class Modes(Visitor):
    ...     def visit_pad(self, node):
    ...         return node.mode
    >>> MirrorPadNode((0, 1), (2,), "symmetric").accept(Modes())
    'symmetric'
    """

    @abstractmethod
    def visit_pad(self, node: "PadNode") -> T:
        """Handle a `PadNode`, and any other kind of node whose method is not overridden."""

    def visit_mirror_pad(self, node: "MirrorPadNode") -> T:
        """Handle a `MirrorPadNode`. By default, return `visit_pad(node)`."""
        return self.visit_pad(node)

    def visit_onnx_pad(self, node: "OnnxPadNode") -> T:
        """Handle an `OnnxPadNode`. By default, return `visit_pad(node)`."""
        return self.visit_pad(node)


@dataclass(frozen=True)
class PadNode:
    """A TFLite PAD or PADV2 node, and the base class of the other pad nodes.

    `inputs` and `outputs` are indices into a graph's operands. `inputs` lists the data, the
    paddings and an optional fill, for which -1 means none. `outputs` lists the one result. The
    paddings have shape (rank, 2) and are never negative. `mode` is `constant`, `reflect`,
    `symmetric`, `edge` or `wrap`, and `name` appears in messages. A node is immutable.

    >>> PadNode([0, 1, -1], [2])
    PadNode(inputs=(0, 1), outputs=(2,), mode='constant', name='')
    """

    inputs: tuple[int, ...]
    """The operand indices of the data, the paddings and, if there is one, the fill."""
    outputs: tuple[int, ...]
    """The operand index of the result, as a tuple of one."""
    mode: str = "constant"
    """The name of the padding mode."""
    _: KW_ONLY
    name: str = ""
    """The node's name in the model, which may be empty."""

    _modes: ClassVar[tuple[str, ...]] = MODES
    _takes_fill: ClassVar[bool] = True

    def __post_init__(self) -> None:
        kind = type(self).__name__
        check_mode(kind, self.mode, self._modes)
        inputs = integers(kind, "inputs", self.inputs)
        outputs = integers(kind, "outputs", self.outputs)
        if len(inputs) not in (2, 2 + self._takes_fill):
            wanted = "data and paddings" + (", and an optional fill" if self._takes_fill else "")
            raise ArgumentError(f"{kind}: 'inputs' has {len(inputs)} entries; it takes {wanted}")
        if len(outputs) != 1:
            raise ArgumentError(f"{kind}: 'outputs' has {len(outputs)} entries; it takes one")
        object.__setattr__(self, "inputs", inputs[:2] if inputs[2:] == (-1,) else inputs)
        object.__setattr__(self, "outputs", outputs)
        integers(kind, "axes", self.width_inputs[1:])
        if (least := min(*reads(self), *outputs)) < 0:
            raise ArgumentError(f"{kind}: operand index {least} is out of range; it is negative")
        if outputs[0] in reads(self):
            raise ArgumentError(f"{kind}: operand {outputs[0]} is both an input and the output")

    @property
    def fill(self) -> int | None:
        """The operand index of the fill, or `None` if there is none or the mode is not constant."""
        return self.inputs[2] if self.inputs[2:] and self.mode == "constant" else None

    @property
    def width_inputs(self) -> tuple[int, ...]:
        """The indices of the operands whose values `widths` takes, in order."""
        return self.inputs[1:2]

    def accept(self, visitor: Visitor[T]) -> T:
        """Call the method of `visitor` for this kind of node, and return its result."""
        return visitor.visit_pad(self)

    def widths(self, shape: Dims | None, *values: Array) -> Pairs:
        """Return a (before, after) pair for each axis, whatever the format's own layout.

        `shape` is the data's shape, with `None` for a dynamic length, or `None` if it is unknown.
        `values` are NumPy arrays: the value of each operand in `width_inputs`. Raises
        `ArgumentError` if the format does not allow these widths on data of that shape.

        >>> PadNode((0, 1), (2,)).widths((None, 3), np.array([[0, 0], [1, 2]]))
        ((0, 0), (1, 2))
        """
        if shape is None:
            if values[1:]:
                raise ArgumentError("'axes' needs the data's rank, which is unknown")
            shape = (None,) * min(values[0].size // 2, MAX_RANK)
        pairs = self._pairs(len(shape), *values)
        for axis, (size, pair) in enumerate(zip(shape, pairs, strict=True)):
            if problem := self._objection(size, *pair):
                length = "" if size is None else f", of length {size}"
                raise ArgumentError(f"the paddings are {pair} on axis {axis}{length}; {problem}")
        return pairs

    def _pairs(self, rank: int, *values: Array) -> Pairs:
        (paddings,) = values
        return tuple(map(tuple, _listed("paddings", paddings, (rank, 2))))

    def _objection(self, size: int | None, before: int, after: int) -> str | None:
        if min(before, after) < 0:
            return "they must be 0 or more"
        if size == 0 and before + after and self.mode != "constant":
            return f"mode {self.mode!r} has no cells to repeat"
        return None


@dataclass(frozen=True)
class MirrorPadNode(PadNode):
    """A TFLite MIRROR_PAD node.

    It takes the arguments of `PadNode`, but `inputs` lists only the data and the paddings, and
    `mode` is `reflect` or `symmetric`. As in `mirror_pad`, a width may be at most the axis's
    length, less one for `reflect`.

    >>> MirrorPadNode((0, 1), (2,)).mode
    'reflect'
    """

    mode: str = "reflect"
    """Either `reflect`, or `symmetric`, which repeats the edge cell."""

    _modes = ("reflect", "symmetric")
    _takes_fill = False

    def accept(self, visitor: Visitor[T]) -> T:
        """Return `visitor.visit_mirror_pad(self)`."""
        return visitor.visit_mirror_pad(self)

    def _objection(self, size: int | None, before: int, after: int) -> str | None:
        if size is not None and max(before, after) > (widest := size - (self.mode == "reflect")):
            return f"mode {self.mode!r} allows 0 to {widest} a side" if before or after else None
        return super()._objection(size, before, after)


@dataclass(frozen=True)
class OnnxPadNode(PadNode):
    """An ONNX Pad node.

    It takes the arguments of `PadNode`, and `mode` is `constant`, `reflect`, `edge` or `wrap`. The
    paddings are one flat list: the width before each axis, then the width after each. Negative
    widths crop. `axes` is the index of an operand that lists the axes to pad; without it, the
    paddings cover every axis.

    >>> OnnxPadNode((0, 1), (3,), axes=2).widths((4, 4), np.array([1, -2]), np.array([-1]))
    ((0, 0), (1, -2))
    """

    _: KW_ONLY
    axes: int | None = None
    """The index of the operand that lists the axes to pad, or `None` for all axes."""

    _modes = ("constant", "reflect", "edge", "wrap")

    @property
    def width_inputs(self) -> tuple[int, ...]:
        """The operand index of the paddings, then that of the axes if the node has them."""
        return self.inputs[1:2] if self.axes is None else (self.inputs[1], self.axes)

    def accept(self, visitor: Visitor[T]) -> T:
        """Return `visitor.visit_onnx_pad(self)`."""
        return visitor.visit_onnx_pad(self)

    def _pairs(self, rank: int, *values: Array) -> Pairs:
        paddings, *named = values
        axes = _listed("axes", named[0], (min(named[0].size, rank),)) if named else range(rank)
        if not all(-rank <= axis < rank for axis in axes):
            raise ArgumentError(f"the axes are {axes}; allowed are {-rank} to {rank - 1}")
        flat = _listed("paddings", paddings, (2 * len(axes),))
        pairs = {axis % rank: (flat[i], flat[len(axes) + i]) for i, axis in enumerate(axes)}
        if len(pairs) < len(axes):
            raise ArgumentError(f"the axes are {axes}; each axis may be named once")
        return tuple(pairs.get(axis, (0, 0)) for axis in range(rank))

    def _objection(self, size: int | None, before: int, after: int) -> str | None:
        if size is None:
            return None
        if (length := before + size + after) < 0:
            return f"that leaves a length of {length}"
        kept = size + min(before, 0) + min(after, 0)
        if self.mode != "constant" and (kept < 0 or kept == 0 < length):
            return f"mode {self.mode!r} has no cells to repeat"
        return None


def reads(node: PadNode) -> tuple[int, ...]:
    """Every operand that `node` refers to, other than its output."""
    return (node.inputs[0], *node.width_inputs, *node.inputs[2:])


def needs(node: PadNode) -> tuple[int, ...]:
    """The operands whose values it takes to run `node`. Only mode constant needs the fill."""
    return reads(node) if node.fill is not None else (node.inputs[0], *node.width_inputs)


def integers(op: str, name: str, values: Any) -> tuple[int, ...]:
    """`values` as a tuple of indices."""
    entries = tuple(values) if isinstance(values, Iterable) else (None,)
    if not all(isinstance(i, numbers.Integral) and not isinstance(i, bool) for i in entries):
        raise ArgumentError(f"{op}: '{name}' is {reprlib.repr(values)}; it must list indices")
    return tuple(map(int, entries))


def _listed(name: str, array: Array, shape: tuple[int, ...]) -> Any:
    if array.dtype.kind not in "iu" or array.shape != shape:
        raise ArgumentError(
            f"the {name} are {array.dtype} of shape {array.shape}; "
            f"they must be integers of shape {shape}"
        )
    return array.tolist()
