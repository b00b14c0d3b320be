"""The one cache: `cached(build, *arguments)` is `build(*arguments)`.

Equal arguments must mean the same, so only validated ones may come here: 1.0 equals 1, and -0.0
equals 0.0. A call's dtype comes with its `id`, since equal dtypes can differ in their metadata.
"""

import operator
from functools import lru_cache

cached = lru_cache(1024)(operator.call)
