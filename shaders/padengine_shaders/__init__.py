"""The OpenCL C and WGSL sources."""

from importlib.resources import files

__all__ = ["source"]


def source(*names: str) -> str:
    """The named files, joined in order: neither language can import from a package.

    >>> "fn fold" in source("fold.wgsl")
    True
    """
    return "\n".join(files(__name__).joinpath(name).read_text("utf-8") for name in names)
