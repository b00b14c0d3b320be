"""The short way: machine code that goes from a front end's arguments straight to its result.

It works out only the shapes. The border comes from a *reading*, a tuple `(reader, *options)`, as
`reader(x, *options)` gives it for the rank and dtype of `x`; that is cached by value. For arguments
that it does not take, and for every error, an entry returns `NotImplemented` before it has written,
and Python carries on.
"""

from copy import deepcopy
from typing import Any

import numpy as np

from padengine._arguments.fits import ALIGNMENTS, OVERFLOWS
from padengine._arguments.plan import LONGEST_KEY, make_room, plans
from padengine._call.border import Border
from padengine._call.layout import Outline
from padengine._runtime.results import SMALLEST_POOLED_ARRAY, pooled_bytes

Reading = tuple[Any, ...]


def _decline(*_: object) -> Any:
    return NotImplemented


class ShortWay:
    """Functions that front ends try first, if the kernel `Pad` has this as its `short_way`.

    Each returns `NotImplemented` until a backend replaces it. The other members are what such a
    function needs of the engine: the names of the options, the cache, and the pool.
    """

    alignments, overflows = ALIGNMENTS, OVERFLOWS
    plans, longest_key = plans, LONGEST_KEY
    smallest_pooled, pooled_bytes = SMALLEST_POOLED_ARRAY, staticmethod(pooled_bytes)

    def __init__(self) -> None:
        self.fill_halo = self.pad = self.pad_batch = _decline
        self.torch_pad = self.unpad = self.window = _decline

    @staticmethod
    def read(reading: Reading, rank: int, dtype: np.dtype[Any]) -> tuple[Border | None, Reading]:
        """The border of `reading`, or `None` for an error; and the copy of it that was read.

        Cache the border under that copy, since another thread may change a list in the original.
        """
        make_room()
        reader, *options = frozen = deepcopy(reading)
        try:
            return reader(Outline((0,) * rank, dtype), *options), frozen
        except Exception:  # The long way raises it again, in its turn among the other arguments'.
            return None, frozen


CLOSED = ShortWay()
