"""The API for writing a backend, a kernel or a gradient. Built-in backends import no other.

Besides the classes and functions, it has three constants. `MODES` holds the names of the modes,
and `MODE_TABLE` maps each to its `ModeRow`. `PIECE` is the dtype of `Call.pieces`.
"""

from types import MappingProxyType as _ReadOnly

from padengine._call.border import Border, Fill, Padding
from padengine._call.box import Span
from padengine._call.call import PIECE, Call, Target, Views
from padengine._call.conversion import Conversion
from padengine._call.modes import MODE_TABLE as _MODE_TABLE
from padengine._call.modes import MODES, ModeRow, Rule, fold, nearest_start, period, reads, rule
from padengine._call.sums import Blend, Elements, Lane, lane_of
from padengine._runtime.backends import scratch
from padengine._runtime.base import (
    Backend,
    DeviceArray,
    DeviceBackend,
    DeviceInfo,
    HostBackend,
    ShortWay,
)
from padengine._runtime.contexts import at_fork, claim_driver
from padengine._tensors.tensor import run_kernel

MODE_TABLE = _ReadOnly(_MODE_TABLE)

__all__ = [
    "MODES",
    "MODE_TABLE",
    "PIECE",
    "Backend",
    "Blend",
    "Border",
    "Call",
    "Conversion",
    "DeviceArray",
    "DeviceBackend",
    "DeviceInfo",
    "Elements",
    "Fill",
    "HostBackend",
    "Lane",
    "ModeRow",
    "Padding",
    "Rule",
    "ShortWay",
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
