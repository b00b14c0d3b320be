"""The `opencl` backend."""

from padengine_opencl._backend import OpenCLBackend

__all__ = ["OpenCLBackend"]
