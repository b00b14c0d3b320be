"""What Python and the machine code must agree on. Each number and record is defined here once.

A record is a class of 64-bit integer fields. Compiled code reads it by name through
`_native.records`, and Python through `as_struct`.
"""

import ctypes
from enum import IntFlag, auto
from typing import TypeVar, cast

from padengine.backend import MODES

R = TypeVar("R")
Address = int
PyObject = int  # the address of a Python object

PAD, GRADIENT, ADD, LOOKUP = range(4)
LANES = ("float16", "bfloat16", "float32", "float64")
# The modes that these kernels implement. Any other has no number, and so is refused.
MODE_NUMBERS = {
    name: MODES.index(name) for name in ("constant", "reflect", "symmetric", "edge", "wrap")
}
MOST_THREADS = 256
SEAT_BYTES = 128  # Each seat has cache lines of its own.


class Path(IntFlag):
    """The machine code returns those that ran."""

    RUNS = auto()
    SPLIT_ITEMS = auto()
    STAMPS = auto()
    LISTS = auto()
    REPEATS = auto()
    STREAMED = auto()
    DIRECT = auto()
    SHARED = auto()
    HELPED = auto()  # A worker did some of it.


class Arguments:
    """The arguments of the machine code's entry, in order."""

    kernel: PyObject
    lane: PyObject
    threads: PyObject
    box: PyObject
    order: PyObject
    itemsize: PyObject
    source_strides: PyObject
    target_strides: PyObject
    modes: PyObject  # bytes: one number, or one for each side of each axis
    fill: PyObject  # bytes: as many fills as there are modes, end to end
    fill_shape: PyObject
    pieces: PyObject
    piece_count: PyObject  # 0 if the box is the only one
    # An array. With pieces, a tuple of one, or of one each. For an elementwise kernel, of two.
    source: PyObject
    target: PyObject


class Process:
    """What all the launches of a process share."""

    thresholds: Address
    serve: Address  # the function that a worker runs
    spins: int  # how often a thread looks before it sleeps
    spare_workspace: Address
    is_busy: int  # whether a launch has the workers
    job: Address
    seats: Address  # `MOST_THREADS` of them; the first is the caller's
    workers: int
    nap: Address  # a lock that is never free
    found_awake: int  # how many jobs have found the workers spinning, since they were last woken
    let_sleep: int  # and how many have left them asleep


def as_struct(record: type[R]) -> R:
    """A record in C memory, with the class's defaults."""
    fields = [(name, ctypes.c_int64) for name in record.__annotations__]
    struct = type(record.__name__, (ctypes.Structure,), {"_fields_": fields, "__slots__": ()})
    return cast(R, struct(*(getattr(record, name, 0) for name, _ in fields)))
