"""The API for writing a backend, a kernel or a gradient. Built-in backends import no other.

Besides the classes and functions, it has three constants. `MODES` holds the names of the modes,
and `MODE_TABLE` maps each to its `ModeRow`. `PIECE` is the dtype of `Call.pieces`.
"""

from types import MappingProxyType as _ReadOnly

from padengine._compat.byte_form import Axis
from padengine._compat.plan import Plan
from padengine._planning.box import Span
from padengine._planning.call import PIECE, Blend, Call, Target, Views
from padengine._planning.conversion import Conversion
from padengine._planning.fills import Fill
from padengine._planning.modes import MODE_TABLE as _MODE_TABLE
from padengine._planning.modes import (
    MODES,
    ModeRow,
    Rule,
    fold,
    nearest_start,
    period,
    reads,
    rule,
)
from padengine._planning.sums import Elements, Lane, lane_of
from padengine._runtime.base import Backend, DeviceBackend, DeviceInfo, HostBackend
from padengine._runtime.forks import at_fork, claim_driver
from padengine._runtime.scratch import scratch
from padengine._tensors.dispatch import run_kernel

MODE_TABLE = _ReadOnly(_MODE_TABLE)

__all__ = [
    "MODES",
    "MODE_TABLE",
    "PIECE",
    "Axis",
    "Backend",
    "Blend",
    "Call",
    "Conversion",
    "DeviceBackend",
    "DeviceInfo",
    "Elements",
    "Fill",
    "HostBackend",
    "Lane",
    "ModeRow",
    "Plan",
    "Rule",
    "Span",
    "Target",
    "Views",
    "at_fork",
    "claim_driver",
    "fold",
    "lane_of",
    "nearest_start",
    "period",
    "reads",
    "rule",
    "run_kernel",
    "scratch",
]
