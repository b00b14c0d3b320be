"""Running pad nodes on the active backend."""

from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from padengine import ArgumentError, Tensor, pad, tensor, window
from padengine._tensors.tensor import make_tensor, storage_of
from padengine.graph._nodes import PadNode, reads
from padengine.graph._operands import Operand, Value
from padengine.graph._text import label, located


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
        with located(label("pad node", number, node.name)):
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
    check_types(node, x.dtype, output)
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


def check_types(node: PadNode, dtype: np.dtype[Any] | None, output: Operand) -> None:
    """Refuse a node that would have to convert its data, or a fill that its format forbids."""
    if output._fault:
        raise ArgumentError(output._fault)
    if dtype is None or output.dtype is None or dtype == output.dtype:
        return
    if not (dtype.kind == "U" and output.dtype.hasobject):
        raise ArgumentError(
            f"the data is {dtype}, but the output, operand {node.outputs[0]}, is {output.dtype}"
        )


def scalar_fill(value: Value) -> Any:
    """The one element of a fill operand."""
    if value.size != 1:
        raise ArgumentError(f"the fill has shape {value.shape}; it must have one element")
    return np.asarray(value).reshape(())[()]
