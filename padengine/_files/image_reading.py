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
            _widen_colour_key(image)
            image.load()
            image.getexif().tobytes()  # Reads the nested directories while the file is open.
    except PadEngineError:
        raise
    except UnidentifiedImageError:
        raise ArgumentError(
            f"{source} is not a .npy file, a Zarr folder or an image that Pillow can read"
        ) from None
    except Exception as error:  # Decoders raise anything from OSError to SyntaxError.
        raise ArgumentError(f"cannot read {source}: {error}") from error
    return image


def _widen_colour_key(image: Any) -> None:
    """Pillow widens a 2- or 4-bit grey PNG to 8 bits, but not the level that is transparent."""
    if image.format == "PNG" and "transparency" in image.info:
        top = {"L;2": 3, "L;4": 15}.get(image.tile[0].args)
        if top and image.info["transparency"] <= top:
            image.info["transparency"] *= 255 // top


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
    return _tiff_loss(image) if image.format == "TIFF" else None


def _tiff_loss(image: Any) -> str | None:
    tags = image.tag_v2
    if _GEOTIFF_TAGS & tags.keys():
        return "is a GeoTIFF, and its georeferencing would no longer match"
    if "openmicroscopy.org/Schemas/OME" in str(tags.get(Tag.ImageDescription)):
        return "is an OME-TIFF, and its sizes and positions would no longer match"
    if (tags.get(Tag.SampleFormat, (1,))[0] == 2) != (image.mode == "I"):
        return "holds signed 8-bit or unsigned 32-bit samples, whose sign Pillow would change"
    if tags.get(Tag.SamplesPerPixel, 1) > len(image.getbands()):
        return "has an extra channel that is not alpha, which Pillow would drop"
    if image.mode[0] in "IF" and tags.get(Tag.PhotometricInterpretation) == 0:
        return "stores white as zero in over 8 bits, and would come out as a negative"
    if image.mode in ("I", "F") and tags.prefix == b"MM" and image.info["compression"] != "raw":
        return "holds compressed big-endian signed or float samples, which Pillow misreads"
    return None


def _is_deep(image: Any) -> bool:
    if image.format == "TIFF":
        return bool(max(image.tag_v2.get(Tag.BitsPerSample, (1,))) > 8)
    if image.format == "PPM":
        layout = image.tile[0].args
        return isinstance(layout, tuple) and isinstance(layout[-1], int) and layout[-1] > 255
    return image.format == "PNG" and ";16" in image.tile[0].args
