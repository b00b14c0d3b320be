"""The struct declarations that go before each kernel's source, in both languages."""

from typing import Any, NamedTuple

from padengine_shaders.records import Divisor, as_parameters, declared, line_reader
from padengine_shaders.regions import RegionAxis, Regions, Side
from padengine_shaders.rows import Map, Rows
from padengine_shaders.stack import Stack, StackAxis, StackSide, StackSpan
from padengine_shaders.sums import Section, SumAxis, Sums


class Records(NamedTuple):
    """A kernel's record types: its `header`, those `listed` after it, and their nested `parts`."""

    header: Any
    listed: tuple[Any, ...] = ()
    parts: tuple[Any, ...] = ()


ROWS = Records(Rows, (), (Map,))
REGIONS = Records(Regions, (RegionAxis,), (Side,))
STACK = Records(Stack, (StackAxis,), (StackSide, StackSpan))
SUMS = Records(Sums, (SumAxis, Section))


def in_opencl(*kernels: Records) -> str:
    """The declarations for a program of these kernels."""
    records = [record for own in kernels for record in (*own.parts, *own.listed, own.header)]
    parameters = "".join(as_parameters(own.header) for own in kernels)
    return declared("cl", "uint", Divisor, *records) + parameters


def in_wgsl(kernel: Records) -> str:
    """The declarations for a shader. The caller adds a `Uniforms` with `header` and `lines`."""
    records = declared("wgsl", "u32", Divisor, *kernel.parts, *kernel.listed, kernel.header)
    return records + "".join(map(line_reader, kernel.listed))
