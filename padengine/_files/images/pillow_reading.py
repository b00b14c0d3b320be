"""Reading through Pillow, and refusing an image that would be loaded only in part."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError
from PIL.ExifTags import Base

from padengine import ArgumentError
from padengine._files.images import avif, exif, jpeg, png, pnm
from padengine._files.images.metadata import Metadata
from padengine._files.images.picture import OPAQUE, Model, Picture, upright
from padengine._files.job import FORMATS

ANIMATED = ("GIF", "PNG", "WEBP")
_MODELS = {
    **dict.fromkeys(("1", "L", "LA", "I;16", "I;16B", "I", "F"), Model.GREY),
    **dict.fromkeys(("RGB", "RGBA"), Model.RGB),
    "CMYK": Model.CMYK,
    "P": Model.PALETTE,
}
_MP_ENTRIES = 0xB002


class Animation(NamedTuple):
    """Whole frames, as they are shown."""

    frames: list[Picture]
    durations: list[float]  # In milliseconds.
    plays: int  # 0 is for ever.
    poster: Picture | None  # What a PNG shows in a viewer that does not animate.


class Loaded(NamedTuple):
    picture: Picture
    metadata: Metadata
    orientation: int = 1  # EXIF's number for the turn that the pixels have been given.
    animation: Animation | None = None


def read(source: Path, *, is_turned: bool = True) -> Loaded:
    """The image, and if `is_turned`, the way up that a viewer shows it."""
    with source.open("rb") as file:
        try:
            image = Image.open(file)
        except UnidentifiedImageError:
            raise ArgumentError(
                f"{source} is not a .npy file, a Zarr folder or an image that Pillow can read"
            ) from None
        if loss := _loss(image, source):
            raise ArgumentError(f"{source} {loss}")
        if image.format == "PPM" and (maximum := pnm.maximum_of(image)):
            return Loaded(pnm.read(source, image, maximum), Metadata("PPM"))
        image.load()
        metadata = _metadata(image, source)
        stated: Any = image.getexif().get(Base.Orientation)
        orientation = int(stated) if is_turned and stated in range(2, 9) else 1
        if image.format == "JPEG" and orientation > 1:  # Faster than a gather across the rows.
            picture = _picture(ImageOps.exif_transpose(image), source, metadata)
        else:
            picture = upright(_picture(image, source, metadata), orientation)
        is_animated = image.format in ANIMATED and getattr(image, "is_animated", False)
        animation = _animation(image, orientation) if is_animated else None
    return Loaded(picture, metadata, orientation, animation)


def _animation(image: Any, orientation: int) -> Animation:
    has_poster, loop = image.info.get("default_image", False), image.info.get("loop")
    # GIF counts the repeats, and plays once if it states none.
    plays = 1 if loop is None else loop + (image.format == "GIF" and loop > 0)
    model = Model.GREY if image.format == "PNG" and image.mode[0] in "1L" else Model.RGB
    arrays, durations = [], []
    for frame in ImageSequence.Iterator(image):
        arrays.append(np.asarray(frame.convert("LA" if model is Model.GREY else "RGBA")))
        durations.append(frame.info.get("duration", 0))
    has_alpha = any(array[..., -1].min() < 255 for array in arrays)
    stored = (Picture(a[..., : model.channels + has_alpha], model, 8, has_alpha) for a in arrays)
    frames = [upright(picture, orientation) for picture in stored]
    poster = frames.pop(0) if has_poster else None
    return Animation(frames, durations[has_poster:], plays, poster)


def _loss(image: Any, source: Path) -> str | None:
    """What padding this image would lose, if anything."""
    if image.format == "MPO":
        # Cameras add previews and gain maps in this way; only a second view is a second picture.
        kinds = [entry["Attribute"]["MPType"] for entry in image.mpinfo[_MP_ENTRIES]]
        if any("Multi-Frame" in kind for kind in kinds):
            return "is a stereo or multi-view photo, and only one view could be kept"
    elif image.format not in FORMATS:
        return f"is in {image.format} format; supported are {', '.join(FORMATS)}"
    elif getattr(image, "is_animated", False):
        if image.format not in ANIMATED:
            return f"is an animation in {image.format} format; supported are {', '.join(ANIMATED)}"
        if image.format == "PNG" and ";16" in str(image.tile[0].args):
            return "is an animation with 16-bit samples, which would be cut to 8"
    if image.format == "AVIF" and (loss := avif.loss(image, source.read_bytes())):
        return loss
    if image.mode not in _MODELS:
        return f"has colour mode {image.mode}; supported are {', '.join(_MODELS)}"
    return None


def _picture(image: Image.Image, source: Path, metadata: Metadata) -> Picture:
    mode = image.mode
    # Pillow widens 16-bit PGM to 32 bits.
    stored = {"1": "L", "I": "I;16"}.get(mode)
    pixels = np.atleast_3d(np.asarray(image.convert(stored) if stored else image))
    bits = 1 if mode == "1" else 8 * pixels.itemsize
    picture = Picture(pixels, _MODELS[mode], bits, has_alpha=mode in ("LA", "RGBA"))
    if mode == "P":
        return replace(picture, palette=_palette(image, int(pixels.max())))
    if metadata.format == "PNG":
        return png.as_stored(picture, source, metadata.settings["chunks"])
    key = image.info.get("transparency")  # A grey GIF.
    return picture if key is None else replace(picture, key=(key,))


def _palette(image: Image.Image, last_used: int) -> Any:
    """Every entry, with the transparency that files keep apart from the palette."""
    count = max(len(image.getpalette() or ()) // 3, last_used + 1)
    strip = image.crop((0, 0, count, 1))
    strip.frombytes(bytes(range(count)))
    return np.asarray(strip.convert("RGBA"), np.uint16)[0] * np.uint16(OPAQUE // 255)


def _metadata(image: Any, source: Path) -> Metadata:
    shared = {name: image.info.get(name) for name in ("icc_profile", "dpi", "xmp", "comment")}
    metadata = Metadata(image.format, exif.parsed(image.info.get("exif") or b""), **shared)
    if image.format in ("JPEG", "MPO"):
        jpeg.add_metadata(metadata, image)
    elif image.format == "GIF":
        data = source.read_bytes()
        metadata.icc_profile = _gif_blocks(data.partition(b"!\xff\x0bICCRGBG1012")[2])
        metadata.xmp = data.partition(b"!\xff\x0bXMP DataXMP")[2].partition(b"\1\xff\xfe")[0]
    elif image.format == "PNG":
        png.add_metadata(metadata, image, source)
    return metadata


def _gif_blocks(data: bytes) -> bytes:
    """The bytes of the blocks at the start of `data`. Each follows its length; 0 ends them."""
    file = io.BytesIO(data)
    return b"".join(iter(lambda: file.read(int.from_bytes(file.read(1))), b""))
