"""What Python calls: the launch of a packed call, or an entry of the short way."""

from padengine_cpu._native.entry import boxes, pieces
from padengine_cpu._native.entry.request import REQUEST_BYTES, list_source, new_request
from padengine_cpu._native.layouts import ENTRY, JOB, OBJECTS, PROCESS, WORD, call_of, size_of
from padengine_cpu._native.machine.host import (
    add_reference,
    as_integer,
    drop_reference,
    free,
    malloc,
    raise_no_memory,
    raised_error,
)
from padengine_cpu._native.machine.objects import array_at, bytes_data, tuple_item, type_of
from padengine_cpu._native.machine.operations import inlined, layout_of, stack_memory, view
from padengine_cpu._native.schedule.execute import execute
from padengine_cpu._records import (
    ADD,
    BLEND,
    ENTRIES,
    MOST_THREADS,
    Address,
    Path,
    Process,
    PyObject,
)


class LaunchArguments:
    kernel: PyObject
    lane_type: PyObject
    border: PyObject  # bytes
    call: PyObject  # bytes
    pieces: PyObject
    source: PyObject  # an array, or a tuple: of one for each piece, or of a sum's or a blend's
    target: PyObject


_ARGUMENTS, _JOB_BYTES = layout_of(LaunchArguments), size_of(JOB)
_DOUBTFUL = int(Path.DOUBTFUL)
_LAUNCH, _PAD, _UNPAD, _WINDOW, _TORCH_PAD, _FILL_HALO = map(
    ENTRIES.index, ("launch", "pad", "unpad", "window", "torch_pad", "fill_halo")
)


@inlined
def _launch(process: Process, arguments: Address) -> PyObject:
    objects, given = view(OBJECTS, process.objects), view(_ARGUMENTS, arguments)
    job = view(JOB, stack_memory(_JOB_BYTES))
    job.kernel, job.lane_type = as_integer(given.kernel), as_integer(given.lane_type)
    job.border, job.call = bytes_data(given.border), bytes_data(given.call)
    job.target = array_at(given.target).data
    job.threads, job.source, job.sources, job.second = MOST_THREADS, 0, 0, 0
    count, rank = call_of(job).piece_count, call_of(job).rank
    job.pieces = array_at(given.pieces).data if count else 0
    if job.kernel == BLEND:
        job.second = given.source
    elif job.kernel == ADD:
        job.source = array_at(tuple_item(given.source, 0)).data
        job.second = array_at(tuple_item(given.source, 1)).data
    elif type_of(given.source) == objects.tuple_type:
        job.sources = malloc(count * (rank + 1) * WORD)
        if not job.sources:
            return raise_no_memory()
        for number in range(count):
            list_source(job.sources, number, rank, array_at(tuple_item(given.source, number)))
    else:
        job.source = array_at(given.source).data
    result = 0
    if execute(process, job):
        result = objects.not_implemented if job.paths & _DOUBTFUL else objects.none
    free(job.sources)
    add_reference(result)
    return result


@inlined
def enter(bound: PyObject, arguments: Address, _count: int) -> PyObject:
    """A `METH_FASTCALL` function, bound to the address of an `Entry`."""
    entry = view(ENTRY, as_integer(bound))
    process = view(PROCESS, entry.process)
    if entry.number == _LAUNCH:
        return _launch(process, arguments)
    request = new_request(stack_memory(REQUEST_BYTES))
    if entry.number == _PAD or entry.number == _UNPAD:
        result = boxes.pad(process, request, arguments, int(entry.number == _UNPAD))
    elif entry.number == _WINDOW:
        result = boxes.window(process, request, arguments)
    elif entry.number == _TORCH_PAD:
        result = boxes.torch_pad(process, request, arguments)
    elif entry.number == _FILL_HALO:
        result = pieces.fill_halo(process, request, arguments)
    else:
        result = pieces.pad_batch(process, request, arguments)
    drop_reference(request.found)
    if not result and not raised_error():
        result = view(OBJECTS, process.objects).not_implemented
        add_reference(result)
    return result
