"""The one cache: `cached(build, *arguments)` is `build(*arguments)`.

Equal arguments must mean the same, so they must be validated or exactly encoded: 1.0 equals 1,
and -0.0 equals 0.0. A call's dtype comes with its `id`, as equal ones can differ in metadata.
"""

import operator
from functools import lru_cache
from marshal import dumps
from typing import Any

cached = lru_cache(1024)(operator.call)
LONGEST_KEY = 1024
_SCALARS = frozenset({int, float, str, bool, complex, type(None)})


def new_slot(*key: object) -> list[Any]:
    """`cached(new_slot, *key)` is a list that stays empty until a caller puts its result there."""
    return []


def key_of(*arguments: Any) -> bytes | None:
    """A key for unvalidated arguments, unless it would hold an array's worth of data."""
    try:
        key = dumps(arguments, 2)
    except ValueError:
        return None
    return key if len(key) <= LONGEST_KEY else None


def is_plain(value: Any) -> bool:
    """Whether `marshal` keeps all of `value`: of an array it keeps the bytes, but not the dtype.

    Its bytes make a key of unvalidated arguments. Unlike a tuple they take lists and dicts, and
    tell 1 from 1.0 and 0.0 from -0.0.
    """
    kind = type(value)
    if kind in _SCALARS:
        return True
    if kind is dict:
        return all(map(is_plain, (*value, *value.values())))
    return (kind is list or kind is tuple) and all(map(is_plain, value))
