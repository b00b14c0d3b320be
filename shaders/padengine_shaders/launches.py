"""A kernel launch, and the limits that a device puts on one."""

import os
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from padengine import BackendError
from padengine.backend import Lane

T = TypeVar("T")
GROUP = 16  # the aligned bytes that a work item of `rows`, `stack` or `sum_groups` writes
LARGEST_BINDING = 2**30  # Even the sum of two offsets must fit 31 bits.
LARGEST_TABLE = 512 * 1024
MOST_AXES = 65  # NumPy's 64, and one that a planner adds
# The variants of the kernels: by lane for those that add, and by unit and cell for `stack`.
LANES = [Lane("float16", 2), Lane("bfloat16", 2), Lane("float32", 4), Lane("float64", 8)]
WIDTHS = [(unit, cell) for unit in (1, 2, 4) for cell in (0, 1, 2)]


class Limits(NamedTuple):
    """What a device allows in one launch.

    A binding is the range of a buffer that a launch can address. It has at most `binding` bytes,
    and starts at a multiple of `alignment`. `steps` is the most loop iterations for one work item,
    so that the driver's watchdog does not end it. `table` is the most bytes in a launch's table,
    except that that of a stack's slots may be as large as a binding.
    """

    binding: int
    alignment: int
    steps: int
    table: int = LARGEST_TABLE

    def around(self, used: range) -> range:
        """The aligned range to bind, so that a kernel can address the bytes `used`."""
        return range(used.start // self.alignment * self.alignment, used.stop)

    def hold(self, used: range) -> bool:
        """Whether the bytes `used` fit one binding."""
        return len(self.around(used)) <= self.binding


@dataclass(eq=False, slots=True)
class Launch:
    """One launch of `kernel` on `work_items` work items.

    `buffers` has the range of bytes to bind for each buffer, or `None` for one that is not read.
    `header` is the struct of the kernel's arguments, `records` the packed structs for its axes, and
    `table` 32-bit words that it looks up. `variant` says which build of the kernel runs.
    """

    kernel: str
    work_items: int
    header: Any
    buffers: tuple[range | None, ...]
    records: bytes = b""
    table: bytes = b""
    variant: Any = None


class Arena(Generic[T]):
    """A bump allocator for the launches' constants on the device. When full, it starts again.

    A repeated launch uploads nothing. Reuse is safe because the queue runs in order.
    """

    BYTES = 4 * LARGEST_TABLE

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.placed: dict[Launch, T] = {}
        self._used = 0

    def reserve(self, nbytes: int) -> int:
        """Take `nbytes` and return their offset. If they do not fit, forget all launches first."""
        if self._used + nbytes > self.nbytes:
            self.placed.clear()
            self._used = 0
        self._used += nbytes
        return self._used - nbytes


def forced_kind() -> str:
    """The value of PADENGINE_DEVICE_KIND: "gpu", "cpu", or "" to go by the device."""
    kind = os.environ.get("PADENGINE_DEVICE_KIND", "").lower()
    if kind not in ("", "gpu", "cpu"):
        raise BackendError(f"PADENGINE_DEVICE_KIND is {kind!r}; it must be gpu or cpu")
    return kind
