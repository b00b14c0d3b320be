"""Making a model's own padding use padengine."""

import inspect
import math
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from padengine._errors import ArgumentTypeError
from padengine.torch._conventions import Mode, TorchArgumentError, check_mode
from padengine.torch._convolutions import OURS
from padengine.torch._pad import Pad

Model = TypeVar("Model", bound=nn.Module)
_KINDS = {"Zero": "constant", "Constant": "constant", "Reflection": "reflect"}
_KINDS |= {"Replication": "replicate", "Circular": "circular"}
_LAYERS = {getattr(nn, f"{kind}Pad{n}d"): mode for kind, mode in _KINDS.items() for n in (1, 2, 3)}
_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_DELETED = object()  # in place of an attribute's new value
_SCATTERING = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d, nn.Fold)
_POOLS = tuple(kind for kind in OURS if not issubclass(kind, _CONVOLUTIONS))
_WINDOWED = (*_POOLS, *_SCATTERING, nn.LPPool1d, nn.LPPool2d, nn.LPPool3d)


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
        raise ArgumentTypeError(f"convert: 'model' is a {type(model).__name__}, not a Module")
    if mode is not None:
        check_mode("convert", mode)
    changes = [(module, _changes(name, module, mode)) for name, module in model.named_modules()]
    for module, attributes in changes:  # Nothing changes until it is known that nothing is refused.
        for name, value in attributes.items():
            if value is _DELETED:
                delattr(module, name)
            else:
                setattr(module, name, value)
    return model


def _changes(name: str, module: Any, mode: Mode | None) -> dict[str, Any]:
    """The attributes to set. The object stays, and with it its hooks and every reference to it."""
    kind = type(module)
    if isinstance(module, torch.jit.ScriptModule):
        raise TorchArgumentError(f"convert: {name or 'the model'} is scripted; convert it first")
    if kind in _LAYERS or kind is Pad:
        new = mode or _LAYERS.get(kind) or module.mode
        value = getattr(module, "value", None) if "constant" in repr(new) else None
        padding = Pad(module.padding, new, value).padding
        return {"__class__": Pad, "padding": padding, "mode": new, "value": value}
    if isinstance(module, _WINDOWED) and mode not in (None, "constant"):
        return _changes_of_windows(name, module, mode)
    if kind in _POOLS and kind is OURS[kind] and mode == "constant":
        # torch's own pool pads with a constant, and knows which cells to count.
        return {"__class__": type(module.unpadded), "unpadded": _DELETED, "padder": _DELETED}
    interpolates = isinstance(module, nn.Upsample) and module.mode.endswith(("linear", "cubic"))
    if interpolates and "circular" in repr(mode):
        raise _cannot(name, module, mode, "it does not interpolate across the edge")
    if isinstance(module, _CONVOLUTIONS) and any(_widths(module)):
        return _changes_of_convolution(name, module, mode)
    if isinstance(module, tuple(_LAYERS)) and mode is not None:
        raise _cannot(name, module, mode, "its class is not torch's own")
    return {}


def _cannot(name: str, module: Any, mode: Any, cause: str) -> TorchArgumentError:
    return TorchArgumentError(
        f"convert: cannot give mode {mode!r} to {name or 'the model'}, a {type(module).__name__}: "
        f"{cause}; put a Pad before it and adjust its padding, or convert the other layers alone"
    )


def _changes_of_windows(name: str, module: Any, mode: Any) -> dict[str, Any]:
    """`_changes` for a pool, a transposed convolution, `Fold` or `Unfold`."""
    base = next(kind.__name__ for kind in _WINDOWED if isinstance(module, kind))
    rank = {"1d": 1, "3d": 3}.get(base[-2:], 2)
    size = np.broadcast_to(module.kernel_size, rank)
    stride, padding = np.asarray(module.stride or size), np.asarray(getattr(module, "padding", 0))
    reach = (size - 1) * getattr(module, "dilation", 1) + 1
    overlaps = (reach > stride).any()
    if isinstance(module, _SCATTERING):
        if padding.any() or overlaps or np.any(getattr(module, "output_padding", 0)):
            raise _cannot(name, module, mode, "its outermost cells would keep a seam")
        return {}
    # With `ceil_mode` the last window may hang over the edge, by less than a stride.
    hangs = getattr(module, "ceil_mode", False) & (overlaps or padding.any()) & (reach > 1)
    if not (after := padding + (stride - 1) * hangs).any():
        return {}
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
    keys = inspect.signature(getattr(nn, base)).parameters.keys() - {"padding", "ceil_mode"}
    unpadded = getattr(nn, base)(**{key: getattr(module, key) for key in keys})
    padder = Pad(widths, mode, value).train(module.training)
    return {"__class__": OURS[type(module)], "unpadded": unpadded, "padder": padder}


def _changes_of_convolution(name: str, module: Any, mode: Any) -> dict[str, Any]:
    """`_changes` for a convolution that pads."""
    kind, is_converted = type(module), hasattr(module, "padder")
    if mode is None and (is_converted or kind not in OURS):
        return {}
    mode = mode or module.padding_mode
    # Wrappers read this. torch refuses a name that it lacks, which is better than a wrong border.
    named = "zeros" if mode == "constant" else str(mode)
    methods = {(own.forward, own._conv_forward) for own in OURS if issubclass(own, _CONVOLUTIONS)}
    if (kind.forward, kind._conv_forward) in methods:
        if is_converted or (kind in OURS and named != "zeros"):
            padder = Pad(_widths(module), mode).train(module.training)
            return {"__class__": OURS.get(kind, kind), "padder": padder, "padding_mode": named}
        # Zeros cost torch nothing. And a parametrised class must stay, but torch can pad for it.
        if named in ("zeros", "reflect", "replicate", "circular"):
            return {"padding_mode": named}
    raise _cannot(name, module, mode, "its class is not torch's own")


def _widths(convolution: Any) -> list[int]:
    """Its padding, from the last dim backwards. With `same`, the odd cell goes after."""
    if not isinstance(convolution.padding, str):
        return [width for width in convolution.padding[::-1] for _ in range(2)]
    axes = zip(convolution.kernel_size[::-1], convolution.dilation[::-1], strict=True)
    totals = [(size - 1) * step * (convolution.padding == "same") for size, step in axes]
    return [width for total in totals for width in (total // 2, total - total // 2)]
