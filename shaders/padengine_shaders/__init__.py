"""The GPU kernels: their OpenCL C and WGSL, and the one description that feeds both.

`blocks` describes a call as boxes of bytes. `rows`, `regions`, `stack` and `sums` each turn a block
into a `Launch` of the kernel of that name, and `planner` chooses among the first three.
"""

from importlib.resources import files

__all__ = ["source"]


def source(*names: str) -> str:
    """The named files, joined in order: neither language can import from a package.

    >>> "fn divide" in source("common.wgsl")
    True
    """
    return "\n".join(files(__name__).joinpath(name).read_text("utf-8") for name in names)
