"""The shaders that hold the kernels."""

from itertools import product
from typing import Any, NamedTuple

from padengine.backend import Lane
from padengine_shaders import source
from padengine_shaders.backend import Extent
from padengine_shaders.cursor import Grid, GridAxis
from padengine_shaders.launches import LANES, MOST_AXES, WIDTHS
from padengine_shaders.records import in_wgsl
from padengine_shaders.rows import Rows
from padengine_shaders.sums import Section, Sums

GROUP = 128  # the invocations in a workgroup
_GRID = f"header: Grid, axes: array<GridAxis, {MOST_AXES}>"
_SUMS = f"header: Sums, axes: array<SumAxis, {MOST_AXES}>, sections: array<Section, 3*{MOST_AXES}>"


class Shader(NamedTuple):
    """A kernel's files, the members of its uniforms, and which of its operands it may write."""

    files: tuple[str, ...]
    uniforms: str
    writes: tuple[bool, ...]


SHADERS = {
    "rows": Shader(("rows",), "header: Rows", (False, True)),
    "regions": Shader(("cursor", "regions"), _GRID, (True, True, False)),
    "stack": Shader(("cursor", "stack", "stack_words"), _GRID, (False, True, False)),
    "groups": Shader(("cursor", "stack", "stack_groups"), _GRID, (False, True, False)),
    "sum_groups": Shader(("floats", "sums", "sum_groups"), _SUMS, (False, True)),
    "accumulate": Shader(("floats", "sums", "accumulate"), _SUMS, (False, True)),
    "add": Shader(("floats", "elementwise"), "header: Extent", (False, True, False)),
    "round_sums": Shader(("floats", "elementwise"), "header: Extent", (False, True)),
}
# The arguments of every program that may be built. `make shaders` gives each to a strict compiler.
BUILDS: list[Any] = [("rows", None), ("regions", None), *product(("stack", "groups"), WIDTHS)]
BUILDS += product(("sum_groups", "accumulate", "add", "round_sums"), LANES)


def program_for(kernel: str, variant: Any) -> str:
    """The WGSL module in which `kernel` is an entry point, for one `Launch.variant`."""
    files, uniforms, _ = SHADERS[kernel]
    head = in_wgsl(Rows, Grid, GridAxis, Sums, Section, Extent) + f"const GROUP = {GROUP}u;\n"
    head += f"struct Uniforms {{ width: vec4<u32>, {uniforms} }}\n"
    if isinstance(variant, Lane):
        head += f"const LANE = {variant.name.upper()}; const LANE_BYTES = {variant.itemsize}u;\n"
    elif variant:
        head += "const UNIT = {}u; const CELL = {}u;\n".format(*variant)
    return head + source(*(f"{name}.wgsl" for name in ("common", *files)))
