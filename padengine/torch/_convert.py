"""Making a model's own padding use padengine."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from padengine._errors import ArgumentTypeError
from padengine.torch._conventions import TORCH_MODES, TorchArgumentError
from padengine.torch._convolutions import POOLS, Conv1d, Conv2d, Conv3d
from padengine.torch._pad import Pad
from padengine.torch._sides import Mode, check_mode

Model = TypeVar("Model", bound=nn.Module)
_KINDS = {"Zero": "constant", "Constant": "constant", "Reflection": "reflect"}
_KINDS |= {"Replication": "replicate", "Circular": "circular"}
_LAYERS = {getattr(nn, f"{kind}Pad{n}d"): mode for kind, mode in _KINDS.items() for n in (1, 2, 3)}
_CONVOLUTIONS: dict[Any, Any] = {nn.Conv1d: Conv1d, nn.Conv2d: Conv2d, nn.Conv3d: Conv3d}
_CONVOLUTIONS |= {ours: ours for ours in _CONVOLUTIONS.values()}
_POOLS = POOLS | {ours: ours for ours in POOLS.values()}
_SCATTERING = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d, nn.Fold)
_WINDOWED = (*POOLS, *_SCATTERING, nn.LPPool1d, nn.LPPool2d, nn.LPPool3d)


def convert(model: Model, mode: Mode | None = None) -> Model:
    """Make the padding layers and padded convolutions of `model` use padengine, and return it.

    It works in place, and keeps the checkpoint keys and hooks. `mode`, as in `pad`, replaces the
    layers' own. A convolution that pads with zeros does so at no cost, so it changes only if `mode`
    is another. Its `padding_mode` and `_conv_forward`, which wrappers use, follow the new mode.

    With a `mode` other than `constant`, padded pools and `Unfold` take it too. If a layer would be
    left with a seam, nothing is changed, and the error names it: a transposed convolution or `Fold`
    whose windows overlap or are cropped, an `Upsample` that interpolates under `circular`, or a
    subclass of torch's layers. Calls of functions, such as `F.pad`, stay as they are.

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
    if isinstance(module, _WINDOWED) and mode not in (None, "constant"):
        return _change_of_windows(name, module, mode)
    if kind in POOLS.values() and mode == "constant":
        return partial(_restore, module)
    interpolates = isinstance(module, nn.Upsample) and module.mode.endswith(("linear", "cubic"))
    if interpolates and "circular" in repr(mode):
        raise _cannot(name, module, mode, "it does not interpolate across the edge")
    if isinstance(module, tuple(_CONVOLUTIONS)) and any(widths := _widths(module)):
        if kind in _CONVOLUTIONS or (hasattr(module, "padder") and _is_plain(module)):
            return partial(_give_padder, module, widths, mode)
        # Such as a parametrised one: its class must stay, but torch can pad for it.
        if mode in TORCH_MODES and _is_plain(module):
            return partial(setattr, module, "padding_mode", _torchs_name(mode))
    elif not isinstance(module, tuple(_LAYERS)):
        return None
    if mode is not None:
        raise _cannot(name, module, mode, "its class is not torch's own")
    return None


def _cannot(name: str, module: Any, mode: Any, cause: str) -> TorchArgumentError:
    return TorchArgumentError(
        f"convert: cannot give mode {mode!r} to {name or 'the model'}, a {type(module).__name__}: "
        f"{cause}; put a Pad before it and adjust its padding, or convert the other layers alone"
    )


def _change_of_windows(name: str, module: Any, mode: Any) -> Callable[[], None] | None:
    """The change to a pool, a transposed convolution, `Fold` or `Unfold`."""
    base = next(kind.__name__ for kind in _WINDOWED if isinstance(module, kind))
    rank = {"1d": 1, "3d": 3}.get(base[-2:], 2)
    size = np.broadcast_to(module.kernel_size, rank)
    stride, padding = np.asarray(module.stride or size), np.asarray(getattr(module, "padding", 0))
    reach = (size - 1) * getattr(module, "dilation", 1) + 1
    overlaps = (reach > stride).any()
    if isinstance(module, _SCATTERING):
        if padding.any() or overlaps or np.any(getattr(module, "output_padding", 0)):
            raise _cannot(name, module, mode, "its outermost cells would keep a seam")
        return None
    # With `ceil_mode` the last window may hang over the edge, by less than a stride.
    hangs = getattr(module, "ceil_mode", False) & (overlaps or padding.any()) & (reach > 1)
    if not (after := padding + (stride - 1) * hangs).any():
        return None
    is_constant, is_max = "constant" in repr(mode), "Max" in base
    is_short = not getattr(module, "count_include_pad", True) or (after > padding).any()
    causes = {
        "its class has no padded form": type(module) not in _POOLS,
        "its indices would count the border": getattr(module, "return_indices", False),
        "it drops a last window that starts in the border": (after >= reach).any(),
        "its mean leaves out a constant border": is_constant and not is_max and is_short,
    }
    if cause := next((cause for cause, holds in causes.items() if holds), None):
        raise _cannot(name, module, mode, cause)
    widths = np.stack(np.broadcast_arrays(padding, after), 1)[::-1].ravel().tolist()
    value = -math.inf if is_constant and is_max else None
    return partial(_pad_first, module, Pad(widths, mode, value))


def _pad_first(module: Any, padder: Pad) -> None:
    if (kind := type(module)) in POOLS:
        keys = inspect.signature(kind).parameters.keys() - {"padding", "ceil_mode"}
        module.unpadded = kind(**{key: getattr(module, key) for key in keys})
    module.__class__, module.padder = _POOLS[kind], padder.train(module.training)


def _restore(pool: Any) -> None:
    """torch's own pool pads with a constant, and knows which cells to count."""
    pool.__class__ = type(pool.unpadded)
    del pool.unpadded, pool.padder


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
