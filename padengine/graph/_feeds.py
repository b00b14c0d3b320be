"""Matching the caller's arrays to a graph's operands."""

import numbers
import reprlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from padengine import ArgumentError, ArgumentTypeError, Tensor
from padengine._arguments.values import as_array
from padengine.graph._nodes import PadNode
from padengine.graph._operands import Operand, Value, fits
from padengine.graph._text import label, located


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
        operand = operands[index]
        with located(label("operand", index, operand.name)):
            if index in bound:
                raise ArgumentError("it is fed twice, by index and by name; give one of them")
            bound[index] = value = _typed(given, operand.dtype, is_widths=index in widths)
            # The shape of a computed operand depends on other feeds, and files store stale ones.
            if not (index in results or operand._sources or fits(value.shape, operand.shape)):
                raise ArgumentError(f"the feed has shape {value.shape}; it must be {operand.shape}")
    return bound


def check_fed(operands: Sequence[Operand], nodes: Collection[PadNode], fed: set[int]) -> None:
    """Refuse a run of `nodes` unless each operand that they need has exactly one source."""

    def named(indices: set[int]) -> str:
        return ", ".join(label("operand", i, operands[i].name) for i in sorted(indices))

    results = {node.outputs[0] for node in nodes}
    needed = {i for n in nodes for i in (n.inputs[0], *n.width_inputs, n.fill) if i is not None}
    if both := results & fed:
        raise ArgumentError(
            f"{named(both)}: fed, but also computed; remove the feed, or leave that node out"
        )
    if missing := {i for i in needed - results - fed if not operands[i].is_constant}:
        raise ArgumentError(f"missing feed for {named(missing)}")
    if stale := _outdated(operands, fed) & (needed - fed):
        raise ArgumentError(f"feed {named(stale)} too: computed from a constant that is fed")


def _outdated(operands: Sequence[Operand], fed: set[int]) -> set[int]:
    """The indices of the constants that `load` computed from an operand that is now `fed`."""
    readers = defaultdict[Operand, list[int]](list)
    for index, operand in enumerate(operands):
        for source in operand._sources:
            readers[source].append(index)
    changed, stale = list(fed), set[int]()
    while changed:
        found = readers.pop(operands[changed.pop()], [])
        stale.update(found)
        changed += found
    return stale


def _index_of(key: Any, operands: Sequence[Operand]) -> int:
    if isinstance(key, numbers.Integral) and 0 <= int(key) < len(operands):
        return int(key)
    if not isinstance(key, str):
        raise ArgumentError(
            f"'feeds' has the key {key!r}; it must be a name or an index, 0 to {len(operands) - 1}"
        )
    found = [index for index, operand in enumerate(operands) if operand.name == key]
    if len(found) > 1:
        raise ArgumentError(f"operands {reprlib.repr(found)} share the name {key!r}; use an index")
    if not found:
        raise ArgumentError(f"'feeds' names {key!r}, but no operand has that name")
    return found[0]


def _typed(given: Any, dtype: np.dtype[Any] | None, *, is_widths: bool) -> Value:
    if dtype is not None and dtype.hasobject:
        strings = np.asarray(given, object)
        if not all(isinstance(item, str) for item in strings.flat):
            raise ArgumentTypeError(f"the feed is {reprlib.repr(given)}; it must hold strings")
        return strings
    if not isinstance(given, Tensor | np.ndarray | np.generic):
        return as_array("run", "feeds", given, np.int64 if is_widths else dtype)
    if dtype is not None and given.dtype != dtype and not is_widths:
        raise ArgumentTypeError(f"the feed has dtype {given.dtype}; it must be {dtype}")
    return given if isinstance(given, Tensor) else np.asarray(given)
