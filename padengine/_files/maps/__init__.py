"""Maps: images with a place, nodata, a mask or a sidecar of GDAL's.

GDAL reads all that, moves it, and writes it. It then reads the result back, and if anything is
missing there the job is refused.
"""

from padengine._extras import needs_extra

with needs_extra("images"):
    from padengine._files.maps.padding import pad_file

__all__ = ["pad_file"]
