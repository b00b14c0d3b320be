"""The kernels, in numba. Only the compiling child imports them."""
