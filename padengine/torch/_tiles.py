"""Tiled inference on tensors."""

from __future__ import annotations  # or `help` would spell out each alias

from collections.abc import Callable, Sequence
from typing import Any, Never

import numpy as np
import torch
from numpy.typing import NDArray

from padengine._arguments.spellings import refuse_keywords
from padengine._arguments.values import readable
from padengine._call.casts import is_number
from padengine._call.layout import Shape, c_order
from padengine._errors import ArgumentTypeError, check_function
from padengine._ops.tiles import TileJob, named_parts, rebuilt
from padengine.torch import _memory as memory
from padengine.torch._conventions import Mode, check_mode, check_tensor, engine_modes

_OP = "map_tiles"


def map_tiles(
    function: Callable[[torch.Tensor], Any],
    array: Any,
    tile: Sequence[int] | int,
    *,
    overlap: Sequence[float] | float = 0,
    halo: Sequence[int | Sequence[int]] | int = 0,
    mode: Mode = "reflect",
    constant_value: Any = None,
    weights: Any = "gaussian",
    axes: Sequence[int] | int | None = None,
    batch_size: int = 1,
    out: Any = None,
    progress: bool = False,
    device: torch.device | str | None = None,
    **unknown: Never,
) -> Any:
    """`padengine.numpy.map_tiles` for a model: it gives and returns tensors, under `no_grad`.

    `array` is a tensor, or any array that the other takes. The batches go to `device`, by default
    that of `array`. The results are blended on the CPU, and returned on the device of `array`.
    `mode` takes torch's names, as `pad` does.

    >>> map_tiles(torch.nn.Upsample(scale_factor=2), torch.tensor([[1.0, 2, 3]]), (2,))
    tensor([[1., 1., 2., 2., 3., 3.]])
    """
    if unknown:
        refuse_keywords(_OP, unknown)
    check_function(_OP, "function", function)
    check_mode(_OP, mode)
    home = array.device if isinstance(array, torch.Tensor) else torch.device("cpu")
    device = home if device is None else device
    weights = weights.double() if isinstance(weights, torch.Tensor) else weights  # for bfloat16
    source, modes = readable(_OP, "array", _as_array(array, "array")), engine_modes(mode)
    value, weights = _as_array(constant_value, "constant_value"), _as_array(weights, "weights")
    if value is not None and not is_number(source.dtype):  # It would be taken for the raw bits.
        raise ArgumentTypeError(f"{_OP}: 'constant_value' cannot be cast to {array.dtype}")
    job = TileJob(source, tile, overlap, halo, (modes, value), weights, axes, batch_size)

    def run(batch: NDArray[Any]) -> Any:
        return _each(_as_array, function(memory.tensor_of(batch).to(device)))

    with torch.no_grad(), memory.on_torchs_threads():
        outputs = job.run(run, out, progress, _new)
    return _each(lambda part: memory.tensor_of(part).to(home), outputs) if out is None else out


def _each(function: Callable[[Any], Any], results: Any) -> Any:
    return rebuilt(results, {key: function(part) for key, part in named_parts(results).items()})


def _as_array(value: Any, name: str = "a result") -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    check_tensor(_OP, name, value)
    return memory.on_the_host(value)


def _new(shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
    own = memory.torch_dtype(_OP, "an array has dtype", dtype)
    array = memory.new_array(own, shape, c_order(len(shape)))
    return np.ndarray(shape, dtype, array.base, 0, array.strides)  # It may be ml_dtypes' bfloat16.
