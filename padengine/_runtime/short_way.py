"""The short way: for ordinary arguments, machine code goes from a front end's call to its result.

It makes the same record as Python would, and runs the same kernel. For any other arguments, and for
every error in them, it returns `NotImplemented` before it has written, and Python carries on.
"""

from collections.abc import Callable
from typing import Any


def _decline(*_: object) -> Any:
    return NotImplemented


class ShortWay:
    """An entry for each front end. `cpu` fills them in once its machine code has loaded."""

    __slots__ = ("fill_halo", "pad", "pad_batch", "torch_pad", "unpad", "window")
    fill_halo: Callable[..., Any]
    pad: Callable[..., Any]
    pad_batch: Callable[..., Any]
    torch_pad: Callable[..., Any]
    unpad: Callable[..., Any]
    window: Callable[..., Any]

    def __init__(self) -> None:
        for name in self.__slots__:
            setattr(self, name, _decline)


OPEN, CLOSED = ShortWay(), ShortWay()
