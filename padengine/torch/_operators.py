"""`padengine::pad` and its adjoint as torch operators: their kernels, and their derivatives.

Apart from the fill, both are linear and each is the other's gradient, so any order follows.
"""

import math
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import _C, get_num_threads
from torch.autograd import forward_ad

from padengine._arguments.plan import plan
from padengine._arguments.sides import border_from
from padengine._call.border import Border, Fill, Padding, checked
from padengine._call.box import Box, Pairs, check_crop, pad_box, window_box
from padengine._call.call import Call, dense_call
from padengine._call.casts import is_number
from padengine._call.layout import Shape, Shaped, Strided, dense_outline, shapeless
from padengine._call.modes import Modes, on_every_side
from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import gather_array
from padengine._ops.gradients import array_adjoint, repeats_cells
from padengine._runtime.backends import short_way
from padengine.torch import _conventions as conventions
from padengine.torch import _memory as memory
from padengine.torch._conventions import ENGINE_NAMES, TorchArgumentError, pairs_of, resized

_library = torch.library.Library("padengine", "DEF")
for _schema in (
    "pad(Tensor x, SymInt[] pad, str mode, Scalar[]? values=None, int[] shape=[]) -> Tensor",
    "pad_adjoint(Tensor dy, SymInt[] pad, str mode) -> Tensor",
):
    _library.define(_schema, tags=(torch.Tag.pt2_compliant_tag,))
pad_op = torch.ops.padengine.pad.default
_adjoint_op = torch.ops.padengine.pad_adjoint.default
# The dtypes that the short way takes. A complex tensor may be a lazy conjugate.
_SHORT_WAY_DTYPES = {
    torchs: numpys
    for torchs, numpys in memory.ARRAY_DTYPES.items()
    if is_number(numpys) and not torchs.is_complex
}
# How the short way makes a small result and a large one, and how it finds a result's memory.
_ALLOCATORS = (
    torch.Tensor.new_empty_strided,
    lambda x, shape, strides: memory.new_tensor(x.dtype, shape, strides),
    torch.Tensor.data_ptr,
)


def by_short_way(x: torch.Tensor, pad: Any, reader: Any, sides: tuple[Any, ...]) -> Any:
    """The pad of plain data on the CPU, or `NotImplemented`. It checks the other arguments."""
    try:
        source = x, x.data_ptr(), x.shape, x.stride(), _SHORT_WAY_DTYPES[x.dtype]
        reading = (reader, len(pad), *sides)
    except (KeyError, RuntimeError, TypeError):  # It is sparse or nested, or `pad` is no sequence.
        return NotImplemented
    return short_way().torch_pad(source, pad, reading, get_num_threads(), _ALLOCATORS)


def checked_call(x: torch.Tensor, pad: Sequence[int], mode: str, *fill: Any) -> Call:
    """The call for a pad of `x` with listed sides."""
    return plan(_read_call, memory.outline_of(x), tuple(pad), mode, fill)


def run_pad(x: torch.Tensor, pad: Sequence[int], mode: str, *fill: Any) -> torch.Tensor:
    """The CPU kernel of `pad`."""
    if (result := by_short_way(x, pad, _read_listed, (mode, *fill))) is not NotImplemented:
        return result  # type: ignore[no-any-return]
    call = checked_call(x, pad, mode, *fill)
    if not x.ndim:
        return x.clone()
    result = memory.new_array(x.dtype, call.shape, call.order)
    with memory.on_torchs_threads():
        gather_array(call, memory.borrow(x), result)
    return memory.tensor_of(result)


def _run_adjoint(dy: torch.Tensor, pad: list[int], mode: str) -> torch.Tensor:
    if not dy.ndim:
        return dy.clone()
    terms, dtype = memory.borrow(dy), dy.dtype
    shape, order = resized(dy.shape, pad, -1), conventions.result_order(dy.shape, dy.stride())
    call = plan(_read_call, dense_outline(shape, terms.dtype, order), tuple(pad), mode, ())
    if repeats_cells(call) and dtype not in memory.SUMMED_DTYPES:
        raise ArgumentTypeError(f"pad: the gradient of mode {mode!r} cannot be summed in {dtype}")
    dx = memory.new_array(dtype, shape, order)
    with memory.on_torchs_threads():
        array_adjoint(call, terms, dx, order)
    return memory.tensor_of(dx)


def read_sides(x: Shaped, count: int, mode: Any, value: Any) -> Border:
    """The border for any `count` widths, from `mode` and `value` as the user gave them."""
    return _read_listed(x, count, *conventions.list_sides([0] * count, mode, value, len(x.shape)))


def _read_listed(x: Shaped, count: int, mode: str, values: Any = (), shape: Any = ()) -> Border:
    """The border for any `count` widths, from listed sides."""
    rank, size, given = len(x.shape), math.prod(shape), conventions.side_names(mode, count)
    has_fills = len(values) in (0, size, size * count) and len(shape) <= rank
    if not (has_fills and len(given) == count and set(given) <= {"", *ENGINE_NAMES}):
        raise TorchArgumentError(f"pad: 'mode' {mode!r} or 'values' does not list each width")
    dtype = memory.torch_dtype("pad", "'input' has dtype", x.dtype)
    cells = [_cell_bytes(value, dtype) for value in values if "constant" in mode]
    shape = (*[1] * (rank - len(shape)), *shape) if shape else ()
    zeros = Fill(bytes(size * dtype.itemsize), shape)
    sides = conventions.side_fills(cells, size, count)
    fills = [Fill(b"".join(own), shape) if own else zeros for own in sides]
    names = pairs_of([ENGINE_NAMES.get(name) for name in given], rank)
    modes = tuple(pair if all(pair) else None for pair in names)
    return border_from(x.dtype, modes, pairs_of(fills, rank, zeros))


def _cell_bytes(value: Any, dtype: torch.dtype) -> bytes:
    """`value` as torch casts it, except that an integer never passes through a double."""
    try:
        # torch checks the range only of a float, and only when it fills more than one cell.
        number = float(value) if isinstance(value, int) and abs(value) < 2**53 else value
        cell = torch.full((2,), number, dtype=dtype, device="cpu")[:1]
    except (OverflowError, RuntimeError, TypeError) as error:
        raise TorchArgumentError(f"pad: 'value' is {value}, which {dtype} cannot hold") from error
    return bytes(cell.view(torch.uint8).tolist())


def _read_call(x: Strided, pad: Shape, mode: str, fill: Any) -> Call:
    conventions.check_widths(pad, len(x.shape))
    rank, lengths = len(x.shape), resized(x.shape, pad, 1)
    border = plan(_read_listed, shapeless(x), len(pad), mode, *fill)
    if min(lengths, default=1) == 0 and border.modes != on_every_side("constant", rank):
        nothing = window_box("pad", x.shape, tuple((0, length) for length in lengths))
        padding = Padding(nothing, Border.zeros(border.dtype, rank))  # Nothing is read.
    else:
        try:
            padding = checked("pad", _box(x.shape, pairs_of(pad, rank), border.modes), border)
        except ArgumentError as error:
            raise conventions.in_torchs_words(error) from None
    return dense_call(padding, x, conventions.result_order(x.shape, x.strides))


def _box(shape: Shape, pairs: Pairs, modes: Modes) -> Box:
    """On an axis that is cropped on one side, the other side's mode decides what it reads.

    `constant` and `circular` crop first, and the rest read the uncropped data.
    """
    cropped, windows = list(pairs), {}
    for axis, (before, after) in enumerate(pairs):
        if min(before, after) < 0 and modes[axis][before < 0] not in ("constant", "wrap"):
            check_crop("pad", axis, shape[axis], -before - after)
            cropped[axis], windows[axis] = (0, 0), (-before, before + shape[axis] + after)
    box = pad_box("pad", shape, tuple(cropped), modes)
    if not windows:
        return box
    window = tuple(windows.get(axis, (0, size)) for axis, size in enumerate(shape))
    boxes = box, window_box("pad", shape, window, modes)
    return tuple(boxes[axis in windows][axis] for axis in range(len(shape)))


def call(op: Any, x: torch.Tensor, pad: Sequence[int], mode: str, *fill: Any) -> Any:
    """Run one of the operators, differentiably in every way."""
    # The Autograd kernel covers neither torch.func.grad nor forward mode.
    is_forward_mode = forward_ad._current_level >= 0
    if is_forward_mode or _C._are_functorch_transforms_active():
        # The compiler would inline `forward` and lose the rules. Only vmap can do without them.
        is_compiled = torch.compiler.is_compiling()
        if not is_compiled or is_forward_mode or not _C._functorch.is_batchedtensor(x):
            apply: Any = _Transformed.apply
            apply = torch.compiler.disable(apply) if is_compiled else apply
            return apply(x, SimpleNamespace(op=op, pad=tuple(pad), mode=mode, fill=fill))
    return op(x, pad, mode, *fill)


class _Tracked(torch.autograd.Function):
    """An operator with its derivatives. Its arguments come in one object, which torch leaves be."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, a: SimpleNamespace) -> Any:
        ctx.arguments = a
        return _with_autograd(a.op, x, a.pad, a.mode, *a.fill)  # Gradients are off in here.

    @staticmethod
    def backward(ctx: Any, dy: torch.Tensor) -> tuple[Any, None]:
        a = ctx.arguments
        return call(_adjoint_op if a.op is pad_op else pad_op, dy, a.pad, a.mode), None

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor, _: None) -> Any:
        return call(ctx.arguments.op, tangent, ctx.arguments.pad, ctx.arguments.mode)


class _Transformed(_Tracked):
    """The form that `torch.func` needs. It costs more per call."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: torch.Tensor, a: SimpleNamespace) -> Any:  # type: ignore[override]
        return a.op(x, a.pad, a.mode, *a.fill)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.arguments = inputs[1]


def _with_autograd(op: Any, x: torch.Tensor, pad: Sequence[int], mode: str, *fill: Any) -> Any:
    """The Autograd kernel. The one from `register_autograd` takes longer than a small pad does."""
    if x.requires_grad and torch.is_grad_enabled():
        return _Tracked.apply(x, SimpleNamespace(op=op, pad=pad, mode=mode, fill=fill))  # type: ignore[no-untyped-call]
    with _C._AutoDispatchBelowAutograd():
        return op(x, pad, mode, *fill)


def _fake(sign: int, x: torch.Tensor, pad: Sequence[int], *_: Any) -> torch.Tensor:
    order = conventions.result_order(x.shape, x.stride())
    return torch.empty_permuted(resized(x.shape, pad, sign), order, dtype=x.dtype, device=x.device)


def _batched(op: Any, _: Any, dims: Any, x: torch.Tensor, *rest: Any) -> tuple[torch.Tensor, int]:
    # Widths count from the last axis, so one more in front changes nothing.
    return op(x.movedim(dims[0], 0), *rest), 0


for _op, _kernel, _sign in ((pad_op, run_pad, 1), (_adjoint_op, _run_adjoint, -1)):
    _library.impl(_op, _kernel, "CPU")
    _library.impl(_op, partial(_with_autograd, _op), "Autograd")
    torch.library.register_fake(_op, partial(_fake, _sign), lib=_library)
    torch.library.register_vmap(_op, partial(_batched, _op), lib=_library)
