"""The `opencl` backend."""

from padengine_opencl import _caches  # noqa: F401  (before pyopencl reads its settings)
from padengine_opencl._backend import OpenCLBackend

__all__ = ["OpenCLBackend"]
