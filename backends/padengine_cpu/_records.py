"""What Python and the machine code must agree on. Each number and record is defined here once.

A record is a class of 64-bit integer fields. Compiled code reads it by name through
`_native.layouts`, and Python through `struct_of`.
"""

import ctypes
from enum import IntFlag, auto
from itertools import product
from typing import Any, TypeVar, cast

R = TypeVar("R")
Address = int
PyObject = int  # the address of a Python object

PAD, GRADIENT, ADD, CONVERT, BLEND = range(5)
LANE_TYPES = ("float16", "bfloat16", "float32", "float64")
_INTEGERS = ("int8", "int16", "int32", "int64")
# The kinds of source and of result that machine code converts between. The first two integer
# sources and all integer results may be unsigned. "entry16" is a 16-bit value from a table.
LOOPS = (
    *product((*_INTEGERS, *LANE_TYPES), LANE_TYPES),
    *product((*_INTEGERS, *LANE_TYPES[2:]), _INTEGERS),
    *product(_INTEGERS[:2], ("entry8", "entry16", "entry32", "entry64")),
)
# The functions that Python can call: the launch of a packed call, and then the short way's.
ENTRIES = ("launch", "pad", "unpad", "window", "torch_pad", "fill_halo", "pad_batch")
MOST_THREADS = 256
WORKER_BYTES = 128  # Each worker's record has cache lines of its own.


class Path(IntFlag):
    """The ways of producing a result. A job notes those that ran."""

    RUNS = auto()
    ROWS = auto()
    SPLIT_ITEMS = auto()
    MICROTILES = auto()
    REPEATS = auto()
    STREAMED = auto()
    DIRECT = auto()
    SHARED = auto()
    HELPED = auto()  # A worker did some of it.
    CONVERTED = auto()
    SHUFFLED = auto()  # A conversion's source was made dense by vector shuffles.
    PLANAR = auto()  # A conversion read one channel straight from its source.
    DOUBTFUL = auto()  # A cast may have lost a value, so NumPy must do the job again.


class PackedBorder:
    """The header of a packed `Border`. Its axes follow in the caller's order, then its fills."""

    itemsize: int
    has_side_fills: int  # whether the sides' fills differ
    has_colour: int  # whether a fill is an array, such as a value for each channel
    conversion: int  # the offset of its `PackedConversion`, or 0
    may_lose: int  # whether that is a cast which can fail


class BorderAxis:
    """The `PackedSide` before the axis follows this, and then the one after."""

    fill_stride: int
    length: int  # that of a colour which varies along it, or 0
    is_fixed: int  # whether it must not be padded


class PackedSide:
    """The fields of a `ModeRow`, and the offset of the side's fill in the packed border."""

    period_scale: int
    period_shift: int
    mirror_scale: int
    mirror_shift: int
    fill: int


class PackedCall:
    """The shapes of a `Call`. Its axes follow, innermost first."""

    rank: int
    slot_stride: int  # of a stack's first axis, which is not listed
    piece_count: int  # 0 if the axes' own spans are the only box


class PackedAxis:
    """Strides are in bytes."""

    number: int  # its place in the caller's order: where fills meet, the higher one wins
    crop: int
    size: int
    start: int
    length: int
    stride: int
    target_stride: int
    wraps: int  # If set, the source repeats after its end, whatever the border says.


class PackedConversion:
    """Its arrays follow it. Each is given by its offset in the packed border, or 0."""

    loop: int  # its place in `LOOPS`
    source_itemsize: int
    has_planar_loop: int  # for native integers of 8 or 16 bits, if no value can be lost
    sign_shift: int  # 32 less the bits of a signed source of 8 or 16 bits, and else 0
    largest_byte: int  # 1 for booleans, and else 255
    rotation: int  # 8 for a 16-bit source with its bytes swapped
    low: int  # the range in which a cast to an integer is known to hold
    high: int
    parameter_bytes: int
    means: int  # one for each element of a fill; or for a table, the index of its first entry
    stds: int
    table: int


class Job:
    """One launch, as all its threads see it. A gradient reads `target` and writes `source`."""

    kernel: int
    lane_type: int
    border: Address
    call: Address
    pieces: Address  # or 0
    source: Address
    sources: Address  # for each piece, its own source's address and then its strides; or 0
    second: Address  # the other term of a sum, or the tuple of a blend's arrays
    target: Address
    threads: int  # the most that it may use
    # The rest is worked out as it runs.
    thresholds: Address
    is_streamed: int
    shortest_memcpy: int
    # Each piece is cut into `parts`. A thread claims a chunk of `chunk_parts` parts at a time.
    # The chunks form `shares`, one for each thread, of `share_chunks` each.
    parts: int
    chunk_parts: int
    share_chunks: int
    shares: int
    float_mode: Address  # the caller's floating-point environment, for the workers; or 0
    paths: int  # the `Path` flags
    # A thread's workspace holds a `Nest`, and then these, at these offsets.
    axes_at: int
    staging_at: int
    offsets_at: int  # a word for each byte or lane of a microtile
    spare_at: int  # as large, for whatever else a path needs
    steps_at: int
    sums_at: int
    terms_at: int
    gathers_at: int  # these two are a conversion's
    tiles_at: int
    workspace_bytes: int
    streamed_batch: int
    widest_staged: int
    most_steps: int


class Process:
    """What all the launches of a process share."""

    thresholds: Address
    objects: Address
    serve: Address  # the function that a worker runs
    spins: int  # how often a thread looks for work before it sleeps
    spare_workspace: Address
    is_busy: int  # whether a launch has the workers
    job: Address
    workers: Address  # `MOST_THREADS` records; the first stands for the calling thread
    worker_count: int
    nap: Address  # a lock that is never free, so that a timed wait for it is a sleep
    found_awake: int  # how many jobs have found the workers spinning, since they were last woken
    let_sleep: int  # and how many have left them asleep
    smallest_pooled: int  # in bytes
    one: int  # the bits of 1.0, where the compiler cannot know them


class Objects:
    """The Python objects that the machine code knows by their addresses."""

    none: PyObject
    not_implemented: PyObject
    bool_type: PyObject
    int_type: PyObject
    float_type: PyObject
    str_type: PyObject
    tuple_type: PyObject
    list_type: PyObject
    array_type: PyObject
    int64_type: PyObject
    int64_dtype: PyObject
    dict_type: PyObject
    type_type: PyObject
    function_type: PyObject
    number_types: PyObject  # a dict: `None` for NumPy's scalar types, and `True` for their dtypes'
    alignments: PyObject  # a dict from each name to how many halves of the slack go before
    overflows: PyObject  # a dict from each name to its place in `OVERFLOWS`
    plans: PyObject  # the engine's cache
    read_border: PyObject  # gives what the short way keeps there for a reading
    count_threads: PyObject  # `get_num_threads`
    pooled_bytes: PyObject  # takes a size, and gives an array
    observer: PyObject  # `None`, or for tests a function of the address of each finished `Job`


class Entry:
    """Passed to `enter` with each call, to say which of `ENTRIES` Python has called."""

    process: Address
    number: int  # its place in `ENTRIES`


def struct_of(record: type) -> Any:
    """The ctypes class of a record."""
    fields = [(name, ctypes.c_int64) for name in record.__annotations__]
    return type(record.__name__, (ctypes.Structure,), {"_fields_": fields, "__slots__": ()})


def as_struct(record: type[R]) -> R:
    """A record in C memory, with the class's defaults."""
    defaults = (getattr(record, name, 0) for name in record.__annotations__)
    return cast(R, struct_of(cast(type, record))(*defaults))
