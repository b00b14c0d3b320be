"""The pad nodes, each with its format's rules for widths, and the visitor that walks them."""

import numbers
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Generic, TypeVar

from padengine._errors import ArgumentError
from padengine._planning.box import Pairs
from padengine._planning.modes import MODES, check_mode
from padengine.graph._operands import MAX_RANK, Array, Dims

T = TypeVar("T")


class Visitor(ABC, Generic[T]):
    """A pass over nodes. Each kind of node goes to `visit_pad` unless its own method is overridden.

    >>> class Modes(Visitor):
    ...     def visit_pad(self, node):
    ...         return node.mode
    >>> MirrorPadNode((0, 1), (2,), "symmetric").accept(Modes())
    'symmetric'
    """

    @abstractmethod
    def visit_pad(self, node: "PadNode") -> T:
        """Visit a `PadNode`."""

    def visit_mirror_pad(self, node: "MirrorPadNode") -> T:
        """Visit a `MirrorPadNode`."""
        return self.visit_pad(node)

    def visit_onnx_pad(self, node: "OnnxPadNode") -> T:
        """Visit an `OnnxPadNode`."""
        return self.visit_pad(node)


@dataclass(frozen=True)
class PadNode:
    """TFLite's PAD and PADV2. `inputs` are operand indices: data, paddings and an optional fill.

    The paddings have shape (rank, 2) and are never negative. A fill index of -1 means no fill.

    >>> PadNode([0, 1, -1], [2])
    PadNode(inputs=(0, 1), outputs=(2,), mode='constant', name='')
    """

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    mode: str = "constant"
    _: KW_ONLY
    name: str = ""

    _modes: ClassVar[tuple[str, ...]] = MODES
    _takes_fill: ClassVar[bool] = True

    def __post_init__(self) -> None:
        kind = type(self).__name__
        check_mode(kind, self.mode, self._modes)
        inputs, outputs = integers(kind, "inputs", self.inputs), self.outputs
        if len(inputs) not in (2, 2 + self._takes_fill):
            wanted = "data, paddings and an optional fill" if self._takes_fill else None
            raise ArgumentError(
                f"{kind}: 'inputs' has {len(inputs)} entries; "
                f"it takes {wanted or 'data and paddings'}"
            )
        inputs = inputs[:2] if inputs[2:] == (-1,) else inputs
        outputs = integers(kind, "outputs", outputs)
        if len(outputs) != 1:
            raise ArgumentError(f"{kind}: 'outputs' has {len(outputs)} entries; it takes one")
        object.__setattr__(self, "inputs", inputs)
        object.__setattr__(self, "outputs", outputs)
        if (least := min(*reads(self), *outputs)) < 0:
            raise ArgumentError(f"{kind}: operand index {least} is out of range; it is negative")
        if outputs[0] in reads(self):
            raise ArgumentError(f"{kind}: operand {outputs[0]} is both an input and the output")

    @property
    def fill(self) -> int | None:
        """The index of the fill operand, if there is one and the mode uses it."""
        return self.inputs[2] if self.inputs[2:] and self.mode == "constant" else None

    @property
    def width_inputs(self) -> tuple[int, ...]:
        """The operands whose values `widths` takes, in order."""
        return self.inputs[1:2]

    def accept(self, visitor: Visitor[T]) -> T:
        """Call the visitor's method for this kind of node, and return its result."""
        return visitor.visit_pad(self)

    def widths(self, shape: Dims | None, *values: Array) -> Pairs:
        """A (before, after) pair per axis, from the values of `width_inputs`.

        Raises ArgumentError if the format does not allow them on data of `shape`.
        """
        pairs = self._pairs(None if shape is None else len(shape), *values)
        for axis, (size, pair) in enumerate(zip(shape or [None] * len(pairs), pairs, strict=True)):
            if problem := self._objection(size, *pair):
                length = "" if size is None else f", of length {size}"
                raise ArgumentError(f"the paddings are {pair} on axis {axis}{length}; {problem}")
        return pairs

    def _pairs(self, rank: int | None, *values: Array) -> Pairs:
        (paddings,) = values
        rank = min(paddings.size // 2, MAX_RANK) if rank is None else rank
        return tuple(map(tuple, _listed("paddings", paddings, (rank, 2))))

    def _objection(self, size: int | None, before: int, after: int) -> str | None:
        if min(before, after) < 0:
            return "they must be 0 or more"
        if size == 0 and before + after and self.mode != "constant":
            return f"mode {self.mode!r} has no cells to repeat"
        return None


@dataclass(frozen=True)
class MirrorPadNode(PadNode):
    """TFLite's MIRROR_PAD: data and paddings in, with the width limits of `mirror_pad`.

    >>> MirrorPadNode((0, 1), (2,)).mode
    'reflect'
    """

    mode: str = "reflect"

    _modes = ("reflect", "symmetric")
    _takes_fill = False

    def accept(self, visitor: Visitor[T]) -> T:
        """Call `visit_mirror_pad`."""
        return visitor.visit_mirror_pad(self)

    def _objection(self, size: int | None, before: int, after: int) -> str | None:
        if size is not None and max(before, after) > (widest := size - (self.mode == "reflect")):
            return f"mode {self.mode!r} allows 0 to {widest} a side" if before or after else None
        return super()._objection(size, before, after)


@dataclass(frozen=True)
class OnnxPadNode(PadNode):
    """ONNX's Pad. The paddings list all starts, then all ends, and negative ones crop.

    `axes` is the index of an operand that names the axes to which they apply.

    >>> OnnxPadNode((0, 1), (3,), axes=2).widths((4, 4), np.array([1, -2]), np.array([-1]))
    ((0, 0), (1, -2))
    """

    _: KW_ONLY
    axes: int | None = None

    _modes = ("constant", "reflect", "edge", "wrap")

    def __post_init__(self) -> None:
        if self.axes is not None:
            integers("OnnxPadNode", "axes", [self.axes])
        super().__post_init__()

    @property
    def width_inputs(self) -> tuple[int, ...]:
        """The paddings, then the axes if there are any."""
        return self.inputs[1:2] if self.axes is None else (self.inputs[1], self.axes)

    def accept(self, visitor: Visitor[T]) -> T:
        """Call `visit_onnx_pad`."""
        return visitor.visit_onnx_pad(self)

    def _pairs(self, rank: int | None, *values: Array) -> Pairs:
        paddings, *named = values
        if rank is None and named:
            raise ArgumentError("'axes' cannot be placed, as the data's rank is unknown")
        rank = min(paddings.size // 2, MAX_RANK) if rank is None else rank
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
