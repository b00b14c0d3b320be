"""The convolutions and pools that `convert` makes. Saved models find them here."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from padengine.torch._pad import Pad


class _WithPadder:
    """Wrappers such as LoRA's make their own layers by calling the class of the one they wrap."""

    def __init__(self: Any, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        mode: Any = "constant" if self.padding_mode == "zeros" else self.padding_mode
        self.padder = Pad(self._reversed_padding_repeated_twice, mode)


class Conv1d(_WithPadder, nn.Conv1d):
    """A converted convolution, whose `padder` pads for it."""

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padded = self.padder(input)
        return functional.conv1d(padded, weight, bias, self.stride, 0, self.dilation, self.groups)


class Conv2d(_WithPadder, nn.Conv2d):
    """A converted convolution, whose `padder` pads for it."""

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padded = self.padder(input)
        return functional.conv2d(padded, weight, bias, self.stride, 0, self.dilation, self.groups)


class Conv3d(_WithPadder, nn.Conv3d):
    """A converted convolution, whose `padder` pads for it."""

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padded = self.padder(input)
        return functional.conv3d(padded, weight, bias, self.stride, 0, self.dilation, self.groups)


class _PadsFirst(nn.Module):
    """A converted pool or `Unfold`. It pads, and then runs `unpadded`, a copy with no padding."""

    def forward(self: Any, input: Tensor) -> Tensor:
        return self.unpadded(self.padder(input))  # type: ignore[no-any-return]


_NAMES = ("Unfold", *(f"{kind}Pool{n}d" for kind in ("Max", "Avg") for n in (1, 2, 3)))
# Our class for each of torch's. Pickle looks them up in this module, by name.
POOLS: dict[Any, Any] = {
    getattr(nn, name): type(name, (_PadsFirst, getattr(nn, name)), {}) for name in _NAMES
}
globals().update({ours.__name__: ours for ours in POOLS.values()})
