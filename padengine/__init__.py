"""Fast, exact tensor padding on the CPU, OpenCL and WebGPU, with true gradients."""

from padengine import backend as backend
from padengine import numpy as numpy
from padengine._arguments.conversions import Quantization
from padengine._arguments.fits import paddings_for, same_paddings
from padengine._errors import (
    ArgumentError,
    ArgumentTypeError,
    BackendError,
    DisposedError,
    LeakError,
    OutOfMemoryError,
    PadEngineError,
)
from padengine._ops.gradients import grad, grads, register_gradient, value_and_grad
from padengine._ops.in_place import fill_halo, from_native, to_native
from padengine._ops.pad import mirror_pad, pad, pad1d, pad2d, pad3d, pad4d, unpad, window
from padengine._runtime.backends import (
    available_backends,
    copy_registered_kernels,
    find_backend,
    get_backend,
    get_kernel,
    get_kernels_for_backend,
    register_backend,
    register_kernel,
    remove_backend,
    set_backend,
    synchronize,
    unregister_kernel,
    use_backend,
    warm_up,
)
from padengine._runtime.backends import preload_host_backends as _preload_host_backends
from padengine._runtime.pool import empty_pool, set_pool_limit
from padengine._runtime.threads import get_num_threads, set_num_threads
from padengine._tensors.accounting import assert_no_leaks, dispose, keep, memory, profile, tidy
from padengine._tensors.tensor import Tensor, tensor

__version__ = "0.4.0"

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "BackendError",
    "DisposedError",
    "LeakError",
    "OutOfMemoryError",
    "PadEngineError",
    "Quantization",
    "Tensor",
    "assert_no_leaks",
    "available_backends",
    "copy_registered_kernels",
    "dispose",
    "empty_pool",
    "fill_halo",
    "find_backend",
    "from_native",
    "get_backend",
    "get_kernel",
    "get_kernels_for_backend",
    "get_num_threads",
    "grad",
    "grads",
    "keep",
    "memory",
    "mirror_pad",
    "pad",
    "pad1d",
    "pad2d",
    "pad3d",
    "pad4d",
    "paddings_for",
    "profile",
    "register_backend",
    "register_gradient",
    "register_kernel",
    "remove_backend",
    "same_paddings",
    "set_backend",
    "set_num_threads",
    "set_pool_limit",
    "synchronize",
    "tensor",
    "tidy",
    "to_native",
    "unpad",
    "unregister_kernel",
    "use_backend",
    "value_and_grad",
    "warm_up",
    "window",
]

_preload_host_backends()
