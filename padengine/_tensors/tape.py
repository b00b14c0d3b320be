"""The tape: which kernels ran on which tensors, while a gradient is being taken."""

from typing import Any, NamedTuple

from padengine._runtime.contexts import task_local


class Step(NamedTuple):
    """One kernel call. `storages` holds the inputs' data, should the inputs be disposed."""

    kernel_name: str
    attrs: Any
    inputs: tuple[Any, ...]
    output: Any
    storages: list[Any]


class Tape(list[Step]):
    """The steps of one function, in order."""

    is_open = True

    def close(self) -> None:
        """Let go of the data, and record no more: a traceback or a child task may hold the tape."""
        self.is_open = False
        for step in self:
            step.storages.clear()


tapes = task_local("tapes", tuple[Tape, ...]())


def record(kernel_name: str, attrs: Any, inputs: tuple[Any, ...], output: Any) -> None:
    """Add a step to each tape that this thread or task is running."""
    for tape in tapes.get():
        if tape.is_open:
            tape.append(Step(kernel_name, attrs, inputs, output, [x._storage for x in inputs]))
