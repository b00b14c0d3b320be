"""Decorators that compile this package's functions, and intrinsics for what numba lacks."""

import math
import mmap
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.cpython.unsafe import tuple as tuples
from numba.extending import intrinsic
from numba.np import arrayobj

from padengine._call.modes import MODES

Compiled = Callable[..., Any]
Decorator = Callable[[Compiled], Compiled]
_HUGE_PAGES, _PAGE = getattr(mmap, "MADV_HUGEPAGE", 0), mmap.PAGESIZE
_SMALLEST_HUGE = 4 * 2**20  # as in NumPy
_madvise: Any = types.ExternalFunction("madvise", types.intc(types.intp, types.intp, types.intc))
_ALIGNMENT = 16
with_item: Compiled = tuples.tuple_setitem
_operation: Decorator = intrinsic

_helper = partial(njit, no_cpython_wrapper=True, no_cfunc_wrapper=True, fastmath=False)
uncounted: Decorator = _helper(_nrt=False, forceinline=False)
"""Compile a function with no reference counts, which cost more than a small halo does."""
inlined: Decorator = _helper(_nrt=False, forceinline=True)
"""Compile a function with no reference counts, and inline it into each caller."""
counted: Decorator = _helper(_nrt=True, forceinline=True)
"""As `inlined`, but with reference counts: the function may allocate, or read a list or dict."""
pasted: Decorator = _helper(inline="always")
"""Paste a function into its caller before typing, so that the two are compiled as one."""


@_operation
def stack_table(_: Any, dtype: Any, like: Any) -> Any:
    """Zeros in the caller's frame: for each axis of `like`, one record or a pair of values.

    Allocating them on the heap would take longer than filling a small halo.
    """
    shape = (like.ndim,) if isinstance(dtype.dtype, types.Record) else (like.ndim, 2)
    kind = types.Array(dtype.dtype, len(shape), "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item, number = context.get_data_type(dtype.dtype), cgutils.intp_t
        memory = cgutils.alloca_once_value(builder, ir.ArrayType(item, math.prod(shape))(None))
        memory.align, width = _ALIGNMENT, context.get_abi_sizeof(item)
        array = context.make_array(kind)(context, builder)
        data = builder.bitcast(memory, item.as_pointer())
        strides = [number(width * math.prod(shape[at + 1 :])) for at in range(len(shape))]
        arrayobj.populate_array(array, data, [*map(number, shape)], strides, number(width), None)
        return array._getvalue()

    return kind(dtype, like), emit


@_operation
def copy_bytes(_: Any, target: Any, source: Any, nbytes: Any) -> Any:
    """`memcpy` between two addresses. A small constant `nbytes` makes it one load and one store."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        to, origin = (builder.inttoptr(address, cgutils.voidptr_t) for address in args[:2])
        cgutils.raw_memcpy(builder, to, origin, args[2], 1)

    return types.void(types.intp, types.intp, types.intp), emit


@_operation
def mode_number(_: Any, name: Any) -> Any:
    """The place of `name` in `MODES`, or -1. For a constant name, LLVM works it out in advance."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        text = cgutils.create_struct_proxy(types.unicode_type)(context, builder, value=args[0])
        found = cgutils.alloca_once_value(builder, text.length.type(-1))
        is_narrow = builder.icmp_signed("==", text.kind, text.kind.type(1))
        for number, mode in enumerate(MODES):
            is_as_long = builder.icmp_signed("==", text.length, text.length.type(len(mode)))
            with builder.if_then(builder.and_(is_narrow, is_as_long)):
                word = ir.IntType(8 * len(mode))(int.from_bytes(mode.encode(), sys.byteorder))
                letters = builder.load(builder.bitcast(text.data, word.type.as_pointer()), align=1)
                with builder.if_then(builder.icmp_signed("==", letters, word)):
                    builder.store(text.length.type(number), found)
        return builder.load(found)

    return types.intp(types.unicode_type), emit


@pasted
def address(array: Any) -> Any:
    """The address of the array's first element, signed so that strides can be added to it."""
    return np.intp(array.ctypes.data)


@inlined
def ask_for_huge_pages(array: Any) -> None:
    """Ask for huge pages for a large new array, as NumPy does and numba does not.

    Page faults then take a third as long.
    """
    if _HUGE_PAGES:  # noqa: SIM102 (numba drops a branch only if its test is a constant)
        if array.nbytes >= _SMALLEST_HUGE:
            _madvise(address(array) + -address(array) % _PAGE, array.nbytes - _PAGE, _HUGE_PAGES)
