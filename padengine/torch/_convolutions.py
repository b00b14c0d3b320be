"""The convolutions that `convert` makes. Saved models find them here."""

import torch
from torch import nn
from torch.nn import functional


class Conv1d(nn.Conv1d):
    """A converted convolution, whose `padder` pads for it."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return functional.conv1d(
            self.padder(input),  # type: ignore[operator]
            self.weight,
            self.bias,
            self.stride,
            0,
            self.dilation,
            self.groups,
        )


class Conv2d(nn.Conv2d):
    """A converted convolution, whose `padder` pads for it."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return functional.conv2d(
            self.padder(input),  # type: ignore[operator]
            self.weight,
            self.bias,
            self.stride,
            0,
            self.dilation,
            self.groups,
        )


class Conv3d(nn.Conv3d):
    """A converted convolution, whose `padder` pads for it."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return functional.conv3d(
            self.padder(input),  # type: ignore[operator]
            self.weight,
            self.bias,
            self.stride,
            0,
            self.dilation,
            self.groups,
        )
