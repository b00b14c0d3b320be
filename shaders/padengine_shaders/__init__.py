"""The GPU kernels in OpenCL C and WGSL, and the planning of their launches, which both share.

`blocks` describes a call as boxes of bytes. `rows`, `regions`, `stack` and `sums` each turn a block
into a `Launch` of the kernel of that name, and `planner` chooses among the first three.
"""

from importlib.resources import files
from typing import NamedTuple

from padengine import ArgumentError
from padengine.backend import MODE_TABLE

__all__ = ["fold_source", "source"]


class _Language(NamedTuple):
    """How a language writes the table of modes."""

    file: str
    constant: str
    head: str  # of the function that gives a mode's row
    vector: str


_LANGUAGES = {
    "wgsl": _Language(
        "user_fold.wgsl",
        "const {name} = {number};",
        "fn padengine_row(mode: i32) -> vec4<i32>",
        "vec4<i32>",
    ),
    "opencl": _Language(
        "user_fold.cl", "#define {name} {number}", "long4 padengine_row(int mode)", "(long4)"
    ),
}


def source(*names: str) -> str:
    """Return the text of this package's named `.cl` or `.wgsl` files, joined in order.

    Neither language can import from a Python package, so a program is built from such text.
    The files and their names are internal, and change between versions.

    >>> "fn divide" in source("common.wgsl")
    True
    """
    return "\n".join(files(__name__).joinpath(name).read_text("utf-8") for name in names)


def fold_source(language: str) -> str:
    """Return source code that lets your own GPU kernel read past an array's ends, with no copy.

    `language` is `"wgsl"` or `"opencl"`. Put the text before your kernel's. It defines
    `padengine_fold(position, size, mode)`, which works as `padengine.backend.fold` does: it gives
    the index that a position reads, or -1 where it takes the fill. The modes are
    `PADENGINE_REFLECT` and so on. Positions and sizes are `i32` in WGSL and `long` in OpenCL.

    >>> "const PADENGINE_WRAP" in fold_source("wgsl")
    True
    """
    if language not in tuple(_LANGUAGES):
        raise ArgumentError(f"fold_source: 'language' is {language!r}; it must be wgsl or opencl")
    file, constant, head, vector = _LANGUAGES[language]
    constants, rows = [], []
    for number, (mode, row) in enumerate(MODE_TABLE.items()):
        name = f"PADENGINE_{mode.upper()}"
        constants.append(constant.format(name=name, number=number))
        rows.append(f"    if (mode == {name}) {{ return {vector}{tuple(row)}; }}")
    otherwise = f"    return {vector}{tuple(MODE_TABLE['constant'])};"
    return "\n".join([*constants, f"{head} {{", *rows, otherwise, "}", source(file)])
