"""DataArrays and Datasets in and out, with coordinates that follow the pad."""

from padengine._extras import needs_extra

with needs_extra("xarray"):
    from padengine.xarray._pad import pad

__all__ = ["pad"]
