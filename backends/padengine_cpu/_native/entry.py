"""What Python calls: it reads a call's fields into a job, and runs that without the GIL."""

import numpy as np

from padengine.backend import Span
from padengine_cpu._native.crew import dismiss, hire, run, threads_worth
from padengine_cpu._native.host import (
    array_at,
    as_integer,
    bytes_data,
    bytes_length,
    free,
    from_integer,
    get_float_mode,
    integer_at,
    raise_no_memory,
    release_gil,
    take_gil,
    tuple_item,
    tuple_length,
)
from padengine_cpu._native.machine import (
    address_of,
    exchange,
    field,
    inlined,
    load,
    move,
    stack_memory,
    view,
)
from padengine_cpu._native.records import (
    ARGUMENTS,
    AXIS_BYTES,
    JOB,
    PROCESS,
    THRESHOLDS,
    Job,
    Walk,
    axis_at,
    piece_axis,
    size_of,
)
from padengine_cpu._native.repeats import least_growth, run_with_repeats
from padengine_cpu._native.workspace import large_enough, plan_workspace, reserve, walk_in
from padengine_cpu._shared import (
    ADD,
    GRADIENT,
    LOOKUP,
    MOST_THREADS,
    PAD,
    Address,
    Arguments,
    Process,
    PyObject,
)

_CROP, _SIZE, _START, _LENGTH = map(Span._fields.index, ("crop", "size", "start", "length"))
_JOB_BYTES, _THRESHOLDS_BYTES = size_of(JOB), size_of(THRESHOLDS)
_FLOAT_MODE_BYTES = 256  # more than any fenv_t
_PIECE_COST = 1024  # Laying out a piece takes as long as copying this many bytes.


@inlined
def _read_arrays(given: Arguments, job: Job) -> None:
    job.sources = job.second = job.pieces = job.slot_stride = 0
    job.piece_count = as_integer(given.piece_count)
    job.target = array_at(given.target).data
    if job.kernel == ADD or job.kernel == LOOKUP:
        job.source = array_at(tuple_item(given.source, 0)).data
        job.second = array_at(tuple_item(given.source, 1)).data
    elif job.piece_count and tuple_length(given.source) > 1:
        job.sources = given.source
    else:
        job.source = array_at(tuple_item(given.source, 0) if job.piece_count else given.source).data
    if job.kernel == GRADIENT:  # The box describes the forward pad.
        job.source, job.target = job.target, job.source
    if job.piece_count:
        job.pieces = array_at(given.pieces).data
    job.piece_count = max(job.piece_count, 1)


@inlined
def _read_axes(given: Arguments, job: Job) -> None:
    """List the axes from the target's innermost outwards, leaving out a stack's first."""
    stacked = tuple_length(given.order) - job.rank
    modes, fill = bytes_data(given.modes), bytes_data(given.fill)
    job.has_side_fills = sides = bytes_length(given.modes) > 1
    fill_bytes = bytes_length(given.fill) // (2 * job.rank) if sides else 0
    if stacked:
        job.slot_stride = integer_at(given.target_strides, 0)
    level = 0
    for place in range(job.rank + stacked - 1, -1, -1):
        number = integer_at(given.order, place) - stacked
        if number < 0:
            continue
        axis, span = axis_at(job.axes, level), tuple_item(given.box, number)
        axis.number, axis.fill_stride = number, 0
        axis.crop, axis.size = integer_at(span, _CROP), integer_at(span, _SIZE)
        axis.start, axis.length = integer_at(span, _START), integer_at(span, _LENGTH)
        axis.stride = integer_at(given.source_strides, number)
        axis.target_stride = integer_at(given.target_strides, number + stacked)
        axis.mode_before = load(np.uint8, modes, sides * 2 * number)
        axis.mode_after = load(np.uint8, modes, sides * (2 * number + 1))
        axis.fill_before = fill + 2 * number * fill_bytes
        axis.fill_after = axis.fill_before + fill_bytes
        level += 1


@inlined
def _read_colour(given: Arguments, job: Job) -> None:
    """Give a stride in the row-major fill to each axis that it varies along."""
    stride, job.has_colour = job.itemsize, tuple_length(given.fill_shape)
    for number in range(tuple_length(given.fill_shape) - 1, -1, -1):
        count = integer_at(given.fill_shape, number)
        for level in range(job.rank):
            if count > 1 and axis_at(job.axes, level).number == number:
                axis_at(job.axes, level).fill_stride = stride
        stride *= count


@inlined
def _traffic(job: Job) -> tuple[int, int]:
    """How many bytes the pad writes, and at most how many it reads."""
    written = read = 0
    for piece in range(job.piece_count):
        lengths = sizes = job.itemsize
        for level in range(job.rank):
            axis = axis_at(job.axes, level)
            length, size = axis.length, axis.size
            if job.pieces:
                own = piece_axis(job, piece, axis.number)
                length, size = own.length, own.size
            lengths, sizes = lengths * length, sizes * min(size, length)
        written, read = written + lengths, read + sizes
    return written, read


@inlined
def _execute(process: Process, job: Job, walk: Walk, spare_axes: Address) -> None:
    limits = view(THRESHOLDS, job.thresholds)
    written, read = _traffic(job)
    cost = written + (job.piece_count - 1) * _PIECE_COST
    job.is_streamed = written + read >= limits.streamed_traffic
    job.threads = threads_worth(job, cost)
    if job.threads > 1:
        hire(process, job)
    interpreter = release_gil()
    may_repeat = job.kernel == PAD and not job.pieces and written >= limits.smallest_repeated_output
    growth = least_growth(job) if may_repeat else 0
    if growth:
        run_with_repeats(process, job, walk, spare_axes, growth)
    else:
        run(process, job, walk, cost)
    if job.threads > 1:
        dismiss(process)
    take_gil(interpreter)


@inlined
def launch(process_address: PyObject, arguments: Address, _count: int) -> PyObject:
    """A `METH_FASTCALL` function of `Arguments`, bound to a `Process`. It returns a `Path`."""
    given, process = view(ARGUMENTS, arguments), view(PROCESS, as_integer(process_address))
    job = view(JOB, stack_memory(_JOB_BYTES))
    job.thresholds = stack_memory(_THRESHOLDS_BYTES)
    move(job.thresholds, process.thresholds, _THRESHOLDS_BYTES)
    job.kernel, job.lane = as_integer(given.kernel), as_integer(given.lane)
    job.rank, job.itemsize = tuple_length(given.box), as_integer(given.itemsize)
    job.threads, job.paths, job.float_mode = min(as_integer(given.threads), MOST_THREADS), 0, 0
    if job.kernel == GRADIENT or job.kernel == ADD:  # Workers must round as the caller does.
        job.float_mode = stack_memory(_FLOAT_MODE_BYTES)
        get_float_mode(job.float_mode)
    plan_workspace(job)
    axes_at = reserve(job, 2 * job.rank * AXIS_BYTES)
    workspace = large_enough(exchange(field(process, "spare_workspace"), 0), job.workspace_bytes)
    if not workspace:
        return raise_no_memory()
    walk = walk_in(workspace)
    job.axes, walk.paths = address_of(walk) + axes_at, 0
    _read_arrays(given, job)
    _read_axes(given, job)
    _read_colour(given, job)
    _execute(process, job, walk, job.axes + job.rank * AXIS_BYTES)
    paths = job.paths | walk.paths
    free(exchange(field(process, "spare_workspace"), workspace))
    return from_integer(paths)
