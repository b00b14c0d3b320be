"""The one cache, of what readers make of arguments: borders, and whole calls.

Arguments count by value. A border is read for a rank and a dtype, so a new shape still finds it.
"""

from collections.abc import Callable
from marshal import dumps, loads
from typing import Any, TypeVar

import numpy as np

from padengine._call.layout import Strided

T = TypeVar("T")
MOST_PLANS = 1024
# In bytes: room for a float32 table of three 8-bit channels. Longer arguments are not cached.
LONGEST_KEY = 4096
_SCALARS = frozenset({int, float, str, bool, complex, type(None)})
_MISSING: Any = object()
plans: dict[Any, Any] = {}


def plan(reader: Callable[..., T], x: Strided, *arguments: Any) -> T:
    """`reader(x, *arguments)`, which may look only at the shape, dtype and strides of `x`.

    The result is cached if the arguments are short, and are plain Python values or arrays.
    """
    try:
        # Unlike a tuple, these bytes take lists and dicts, and tell 1 from 1.0 and 0.0 from -0.0.
        encoded = dumps(arguments, 2)
    except ValueError:
        return reader(x, *arguments)
    dtype = x.dtype
    # Equal dtypes can differ in their metadata.
    key: tuple[Any, ...] = (reader, encoded, x.shape, x.strides, dtype, id(dtype))
    if (found := plans.get(key, _MISSING)) is not _MISSING:
        return found  # type: ignore[no-any-return]
    arrays: list[Any] = []
    if len(encoded) > LONGEST_KEY or not _describe_arrays(arguments, arrays):
        return reader(x, *arguments)
    if arrays and (found := plans.get(key := (*key, *arrays), _MISSING)) is not _MISSING:
        return found  # type: ignore[no-any-return]
    make_room()
    # Read the key's own copy: another thread may have changed a list since it was made.
    plans[key] = result = reader(x, *(arguments if arrays else loads(encoded)))
    return result


def make_room() -> None:
    """Empty the cache if it is full."""
    if len(plans) >= MOST_PLANS:
        plans.clear()


def _describe_arrays(values: Any, found: list[Any]) -> bool:
    """`marshal` keeps only an array's bytes, so add each array's type, dtype and shape to `found`.

    Return False if a value is of a type that cannot be a key.
    """
    pending = list(values)
    for value in pending:  # The loop appends to `pending`, which is twice as fast as recursion.
        kind = type(value)
        if kind in _SCALARS:
            continue
        if kind is tuple or kind is list:
            pending += value
        elif kind is dict:
            pending += (*value, *value.values())
        elif (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
            # Equal dtypes can differ in their metadata.
            metadata = value.dtype.metadata is not None and id(value.dtype)
            found += (kind, value.dtype, value.shape, metadata)
        else:
            return False
    return True
