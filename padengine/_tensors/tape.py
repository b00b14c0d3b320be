"""The tape: which kernels ran on which tensors, while a gradient is being taken."""

from contextvars import ContextVar
from typing import Any, NamedTuple


class Step(NamedTuple):
    """One kernel call. `storages` holds the inputs' data, should the inputs be disposed."""

    kernel_name: str
    attrs: Any
    inputs: tuple[Any, ...]
    output: Any
    storages: list[Any]


tapes: ContextVar[tuple[list[Step], ...]] = ContextVar("tapes", default=())


def record(kernel_name: str, attrs: Any, inputs: tuple[Any, ...], output: Any) -> None:
    """Add a step to each tape that this thread or task is running."""
    for tape in tapes.get():
        tape.append(Step(kernel_name, attrs, inputs, output, [x._storage for x in inputs]))
