"""Single machine operations on raw addresses, in LLVM IR for any CPU. Nothing assumes alignment."""

import inspect
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import from_dtype, njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R")
I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_INTERNAL: Any = {**OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
CALLED: Any = {**_INTERNAL, "forceinline": False}  # Left unset, it would follow the caller.
INLINED: Any = {**_INTERNAL, "forceinline": True}
TRIPLE, CPU_NAME, FEATURES = cpu_target.target_context.codegen().magic_tuple()
CACHE_LINE = 64
NATIVE_FUNCTIONS: list[Any] = []  # the results of compiling each, for `emit` to link


def has_feature(name: str) -> bool:
    """Whether the CPU that numba compiles for has an LLVM target feature."""
    return f"+{name}" in FEATURES.split(",")


def layout_of(record: type[R]) -> R:
    """The dtype of a record class, which `view` takes."""
    return cast(R, np.dtype([(name, np.int64) for name in record.__annotations__]))


def _numba_type(annotation: Any) -> Any:
    if annotation in (int, float):
        return types.int64 if annotation is int else types.float64
    if issubclass(annotation, tuple):
        return types.NamedUniTuple(types.int64, len(annotation._fields), annotation)
    return from_dtype(layout_of(annotation))


def _compiled(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Annotations fix the types. Otherwise numba compiles again for each constant argument."""
    kinds = [p.annotation for p in inspect.signature(function).parameters.values()]
    is_generic = Any in kinds or type in kinds
    signatures = None if is_generic else [tuple(map(_numba_type, kinds))]
    return njit(signatures, **options)(function)


def native(function: F) -> F:
    """Compile `function` for use by other compiled code."""
    return cast(F, linked_later(_compiled(function, CALLED)))


def linked_later(function: Any) -> Callable[..., Any]:
    """`function`, called by its symbol. Otherwise numba compiles a copy into each caller."""
    (compiled,) = function.overloads.values()
    NATIVE_FUNCTIONS.append(compiled)
    signature = compiled.signature

    def invoke(_: Any, *arguments: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return call_compiled(builder, compiled, cgutils.unpack_tuple(builder, args[0]))

        return signature.return_type(types.StarArgTuple.from_types(signature.args)), emit

    return operation(invoke)


def call_compiled(builder: Any, compiled: Any, args: Any) -> Any:
    """Emit a call of a compiled function. None of them can raise."""
    context, signature = compiled.target_context, compiled.signature
    callee = context.declare_function(builder.module, compiled.fndesc)
    return context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, args
    )[1]


def inlined(function: F) -> F:
    """Compile `function` into each of its callers."""
    return cast(F, _compiled(function, INLINED))


def operation(define: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function from one that gives a signature and emits its IR."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(define))


def pointer_to(builder: Any, address: Any, kind: Any, index: Any = None) -> Any:
    """An integer address as a pointer to element `index` of an array of `kind`."""
    pointer = builder.inttoptr(address, kind.as_pointer())
    return pointer if index is None else builder.gep(pointer, [index])


@operation
def load(_: Any, kind: Any, address: Any, index: Any) -> Any:
    """Element `index` of the array of `kind`, a NumPy scalar type, at `address`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_data_type(kind.instance_type)
        return builder.load(pointer_to(builder, args[1], element, args[2]), align=1)

    return kind.instance_type(kind, types.int64, types.int64), emit


@operation
def store(_: Any, kind: Any, address: Any, index: Any, value: Any) -> Any:
    """The inverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], pointer_to(builder, args[1], args[3].type, args[2]), align=1)

    return types.void(kind, types.int64, types.int64, kind.instance_type), emit


@operation
def move(_: Any, target: Any, source: Any, nbytes: Any) -> Any:
    """Copy a constant number of bytes through registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(I8, nbytes.literal_value)
        value = builder.load(pointer_to(builder, args[1], vector), align=1)
        builder.store(value, pointer_to(builder, args[0], vector), align=1)

    return types.void(types.int64, types.int64, nbytes), emit


def _prefetch(is_write: bool, locality: int = 3) -> Callable[[int], None]:
    @operation
    def ask(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            line = pointer_to(builder, args[0], I8)
            hints = I32(int(is_write)), I32(locality), I32(1)
            call(builder, "llvm.prefetch.p0", ir.VoidType(), line, *hints)

        return types.void(types.int64), emit

    return ask


# Each asks for the cache line at an address. That cannot fault.
prefetch, prefetch_for_writing = _prefetch(False), _prefetch(True)
prefetch_to_level_two = _prefetch(False, locality=2)


@operation
def stream_line(_: Any, target: Any, source: Any) -> Any:
    """Write one aligned cache line past the caches."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        line = ir.VectorType(I64, 8)
        value = builder.load(pointer_to(builder, args[1], line), align=1)
        write = builder.store(value, pointer_to(builder, args[0], line), align=64)
        write.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))

    return types.void(types.int64, types.int64), emit


@operation
def fence(_: Any) -> Any:
    """Make streamed lines visible to other threads."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), emit


@operation
def _view(_: Any, layout: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[1], context.get_value_type(layout.dtype))

    return layout.dtype(layout, types.int64), emit


class _Viewer(Protocol):
    def __call__(self, layout: R, address: int, /) -> R:
        """The record at `address`, in place."""


view: _Viewer = _view


@operation
def _address_of(_: Any, record: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], I64)

    return types.int64(record), emit


address_of: Callable[[Any], int] = _address_of


@operation
def field(_: Any, record: Any, name: Any) -> Any:
    """The address of a record's field, for the atomic operations."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.add(builder.ptrtoint(args[0], I64), I64(record.offset(name.literal_value)))

    return types.int64(record, name), emit


@operation
def _divide(_: Any, number: Any, by: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = [builder.udiv(*args), builder.urem(*args)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(types.int64, 2)(types.int64, types.int64), emit


# `divmod` for numbers that are not negative, without Python's corrections for those that are.
divide: Callable[[int, int], tuple[int, int]] = _divide


def _atomic(name: str) -> Callable[[int, int], int]:
    @operation
    def change(_: Any, address: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.atomic_rmw(name, pointer_to(builder, args[0], I64), args[1], "seq_cst")

        return types.int64(types.int64, types.int64), emit

    return change


# Each changes the int64 at an address, and returns what it held.
fetch_add, fetch_or, exchange = map(_atomic, ("add", "or", "xchg"))


@operation
def compare_exchange(_: Any, address: Any, expected: Any, value: Any) -> Any:
    """Atomically replace `expected` with `value`, and tell whether it was there."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        outcome = builder.cmpxchg(pointer_to(builder, args[0], I64), *args[1:], "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(types.int64, types.int64, types.int64), emit


@operation
def poll(_: Any, address: Any) -> Any:
    """Tell the CPU that this is a waiting loop, then atomically read an int64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if TRIPLE.startswith("x86"):
            call(builder, "llvm.x86.sse2.pause", ir.VoidType())
        return builder.load_atomic(pointer_to(builder, args[0], I64), "acquire", 8)

    return types.int64(types.int64), emit


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call of an LLVM intrinsic or a C function."""
    kind = ir.FunctionType(result, [value.type for value in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@operation
def stack_memory(_: Any, nbytes: Any) -> Any:
    """The address of a constant number of bytes on the caller's stack, on a cache line."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = cgutils.alloca_once(builder, I8, size=nbytes.literal_value)
        memory.align = CACHE_LINE
        return builder.ptrtoint(memory, I64)

    return types.int64(nbytes), emit


@operation
def reinterpret(_: Any, kind: Any, value: Any) -> Any:
    """The bits of `value` as `kind`, which is as wide."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[1], context.get_value_type(kind.instance_type))

    return kind.instance_type(kind, value), emit


@operation
def extend_half(_: Any, bits: Any) -> Any:
    """float16 bits as a float32. Only for CPUs with the instruction: numba links no routine."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fpext(builder.bitcast(args[0], ir.HalfType()), ir.FloatType())

    return types.float32(types.uint16), emit


@operation
def round_to_half(_: Any, value: Any) -> Any:
    """The inverse of `extend_half`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fptrunc(args[0], ir.HalfType()), ir.IntType(16))

    return types.uint16(types.float32), emit


@inlined
def word(address: int, index: int) -> int:
    """Element `index` of an array of int64."""
    value: int = load(np.int64, address, index)
    return value
