"""Comparing each backend with `reference` on one node."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from padengine import PadEngineError, use_backend
from padengine.graph._executor import run_node
from padengine.graph._operands import Array
from padengine.graph._summary import Summary
from padengine.graph._text import plain

# A file can claim any size, and `reference` builds several index arrays as long as each axis.
_MAX_BYTES = 2**28
_MAX_LENGTH = 2**23


@dataclass(frozen=True)
class Verdict:
    """The input shape that was tried and each backend's outcome, or why nothing was run."""

    shape: tuple[int, ...] | None = None
    backends: dict[str, str] = field(default_factory=dict)
    skipped: str | None = None

    @property
    def failed(self) -> bool:
        """Whether a backend gave other bytes, or an error."""
        return any(outcome != "ok" for outcome in self.backends.values())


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
