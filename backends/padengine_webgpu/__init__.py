"""The `webgpu` backend."""

from padengine_webgpu._backend import WebGPUBackend

__all__ = ["WebGPUBackend"]
