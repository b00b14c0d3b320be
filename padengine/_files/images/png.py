"""PNG: 16-bit colour, which Pillow would cut to 8 bits, and the chunks that it would drop."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, PngImagePlugin

from padengine._extras import needs_extra
from padengine._files.images import photoshop, rules
from padengine._files.images.metadata import Metadata, options_for
from padengine._files.images.picture import Model, Picture
from padengine._files.images.pillow_images import as_image, cannot_keep
from padengine._files.notices import Fate, notify
from padengine._places import Change

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR, _PALETTE, _ALPHA = 2, 1, 4  # The bits of a header's colour type.
# Of the chunks that are not listed, an editor may copy only those that end in lower case.
_STILL_TRUE = b"bKGD cHRM cICP cLLI gAMA iCCP mDCV oFFs pCAL pHYs sBIT sCAL sPLT sRGB tIME".split()
_AFTER_THE_PALETTE = (b"tRNS", b"bKGD")
_PIXELS = (b"IDAT", b"fcTL", b"fdAT")
_WRITTEN_ANEW = (b"IHDR", b"PLTE", b"tRNS", b"eXIf", b"acTL")
_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_XMP = b"XML:com.adobe.xmp"
_RAW = "Raw profile type "  # ImageMagick's texts, which hold other formats' metadata in hex.
_FILTERS = {"8bim": photoshop.updated, "iptc": photoshop.captions}
_SRGB_CODES = (b"\1\x0d\0\1", b"\1\1\0\1", b"\2\2\0\1")  # In cICP, with BT.709's and "unknown".
_SRGB = (0.45455, 0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)  # Gamma, white and primaries.


class Chunk(NamedTuple):
    name: bytes
    data: bytes


class Header(NamedTuple):
    depth: int
    colour_type: int


def chunks_of(file: IO[bytes], *, with_pixels: bool = True) -> list[Chunk]:
    """A file's chunks in order, up to its end or a broken tail."""
    file.seek(len(_SIGNATURE))
    stream, chunks = PngImagePlugin.ChunkStream(file), []
    with suppress(SyntaxError, struct.error):
        while True:
            name, start, length = stream.read()
            if name == b"IEND":
                break
            if with_pixels or name not in _PIXELS:
                chunks.append(Chunk(name, file.read(length)))
            file.seek(start + length + 4)
    return chunks


def _header(chunks: list[Chunk]) -> Header:
    return Header(*chunks[0].data[8:10])


def is_deep(chunks: list[Chunk]) -> bool:
    """Whether the file has more than one channel of 16 bits."""
    header = _header(chunks)
    return header.depth == 16 and header.colour_type != 0


def _colour_key(chunks: list[Chunk]) -> tuple[int, ...] | None:
    """The transparent colour, in the levels of the loaded picture."""
    header, key = _header(chunks), dict(chunks).get(b"tRNS", b"")
    if len(key) != {0: 2, _COLOUR: 6}.get(header.colour_type):
        return None
    top = 2**header.depth - 1
    return tuple(int(n & top) * (255 if top == 1 else 1) for n in np.frombuffer(key, ">u2"))


def as_stored(picture: Picture, chunks: list[Chunk]) -> Picture:
    """A picture that Pillow read, with its colour key, and without the scaling of 2 or 4 bits."""
    if (depth := _header(chunks).depth) in (2, 4):
        picture = replace(picture, pixels=picture.pixels // (255 // (2**depth - 1)), bits=depth)
    return replace(picture, key=_colour_key(chunks))


def _raw_profiles(image: Any) -> dict[str, bytes]:
    """The data of each raw profile, by its name in lower case. Three lines come before the hex."""
    profiles = {}
    for key in (key for key in image.info if str(key).startswith(_RAW)):
        with suppress(ValueError, IndexError):
            profiles[key.removeprefix(_RAW).lower()] = bytes.fromhex(
                image.info[key].split("\n", 3)[3]
            )
    return profiles


def add_metadata(metadata: Metadata, image: Any, source: Path) -> None:
    """Add what Pillow does not find in the PNG file that it has loaded as `image`."""
    with source.open("rb") as file:
        chunks = chunks_of(file, with_pixels=False)
    named, raw = dict(chunks), _raw_profiles(image)
    metadata.settings = {"chunks": chunks, "profiles": raw}
    # Pillow sets `info["xmp"]` only for the standard kind of text chunk, so try the others.
    text = image.info.get(_XMP.decode(), "").encode("latin-1", "replace")
    metadata.xmp = metadata.xmp or text or raw.get("xmp")
    metadata.icc_profile = metadata.icc_profile or raw.get("icc") or raw.get("icm")
    if not metadata.exif and raw.get("app1", b"").startswith(b"Exif"):
        metadata.exif.load(raw["app1"])
    notices = (photoshop.copyright_in(raw.get(name, b"")) for name in _FILTERS)
    metadata.copyright = image.info.get("Copyright", "").encode() or max(notices)
    metadata.settings["texts"] = image.text
    if any(name in _TEXT and not data.startswith((_XMP, _RAW.encode())) for name, data in chunks):
        metadata.own_details.append("the texts")
    if b"pCAL" in named:
        metadata.own_meanings.append("scale of values (pCAL)")
    if not metadata.icc_profile and named.get(b"cICP", _SRGB_CODES[0]) not in _SRGB_CODES:
        metadata.own_meanings.append("colour space (cICP)")
    elif not metadata.icc_profile and named.keys().isdisjoint({b"cICP", b"sRGB"}):
        metadata.icc_profile = _profile_for(image.info, bool(_header(chunks).colour_type & _COLOUR))


def _profile_for(info: dict[str, Any], has_colour: bool) -> bytes | None:
    """A profile that says in other formats what gAMA and cHRM say, unless that is nearly sRGB."""
    stated = [info.get("gamma") or _SRGB[0], *info.get("chromaticity", _SRGB[1:])]
    if np.allclose(stated, _SRGB, atol=0.01):
        return None
    with needs_extra("images"):
        import imagecodecs

    kind, options = "rgb" if has_colour else "gray", {"primaries": stated[3:]} if has_colour else {}
    return bytes(
        imagecodecs.cms_profile(kind, gamma=1 / stated[0], whitepoint=stated[1:3], **options)
    )


def read_deep(source: Path, chunks: list[Chunk]) -> Picture:
    """The pixels of a file that `is_deep`."""
    with needs_extra("images"):
        import imagecodecs

    kind = _header(chunks).colour_type
    model, has_alpha = Model.RGB if kind & _COLOUR else Model.GREY, bool(kind & _ALPHA)
    # The decoder turns a colour key into one more channel.
    pixels = imagecodecs.png_decode(source.read_bytes())[..., : model.channels + has_alpha]
    return Picture(pixels, model, 16, has_alpha, key=_colour_key(chunks))


def write(
    target: IO[bytes], picture: Picture, metadata: Metadata, encoded: list[Chunk] | None = None
) -> None:
    """Save `picture`, or an `encoded` animation that starts with it, with updated metadata."""
    encoded = encoded or _encoded(picture)
    chunks = _shared_chunks(picture, metadata)
    if metadata.format == "PNG":
        chunks = list(_source_chunks(metadata, chunks, picture, encoded))
    places = {b"IHDR": 0, b"PLTE": 2, **dict.fromkeys(_AFTER_THE_PALETTE, 3)}
    places |= dict.fromkeys(_PIXELS, 4)
    target.write(_SIGNATURE)
    for chunk in sorted(encoded + chunks, key=lambda chunk: places.get(chunk.name, 1)):
        PngImagePlugin.putchunk(target, chunk.name, chunk.data)
    PngImagePlugin.putchunk(target, b"IEND")


def _encoded(picture: Picture) -> list[Chunk]:
    """The chunks that hold the pixels."""
    if picture.model is Model.CMYK:
        raise cannot_keep("PNG", "CMYK inks")
    if picture.bits in (2, 4) and picture.channels == 1 and picture.palette is None:
        return _packed_grey(picture)
    if picture.pixels.dtype == np.uint8 or picture.palette is not None or not picture.is_plain:
        with io.BytesIO() as file:
            as_image(picture, "PNG").save(file, "PNG")
            return chunks_of(file)
    with needs_extra("images"):
        import imagecodecs

    pixels = picture.pixels
    is_in_range = pixels.dtype.kind in "iu" and pixels.min() >= 0 and pixels.max() < 2**16
    if not is_in_range or picture.is_premultiplied or (picture.has_alpha and picture.top != 65535):
        raise cannot_keep("PNG", "bit depth")
    chunks = chunks_of(io.BytesIO(imagecodecs.png_encode(np.ascontiguousarray(pixels, np.uint16))))
    if picture.key:
        chunks.append(Chunk(b"tRNS", np.array(picture.key, ">u2").tobytes()))
    return chunks


def _packed_grey(picture: Picture) -> list[Chunk]:
    """Grey of 2 or 4 bits. Pillow packs only a palette's indices, which are stored the same way."""
    with io.BytesIO() as file:
        Image.fromarray(picture.pixels[..., 0]).convert("P").save(file, "PNG", bits=picture.bits)
        (_, header), *rest = chunks_of(file)
    key = [Chunk(b"tRNS", np.array(picture.key, ">u2").tobytes())] if picture.key else []
    pixels = [chunk for chunk in rest if chunk.name in _PIXELS]
    return [Chunk(b"IHDR", header[:9] + b"\0" + header[10:]), *key, *pixels]


def _shared_chunks(picture: Picture, metadata: Metadata) -> list[Chunk]:
    """Chunks for the metadata that formats share, got by having Pillow save a 1x1 image."""
    if metadata.format == "PNG":
        metadata = replace(metadata, icc_profile=None, dpi=None)
    options = options_for(picture, metadata, "PNG")
    text, file = PngImagePlugin.PngInfo(), io.BytesIO()
    if "xmp" in options:
        text.add_itxt(_XMP, options["xmp"])
    Image.new("L", (1, 1)).save(file, "PNG", pnginfo=text, **options)
    return [chunk for chunk in chunks_of(file) if chunk.name[:1].islower()]


def _source_chunks(
    metadata: Metadata, updated: list[Chunk], picture: Picture, encoded: list[Chunk]
) -> Iterator[Chunk]:
    """The `updated` chunks (EXIF and XMP), then those of the source that apply to the result."""
    source = metadata.settings["chunks"]
    old, new = _header(source), _header(encoded)
    change = picture.change
    yield from updated
    for name, data in source:
        if name == b"PLTE" and not old.colour_type & _PALETTE:
            yield Chunk(name, data)  # A suggestion, for screens with few colours.
        elif name in _TEXT:
            yield from _text(Chunk(name, data), metadata, change)
        elif not _is_kept(name, change):
            continue
        elif name == b"sBIT":
            gains_alpha = new.colour_type & ~old.colour_type & _ALPHA
            yield Chunk(name, data + bytes([new.depth] if gains_alpha else []))
        elif name == b"bKGD":
            yield Chunk(name, _background(data, dict(source).get(b"PLTE", b""), old, new))
        elif name == b"pHYs" and picture.is_transposed:
            yield Chunk(name, data[4:8] + data[:4] + data[8:])
        elif name == b"sCAL" and picture.is_transposed:
            yield Chunk(name, data[:1] + b"\0".join(data[1:].split(b"\0")[::-1]))
        elif name == b"oFFs" and change.has_moved:
            if data[8:] == b"\0" and not change.is_turned:  # Its unit is the pixel.
                left, top = struct.unpack(">iix", data)
                yield Chunk(name, struct.pack(">iix", left - change.left, top - change.top))
            else:
                notify(Fate.DROPPED, "the position on the page")
        else:
            yield Chunk(name, data)


def _text(chunk: Chunk, metadata: Metadata, change: Change) -> Iterator[Chunk]:
    """A text chunk as the result holds it, if it does."""
    key = chunk.data.partition(b"\0")[0].decode("latin-1")
    name, label = key.removeprefix(_RAW).lower(), f"the text {key!r}"
    data = metadata.settings["profiles"].get(name, b"") if key.startswith(_RAW) else None
    if data is None:
        text = metadata.settings["texts"].get(key)
        if key.encode() != _XMP and not rules.shows_too_much(label, text, change):
            yield chunk
    elif name in _FILTERS:
        kept = _FILTERS["8bim" if data.startswith(b"8BIM") else name](data, change)
        text = f"{key}\0\n{name}\n{len(kept):8}\n{kept.hex()}\n"
        yield chunk if kept == data else Chunk(b"tEXt", text.encode("latin-1"))
    elif name in ("exif", "xmp") or data.startswith(b"Exif"):
        return  # These are written anew.
    elif name in ("icc", "icm") or rules.is_copied(label, change):
        yield chunk


def _is_kept(name: bytes, change: Change) -> bool:
    """Whether to copy a chunk. An unknown one gets a notice, whether copied or dropped."""
    if name in _WRITTEN_ANEW or name in _STILL_TRUE:
        return name in _STILL_TRUE
    label, is_safe_to_copy = f"the {name.decode()} chunk", name[3:].islower()
    if not is_safe_to_copy:
        notify(Fate.DROPPED, label)
    return is_safe_to_copy and rules.is_copied(label, change)


def _background(data: bytes, palette: bytes, old: Header, new: Header) -> bytes:
    if old.colour_type & ~new.colour_type & _PALETTE:
        return np.array([*palette[3 * data[0] :][:3]], ">u2").tobytes()
    if old.colour_type & _COLOUR:
        return data
    level: int = int.from_bytes(data) * (2**new.depth - 1) // (2**old.depth - 1)
    return min(level, 65535).to_bytes(2)
