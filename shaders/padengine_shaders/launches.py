"""A kernel launch, and the limits that a device puts on one."""

import os
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from padengine import BackendError
from padengine.backend import Conversion

T = TypeVar("T")
LARGEST_BINDING = 2**30  # Offsets keep their top bit free, and so may the sum of two.
LARGEST_TABLE = 512 * 1024


class Limits(NamedTuple):
    """`binding` bytes are the most that one launch can address, from a multiple of `alignment`.

    `steps` bounds one work item's loops, so that no watchdog ends it, and `table` a launch's table.
    That of `stack` may be as large as a binding.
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
    """One run of `kernel` on `work_items`. It sees a range of bytes of each of its `buffers`.

    `header` is the kernel's record. `records` are those for its axes, and `table` is plain words.
    A range is `None` for a buffer that is not read. `variant` says which build of the kernel runs.
    """

    kernel: str
    work_items: int
    header: tuple[Any, ...]
    buffers: tuple[range | None, ...]
    records: bytes = b""
    table: bytes = b""
    conversion: Conversion | None = None
    variant: Any = None

    def whole_table(self) -> bytes:
        """`table`, then the conversion's entries. Those are too large to keep with each plan."""
        return self.table + (self.conversion.by_bits().tobytes() if self.conversion else b"")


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
        """The offset for `nbytes` more."""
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
