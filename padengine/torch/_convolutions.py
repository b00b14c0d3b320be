"""The convolutions that `convert` makes. Saved models find them here."""

from torch import Tensor, nn
from torch.nn import functional


class Conv1d(nn.Conv1d):
    """A converted convolution, whose `padder` pads for it."""

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padded = self.padder(input)  # type: ignore[operator]
        return functional.conv1d(padded, weight, bias, self.stride, 0, self.dilation, self.groups)


class Conv2d(nn.Conv2d):
    """A converted convolution, whose `padder` pads for it."""

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padded = self.padder(input)  # type: ignore[operator]
        return functional.conv2d(padded, weight, bias, self.stride, 0, self.dilation, self.groups)


class Conv3d(nn.Conv3d):
    """A converted convolution, whose `padder` pads for it."""

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padded = self.padder(input)  # type: ignore[operator]
        return functional.conv3d(padded, weight, bias, self.stride, 0, self.dilation, self.groups)
