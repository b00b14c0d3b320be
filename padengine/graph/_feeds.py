"""Matching the caller's arrays to a graph's operands."""

import numbers
import reprlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from padengine._arguments.values import as_array
from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._tensors.tensor import Tensor
from padengine.graph._nodes import PadNode
from padengine.graph._operands import Array, Operand, fits
from padengine.graph._text import label, located

Value = Tensor | Array


def bind(
    feeds: Mapping[Any, Any], operands: Sequence[Operand], nodes: Sequence[PadNode]
) -> dict[int, Value]:
    """The feeds by operand index, each checked against what the graph says of that operand."""
    if not isinstance(feeds, Mapping):
        raise ArgumentTypeError(
            f"'feeds' is {reprlib.repr(feeds)}; it must map operand indices or names to arrays"
        )
    widths = {index for node in nodes for index in node.width_inputs}
    results = {node.outputs[0] for node in nodes}
    bound: dict[int, Value] = {}
    for key, given in feeds.items():
        index = _index_of(key, operands)
        # A feed replaces a computed value, so it need only suit what the file states.
        operand = origin.stated if (origin := operands[index]._origin) else operands[index]
        with located(label("operand", index, operand.name)):
            if index in bound:
                raise ArgumentError("it is fed twice, by index and by name; give one of them")
            bound[index] = value = _typed(given, operand.dtype, is_widths=index in widths)
            # Files often hold a stale shape for the result of a pad.
            if index not in results and not fits(value.shape, operand.shape):
                raise ArgumentError(f"the feed has shape {value.shape}; it must be {operand.shape}")
    return bound


def outdated(operands: Sequence[Operand], fed: Iterable[int]) -> set[int]:
    """The indices of the constants that `load` computed from an operand that is now `fed`."""
    readers = defaultdict[str, list[int]](list)
    for index, operand in enumerate(operands):
        for source in operand._origin.sources if operand._origin else ():
            readers[source].append(index)
    changed, stale = list(fed), set[int]()
    while changed:
        found = readers.pop(operands[changed.pop()].name, [])
        stale.update(found)
        changed += found
    return stale


def _index_of(key: Any, operands: Sequence[Operand]) -> int:
    if isinstance(key, str):
        found = [index for index, operand in enumerate(operands) if operand.name == key]
        if len(found) > 1:
            raise ArgumentError(
                f"operands {reprlib.repr(found)} share the name {key!r}; feed one by its index"
            )
        if not found:
            raise ArgumentError(f"'feeds' names {key!r}, but no operand has that name")
        return found[0]
    if not isinstance(key, numbers.Integral) or not 0 <= int(key) < len(operands):
        raise ArgumentError(
            f"'feeds' has the key {key!r}; it must be a name or an index, 0 to {len(operands) - 1}"
        )
    return int(key)


def _typed(given: Any, dtype: np.dtype[Any] | None, *, is_widths: bool) -> Value:
    if dtype is not None and dtype.hasobject:
        return _strings(given)
    if not isinstance(given, Tensor | np.ndarray | np.generic):
        return as_array("run", "feeds", given, np.int64 if is_widths else dtype)
    if dtype is not None and given.dtype != dtype and not is_widths:
        raise ArgumentTypeError(f"the feed has dtype {given.dtype}; it must be {dtype}")
    return given if isinstance(given, Tensor) else np.asarray(given)


def _strings(given: Any) -> Array:
    array = np.asarray(given, object)
    if not all(isinstance(item, str) for item in array.flat):
        raise ArgumentTypeError(f"the feed is {reprlib.repr(given)}; it must hold strings")
    return array
