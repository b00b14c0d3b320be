"""What a backend is asked to run, and what it can take."""

import os
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from padengine import BackendError

T = TypeVar("T")
LARGEST_BINDING = 2**30  # Offsets keep their top bit free, and so may the sum of two.
LARGEST_TABLE = 512 * 1024


class Limits(NamedTuple):
    """`binding` bytes are the most that one launch can address, from a multiple of `alignment`.

    `steps` bounds one work item's loops, so that no watchdog ends it, and `table` a launch's table.
    """

    binding: int
    alignment: int
    steps: int
    table: int = LARGEST_TABLE

    def around(self, cells: range) -> range:
        """The range to bind so that the bytes `cells` can be addressed."""
        return range(cells.start // self.alignment * self.alignment, cells.stop)

    def hold(self, cells: range) -> bool:
        """Whether one binding can."""
        return len(self.around(cells)) <= self.binding


@dataclass(eq=False, slots=True)
class Launch:
    """One run of `kernel` on `work_items`. It sees a range of bytes of each of its `buffers`.

    `header` is the kernel's record. `records` are those for its axes, and `table` is plain words.
    A range is `None` for a buffer that is not read.
    """

    kernel: str
    work_items: int
    header: tuple[Any, ...]
    buffers: tuple[range | None, ...]
    records: bytes = b""
    table: bytes = b""


class Arena(Generic[T]):
    """Device memory that is filled in turn with the launches' constants, and then begun again.

    A repeated launch uploads nothing. The queue's order keeps earlier launches from harm.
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
