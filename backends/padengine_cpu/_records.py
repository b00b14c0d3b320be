"""What Python and the machine code must agree on. Each number and record is defined here once."""

import ctypes
from collections.abc import Callable
from enum import IntFlag, auto
from functools import cache
from itertools import product
from typing import Annotated, Any, NamedTuple, NewType, Self, get_args, get_type_hints

CInt = NewType("CInt", int)  # a C `int` at the start of a 64-bit field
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
WORD, CACHE_LINE = 8, 64
WORKER_BYTES = 128  # Each worker's record has cache lines of its own.


class Layout(type):
    """The type of each class of records. It is how numba recognises them."""


class Record(int, metaclass=Layout):
    """The address of 64-bit fields. A subclass lists them, and they follow those of its base.

    Compiled code makes one with `Job(address)`, and Python reads one through `struct_of`. A field
    whose type is a record holds its address. `Annotated[kind, nbytes]` is `nbytes` within the
    record itself, and reading it gives their address.
    """

    def __getitem__(self, index: int) -> Self:
        """In compiled code, record `index` of an array that begins with this one."""
        raise NotImplementedError


class Words(int, metaclass=Layout):
    """The address of an array of int64, which compiled code can index."""

    __getitem__: Callable[..., int]
    __setitem__: Callable[..., None]


class Field(NamedTuple):
    """Where a field lies in its record. An inline one is `Annotated` with its size."""

    offset: int
    kind: Any
    nbytes: int
    is_inline: bool


@cache
def fields_of(record: type) -> dict[str, Field]:
    """The fields of a record, by name."""
    fields, offset = {}, 0
    for name, hint in get_type_hints(record, include_extras=True).items():
        kind, nbytes = get_args(hint) or (hint, WORD)
        fields[name] = Field(offset, kind, nbytes, kind is not hint)
        offset += nbytes
    return fields


def size_of(record: type) -> int:
    """A record's bytes."""
    return sum(field.nbytes for field in fields_of(record).values())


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


class Thresholds(Record):
    """The bytes at which one path takes over from another. Any values give the same result."""

    # Threads
    bytes_per_thread: int = 192 * 1024  # Less than this takes no longer than sharing it.
    smallest_waking_job: int = 1536 * 1024  # A smaller one seldom wakes sleeping workers.
    smallest_without_gil: int = 32768
    piece_cost: int = 1024  # Laying out a piece takes as long as copying this many bytes.
    largest_chunk: int = 256 * 1024  # what a thread claims at a time
    # Streaming
    # Input plus output that overflows the cache. A larger cache is split between cores or tenants.
    streamed_traffic: int = 32 * 2**20
    streamed_batch: int = 2048
    shortest_direct_run: int = 2048  # A run this long is streamed straight from the source.
    read_ahead: int = 4096
    # Runs and rows
    largest_item: int = 2048  # A wider item is a row of its own, so that threads can share it.
    band: int = 16384  # Rows are written a run at a time, in bands that fit the first-level cache.
    copy_ahead: int = 2048  # how far ahead a copy prefetches its source and its target
    shortest_memcpy: int = 32768  # The C library knows which CPUs can write a line unread.
    largest_memcpy_job: int = 2**20  # Past the second-level cache, prefetching gains more.
    shortest_copied_row: int = 64
    longest_copied_row: int = 16384
    fewest_copied_rows: int = 16  # a count: fewer never repay building their steps
    # Microtiles
    longest_microtile_row: int = 256
    largest_microtile: int = 4096
    longest_plane_row: int = 128  # Planes of such rows go to microtiles, if there are so many:
    fewest_planes: int = 128
    fewest_microtiles: int = 32  # a count, as for rows
    longest_summed_row: int = 1024  # These three are the gradient's.
    largest_summed_microtile: int = 16384
    fewest_summed_microtiles: int = 16
    # Conversions
    converted_tile: int = 4096  # a count of elements
    converted_batch: int = 16384  # in place of `streamed_batch`: each batch costs more to begin
    # Repeats
    smallest_repeated_output: int = 16384
    shortest_repeated_row: int = 2048
    longest_repeated_row: int = 256  # of a source that is not strided


class PackedSide(Record):
    """The fields of a `ModeRow`, and the offset of the side's fill in the packed border."""

    period_scale: int
    period_shift: int
    mirror_scale: int
    mirror_shift: int
    fill: int


class BorderAxis(Record):
    """One axis of a packed border."""

    fill_stride: int
    length: int  # that of a colour which varies along it, or 0
    is_fixed: int  # whether it must not be padded
    before: Annotated[PackedSide, size_of(PackedSide)]
    after: Annotated[PackedSide, size_of(PackedSide)]


class PackedBorder(Record):
    """A packed `Border`. Its fills follow its axes."""

    itemsize: int
    has_side_fills: int  # whether the sides' fills differ
    has_colour: int  # whether a fill is an array, such as a value for each channel
    conversion: int  # the offset of its `PackedConversion`, or 0
    may_lose: int  # whether that is a cast which can fail
    axes: Annotated[BorderAxis, 0]  # in the caller's order


class PackedSpan(Record):
    """One axis of a piece: an item of the dtype `PIECE`."""

    crop: int
    size: int
    start: int
    length: int
    place: int


class PackedAxis(PackedSpan):
    """Its span is used only by a call with no pieces. Strides are in bytes."""

    number: int  # its place in the caller's order: where fills meet, the higher one wins
    stride: int
    target_stride: int
    wraps: int  # If set, the source repeats after its end, whatever the border says.


class PackedCall(Record):
    """The shapes of a `Call`."""

    rank: int
    slot_stride: int  # of a stack's first axis, which is not listed
    piece_count: int  # 0 if the axes' own spans are the only box
    axes: Annotated[PackedAxis, 0]  # innermost first


class PackedConversion(Record):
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


class Job(Record):
    """One launch, as all its threads see it. A gradient reads `target` and writes `source`."""

    kernel: int
    lane_type: int
    process: "Process"
    border: PackedBorder
    call: PackedCall
    pieces: PackedSpan  # or 0
    source: Address
    sources: Words  # for each piece, its own source's address and then its strides; or 0
    operands: PyObject  # the tuple of a sum's or a blend's arrays
    target: Address
    threads: int  # the most that it may use
    # The rest is worked out as it runs.
    limits: Thresholds
    conversion: PackedConversion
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


class Process(Record):
    """What all the launches of a process share."""

    limits: Thresholds
    objects: "Objects"
    serve: Address  # the function that a worker runs
    spins: int  # how often a thread looks for work before it sleeps
    spare_workspace: Address
    is_busy: int  # whether a launch has the workers
    job: Job
    workers: Address  # `MOST_THREADS` records; the first stands for the calling thread
    worker_count: int
    nap: Address  # a lock that is never free, so that a timed wait for it is a sleep
    found_awake: int  # how many jobs have found the workers spinning, since they were last woken
    let_sleep: int  # and how many have left them asleep
    smallest_pooled: int  # in bytes
    one: int  # the bits of 1.0, where the compiler cannot know them


class Objects(Record):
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
    number_types: PyObject  # a dict: `None` for NumPy's scalar types, and `True` for their dtypes'
    alignments: PyObject  # a dict from each name to how many halves of the slack go before
    overflows: PyObject  # a dict from each name to its place in `OVERFLOWS`
    plans: PyObject  # the engine's cache
    read_border: PyObject  # gives what the short way keeps there for a reading
    count_threads: PyObject  # `get_num_threads`
    pooled_bytes: PyObject  # takes a size, and gives an array
    observer: PyObject  # `None`, or for tests a function of the address of each finished `Job`


def struct_of(record: type) -> Any:
    """The ctypes class of a record, without the inline fields that end it."""
    fields = [(name, ctypes.c_int64) for name, f in fields_of(record).items() if not f.is_inline]
    return type(record.__name__, (ctypes.Structure,), {"_fields_": fields, "__slots__": ()})


def as_struct(record: type) -> Any:
    """A record in C memory, with the class's defaults."""
    return struct_of(record)(*(getattr(record, name, 0) for name in fields_of(record)))
