"""An axis of the output as runs, which NumPy can copy or add as slices."""

from collections.abc import Iterator
from typing import NamedTuple

from padengine.backend import Rule, Span


class Run(NamedTuple):
    """`cells` outputs from `output` on. Their source index moves from `first` by `direction`."""

    output: int
    cells: int
    first: int
    direction: int

    def read(self, shift: int = 0) -> slice:
        """The cells that it reads, if source index 0 lies at `shift`. A repeated one broadcasts."""
        first = self.first + shift
        if self.direction >= 0:
            return slice(first, first + (self.cells if self.direction else 1))
        return slice(first, first - self.cells if first >= self.cells else None, -1)


def border_runs(span: Span, border: Rule, output: int, stop: int) -> Iterator[Run]:
    """The runs of outputs `output` to `stop`, which lie in one border that repeats the source."""
    size, (cycle, mirror) = span.size, border
    if not cycle and output < stop:
        yield Run(output, stop - output, 0 if span.start + output < 0 else size - 1, 0)
    while cycle and output < stop:
        phase = (span.start + output) % cycle
        if phase < size:
            run = Run(output, min(size - phase, stop - output), phase, 1)
        else:
            run = Run(output, min(cycle - phase, stop - output), mirror - phase, -1)
        yield run
        output += run.cells


def inside(span: Span) -> range:
    """The outputs that lie in neither border."""
    _, size, start, length = span
    low = 0 if start >= 0 else length if -start > length else -start
    return range(low, length if size - start > length else low if size < start else size - start)
