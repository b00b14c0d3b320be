"""What the kernels are told. The C declarations and the bytes both come from these records."""

from collections.abc import Sequence
from typing import NamedTuple

from padengine import BackendError, backend
from padengine.backend import Axis
from padengine_shaders.records import constants, declared, packed

_MODES = ("constant", "reflect", "symmetric", "edge", "wrap")  # those that fold.cl implements


class Plan(NamedTuple):
    """The axes and the fill pattern follow it. For the gradient, sizes count lanes of dx."""

    mode: int
    rank: int
    item: int
    offset: int
    period: int
    nbytes: int


DECLARATIONS = constants("cl", backend.MODES, _MODES) + declared("cl", "long", Axis, Plan)


def plan_bytes(
    plan: backend.Plan, axes: Sequence[Axis], item: int, nbytes: int, repeats: int = 1
) -> bytes:
    """A `Plan`, its axes, and its pattern `repeats` times."""
    if plan.mode not in _MODES:
        raise BackendError(f"backend 'opencl' has no mode {plan.mode!r}")
    header = Plan(
        mode=backend.MODES.index(plan.mode),
        rank=len(axes),
        item=item,
        offset=plan.offset,
        period=plan.pattern_period * repeats,
        nbytes=nbytes,
    )
    return packed("long", header, *axes) + plan.pattern * repeats
