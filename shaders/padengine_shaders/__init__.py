"""The GPU kernels in OpenCL C and WGSL, and the planning of their launches, which both share.

`blocks` describes a call as boxes of bytes. `rows`, `cursor` and `sums` each turn a block into a
`Launch` of their kernels, `planner` chooses those of a pad, and `backend` starts them.
"""

from importlib.resources import files

from padengine import ArgumentError
from padengine.backend import MODE_TABLE

__all__ = ["fold_source", "source"]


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
    if language == "wgsl":
        file, constant, vector = "user_fold.wgsl", "const {} = {};", "vec4<i32>"
        head = "fn padengine_row(mode: i32) -> vec4<i32> {"
    elif language == "opencl":
        file, constant, vector = "user_fold.cl", "#define {} {}", "(long4)"
        head = "long4 padengine_row(int mode) {"
    else:
        raise ArgumentError(f"fold_source: 'language' is {language!r}; it must be wgsl or opencl")
    table = {f"PADENGINE_{mode.upper()}": tuple(row) for mode, row in MODE_TABLE.items()}
    constants = [constant.format(name, number) for number, name in enumerate(table)]
    rows = [f"    if (mode == {name}) {{ return {vector}{row}; }}" for name, row in table.items()]
    otherwise = f"    return {vector}{tuple(MODE_TABLE['constant'])};"
    return "\n".join([*constants, head, *rows, otherwise, "}", source(file)])
