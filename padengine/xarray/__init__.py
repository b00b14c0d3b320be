"""Padding of xarray's DataArrays and Datasets, with coordinates that are extended to match."""

from padengine._extras import needs_extra

with needs_extra("xarray"):
    from padengine.xarray._pad import pad

__all__ = ["pad"]
