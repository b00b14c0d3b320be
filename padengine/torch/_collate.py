"""Ragged batches for a DataLoader."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from padengine._errors import ArgumentError
from padengine._planning.paddings import PerAxis
from padengine.numpy import pad_batch
from padengine.torch._arrays import adopt, array_dtype, borrow, byte_strides, on_torchs_threads
from padengine.torch._conventions import MODES, check_mode, check_tensor, fill_bytes


def collate_fn(
    samples: Sequence[Any],
    *,
    mode: str = "constant",
    value: complex | None = None,
    size: PerAxis = None,
    multiple: PerAxis = None,
    align: str = "start",
) -> Any:
    """torch's default collation, but tensors and arrays with axes become `(batch, shapes)`.

    The options are those of `padengine.numpy.pad_batch`, with torch's names for the modes and the
    fill. Bind them with `functools.partial`.

    >>> (batch, shapes), labels = collate_fn([(torch.ones(2), 7), (torch.ones(1), 8)], value=-1)
    >>> batch.tolist(), shapes.tolist(), labels.tolist()
    ([[1.0, 1.0], [1.0, -1.0]], [[2], [1]], [7, 8])
    """
    op = "collate_fn"
    check_mode(op, mode, value)
    if not len(samples):
        raise ArgumentError(f"{op}: 'samples' is empty; it needs at least one sample")

    def stack(tensors: Sequence[torch.Tensor], **options: Any) -> Any:
        dtype = tensors[0].dtype
        if not tensors[0].ndim:
            return default_collate_fn_map[torch.Tensor](tensors, **options)
        held = [_checked(f"samples[{index}]", x, dtype) for index, x in enumerate(tensors)]
        bits = array_dtype(dtype)
        fill = fill_bytes(op, value if mode == "constant" else None, dtype)
        arrays = [borrow(x, x.shape, bits, byte_strides(x.stride(), dtype)) for x in held]
        with on_torchs_threads():
            batch, shapes = pad_batch(
                arrays,
                mode=MODES[mode],
                constant_value=np.frombuffer(fill, bits),
                size=size,
                multiple=multiple,
                align=align,
            )
        return adopt(batch, dtype), torch.from_numpy(shapes)

    return collate(samples, collate_fn_map={**default_collate_fn_map, torch.Tensor: stack})


def _checked(name: str, x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    check_tensor("collate_fn", name, x)
    if x.dtype != dtype:
        raise ArgumentError(
            f"collate_fn: '{name}' has dtype {x.dtype}; all must match the first, with {dtype}"
        )
    if x.is_meta or (x.requires_grad and torch.is_grad_enabled()):
        raise ArgumentError(
            f"collate_fn: '{name}' requires a gradient or has no data; "
            "detach it, or use pad and torch.stack"
        )
    return x.resolve_conj().resolve_neg()
