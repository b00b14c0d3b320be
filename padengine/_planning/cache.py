"""The one cache: `cached(build, *arguments)` is `build(*arguments)`.

Equal arguments must mean the same, so they must be validated or exactly encoded: 1.0 equals 1,
and -0.0 equals 0.0. A call's dtype comes with its `id`, as equal ones can differ in metadata.
"""

import operator
from functools import lru_cache
from typing import Any

cached = lru_cache(1024)(operator.call)


def new_slot(*key: object) -> list[Any]:
    """`cached(new_slot, *key)` is a list that stays empty until a caller puts its result there."""
    return []
