"""Making a model's own padding use padengine."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from padengine._errors import ArgumentTypeError
from padengine.torch._conventions import TORCH_MODES, TorchArgumentError
from padengine.torch._convolutions import Conv1d, Conv2d, Conv3d
from padengine.torch._pad import Pad
from padengine.torch._sides import Mode, check_mode

Model = TypeVar("Model", bound=nn.Module)
_KINDS = {"Zero": "constant", "Constant": "constant", "Reflection": "reflect"}
_KINDS |= {"Replication": "replicate", "Circular": "circular"}
_LAYERS = {getattr(nn, f"{kind}Pad{n}d"): mode for kind, mode in _KINDS.items() for n in (1, 2, 3)}
_CONVOLUTIONS: dict[Any, Any] = {nn.Conv1d: Conv1d, nn.Conv2d: Conv2d, nn.Conv3d: Conv3d}
_CONVOLUTIONS |= {ours: ours for ours in _CONVOLUTIONS.values()}
# Layers whose `padding` is left alone: transposed convolutions and Fold crop their output, and
# pooling may ignore its padded cells.
_UNCONVERTED = (
    *(
        getattr(nn, f"{kind}{n}d")
        for kind in ("MaxPool", "AvgPool", "ConvTranspose")
        for n in (1, 2, 3)
    ),
    nn.Unfold,
    nn.Fold,
)


def convert(model: Model, mode: Mode | None = None) -> Model:
    """Make the padding layers and padded convolutions of `model` use padengine, and return it.

    It works in place, and keeps the checkpoint keys and hooks. `mode`, as in `pad`, replaces the
    layers' own. A convolution that pads with zeros does so at no cost, so it changes only if `mode`
    is another. Its `padding_mode` and `_conv_forward`, which wrappers use, follow the new mode.

    Calls of `F.pad` in a `forward` stay as they are. So do pooling layers, transposed convolutions,
    `Fold` and `Unfold`, and a warning names those that pad. A subclass of torch's layers stays too;
    if that would leave it without `mode`, nothing is changed, and the error names it.

    >>> model = torch.nn.Sequential(torch.nn.ZeroPad1d(1), torch.nn.ReLU())
    >>> convert(model, "circular")(torch.tensor([[1.0, 2.0]]))
    tensor([[2., 1., 2., 1.]])
    """
    if not isinstance(model, nn.Module):
        raise ArgumentTypeError(
            f"convert: 'model' is a {type(model).__name__}; it must be a Module"
        )
    if mode is not None:
        check_mode("convert", mode, None)
    changes = [_change(name, module, mode) for name, module in model.named_modules()]
    seams = [
        f"{name or 'the model'} ({type(module).__name__})"
        for name, module in model.named_modules()
        if isinstance(module, _UNCONVERTED) and np.any(module.padding)
    ]
    if seams and mode not in (None, "constant"):
        warnings.warn(
            f"convert: these layers keep their own padding, not mode {mode!r}: {', '.join(seams)}; "
            "to change a pooling layer, put a Pad before it and set its padding to 0",
            stacklevel=2,
        )
    for change in filter(None, changes):  # only now that nothing was refused
        change()
    return model


def _change(name: str, module: Any, mode: Mode | None) -> Callable[[], None] | None:
    kind = type(module)
    if isinstance(module, torch.jit.ScriptModule):
        raise TorchArgumentError(f"convert: {name or 'the model'} is scripted; convert it first")
    if kind in _LAYERS or kind is Pad:
        new = mode or _LAYERS.get(kind) or module.mode
        value = getattr(module, "value", None) if "constant" in repr(new) else None
        return partial(_become_pad, module, Pad(module.padding, new, value))
    if isinstance(module, tuple(_CONVOLUTIONS)) and any(widths := _widths(module)):
        if kind in _CONVOLUTIONS or (hasattr(module, "padder") and _is_plain(module)):
            return partial(_give_padder, module, widths, mode)
        # Such as a parametrised one: its class must stay, but torch can pad for it.
        if mode in TORCH_MODES and _is_plain(module):
            return partial(setattr, module, "padding_mode", _torchs_name(mode))
    elif not isinstance(module, tuple(_LAYERS)):
        return None
    if mode is not None:
        raise TorchArgumentError(
            f"convert: cannot give mode {mode!r} to {name or 'the model'}, a {kind.__name__}, "
            "whose class is not torch's own; put a Pad before it, and take away its padding"
        )
    return None


def _is_plain(convolution: Any) -> bool:
    """Whether its class convolves just as one of torch's or ours does."""
    own = type(convolution)
    return any(
        own.forward is kind.forward and own._conv_forward is kind._conv_forward
        for kind in _CONVOLUTIONS
    )


def _torchs_name(mode: Any) -> Any:
    return "zeros" if mode == "constant" else mode


def _widths(convolution: Any) -> list[int]:
    """Its padding, from the last dim backwards. With `same`, the odd cell goes after."""
    if not isinstance(convolution.padding, str):
        return [width for width in convolution.padding[::-1] for _ in range(2)]
    axes = zip(convolution.kernel_size[::-1], convolution.dilation[::-1], strict=True)
    totals = [(size - 1) * step * (convolution.padding == "same") for size, step in axes]
    return [width for total in totals for width in (total // 2, total - total // 2)]


def _become_pad(module: Any, pad: Pad) -> None:
    """The object stays, and with it its hooks and every reference to it."""
    module.__class__ = Pad
    module.padding, module.mode, module.value = pad.padding, pad.mode, pad.value


def _give_padder(module: Any, widths: list[int], mode: Mode | None) -> None:
    is_converted = hasattr(module, "padder")
    if is_converted and mode is None:
        return
    if not is_converted and _torchs_name(mode or module.padding_mode) == "zeros":
        module.padding_mode = "zeros"
        return
    module.__class__ = _CONVOLUTIONS.get(type(module), type(module))
    module.padder = Pad(widths, mode or module.padding_mode).train(module.training)
    # Wrappers read this. torch refuses a name that it lacks, which is better than a wrong border.
    module.padding_mode = str(_torchs_name(module.padder.mode))
