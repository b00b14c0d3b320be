"""Single machine operations on raw addresses, in LLVM IR for any CPU. Nothing assumes alignment."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])
I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_INTERNAL: Any = {**OPTIONS, "no_cpython_wrapper": True}
INLINED: Any = {**_INTERNAL, "forceinline": True}


def has_feature(name: str) -> bool:
    """Whether the CPU that numba compiles for has an LLVM target feature."""
    return f"+{name}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def native(function: F) -> F:
    """Compile `function` for use by other compiled code."""
    return cast(F, njit(**_INTERNAL)(function))


def inlined(function: F) -> F:
    """Compile `function` into each of its callers."""
    return cast(F, njit(**INLINED)(function))


def _operation(define: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(define))


def _pointer(builder: Any, address: Any, kind: Any, index: Any = None) -> Any:
    pointer = builder.inttoptr(address, kind.as_pointer())
    return pointer if index is None else builder.gep(pointer, [index])


@_operation
def load(_: Any, kind: Any, address: Any, index: Any) -> Any:
    """Element `index` of the array of `kind`, a NumPy scalar type, at `address`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_data_type(kind.instance_type)
        return builder.load(_pointer(builder, args[1], element, args[2]), align=1)

    return kind.instance_type(kind, types.int64, types.int64), emit


@_operation
def store(_: Any, kind: Any, address: Any, index: Any, value: Any) -> Any:
    """The inverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _pointer(builder, args[1], args[3].type, args[2]), align=1)

    return types.void(kind, types.int64, types.int64, kind.instance_type), emit


@_operation
def move(_: Any, target: Any, source: Any, nbytes: Any) -> Any:
    """Copy a constant number of bytes through registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(I8, nbytes.literal_value)
        value = builder.load(_pointer(builder, args[1], vector), align=1)
        builder.store(value, _pointer(builder, args[0], vector), align=1)

    return types.void(types.int64, types.int64, nbytes), emit


@_operation
def stream_line(_: Any, target: Any, source: Any, upcoming: Any) -> Any:
    """Write one aligned cache line past the caches, and prefetch `upcoming`, which cannot fault."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [I8.as_pointer(), I32, I32, I32])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [_pointer(builder, args[2], I8), I32(0), I32(3), I32(1)])
        line = ir.VectorType(I64, 8)
        value = builder.load(_pointer(builder, args[1], line), align=1)
        write = builder.store(value, _pointer(builder, args[0], line), align=64)
        write.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))

    return types.void(types.int64, types.int64, types.int64), emit


@_operation
def fence(_: Any) -> Any:
    """Make streamed lines visible to other threads."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), emit


@_operation
def shuffle(_: Any, target: Any, source: Any, recipe: Any) -> Any:
    """Output byte i is `recipe[16 + i]`, ORed with `source[recipe[i]]` if that is >= 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(I8, 16)
        data, picks, fill = (
            builder.load(_pointer(builder, address, vector, I64(index)), align=1)
            for address, index in ((args[1], 0), (args[2], 0), (args[2], 1))
        )
        if has_feature("ssse3"):
            kind = ir.FunctionType(vector, [vector, vector])
            name = "llvm.x86.ssse3.pshuf.b.128"
            pshufb = cgutils.get_or_insert_function(builder.module, kind, name)
            picked = builder.call(pshufb, [data, picks])
        else:
            places, picked = builder.and_(picks, vector([15] * 16)), vector(ir.Undefined)
            for lane in map(I32, range(16)):
                byte = builder.extract_element(data, builder.extract_element(places, lane))
                picked = builder.insert_element(picked, byte, lane)
            nothing = vector([0] * 16)
            picked = builder.select(builder.icmp_signed("<", picks, nothing), nothing, picked)
        result = builder.or_(picked, fill)
        builder.store(result, _pointer(builder, args[0], vector), align=1)

    return types.void(types.int64, types.int64, types.int64), emit


@_operation
def fetch_add(_: Any, address: Any, amount: Any) -> Any:
    """Atomically add to an int64, and return what it held."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", _pointer(builder, args[0], I64), args[1], "seq_cst")

    return types.int64(types.int64, types.int64), emit


@_operation
def stack_memory(_: Any, nbytes: Any) -> Any:
    """The address of a constant number of bytes on the caller's stack, on a cache line."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = cgutils.alloca_once(builder, I8, size=nbytes.literal_value)
        memory.align = 64
        return builder.ptrtoint(memory, I64)

    return types.int64(nbytes), emit


@_operation
def reinterpret(_: Any, kind: Any, value: Any) -> Any:
    """The bits of `value` as `kind`, which is as wide."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[1], context.get_value_type(kind.instance_type))

    return kind.instance_type(kind, value), emit


@_operation
def extend_half(_: Any, bits: Any) -> Any:
    """float16 bits as a float32. Only for CPUs with the instruction: numba links no routine."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fpext(builder.bitcast(args[0], ir.HalfType()), ir.FloatType())

    return types.float32(types.uint16), emit


@_operation
def round_to_half(_: Any, value: Any) -> Any:
    """The inverse of `extend_half`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fptrunc(args[0], ir.HalfType()), ir.IntType(16))

    return types.uint16(types.float32), emit
