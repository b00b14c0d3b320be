"""Dask arrays in, Dask arrays out: lazy padding of arrays larger than memory or one machine."""

from padengine._extras import needs_extra

with needs_extra("dask"):
    from padengine.dask._pad import pad

__all__ = ["pad"]
