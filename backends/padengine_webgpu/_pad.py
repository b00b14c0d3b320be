"""The `Pad` kernel."""

import math
from typing import Any

import numpy as np

from padengine.backend import Axis, Plan, scratch
from padengine_webgpu._queue import Queue, Shader
from padengine_webgpu._splitting import source_ranges, windows
from padengine_webgpu._uniforms import pass_words, plan_words

_FAST_RANK = 4


def _shader(words: int, aligned: bool, general: bool) -> Shader:
    values = {"WORDS": f"{words}u", "ALIGNED": str(aligned), "GENERAL": str(general)}
    constants = "".join(f"const {name} = {value.lower()};" for name, value in values.items())
    return Shader(("fold.wgsl", "pad.wgsl"), constants)


_GENERAL = _shader(4, False, True)
_FAST = {(words, a): _shader(words, a, False) for words in (1, 4) for a in (False, True)}


def pad(backend: Any, plan: Plan, x: Any, out: Any) -> None:
    """Write the result a binding at a time, in one pass for each part of the source it reads."""
    queue: Queue = backend._queue
    if _GENERAL not in queue._pipelines:
        for shader in (*_FAST.values(), _GENERAL):  # all now, so that no later shape compiles
            queue.pipeline(shader)
    uniforms, words, aligned = plan.derived(_prepare)
    # A binding's worth of output reads a little more than a binding, unless it is kept smaller.
    size = queue.window
    if x.size > size:
        size = max(size // 2 // queue.alignment, 1) * queue.alignment
    outputs = windows([range(plan.nbytes)], size, queue.alignment)
    for output in outputs:
        sources = [range(x.size // 4 * 4)]
        if x.size > queue.window:
            wanted = source_ranges(plan.axes, plan.mode, plan.offset, plan.item, output)
            sources = windows(wanted, queue.window, queue.alignment) or [range(4)]
        for index, source in enumerate(sources):
            is_fast = index == 0 and len(plan.axes) <= _FAST_RANK
            shader, step = (_FAST[words, aligned], 4 * words) if is_fast else (_GENERAL, 16)
            head = pass_words(output, source, continues=index > 0)
            parts = ((x, source), (out, output))
            queue.dispatch(shader, -(-len(output) // step), head + uniforms, parts)
    if not _fill_fits_uniform(plan):
        _add_fill_table(backend, plan, uniforms, out, outputs)


def _add_fill_table(
    backend: Any, plan: Plan, uniforms: bytes, out: Any, outputs: list[range]
) -> None:
    queue: Queue = backend._queue
    with scratch(backend, len(plan.pattern)) as table:
        queue.write(table, np.frombuffer(plan.pattern, np.uint8))
        for source in windows([range(len(plan.pattern))], queue.window, queue.alignment):
            for output in outputs:
                head = pass_words(output, source, continues=True, reads_fill=True)
                parts = ((table, source), (out, output))
                queue.dispatch(_GENERAL, -(-len(output) // 16), head + uniforms, parts)


def _fill_fits_uniform(plan: Plan) -> bool:
    """Whether every 16-byte group of the output has the same fill."""
    is_short = len(plan.pattern) == plan.pattern_period and 16 % plan.pattern_period == 0
    return is_short or not any(plan.pattern)


def _prepare(plan: Plan) -> tuple[bytes, int, bool]:
    fill = (plan.pattern[:16] * 16)[:16] if _fill_fits_uniform(plan) else bytes(16)
    axes = (*[Axis(1, 1, 0, 0)] * (_FAST_RANK - len(plan.axes)), *plan.axes)
    uniforms = plan_words(axes, plan.mode, plan.offset, plan.item, plan.pattern_period, fill)
    aligned = math.gcd(plan.item, plan.offset, *(axis.stride for axis in axes)) % 4 == 0
    last = axes[-1]
    is_dense = last.stride == plan.item and 2 * last.size > last.length
    longest_run = plan.item * (last.size if is_dense else 1)
    return uniforms, 4 if longest_run >= 64 else 1, aligned
