"""Borders inside `@njit`. Importing this teaches numba `numpy.pad`, and our `pad`, `window` and
`fill_halo` of `padengine.numpy`.

They compile into your function as plain numba, on the calling thread, whatever the active backend.
"""

from padengine.numba import _pads  # noqa: F401
from padengine.numba._at import at

__all__ = ["at"]
