"""The Tensor, an immutable handle on a buffer; running kernels on tensors, and taping that."""

import math
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Never

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from padengine._arguments.conversions import Quantization, check_quantization
from padengine._arguments.plan import plan
from padengine._arguments.sides import ModeLike
from padengine._arguments.spellings import refuse_keywords
from padengine._arguments.values import as_array, device_readers, fixed_dtype
from padengine._call.call import Call, Target, Work, copy_call
from padengine._call.layout import Order, Shape, c_order, dense_outline, order_by, order_of
from padengine._errors import ArgumentTypeError, DisposedError
from padengine._runtime.backends import active_device
from padengine._runtime.base import Device, DeviceArray
from padengine._runtime.contexts import task_local
from padengine._runtime.launch import Buffer, download, launch, upload
from padengine._runtime.transfers import relocated

tapes = task_local("tapes", tuple["Tape", ...]())
watchers = task_local("watchers", tuple[Callable[["Tensor"], None], ...]())
# `_ops.pad` fills this in. Importing it here would be circular.
chained_ops: dict[str, Callable[..., "Tensor"]] = {}
_uncollected: set["weakref.ref[Tensor]"] = set()
_on_collection = _uncollected.discard  # A built-in: Python code here would swallow a Ctrl-C.


class Storage:
    """What clones share. Only tensors and tapes refer to it, so it ends with the last of them.

    If the buffer is that of a device library's own `array`, `cells` says where in it the cells lie.
    """

    __slots__ = ("array", "buffer", "cells")

    def __init__(self, buffer: Buffer, array: Any = None, cells: DeviceArray | None = None) -> None:
        self.buffer, self.array, self.cells = buffer, array, cells


class Tensor:
    """An immutable array on a backend's device. Make one with `tensor` or an op.

    >>> t = pe.tensor([1, 2, 3]).pad(1, "edge")
    >>> t.shape, t.tolist()
    ((5,), [1.0, 1.0, 2.0, 3.0, 3.0])
    """

    __slots__ = ("__weakref__", "_dtype", "_kept", "_order", "_quantization", "_shape", "_storage")
    _dtype: np.dtype[Any]
    _kept: bool
    _order: Order
    _quantization: Quantization | None
    _shape: Shape
    _storage: Storage | None

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise ArgumentTypeError("make a Tensor with padengine.tensor(values)")

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype."""
        return self._dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        """The size of the elements, in bytes."""
        return self.size * self._dtype.itemsize

    @property
    def backend(self) -> str:
        """The name of the backend that holds the data now."""
        return storage_of(self).buffer.device.name

    @property
    def quantization(self) -> Quantization | None:
        """What the stored integers stand for, if the tensor is quantised."""
        return self._quantization

    @property
    def is_disposed(self) -> bool:
        """Whether `dispose()` was called."""
        return self._storage is None

    def numpy(self) -> NDArray[Any]:
        """The values as a read-only array, which outlives the tensor. Host data is not copied."""
        array = download(_dense_buffer(self), self._shape, self._dtype, self._order)
        for owner in (array, array.base):  # A pooled array's base is an array too.
            if isinstance(owner, np.ndarray):
                owner.flags.writeable = False
        return array.view()

    def tolist(self) -> Any:
        """The values as nested Python lists."""
        return self.numpy().tolist()

    def clone(self) -> "Tensor":
        """Another tensor on the same buffer, to be disposed on its own."""
        twin = make_tensor(storage_of(self), self.shape, self.dtype, self._order, self.quantization)
        record("Clone", None, (self,), twin)
        return twin

    def dispose(self) -> None:
        """Give up the data. The buffer is freed with its last clone. A second call does nothing."""
        self._storage = None

    def pad(
        self,
        paddings: Any,
        mode: ModeLike = "constant",
        constant_value: Any = None,
        *,
        output_quantization: Quantization | None = None,
        dtype: DTypeLike | None = None,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        table: ArrayLike | None = None,
        **unknown: Never,
    ) -> "Tensor":
        """`padengine.pad` of this tensor."""
        if unknown:
            refuse_keywords("pad", unknown)
        options: dict[str, Any] = {"dtype": dtype, "mean": mean, "std": std, "table": table}
        options["output_quantization"] = output_quantization
        return chained_ops["pad"](self, paddings, mode, constant_value, **options)

    def mirror_pad(
        self, paddings: Any, mode: ModeLike, *, output_quantization: Quantization | None = None
    ) -> "Tensor":
        """`padengine.mirror_pad` of this tensor."""
        op = chained_ops["mirror_pad"]
        return op(self, paddings, mode, output_quantization=output_quantization)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and not storage_of(self).buffer.device.is_host:
            raise ValueError(f"a tensor on backend {self.backend!r} cannot be read without a copy")
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        self.__dlpack_device__()
        # DLPack before 1.0 cannot mark memory read-only, so such a consumer gets its own copy.
        if (options.get("max_version") or (0, 0)) < (1, 0) and options.get("copy") is None:
            options["copy"] = True
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        if not storage_of(self).buffer.device.is_host:
            raise BufferError(
                f"DLPack shares host data only, and this tensor is on backend {self.backend!r}; "
                "call numpy() to download it"
            )
        return self.numpy().__dlpack_device__()

    def __copy__(self) -> "Tensor":
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.numpy(), self._quantization)

    def __repr__(self) -> str:
        facts = f"shape={self.shape}, dtype={self.dtype}"
        if self.is_disposed:
            return f"Tensor(disposed, {facts})"
        facts += f", backend={self.backend!r}"
        if self.quantization:
            facts += f", quantization={self.quantization}"
        if self.size > 100 or storage_of(self).buffer.device.is_inherited:
            return f"Tensor({facts})"
        return f"Tensor({np.array2string(self.numpy(), separator=', ', prefix='Tensor(')}, {facts})"


def tensor(
    values: Any, dtype: DTypeLike | None = None, *, quantization: Quantization | None = None
) -> Tensor:
    """Copy `values` to the active backend. Arrays keep their dtype; Python numbers become float32.

    >>> tensor([[1, 2]], "int32")
    Tensor([[1, 2]], shape=(1, 2), dtype=int32, backend='cpu')
    """
    array = as_array("tensor", "values", values, dtype)
    if quantization is not None:
        check_quantization("tensor", "quantization", quantization, array.dtype)
    elif isinstance(values, Tensor) and values.dtype == array.dtype:
        quantization = values.quantization
    order = order_of(array)
    buffer = upload(active_device(), array, order)
    result = make_tensor(Storage(buffer), array.shape, array.dtype, order, quantization)
    if isinstance(values, Tensor):
        record("Clone" if values.dtype == array.dtype else "Cast", None, (values,), result)
    else:
        record_host_reads(values, result)
    return result


def record_host_reads(values: Any, result: Tensor) -> None:
    """Tape each tensor in `values` that went into `result` as plain numbers.

    No gradient passes that way, so this makes `grad` refuse rather than leave a term out.
    """
    if isinstance(values, Tensor):
        record("ReadAsNumbers", None, (values,), result)
    elif tapes.get() and isinstance(values, list | tuple | Mapping):
        for value in values.values() if isinstance(values, Mapping) else values:
            record_host_reads(value, result)


def make_tensor(
    storage: Storage,
    shape: Shape,
    dtype: np.dtype[Any],
    order: Order,
    quantization: Quantization | None = None,
) -> Tensor:
    """A new handle on `storage`, which lies densely in `order`."""
    made = object.__new__(Tensor)
    made._storage = storage
    made._shape, made._dtype, made._order, made._quantization = shape, dtype, order, quantization
    made._kept = False
    _uncollected.add(weakref.ref(made, _on_collection))
    for watch in watchers.get():
        watch(made)
    return made


def storage_of(x: Tensor) -> Storage:
    """The storage of a tensor that is not disposed.

    Keep it in no local variable, or a traceback would make its buffer count as in use.
    """
    if (storage := x._storage) is None:
        raise DisposedError(f"the tensor of shape {x.shape} and dtype {x.dtype} is disposed")
    return storage


def buffer_on(x: Tensor, device: Device) -> Buffer:
    """The tensor's buffer on `device`. If it is elsewhere it moves there, with all its clones.

    A tensor on the user's own buffer is copied instead, since that buffer may change.
    """
    old = storage_of(x).buffer
    if old.device is device:
        return old if storage_of(x).cells is None else _dense_buffer(x)
    array = download(_dense_buffer(x), x.shape, x.dtype, x._order)
    new = Buffer(device, array, old.nbytes) if device.is_host else upload(device, array, x._order)
    if old.device.is_host or old.lease:
        storage_of(x).buffer = new
        old.release()
    return new


def _dense_buffer(x: Tensor) -> Buffer:
    """A buffer that starts with the cells of `x`. The device copies a view to a new one."""
    buffer, cells = storage_of(x).buffer, storage_of(x).cells
    if cells is None:
        return buffer
    dense = dense_outline(x.shape, x.dtype, x._order)
    if cells.offset or cells.strides != dense.strides:
        return launch_on(buffer.device, plan(copy_call, dense, x._order), x)  # type: ignore[no-any-return]
    buffer.device.driver().before_using(storage_of(x).array)
    return buffer


def launch_on(
    device: Device, call: Call, x: Tensor, target: Target | None = None, out: Any = None
) -> Any:
    """Launch `call` on `x`, into `out` or a new buffer. A device's array is read where it lies."""
    cells = storage_of(x).cells if storage_of(x).buffer.device is device else None
    if cells and call.conversion and math.gcd(cells.offset, *cells.strides) % x.dtype.itemsize:
        cells = None  # A conversion reads with aligned loads, so it needs a copy.
    buffer = storage_of(x).buffer if cells else buffer_on(x, device)
    if cells:
        device.driver().before_using(storage_of(x).array)
    where = (cells.offset, cells.strides) if cells else (0, call.source_strides)
    moved = call.derived(relocated, call._padding, *where, target or Target(call.shape, call.order))
    result = launch(device, moved, buffer.native, out, (x,))
    _after_reading(x, device)
    return result


def _after_reading(x: Tensor, device: Device) -> None:
    """Make the user's later writes to a device's array wait for the launches that read it."""
    if (storage := x._storage) and storage.cells and storage.buffer.device is device:
        device.driver().after_using(storage.array)


def on_device_array(op: str, name: str, array: Any) -> Tensor:
    """A tensor on the memory of an array of the active backend's own library. Refuse any other."""
    device, kind = active_device(), f"{type(array).__module__}.{type(array).__name__}"
    cells = None if device.is_host else device.driver().device_array(array)
    if cells is None:
        where = "CUDA array" if hasattr(array, "__cuda_array_interface__") else "device's array"
        raise ArgumentTypeError(
            f"{op}: '{name}' is a {where} ({kind}), which backend {device.name!r} cannot read; "
            "copy it to the host, or make the backend of its device the active one"
        )
    nbytes = math.prod(cells.shape) * fixed_dtype(op, cells.dtype).itemsize
    device.check_fits(nbytes)
    storage = Storage(Buffer(device, cells.buffer, nbytes), array, cells)
    return make_tensor(storage, cells.shape, cells.dtype, order_by(cells.strides))


device_readers.append(on_device_array)


def live_tensors() -> list[Tensor]:
    """Every tensor that is neither disposed nor collected."""
    return [x for ref in tuple(_uncollected) if (x := ref()) is not None and not x.is_disposed]


def _unpickle(array: NDArray[Any], quantization: Quantization | None) -> Tensor:
    return tensor(array, quantization=quantization)


def run_kernel(
    kernel_name: str,
    inputs: Sequence[Tensor],
    attrs: Any,
    shape: Shape,
    dtype: DTypeLike,
    *,
    order: Order | None = None,
    quantization: Quantization | None = None,
) -> Tensor:
    """Move `inputs` to the active backend, allocate the result and run a registered kernel.

    The result lies densely in `order`, a tuple of axes from outermost to innermost (row-major by
    default). The call goes on the tape, so `register_gradient` can make it differentiable.

    >>> pe.register_kernel("Scale", "cpu", lambda backend, k, x, out: np.multiply(x, k, out))
    >>> run_kernel("Scale", [pe.tensor([1, 2])], 3, (2,), "float32").tolist()
    [3.0, 6.0]
    >>> pe.unregister_kernel("Scale", "cpu")
    """
    order = order or c_order(len(shape))
    work = Work(kernel_name, attrs, fixed_dtype("run_kernel", dtype), Target(tuple(shape), order))
    return run_on_tensors(work, tuple(inputs), quantization)


def run_on_tensors(
    work: Work, inputs: tuple[Tensor, ...], quantization: Quantization | None = None
) -> Tensor:
    """Launch `work` on the active backend, and put it on the tape."""
    device = active_device()
    # Holding the buffers keeps their memory ours, should another thread dispose an input.
    buffers = []
    try:
        if type(work) is not Call:
            for x in inputs:
                buffers.append(buffer_on(x, device))
            output = launch(device, work, tuple(own.native for own in buffers), None, inputs)
            for x in () if device.is_host else inputs:
                _after_reading(x, device)
        elif device.is_host or not storage_of(inputs[0]).cells:
            buffers.append(buffer_on(inputs[0], device))
            output = launch(device, work, buffers[0].native, None, inputs)
        else:
            output = launch_on(device, work, inputs[0])
    finally:
        buffers.clear()  # Or a traceback would make them count as in use.
    result = make_tensor(Storage(output), work.shape, work.dtype, work.order, quantization)
    if tapes.get():
        record(work._kernel_name, work if type(work) is Call else work._attrs, inputs, result)
    return result


class Step(NamedTuple):
    """One kernel call. `storages` holds the inputs' data, should the inputs be disposed."""

    kernel_name: str
    attrs: Any
    inputs: tuple[Tensor, ...]
    output: Tensor
    storages: list[Any]


class Tape(list[Step]):
    """The steps of one function, in order."""

    is_open = True

    def close(self) -> None:
        """Let go of the data, and record no more: a traceback or a child task may hold the tape."""
        self.is_open = False
        for step in self:
            step.storages.clear()


def record(kernel_name: str, attrs: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    """Add a step to each tape that this thread or task is running."""
    for tape in tapes.get():
        if tape.is_open:
            tape.append(Step(kernel_name, attrs, inputs, output, [x._storage for x in inputs]))
