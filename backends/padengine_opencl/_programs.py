"""The programs that hold the kernels."""

from itertools import product
from typing import Any

from padengine.backend import Lane
from padengine_opencl._runs import RUNS
from padengine_shaders import source
from padengine_shaders.cursor import Grid, GridAxis
from padengine_shaders.launches import LANES, MOST_AXES, WIDTHS
from padengine_shaders.records import as_parameters, in_opencl
from padengine_shaders.rows import Rows
from padengine_shaders.sums import Section, Sums

# The arguments of every program that may be built. `make shaders` gives each to a strict compiler.
BUILDS = list(product(["runs", None, *WIDTHS, *LANES], (True, False)))


def program_for(variant: Any, keeps_subnormals: bool) -> str:
    """The code of the program that runs the launches of one `Launch.variant`."""
    if variant == "runs":
        return RUNS
    if isinstance(variant, Lane):
        head = f"#define {variant.name.upper()}\n#define KEEPS_SUBNORMALS {keeps_subnormals:d}\n"
        head += f"#define MOST_AXES {MOST_AXES}\n" + in_opencl(Sums, Section) + as_parameters(Sums)
        return head + source("common.cl", "floats.cl", "sums.cl")
    head = in_opencl(Rows, Grid, GridAxis) + as_parameters(Rows) + as_parameters(Grid)
    if variant is None:
        return head + source("common.cl", "rows.cl", "cursor.cl", "regions.cl")
    head += "#define UNIT {}u\n#define CELL {}u\n".format(*variant)
    return head + source("common.cl", "cursor.cl", "stack.cl")
