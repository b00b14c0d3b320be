"""An axis of the output as runs, which NumPy can copy or add as slices."""

from collections.abc import Iterator
from typing import NamedTuple

from padengine.backend import Rule, Span


class Run(NamedTuple):
    """Outputs whose source index moves from `first` by `direction`."""

    outputs: slice
    first: int
    direction: int

    def read(self, shift: int = 0) -> slice:
        """The cells that it reads, if source index 0 lies at `shift`. A repeated one broadcasts."""
        first, cells = self.first + shift, self.outputs.stop - self.outputs.start
        if self.direction >= 0:
            return slice(first, first + (cells if self.direction else 1))
        return slice(first, first - cells if first >= cells else None, -1)


def border_runs(span: Span, border: Rule, output: int, stop: int) -> Iterator[Run]:
    """The runs of outputs `output` to `stop`, which lie in one border that repeats the source."""
    size, (cycle, mirror) = span.size, border
    if not cycle and output < stop:
        yield Run(slice(output, stop), 0 if span.start + output < 0 else size - 1, 0)
    while cycle and output < stop:
        phase = (span.start + output) % cycle
        end = min(output + (size if phase < size else cycle) - phase, stop)
        first, direction = (phase, 1) if phase < size else (mirror - phase, -1)
        yield Run(slice(output, end), first, direction)
        output = end


def inside(span: Span) -> range:
    """The outputs that lie in neither border."""
    _, size, start, length = span
    low = 0 if start >= 0 else length if -start > length else -start
    return range(low, length if size - start > length else low if size < start else size - start)
