"""Reading and saving through Pillow, and refusing an image of which it would lose a part."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError
from PIL.ExifTags import Base

from padengine import ArgumentError
from padengine._files.images import boxes, jpeg, png
from padengine._files.images.metadata import Metadata, options_for
from padengine._files.images.picture import OPAQUE, Model, Picture, cannot_keep
from padengine._files.images.tags import parsed_exif
from padengine._files.job import FORMATS, FileJob

ANIMATED = ("GIF", "PNG", "WEBP")
_MODELS = {
    **dict.fromkeys(("1", "L", "LA", "I;16", "I;16B", "I", "F"), Model.GREY),
    **dict.fromkeys(("RGB", "RGBA"), Model.RGB),
    "CMYK": Model.CMYK,
    "P": Model.PALETTE,
}
_MP_ENTRIES = 0xB002
_EXACT = {"WEBP": {"lossless": True, "exact": True}, "GIF": {"optimize": False}}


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


def read(job: FileJob, *, is_turned: bool) -> Loaded:
    """The image, and if `is_turned`, the way up that a viewer shows it."""
    with (source := job.source).open("rb") as file:
        try:
            image = Image.open(file)
        except UnidentifiedImageError:
            raise ArgumentError(f"{source} is not a .npy file, Zarr or a readable image") from None
        if loss := _loss(image, source):
            raise ArgumentError(f"{source} {loss}")
        if image.format == "PPM" and image.tile[0].codec_name != "raw" and image.mode != "1":
            layout: Any = image.tile[0].args
            if layout[-1] != 255:
                return Loaded(_read_pnm(source, image, layout[-1]), Metadata("PPM"))
        image.load()
        metadata = _metadata(image, source)
        stated: Any = image.getexif().get(Base.Orientation)
        orientation = int(stated) if is_turned and stated in range(2, 9) else 1
        if image.format == "JPEG" and orientation > 1:  # Faster than a gather across the rows.
            picture = _picture(ImageOps.exif_transpose(image), source, metadata)
        else:
            picture = _picture(image, source, metadata).upright(orientation)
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
    frames = [picture.upright(orientation) for picture in stored]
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
    if image.format == "AVIF" and (loss := boxes.avif_loss(image, source.read_bytes())):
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
    metadata = Metadata(image.format, parsed_exif(image.info.get("exif") or b""), **shared)
    if image.format in ("JPEG", "MPO"):
        jpeg.add_metadata(metadata, image, source)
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


def _read_pnm(source: Path, image: Any, maximum: int) -> Picture:
    """A PGM or PPM file whose white is `maximum`, and not 255. Pillow would rescale its levels."""
    shape = (image.height, image.width, len(image.getbands()))
    data, dtype = source.read_bytes()[image.tile[0].offset :], np.min_scalar_type(maximum)
    if image.tile[0].codec_name == "ppm_plain":
        levels = np.array(re.sub(rb"#.*", b"", data).split(), np.uint32)
    else:
        levels = np.frombuffer(data, dtype.newbyteorder(">"), len(data) // dtype.itemsize)
    levels = levels[: np.prod(shape)]
    if levels.size < np.prod(shape) or levels.max() > maximum:
        raise ArgumentError(f"{source} is truncated, or has levels above its maximum of {maximum}")
    pixels, model = levels.astype(dtype).reshape(shape), Model.RGB if shape[2] == 3 else Model.GREY
    if maximum > 1 and not maximum & (maximum + 1):
        return Picture(pixels, model, maximum.bit_length())
    return Picture(pixels, model, 8 * dtype.itemsize, maximum=maximum)


def settings_for(job: FileJob, metadata: Metadata) -> dict[str, Any]:
    """Pillow's options: as exact as the job's format can be, or else at the job's quality."""
    settings = {"quality": job.request.quality} if job.is_lossy else _EXACT.get(job.kind, {})
    return options_for(metadata, job.kind) | settings


def write(job: FileJob, target: IO[bytes], picture: Picture, metadata: Metadata) -> None:
    """Save `picture` as WebP, GIF, BMP or PNM."""
    kind, pixels = job.kind, picture.pixels
    is_simple = picture.model in (Model.GREY, Model.RGB) and not picture.has_transparency
    is_simple = is_simple and picture.is_plain and pixels.dtype.char in "BH"
    if kind == "PPM" and is_simple and picture.top != 255:  # Pillow would change the maximum.
        magic = "P6" if picture.model is Model.RGB else "P5"
        target.write(f"{magic}\n{pixels.shape[1]} {len(pixels)}\n{picture.top}\n".encode())
        target.write(np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).data)
        return
    image = picture.as_image(kind)
    if image.mode == "CMYK":
        raise cannot_keep(kind, "CMYK inks")
    if kind == "GIF" and isinstance(image.info.get("transparency"), bytes | tuple):
        raise cannot_keep(kind, "transparency", ".png")
    options: Any = image.info | settings_for(job, metadata)
    image.save(target, kind, **options)
    if loss := _lost_in_saving(image, target, job.is_lossy):
        raise cannot_keep(kind, loss)


def _lost_in_saving(image: Image.Image, target: IO[bytes], is_lossy: bool) -> str | None:
    """Read `target` back, and name what it lost of `image`, if anything.

    These encoders silently convert or drop what they cannot store.
    """
    saved = Image.open(target)
    saved.load()
    if image.mode[0] in "IF":
        is_same = np.array_equal(np.asarray(image), np.asarray(saved), equal_nan=True)
        return None if is_same else "bit depth"
    if is_lossy:
        return None
    want, got = (np.asarray(each.convert("RGBA")) for each in (image, saved))
    if not np.array_equal(want[..., 3], got[..., 3]):
        return "transparency"
    return "colours" if ((want != got).any(axis=2) & (want[..., 3] > 0)).any() else None
