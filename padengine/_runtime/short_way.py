"""The short way: for ordinary arguments, machine code goes from a front end's call to its result.

It makes the same record as Python would, and runs the same kernel. For any other arguments, and for
every error in them, it returns `NotImplemented` before it has written, and Python carries on.
"""

from collections.abc import Callable
from typing import Any

from padengine._planning.paddings import ALIGNMENTS, OVERFLOWS


def _decline(*_: object) -> Any:
    return NotImplemented


class ShortWay:
    """The short way's functions. Each returns `NotImplemented` until `cpu` replaces it."""

    # What the machine code needs of the engine.
    alignments, overflows = ALIGNMENTS, OVERFLOWS
    smallest_pooled: int
    pooled_bytes: Callable[[int], Any]

    def __init__(self) -> None:
        self.fill_halo = self.pad = self.pad_batch = _decline
        self.torch_pad = self.unpad = self.window = _decline


# `cpu` fills in `OPEN` when its machine code loads. `CLOSED` leaves every call to Python.
OPEN, CLOSED = ShortWay(), ShortWay()
