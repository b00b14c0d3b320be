"""Padding inside numba's `@njit`.

Once this module is imported, compiled code can call `numpy.pad`, and `pad`, `window` and
`fill_halo` of `padengine.numpy`, in the modes `constant`, `reflect`, `symmetric`, `edge` and
`wrap`. They compile into your function as plain numba and run on the calling thread, whatever the
active backend.

>>> import numba
>>> import padengine.numba
>>> numba.njit(lambda x: np.pad(x, 1, "edge"))(np.array([1, 2])).tolist()
[1, 1, 2, 2]
"""

from padengine.numba._pads import at

__all__ = ["at"]
