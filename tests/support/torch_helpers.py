"""What the torch tests share."""

import torch

TORCH_MODES = ("constant", "reflect", "replicate", "circular")
ALL_MODES = (*TORCH_MODES, "symmetric")


def whole_numbers(*shape, dtype=torch.float32):
    """Sums of these are exact, whatever their order."""
    return torch.randint(1, 9, shape, generator=torch.Generator().manual_seed(0)).to(dtype)


def gradient(function, x, *arguments):
    x = x.detach().requires_grad_()
    y = function(x, *arguments)
    return torch.autograd.grad(y, x, whole_numbers(*y.shape, dtype=y.dtype))[0]


def assert_equal(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0)
