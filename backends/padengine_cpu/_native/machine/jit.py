"""Compiling with numba: functions, operations written as LLVM IR, and the fields of records."""

import inspect
import operator
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils, imputils
from numba.core.registry import cpu_target
from numba.core.typeconv.castgraph import Conversion
from numba.core.typing import templates

from padengine_cpu._records import WORD, CInt, Layout, Words, fields_of, size_of

F = TypeVar("F", bound=Callable[..., Any])
INT, VOID = types.int64, types.void
I1, I8, I32, I64 = map(ir.IntType, (1, 8, 32, 64))
_NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
INLINED: Any = {"error_model": "numpy", "_nrt": False, "forceinline": True, **_NO_WRAPPERS}
NATIVE_FUNCTIONS: list[Any] = []  # the results of compiling each, for `emit` to link


def pointer_to(builder: Any, address: Any, kind: Any, index: Any = None) -> Any:
    """An integer address as a pointer to element `index` of an array of `kind`."""
    pointer = builder.inttoptr(address, kind.as_pointer())
    return pointer if index is None else builder.gep(pointer, [index])


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call of an LLVM intrinsic or a C function."""
    kind = ir.FunctionType(result, [value.type for value in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def call_compiled(builder: Any, compiled: Any, args: Any) -> Any:
    """Emit a call of a compiled function. None of them can raise."""
    context, signature = compiled.target_context, compiled.signature
    callee = context.declare_function(builder.module, compiled.fndesc)
    convention, result = context.call_conv, signature.return_type
    return convention.call_function(builder, callee, result, signature.args, args)[1]


def operation(signature: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function for compiled code from `emit(builder, *arguments)`, which writes its IR.

    `signature` is numba's, or a function that makes one from the types of the arguments.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, typed: Any, args: Any) -> Any:
            values = cgutils.unpack_tuple(builder, args[0])
            return emit(builder, *map(_as_emitted, typed.args[0], values))

        def define(_: Any, *given: Any) -> Any:
            own = signature(*given) if callable(signature) else signature
            pairs = zip(given, own.args, strict=True)
            kinds = [a if isinstance(a, types.IntegerLiteral) and b == INT else b for a, b in pairs]
            return own.return_type(types.StarArgTuple.from_types(kinds)), lower

        return extending.intrinsic(prefer_literal=True)(define)

    return decorate


def _as_emitted(kind: Any, value: Any) -> Any:
    """A constant reaches `emit` as an LLVM constant, and a NumPy scalar type as an LLVM type."""
    if isinstance(kind, types.NumberClass):
        return cpu_target.target_context.get_value_type(kind.instance_type)
    return I64(kind.literal_value) if isinstance(kind, types.IntegerLiteral) else value


def _numba_type(annotation: Any) -> Any:
    if isinstance(annotation, Layout):
        return _Pointer(annotation)
    if isinstance(annotation, type) and issubclass(annotation, tuple):
        return types.NamedUniTuple(INT, len(annotation.__annotations__), annotation)
    return types.boolean if annotation is bool else INT


def _argument_types(function: Callable[..., Any]) -> tuple[Any, ...] | None:
    """Annotations fix the types. Otherwise numba compiles again for each constant argument."""
    kinds = [p.annotation for p in inspect.signature(function).parameters.values()]
    return None if Any in kinds or type in kinds else tuple(map(_numba_type, kinds))


def inlined(function: F) -> F:
    """Compile `function` into each of its callers."""
    kinds = _argument_types(function)
    return cast(F, njit(None if kinds is None else [kinds], **INLINED)(function))


@cache
def compile_once(function: Callable[..., Any], kinds: tuple[Any, ...] | None = None) -> Any:
    """Compile `function` for calls by its symbol. Otherwise numba puts a copy in each caller."""
    options = INLINED | {"forceinline": False}
    (compiled,) = njit([kinds or _argument_types(function)], **options)(function).overloads.values()
    NATIVE_FUNCTIONS.append(compiled)
    return compiled


def native(function: F) -> F:
    """Compile `function` for use by other compiled code."""
    compiled = compile_once(function)
    invoke = operation(compiled.signature)
    return cast(F, invoke(lambda builder, *args: call_compiled(builder, compiled, args)))


def each_case(builder: Any, key: Any, cases: dict[int, Any]) -> Iterator[Any]:
    """Emit a `switch` on `key`. The body of a loop over this emits each distinct case once."""
    end = builder.append_basic_block()
    branches = builder.switch(key, end)
    for case in {id(case): case for case in cases.values()}.values():
        block = builder.append_basic_block()
        for number in (number for number in cases if cases[number] is case):
            branches.add_case(I64(number), block)
        builder.position_at_end(block)
        yield case
        builder.branch(end)
    builder.position_at_end(end)


def switch(cases: dict[int, Any]) -> Callable[..., bool]:
    """A function `(key, *rest)` that calls `cases[key](key, *rest)`. False if there is no such key.

    The cases come from `compile_once`. Each may take the key as its own type of number.
    """

    @operation(types.boolean(INT, *next(iter(cases.values())).signature.args[1:]))
    def choose(builder: Any, key: Any, *rest: Any) -> Any:
        is_found = cgutils.alloca_once_value(builder, cgutils.false_bit)
        for case in each_case(builder, key, cases):
            own = case.target_context.cast(builder, key, INT, case.signature.args[0])
            call_compiled(builder, case, (own, *rest))
            builder.store(cgutils.true_bit, is_found)
        return builder.load(is_found)

    return choose


class _Pointer(types.Type):
    """numba's type for a `Record`. It converts to and from an integer, and has the fields."""

    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"{record.__name__}*")

    def can_convert_to(self, _: Any, other: Any) -> Any:
        return Conversion.safe if other == INT else None

    def can_convert_from(self, _: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, _Pointer | types.Integer) else None

    def unify(self, _: Any, other: Any) -> Any:
        return self if isinstance(other, types.Integer) else None


extending.register_model(_Pointer)(partial(extending.models.PrimitiveModel, be_type=I64))


@imputils.lower_cast(_Pointer, _Pointer)  # type: ignore[untyped-decorator]
@imputils.lower_cast(_Pointer, types.Integer)  # type: ignore[untyped-decorator]
@imputils.lower_cast(types.Integer, _Pointer)  # type: ignore[untyped-decorator]
def _cast(context: Any, builder: Any, old: Any, new: Any, value: Any) -> Any:
    return value if isinstance(old, _Pointer) else context.cast(builder, value, old, INT)


@extending.typeof_impl.register(Layout)
def _type_of_class(record: Any, _: Any) -> Any:
    return _constructor(record)


@cache
def _constructor(record: Any) -> Any:
    """numba's type for the class of a record: a function of an address."""
    construct = operation(_Pointer(record)(INT))(lambda builder, address: address)
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(construct)


@templates.infer_getattr
class _FieldTypes(templates.AttributeTemplate):
    key = _Pointer

    def generic_resolve(self, pointer: Any, name: str) -> Any:  # type: ignore[override]
        return _numba_type(fields_of(pointer.record)[name].kind)


@imputils.lower_getattr_generic(_Pointer)  # type: ignore[untyped-decorator]
def _get_field(context: Any, builder: Any, pointer: Any, address: Any, name: str) -> Any:
    offset, kind, _, is_inline = fields_of(pointer.record)[name]
    if is_inline:
        return builder.add(address, I64(offset))
    stored = I32 if kind is CInt else I64
    place = pointer_to(builder, address, stored, I64(8 * offset // stored.width))
    return builder.sext(builder.load(place, align=1), I64)


@imputils.lower_setattr_generic(_Pointer)  # type: ignore[untyped-decorator]
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    word = I64(fields_of(signature.args[0].record)[name].offset // WORD)
    builder.store(args[1], pointer_to(builder, args[0], I64, word), align=1)


@operation(lambda kind, *_: kind.instance_type(kind, INT, INT))
def load(builder: Any, kind: Any, address: Any, index: Any) -> Any:
    """Element `index` of the array of `kind`, a NumPy scalar type, at `address`."""
    return builder.load(pointer_to(builder, address, kind, index), align=1)


@operation(lambda kind, *_: VOID(kind, INT, INT, kind.instance_type))
def store(builder: Any, kind: Any, address: Any, index: Any, value: Any) -> None:
    """The inverse of `load`."""
    builder.store(value, pointer_to(builder, address, kind, index), align=1)


@extending.overload(operator.getitem, jit_options=INLINED, strict=False)
def _get_item(row: Any, index: Any) -> Any:
    if not isinstance(row, _Pointer):
        return None
    if row.record is Words:
        return lambda row, index: load(np.int64, row, index)
    record, nbytes = row.record, size_of(row.record)
    return lambda row, index: record(row + index * nbytes)


@extending.overload(operator.setitem, jit_options=INLINED, strict=False)
def _set_item(row: Any, index: Any, value: Any) -> Any:
    is_words = row == _Pointer(Words)
    return (lambda row, index, value: store(np.int64, row, index, value)) if is_words else None


@extending.overload(bool, jit_options=INLINED, strict=False)
def _is_set(pointer: Any) -> Any:
    return (lambda pointer: pointer != 0) if isinstance(pointer, _Pointer) else None
