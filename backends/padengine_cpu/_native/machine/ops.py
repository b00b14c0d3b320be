"""Single machine operations on raw addresses, in LLVM IR for any CPU. Nothing assumes alignment."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from padengine_cpu._native.machine import TRIPLE
from padengine_cpu._native.machine.jit import I8, I32, I64, INT, VOID, call, operation, pointer_to
from padengine_cpu._records import CACHE_LINE, fields_of


@operation(lambda _, __, value: VOID(INT, INT, value))
def add_to(builder: Any, address: Any, index: Any, value: Any) -> None:
    """Add a float to element `index` of an array of its type."""
    place = pointer_to(builder, address, value.type, index)
    builder.store(builder.fadd(builder.load(place, align=1), value), place, align=1)


@operation(VOID(INT, INT, INT))
def move(builder: Any, target: Any, source: Any, nbytes: Any) -> None:
    """Copy a constant number of bytes through registers."""
    vector = ir.VectorType(I8, nbytes.constant)
    value = builder.load(pointer_to(builder, source, vector), align=1)
    builder.store(value, pointer_to(builder, target, vector), align=1)


@operation(lambda _, count: types.UniTuple(INT, count.literal_value)(INT, INT))
def unpack(builder: Any, address: Any, count: Any) -> Any:
    """The first words at `address`, as a tuple of a constant length."""
    return builder.load(pointer_to(builder, address, ir.ArrayType(I64, count.constant)), align=1)


@operation(lambda *values: INT(*[INT] * len(values)))
def on_stack(builder: Any, *values: Any) -> Any:
    """The address of these words, in an array on the caller's stack."""
    memory = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, values))
    return builder.ptrtoint(memory, I64)


@operation(INT(INT))
def stack_memory(builder: Any, nbytes: Any) -> Any:
    """The address of a constant number of bytes on the caller's stack, on a cache line."""
    memory = cgutils.alloca_once(builder, I8, size=nbytes.constant)
    memory.align = CACHE_LINE
    return builder.ptrtoint(memory, I64)


def emit_prefetch(builder: Any, address: Any, is_written: bool = False, locality: int = 3) -> None:
    """Ask for the cache line at an address. That cannot fault."""
    hints = I32(int(is_written)), I32(locality), I32(1)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer_to(builder, address, I8), *hints)


prefetch = operation(VOID(INT))(emit_prefetch)
prefetch_for_writing = operation(VOID(INT))(partial(emit_prefetch, is_written=True))
prefetch_to_level_two = operation(VOID(INT))(partial(emit_prefetch, locality=2))


def emit_stream(builder: Any, address: Any, value: Any, alignment: int) -> None:
    """Store a vector past the caches."""
    write = builder.store(value, pointer_to(builder, address, value.type), align=alignment)
    write.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))


@operation(VOID(INT, INT))
def stream_line(builder: Any, target: Any, source: Any) -> None:
    """Write one aligned cache line past the caches."""
    line = builder.load(pointer_to(builder, source, ir.VectorType(I64, 8)), align=1)
    emit_stream(builder, target, line, CACHE_LINE)


@operation(VOID())
def fence(builder: Any) -> None:
    """Make streamed lines visible to other threads."""
    builder.fence("seq_cst")


def _field(_: Any, record: Any, name: Any) -> Any:
    offset = I64(fields_of(record.record)[name.literal_value].offset)
    return INT(record, name), lambda context, builder, signature, args: builder.add(args[0], offset)


# `field(record, name)` is the address of a field, for the atomic operations.
field: Any = intrinsic(prefer_literal=True)(_field)


@operation(types.UniTuple(INT, 2)(INT, INT))
def divide(builder: Any, number: Any, by: Any) -> Any:
    """`divmod` for numbers that are not negative, without the corrections for those that are."""
    return cgutils.pack_array(builder, [builder.udiv(number, by), builder.urem(number, by)])


def _atomic(name: str, builder: Any, address: Any, value: Any) -> Any:
    """Change the int64 at an address, and return what it held."""
    return builder.atomic_rmw(name, pointer_to(builder, address, I64), value, "seq_cst")


fetch_add = operation(INT(INT, INT))(partial(_atomic, "add"))
fetch_or = operation(INT(INT, INT))(partial(_atomic, "or"))
exchange = operation(INT(INT, INT))(partial(_atomic, "xchg"))


@operation(types.boolean(INT, INT, INT))
def compare_exchange(builder: Any, address: Any, expected: Any, value: Any) -> Any:
    """Atomically replace `expected` with `value`, and tell whether it was there."""
    outcome = builder.cmpxchg(pointer_to(builder, address, I64), expected, value, "seq_cst")
    return builder.extract_value(outcome, 1)


@operation(INT(INT))
def poll(builder: Any, address: Any) -> Any:
    """Tell the CPU that this is a waiting loop, then atomically read an int64."""
    if TRIPLE.startswith("x86"):
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    return builder.load_atomic(pointer_to(builder, address, I64), "acquire", 8)


@operation(lambda kind, value: kind.instance_type(kind, value))
def reinterpret(builder: Any, kind: Any, value: Any) -> Any:
    """The bits of `value` as `kind`, which is as wide."""
    return builder.bitcast(value, kind)


@operation(types.float32(types.uint16))
def extend_half(builder: Any, bits: Any) -> Any:
    """float16 bits as a float32. Only for CPUs with the instruction: numba links no routine."""
    return builder.fpext(builder.bitcast(bits, ir.HalfType()), ir.FloatType())


@operation(types.uint16(types.float32))
def round_to_half(builder: Any, value: Any) -> Any:
    """The inverse of `extend_half`."""
    return builder.bitcast(builder.fptrunc(value, ir.HalfType()), ir.IntType(16))
