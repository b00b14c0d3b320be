"""What the torch tests share."""

import torch

TORCH_MODES = ("constant", "reflect", "replicate", "circular")
ALL_MODES = (*TORCH_MODES, "symmetric")
DTYPES = (
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.uint16, torch.int32, torch.int64),
    *(torch.uint64, torch.float8_e4m3fn, torch.float16, torch.bfloat16, torch.float32),
    *(torch.float64, torch.complex64, torch.complex128),
)


def whole_numbers(*shape, dtype=torch.float32):
    """Sums of these are exact, whatever their order."""
    return torch.randint(1, 9, shape, generator=torch.Generator().manual_seed(0)).to(dtype)


def gradient(function, x, *arguments):
    x = x.detach().requires_grad_()
    y = function(x, *arguments)
    return torch.autograd.grad(y, x, whole_numbers(*y.shape, dtype=y.dtype))[0]


def assert_equal(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0)
