"""Running pad nodes on the active backend, with the caller's arrays as their operands."""

import numbers
import reprlib
from collections import ChainMap, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from padengine import ArgumentError, ArgumentTypeError, Tensor, pad, tensor, window
from padengine._arguments.values import as_array
from padengine._tensors.tensor import make_tensor, storage_of
from padengine.graph._nodes import PadNode, needs, reads
from padengine.graph._operands import Operand, Value, fits, label, located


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
        with located(label(f"operand {index}", operand.name)):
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
        return ", ".join(label(f"operand {i}", operands[i].name) for i in sorted(indices))

    results = {node.outputs[0] for node in nodes}
    needed = {i for n in nodes for i in needs(n)}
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


def execute(
    operands: Sequence[Operand],
    nodes: Mapping[int, PadNode],
    feeds: dict[int, Value],
    kept: Collection[int],
) -> dict[int, Tensor]:
    """Run `nodes` in order. A result that is not in `kept` is dropped after its last reader."""
    results: dict[int, Any] = {}
    last_use = {index: number for number, node in nodes.items() for index in reads(node)}
    for number, node in nodes.items():
        with located(label(f"pad node {number}", node.name)):
            results[node.outputs[0]] = run_node(node, operands, ChainMap(results, feeds))
        for index in reads(node):
            if last_use[index] == number and index not in kept:
                results.pop(index, None)
    return results


def run_node(node: PadNode, operands: Sequence[Operand], given: Mapping[int, Value]) -> Tensor:
    """The result of one node. Each operand that it needs is in `given`, or is a constant."""

    def value(index: int) -> Value:
        return given[index] if index in given else np.asarray(operands[index].value)

    x, output = value(node.inputs[0]), operands[node.outputs[0]]
    check_types(x.dtype, output)
    pairs = node.widths(x.shape, *(np.asarray(value(index)) for index in node.width_inputs))
    fill = None
    if node.fill is not None:
        fill = scalar_fill(value(node.fill))
    elif node.mode == "constant" and x.dtype.kind in "iu":
        fill = output.quantization.zero_point if output.quantization else 0
    if x.dtype.kind in "OU":
        # Kernels need strings of one fixed width, which must hold the fill too.
        x = np.asarray(x).astype(str)
        x = x.astype(np.promote_types(x.dtype, np.asarray(str(fill or "")).dtype))
    if not pairs:
        y = tensor(x)
    elif node.mode == "constant":
        # ONNX lets a crop run past the data and into the fill. `window` can do that; `pad` cannot.
        shape = [size + sum(pair) for size, pair in zip(x.shape, pairs, strict=True)]
        y = window(x, [-before for before, _ in pairs], shape, "constant", fill)
    else:
        y = pad(x, pairs, node.mode)  # type: ignore[arg-type]
    if y.quantization == output.quantization:
        return y
    # As in LiteRT, the stored values stay as they are and take the output's quantisation.
    return make_tensor(storage_of(y), y.shape, y.dtype, y._order, output.quantization)


def check_types(dtype: np.dtype[Any] | None, output: Operand) -> None:
    """Refuse a node that would have to convert its data, or a fill that its format forbids."""
    if output._fault:
        raise ArgumentError(output._fault)
    if dtype is None or output.dtype is None or dtype == output.dtype:
        return
    if not (dtype.kind == "U" and output.dtype.hasobject):
        raise ArgumentError(f"the data is {dtype}, but the output is {output.dtype}")


def scalar_fill(value: Value) -> Any:
    """The one element of a fill operand."""
    if value.size != 1:
        raise ArgumentError(f"the fill has shape {value.shape}; it must have one element")
    return np.asarray(value).reshape(())[()]
