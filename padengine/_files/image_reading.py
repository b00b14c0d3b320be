"""Opening an image, and refusing one that Pillow would load only in part."""

from pathlib import Path
from typing import Any

from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from padengine._errors import ArgumentError, PadEngineError

# The formats whose depth can be told before loading, so that none is lost unnoticed.
FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "GIF", "BMP", "PPM")
_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I;16", "I;16B", "I", "F")
_GEOTIFF_TAGS = {33922, 34264}  # Tie points and the model transform, both in pixels.
_MP_ENTRIES = 0xB002


def read(source: Path) -> Image.Image:
    """The loaded image, as it is stored."""
    try:
        with source.open("rb") as file:
            image = Image.open(file)
            if loss := _loss(image):
                raise ArgumentError(f"{source} {loss}")
            image.load()
            image.getexif().tobytes()  # Reads the nested directories while the file is open.
    except PadEngineError:
        raise
    except UnidentifiedImageError:
        raise ArgumentError(f"{source} is not a .npy file, a Zarr folder or an image") from None
    except Exception as error:  # Decoders raise anything from OSError to SyntaxError.
        raise ArgumentError(f"cannot read {source}: {error}") from error
    return image


def _loss(image: Any) -> str | None:
    """What padding this image would lose, if anything."""
    if image.format == "MPO":
        # Cameras add previews and gain maps in this way; only a second view is a second picture.
        kinds = [entry["Attribute"]["MPType"] for entry in image.mpinfo[_MP_ENTRIES]]
        if any("Multi-Frame" in kind for kind in kinds):
            return "is a stereo or multi-view photo, and only one view could be kept"
    elif image.format not in FORMATS:
        return f"is in {image.format} format; supported are {', '.join(FORMATS)}"
    elif (frames := getattr(image, "n_frames", 1)) > 1:
        kind = "a multi-page TIFF" if image.format == "TIFF" else "an animation"
        return f"is {kind} of {frames} frames, and only one could be kept"
    if image.mode not in _MODES:
        return f"has colour mode {image.mode}; supported are {', '.join(_MODES)}"
    if image.mode[0] not in "IF" and _is_deep(image):
        return "has 16-bit colour or alpha, which Pillow would cut to 8 bits"
    if image.format == "TIFF":
        if _GEOTIFF_TAGS & image.tag_v2.keys():
            return "is a GeoTIFF, and its georeferencing would no longer match"
        is_signed = image.tag_v2.get(Tag.SampleFormat, (1,))[0] == 2
        if is_signed != (image.mode == "I"):
            return "holds signed 8-bit or unsigned 32-bit samples, whose sign Pillow would change"
    return None


def _is_deep(image: Any) -> bool:
    if image.format == "TIFF":
        return bool(max(image.tag_v2.get(Tag.BitsPerSample, (1,))) > 8)
    if image.format == "PPM":
        layout = image.tile[0].args
        return isinstance(layout, tuple) and isinstance(layout[-1], int) and layout[-1] > 255
    return image.format == "PNG" and ";16" in image.tile[0].args
