"""What Python calls: the launch of a packed call, or an entry of the short way."""

from collections.abc import Callable

from padengine_cpu import _records
from padengine_cpu._native.entry import boxes, pieces
from padengine_cpu._native.entry.borders import Found
from padengine_cpu._native.entry.request import Request, list_source
from padengine_cpu._native.machine import host
from padengine_cpu._native.machine.jit import inlined
from padengine_cpu._native.machine.objects import Array, Bytes, Tuple, type_of
from padengine_cpu._native.machine.ops import stack_memory, unpack
from padengine_cpu._native.schedule.execute import execute
from padengine_cpu._records import WORD, Address, PyObject, Words

_REQUEST_BYTES = _records.size_of(Request)


@inlined
def _launch(request: Request, arguments: Address) -> PyObject:
    """`source` is an array, or a tuple: of one for each piece, or of a sum's or a blend's."""
    kernel, lane_type, border, call, spans, source, target = unpack(arguments, 7)
    request.kernel, request.lane_type = host.as_integer(kernel), host.as_integer(lane_type)
    request.border = _records.PackedBorder(Bytes(border).data)
    request.call = _records.PackedCall(Bytes(call).data)
    request.target, request.operands = Array(target).data, source
    count, request.rank = request.call.piece_count, request.call.rank
    request.pieces = _records.PackedSpan(Array(spans).data if count else 0)
    if type_of(source) != request.objects.tuple_type:
        request.source = Array(source).data
    elif count:
        request.sources = Words(host.malloc(count * (request.rank + 1) * WORD))
        if not request.sources:
            return host.raise_no_memory()
        for number in range(count):
            list_source(request, number, Array(Tuple(source).items[number]))
    return host.add_reference(request.objects.none) if execute(request) else 0


def _entry(function: Callable[[Request, Address], PyObject]) -> Callable[..., PyObject]:
    """A `METH_FASTCALL` function, to be bound to the address of the `Process`."""

    def enter(bound: PyObject, arguments: Address, _count: int) -> PyObject:
        request = Request(stack_memory(_REQUEST_BYTES))
        request.process = _records.Process(host.as_integer(bound))
        request.objects, request.threads = request.process.objects, _records.MOST_THREADS
        request.found, request.pieces, request.sources = Found(0), _records.PackedSpan(0), Words(0)
        request.source = request.is_stack = request.piece_count = 0
        result = function(request, arguments)
        host.drop_reference(request.found)
        host.free(request.sources)
        if result or host.raised_error():
            return result
        return host.add_reference(request.objects.not_implemented)

    return inlined(enter)


_ONE_BOX = boxes.pad, boxes.unpad, boxes.window, boxes.torch_pad
_FUNCTIONS = _launch, *_ONE_BOX, pieces.fill_halo, pieces.pad_batch
ENTRY_FUNCTIONS = dict(zip(_records.ENTRIES, map(_entry, _FUNCTIONS), strict=True))
