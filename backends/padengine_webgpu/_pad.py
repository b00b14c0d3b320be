"""The `Pad` kernel."""

import math
from typing import Any

import numpy as np

from padengine.backend import Axis, Plan, scratch
from padengine_webgpu._queue import MOST_ITERATIONS, Queue, Shader
from padengine_webgpu._splitting import bindings, source_ranges
from padengine_webgpu._uniforms import PLAN_DECLARATIONS, pass_words, plan_words

_FAST_RANK = 4
# Bytes per invocation on a software device. A power of two would map its lanes to one cache set.
_USUAL_SPAN, _LONGEST_SPAN = 1600, 8000


def _shader(aligned: bool, general: bool) -> Shader:
    values = {"ALIGNED": str(aligned), "GENERAL": str(general)}
    constants = "".join(f"const {name} = {value.lower()};" for name, value in values.items())
    return Shader(("fold.wgsl", "pad.wgsl"), PLAN_DECLARATIONS + constants)


_GENERAL = _shader(False, True)
_FAST = {aligned: _shader(aligned, False) for aligned in (False, True)}


def pad(backend: Any, plan: Plan, x: Any, out: Any) -> None:
    """Write the result a binding at a time, in one pass for each part of the source it reads."""
    queue: Queue = backend._queue
    if _GENERAL not in queue._pipelines:
        for shader in (*_FAST.values(), _GENERAL):  # all now, so that no later shape compiles
            queue.pipeline(shader)
    uniforms, step, aligned = plan.derived(_for_gpu if backend._prefers_words else _for_cpu)
    # A binding's worth of output reads a little more than a binding, unless it is kept smaller.
    size = queue.binding_bytes
    if x.size > size:
        size = max(size // 2 // queue.alignment, 1) * queue.alignment
    outputs = bindings([range(plan.nbytes)], size, queue.alignment)
    for output in outputs:
        sources = [range(x.size // 4 * 4)]
        if x.size > queue.binding_bytes:
            wanted = source_ranges(plan.axes, plan.mode, plan.offset, plan.item, output)
            sources = bindings(wanted, queue.binding_bytes, queue.alignment) or [range(4)]
        for index, source in enumerate(sources):
            is_fast = len(sources) == 1 and len(plan.axes) <= _FAST_RANK
            shader = _FAST[aligned] if is_fast else _GENERAL
            head = pass_words(output, source, continues=index > 0)
            parts = ((x, source), (out, output))
            queue.dispatch(shader, -(-len(output) // step), head + uniforms, parts)
    if not _fill_fits_uniform(plan):
        _add_fill_table(backend, plan, uniforms, step, out, outputs)


def _add_fill_table(
    backend: Any, plan: Plan, uniforms: bytes, step: int, out: Any, outputs: list[range]
) -> None:
    queue: Queue = backend._queue
    with scratch(backend, len(plan.pattern)) as table:
        queue.write(table, np.frombuffer(plan.pattern, np.uint8))
        for source in bindings([range(len(plan.pattern))], queue.binding_bytes, queue.alignment):
            for output in outputs:
                head = pass_words(output, source, continues=True, reads_fill=True)
                parts = ((table, source), (out, output))
                queue.dispatch(_GENERAL, -(-len(output) // step), head + uniforms, parts)


def _fill_fits_uniform(plan: Plan) -> bool:
    """Whether every 16-byte group of the output has the same fill."""
    is_short = len(plan.pattern) == plan.pattern_period and 16 % plan.pattern_period == 0
    return is_short or not any(plan.pattern)


def _for_gpu(plan: Plan) -> tuple[bytes, int, bool]:
    """Neighbouring invocations write neighbouring groups of 16 bytes."""
    return _prepare(plan, 16)


def _for_cpu(plan: Plan) -> tuple[bytes, int, bool]:
    """Long spans spread the cost of finding a run; whole rows keep a vector's lanes in step."""
    rows = math.lcm(plan.axes[-1].length * plan.item, 4)
    longest = min(_LONGEST_SPAN, MOST_ITERATIONS // (max(len(plan.axes), _FAST_RANK) + 3) // 4 * 4)
    span = max(_USUAL_SPAN // rows, 1) * rows
    return _prepare(plan, min(span, longest))


def _prepare(plan: Plan, step: int) -> tuple[bytes, int, bool]:
    fill = (plan.pattern[:16] * 16)[:16] if _fill_fits_uniform(plan) else bytes(16)
    axes = (*[Axis(1, 1, 0, 0)] * (_FAST_RANK - len(plan.axes)), *plan.axes)
    uniforms = plan_words(
        axes, plan.mode, plan.offset, plan.item, plan.pattern_period, fill, step // 4
    )
    aligned = math.gcd(plan.item, plan.offset, *(axis.stride for axis in axes)) % 4 == 0
    return uniforms, step, aligned
