"""What Python calls: the launch of a packed call, or an entry of the short way."""

from padengine_cpu._native import short_boxes, short_pieces
from padengine_cpu._native.execute import execute
from padengine_cpu._native.host import (
    add_reference,
    as_integer,
    drop_reference,
    free,
    malloc,
    raise_no_memory,
    raised_error,
)
from padengine_cpu._native.layouts import ENTRY, JOB, OBJECTS, PROCESS, WORD, call_of, size_of
from padengine_cpu._native.machine import inlined, layout_of, stack_memory, view
from padengine_cpu._native.objects import (
    array_at,
    bytes_data,
    list_source,
    tuple_item,
    type_of,
)
from padengine_cpu._native.request import REQUEST_BYTES, new_request
from padengine_cpu._records import (
    ADD,
    BLEND,
    ENTRIES,
    GRADIENT,
    LOOKUP,
    MOST_THREADS,
    Address,
    Path,
    Process,
    PyObject,
)


class LaunchArguments:
    kernel: PyObject
    lane_type: PyObject
    call: PyObject  # bytes
    pieces: PyObject
    source: PyObject  # an array, or a tuple: of one for each piece, or an elementwise kernel's two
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
    job.call, job.target = bytes_data(given.call), array_at(given.target).data
    job.threads, job.source, job.sources, job.second = MOST_THREADS, 0, 0, 0
    count, rank = call_of(job).piece_count, call_of(job).rank
    job.pieces = array_at(given.pieces).data if count else 0
    if job.kernel == ADD or job.kernel == LOOKUP or job.kernel == BLEND:
        job.source = array_at(tuple_item(given.source, 0)).data
        job.second = array_at(tuple_item(given.source, 1)).data
    elif type_of(given.source) == objects.tuple_type:
        job.sources = malloc(count * (rank + 1) * WORD)
        if not job.sources:
            return raise_no_memory()
        for number in range(count):
            list_source(job.sources, number, rank, array_at(tuple_item(given.source, number)))
    elif job.kernel == GRADIENT:  # The call describes the forward pad.
        job.source, job.target = job.target, array_at(given.source).data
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
    if entry.number == _PAD:
        result = short_boxes.pad(process, request, arguments)
    elif entry.number == _UNPAD:
        result = short_boxes.unpad(process, request, arguments)
    elif entry.number == _WINDOW:
        result = short_boxes.window(process, request, arguments)
    elif entry.number == _TORCH_PAD:
        result = short_boxes.torch_pad(process, request, arguments)
    elif entry.number == _FILL_HALO:
        result = short_pieces.fill_halo(process, request, arguments)
    else:
        result = short_pieces.pad_batch(process, request, arguments)
    drop_reference(request.dtype)
    if not result and not raised_error():
        result = view(OBJECTS, process.objects).not_implemented
        add_reference(result)
    return result
