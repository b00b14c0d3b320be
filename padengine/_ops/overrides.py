"""Arrays that have their own `numpy.pad`, such as quantities."""

import sys
from typing import Any

import numpy as np

from padengine._errors import ArgumentTypeError

numpy_pad: Any = np.pad  # Still NumPy's own if a program points `numpy.pad` at ours.


def is_dask_array(array: Any) -> bool:
    """Whether it is one, without importing Dask."""
    return isinstance(array, getattr(sys.modules.get("dask.array"), "Array", ()))


def its_own_pad(ours: Any, array: Any, arguments: tuple[Any, ...], out: Any, options: Any) -> Any:
    """The answer of `array` to `numpy.pad`.

    `__array_function__` looks `numpy.pad` up by identity. If a program set `numpy.pad = ours`, the
    array's library has registered NumPy's or ours, depending on import order.
    """
    if out is not None:
        raise ArgumentTypeError(f"pad: a {type(array).__name__} has its own pad, with no 'out'")
    if np.pad is ours:
        method = type(array).__array_function__
        tables = [*getattr(method, "__globals__", {}).values()]
        knows_ours = any(isinstance(table, dict | set) and ours in table for table in tables)
        for function in (ours,) if knows_ours else (numpy_pad, ours):
            result = method(array, function, (type(array),), (array, *arguments), dict(options))
            if result is not NotImplemented:
                return result
    return numpy_pad(array, *arguments, **options)
