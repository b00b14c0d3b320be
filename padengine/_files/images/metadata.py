"""What an image carries beside its pixels, in the forms that several formats share."""

import math
from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from padengine._files.images import jpeg_segments, xmp
from padengine._files.images.exif import block_for
from padengine._files.images.picture import Picture

_EXIF_ROOM = {"JPEG": 65_533, **dict.fromkeys(("PNG", "WEBP", "AVIF"), math.inf)}


@dataclass
class Metadata:
    """`settings` are options for saving in `format`, the source's own."""

    format: str
    exif: Image.Exif
    icc_profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    xmp: bytes | None = None
    comment: bytes | str | None = None
    segments: list[tuple[str, bytes]] = field(default_factory=list)  # A JPEG's, by marker.
    settings: dict[str, Any] = field(default_factory=dict)


def options_for(picture: Picture, metadata: Metadata, kind: str) -> dict[str, Any]:
    """The options with which Pillow saves `metadata` in format `kind`, if that has room."""
    dpi = metadata.dpi
    options = {
        "exif": kind in _EXIF_ROOM and block_for(picture, metadata.exif, _EXIF_ROOM[kind]),
        "icc_profile": metadata.icc_profile,
        "dpi": dpi[::-1] if dpi and picture.is_transposed else dpi,
        "xmp": metadata.xmp and xmp.updated(metadata.xmp, picture.change),
        "comment": metadata.comment,
        "extra": jpeg_segments.carried(metadata.segments, picture.change, kind),
    }
    return {name: value for name, value in options.items() if value}
