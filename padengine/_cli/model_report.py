"""`padengine inspect`: what each pad node does, and whether each backend does it rightly."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from padengine import ArgumentError, PadEngineError, use_backend
from padengine._arguments.values import exact_cast
from padengine._runtime.backends import available_backends, backend_names
from padengine.graph._executor import check_types, run_node, scalar_fill
from padengine.graph._graph import Graph
from padengine.graph._load import read_model
from padengine.graph._nodes import MirrorPadNode, OnnxPadNode, PadNode, Pairs
from padengine.graph._operands import Array, Dims, Operand, label, plain

_FED = "fed at run time"
_OP_NAMES = {MirrorPadNode: "MIRROR_PAD", OnnxPadNode: "Pad"}
# A file can claim any size, and `reference` builds several index arrays as long as each axis.
_MAX_BYTES = 2**28
_MAX_LENGTH = 2**23


class Verdict(NamedTuple):
    """The input shape that was tried and each backend's outcome, or why nothing was run."""

    shape: Dims | None = None
    backends: dict[str, str] = {}  # noqa: RUF012
    skipped: str | None = None

    @property
    def failed(self) -> bool:
        """Whether a backend gave other bytes, or an error."""
        return any(outcome != "ok" for outcome in self.backends.values())


@dataclass
class Summary:
    """What is known of a node before any feed. None stands for unknown."""

    node: PadNode
    operands: Sequence[Operand]
    dtype: np.dtype[Any] | None
    input_shape: Dims | None
    where: str | None  # The subgraph that it is in.
    output_shape: Dims | None = None
    widths: Pairs | None = None
    fill: Any = None
    problem: str | None = None
    verdict: Verdict | None = None

    def __post_init__(self) -> None:
        node, shape = self.node, self.input_shape
        sources = [self.operands[index] for index in node.width_inputs]
        try:
            check_types(self.dtype, self.operands[node.outputs[0]])
            self.fill = self._fill() if node.mode == "constant" else None
            if all(source.is_constant for source in sources):
                self.widths = node.widths(shape, *(np.asarray(source.value) for source in sources))
        except ArgumentError as error:
            self.problem = str(error)
        if shape is not None and not self.problem:
            self.output_shape = tuple(
                None if size is None or self.widths is None else size + sum(self.widths[axis])
                for axis, size in enumerate(shape)
            )

    @property
    def bytes_moved(self) -> int | None:
        """The bytes of the data that survive any crop, plus the bytes of the result."""
        if self.dtype is None or self.dtype.hasobject or self.widths is None:
            return None
        if self.input_shape is None or None in self.input_shape:
            return None
        axes = [(n or 0, *pair) for n, pair in zip(self.input_shape, self.widths, strict=True)]
        read = math.prod(max(n + min(a, 0) + min(b, 0), 0) for n, a, b in axes)
        return (read + math.prod(map(sum, axes))) * self.dtype.itemsize

    def record(self) -> dict[str, Any]:
        """The summary as JSON values."""
        node, fill, dtype = self.node, self.fill, self.dtype
        is_finite_float = isinstance(fill, float) and math.isfinite(fill)
        return {
            **({"where": self.where} if self.where else {}),
            "op": _OP_NAMES.get(type(node), "PAD" if node.fill is None else "PADV2"),
            "name": node.name,
            "inputs": node.inputs,
            "outputs": node.outputs,
            "mode": node.mode,
            "dtype": None if dtype is None else "string" if dtype.hasobject else dtype.name,
            "input": self._operand(node.inputs[0], self.input_shape),
            "output": self._operand(node.outputs[0], self.output_shape),
            "widths": self.widths,
            "fill": fill if is_finite_float or isinstance(fill, int | str | None) else str(fill),
            "bytes_moved": self.bytes_moved,
            "problem": self.problem,
            **({"check": self.verdict._asdict()} if self.verdict else {}),
        }

    def _operand(self, index: int, shape: Dims | None) -> dict[str, Any]:
        operand = self.operands[index]
        quantization = asdict(operand.quantization) if operand.quantization else None
        return {"name": operand.name, "shape": shape, "quantization": quantization}

    def lines(self, number: int) -> Iterator[str]:
        """The summary as text."""
        node, record, moved = self.node, self.record(), self.bytes_moved
        yield f"{label(f'pad node {number}', node.name)}: {record['op']}, mode {node.mode}"
        if self.where:
            yield f"  inside: {self.where}"
        yield f"  input:  {_operand_text(node.inputs[0], record['dtype'], **record['input'])}"
        yield f"  output: {_operand_text(node.outputs[0], record['dtype'], **record['output'])}"
        if self.problem:
            yield f"  cannot run: {self.problem}"
        else:
            yield f"  widths: {_FED if self.widths is None else list(self.widths)}"
            if node.mode == "constant":
                yield f"  fill:   {_FED if self.fill is None else plain(repr(self.fill))}"
            yield f"  bytes moved: {'unknown' if moved is None else format(moved, ',')}"
        shape, outcomes, skipped = self.verdict or Verdict(self.input_shape)
        if skipped:
            yield f"  not checked: {skipped}"
        elif shape != self.input_shape:
            yield f"  some lengths are unknown, so the check uses shape {shape}"
        yield from (f"  {backend}: {outcome}" for backend, outcome in outcomes.items())

    def _fill(self) -> Any:
        node, dtype = self.node, self.dtype
        if node.fill is None:
            if quantization := self.operands[node.outputs[0]].quantization:
                return quantization.zero_point
            return "" if dtype is not None and dtype.hasobject else np.zeros((), dtype).item()
        if (value := self.operands[node.fill].value) is None:
            return None
        fill = scalar_fill(value)
        if dtype is not None and not dtype.hasobject:
            fill = exact_cast("pad", "fill", fill, dtype)
        return np.asarray(fill).item()


def summaries(graph: Graph, where: str | None = None) -> list[Summary]:
    """A summary of each node. A pad's result has the shape worked out here, not the stored one."""
    made: dict[int, Summary] = {}
    for node in graph.nodes:
        data, earlier = graph.operands[node.inputs[0]], made.get(node.inputs[0])
        dtype = earlier.dtype if earlier and data.dtype is None else data.dtype
        shape = earlier.output_shape if earlier else data.shape
        made[node.outputs[0]] = Summary(node, graph.operands, dtype, shape, where)
    return list(made.values())


def _operand_text(index: int, dtype: str, name: str, shape: Dims | None, quantization: Any) -> str:
    lengths = ", ".join("?" if n is None else str(n) for n in shape or ())
    facts = [label(f"operand {index}", name), dtype or "unknown type"]
    facts.append("unknown shape" if shape is None else f"shape ({lengths})")
    if quantization:
        facts.append("scale {scale:.6g}, zero point {zero_point}".format(**quantization))
    return ", ".join(facts)


def check(summary: Summary, backends: Sequence[str]) -> Verdict:
    """Run one node on seeded data, on each of `backends`."""
    node, dtype, widths = summary.node, summary.dtype, summary.widths
    if summary.problem:
        return Verdict(skipped=f"it cannot run: {summary.problem}")
    if summary.input_shape is None:
        return Verdict(skipped="its input has an unknown shape")
    if dtype is None:
        return Verdict(skipped="its element type is unknown or not supported")
    if widths is None:
        return Verdict(skipped="its widths are fed at run time")
    # A dynamic axis gets a length that every mode accepts with these widths.
    axes = zip(summary.input_shape, widths, strict=True)
    shape = tuple(2 + abs(a) + abs(b) if n is None else n for n, (a, b) in axes)
    lengths = [max(n, n + sum(pair), 1) for n, pair in zip(shape, widths, strict=True)]
    itemsize = 4 * max(len(str(summary.fill)), 4) if dtype.hasobject else dtype.itemsize
    if math.prod(lengths) * itemsize > _MAX_BYTES or max(lengths, default=0) > _MAX_LENGTH:
        return Verdict(skipped="it is too large: over 256 MiB, or 2**23 cells along an axis")
    rng = np.random.default_rng(node.outputs[0])
    feeds = {node.inputs[0]: _seeded(rng, shape, dtype)}
    if node.fill is not None and not summary.operands[node.fill].is_constant:
        feeds[node.fill] = _seeded(rng, (), dtype)

    def run(backend: str) -> Array:
        with use_backend(backend):
            return run_node(node, summary.operands, feeds).numpy()

    try:
        want = run("reference")
    except PadEngineError as error:
        return Verdict(skipped=f"it cannot run: {plain(str(error))}")
    outcomes = {}
    for backend in backends:
        try:
            outcomes[backend] = _compared(run(backend), want)
        except PadEngineError as error:
            outcomes[backend] = f"failed: {plain(str(error))}"
    return Verdict(shape, outcomes)


def _seeded(rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Random test data. It is made of raw bits, so that it includes NaN payloads and subnormals."""
    if dtype.hasobject:
        return rng.integers(0, 10_000, shape).astype("U4")
    top = 2 if dtype.kind == "b" else 256
    bits = rng.integers(0, top, math.prod(shape) * dtype.itemsize, np.uint8)
    return bits.view(dtype).reshape(shape)


def _compared(got: Array, want: Array) -> str:
    if got.tobytes() == want.tobytes():
        return "ok"
    wrong = got.view(f"V{got.itemsize}") != want.view(f"V{want.itemsize}")
    first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    return f"differs in {np.count_nonzero(wrong)} of {wrong.size} elements, first at {first}"


def report(path: Path, *, is_checked: bool, as_json: bool) -> int:
    """Print the report on one model, and return the exit status."""
    main, bodies, unread = read_model(path, with_bodies=True)
    nodes = summaries(main) + [node for body in bodies for node in summaries(body, body.name)]
    started = available_backends() if is_checked else ()
    for node in nodes if is_checked else ():
        node.verdict = check(node, started)
    unavailable = [name for name in backend_names() if name not in started]
    verdicts = [node.verdict for node in nodes if node.verdict]
    wrong = sum(verdict.failed for verdict in verdicts)
    if as_json:
        fields = {
            "model": main.name,
            "nodes": [node.record() for node in nodes if not node.where],
            "subgraph_nodes": [node.record() for node in nodes if node.where],
            "other_ops": main.other_ops,
            "unreached": main.unreached,
            **({"unavailable_backends": unavailable} if is_checked else {}),
        }
        print(json.dumps(fields, indent=2, allow_nan=False))
        return int(wrong > 0)
    nested = f", {len(nodes) - len(main.nodes)} in subgraphs" if bodies else ""
    print(f"{plain(main.name)}: {len(nodes)} pad node{'s' * (len(nodes) != 1)}{nested}")
    for number, node in enumerate(nodes):
        print(*node.lines(number), sep="\n")
    counts = ", ".join(f"{plain(kind)} x{n}" for kind, n in sorted(main.other_ops.items()))
    print(f"other ops, not run: {counts or 'none'}")
    for place in unread:
        print(f"not reached: {place}")
    if is_checked:
        if unavailable:
            print(f"backends that do not start: {', '.join(unavailable)} (see `padengine devices`)")
        skipped = sum(bool(verdict.skipped) for verdict in verdicts)
        right = len(verdicts) - wrong - skipped
        print(f"check: {right} ok, {wrong} wrong, {skipped + len(unread)} not checked")
    return int(wrong > 0)
