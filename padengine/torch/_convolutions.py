"""The convolutions and pools that `convert` makes. Saved models find them here."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from padengine.torch._pad import Pad


def _pads_before(convolve: Any) -> type:
    """The base of a converted convolution, whose `padder` pads for `convolve`."""

    class WithPadder:
        # Wrappers such as LoRA's make their own layers by calling the class of the one they wrap.
        def __init__(self: Any, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options)
            mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
            self.padder = Pad(self._reversed_padding_repeated_twice, mode)

        def _conv_forward(self: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
            padded = self.padder(input)
            return convolve(padded, weight, bias, self.stride, 0, self.dilation, self.groups)  # type: ignore[no-any-return]

    return WithPadder


class _PadsFirst(nn.Module):
    """A converted pool or `Unfold`. It pads, and then runs `unpadded`, a copy with no padding."""

    def forward(self: Any, input: Tensor) -> Tensor:
        return self.unpadded(self.padder(input))  # type: ignore[no-any-return]


_POOLS = ("Unfold", *(f"{kind}Pool{n}d" for kind in ("Max", "Avg") for n in (1, 2, 3)))
_BASES = {f"Conv{n}d": _pads_before(getattr(functional, f"conv{n}d")) for n in (1, 2, 3)}
_BASES |= dict.fromkeys(_POOLS, _PadsFirst)
# Pickle looks our classes up in this module, under the names of torch's.
globals().update({name: type(name, (base, getattr(nn, name)), {}) for name, base in _BASES.items()})
# Our class, for torch's and for itself.
OURS = {kind: globals()[name] for name in _BASES for kind in (getattr(nn, name), globals()[name])}
