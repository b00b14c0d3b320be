"""The image formats: their extensions, and how large an image each can hold."""

from pathlib import Path

from padengine._errors import ArgumentError

_EXTENSIONS = {
    "PNG": ".png .apng",
    "JPEG": ".jpg .jpeg .jpe .jfif",
    "TIFF": ".tif .tiff",
    "WEBP": ".webp",
    "GIF": ".gif",
    "BMP": ".bmp",
    "PPM": ".pbm .pgm .ppm .pnm .pfm",
    "AVIF": ".avif .avifs",
    "JPEG2000": ".jp2 .jpf .jpx",
    "J2K": ".j2k .j2c .jpc",  # JPEG 2000's bare codestream, which has no room for metadata.
}
FORMATS = tuple(_EXTENSIONS)
FORMAT_BY_EXTENSION = {end: kind for kind, ends in _EXTENSIONS.items() for end in ends.split()}
LOSSY = ("JPEG", "WEBP", "AVIF")  # Those that take --quality.
_LONGEST_SIDE = {"JPEG": 65_500, "GIF": 65_535, "WEBP": 16_383, "AVIF": 32_768}
# libavif reads no more than this, and a BMP states its size in bytes in 32 bits.
_MOST_PIXELS = {"AVIF": 2**28, "BMP": 2**30 - 2**16}


def format_of(destination: Path) -> str:
    """The format that the extension names, in either case."""
    if kind := FORMAT_BY_EXTENSION.get(destination.suffix.lower()):
        return kind
    raise ArgumentError(f"{destination} needs the extension of an image: {', '.join(FORMATS)}")


def check_size(kind: str, height: int, width: int) -> None:
    """Refuse a size that format `kind` cannot hold."""
    if not 0 < min(height, width) <= max(height, width) < 2**31:
        raise ArgumentError(f"an image cannot be {height} pixels high and {width} wide")
    if (side := max(height, width)) > (most := _LONGEST_SIDE.get(kind, side)):
        raise ArgumentError(
            f"the result has a side of {side:,} pixels, and {kind} allows {most:,}; try .tif"
        )
    if (count := height * width) > (most := _MOST_PIXELS.get(kind, count)):
        raise ArgumentError(
            f"the result has {count:,} pixels, and {kind} allows {most:,}; try .tif"
        )
