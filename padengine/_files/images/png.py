"""PNG: 16-bit colour, which Pillow would cut to 8 bits, and the chunks that it would drop."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import imagecodecs
import numpy as np
from PIL import Image, PngImagePlugin

from padengine._files.images import rules
from padengine._files.images.metadata import Metadata, options_for
from padengine._files.images.picture import Model, Picture, cannot_keep
from padengine._files.images.tags import PREFIX, parsed_exif
from padengine._files.job import Fate, FileJob, notify
from padengine._places import Change

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR, _PALETTE, _ALPHA = 2, 1, 4  # The bits of a header's colour type.
# Of the chunks that are not listed, an editor may copy only those that end in lower case.
_STILL_TRUE = b"bKGD cHRM cICP cLLI gAMA iCCP mDCV oFFs pCAL pHYs sBIT sCAL sPLT sRGB tIME".split()
_PIXELS = (b"IDAT", b"fcTL", b"fdAT")
_ORDER = {b"IHDR": 0, b"PLTE": 2, b"tRNS": 3, b"bKGD": 3, **dict.fromkeys(_PIXELS, 4)}  # Others: 1.
_WRITTEN_ANEW = (b"IHDR", b"PLTE", b"tRNS", b"eXIf", b"acTL")
_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_XMP = b"XML:com.adobe.xmp"
_RAW = "Raw profile type "  # ImageMagick's texts, which hold other formats' metadata in hex.
_FILTERS = {"8bim": rules.updated_resources, "iptc": rules.captions}
_SRGB_CODES = (b"\1\x0d\0\1", b"\1\1\0\1", b"\2\2\0\1")  # In cICP, with BT.709's and "unknown".
_SRGB = (0.45455, 0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)  # Gamma, white and primaries.
Chunk = tuple[bytes, bytes]  # Its name and its data.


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
                chunks.append((name, file.read(length)))
            file.seek(start + length + 4)
    return chunks


def _header(chunks: list[Chunk]) -> Header:
    return Header(*chunks[0][1][8:10])


def as_stored(picture: Picture, source: Path, chunks: list[Chunk]) -> Picture:
    """A picture that Pillow read, with the file's own depth and its transparent colour."""
    (depth, kind), key = _header(chunks), dict(chunks).get(b"tRNS", b"")
    if depth == 16 and kind:
        model, has_alpha = Model.RGB if kind & _COLOUR else Model.GREY, bool(kind & _ALPHA)
        # The decoder turns a colour key into one more channel.
        pixels = imagecodecs.png_decode(source.read_bytes())[..., : model.channels + has_alpha]
        picture = Picture(pixels, model, depth, has_alpha)
    elif depth in (2, 4):
        picture = replace(picture, pixels=picture.pixels // (255 // (2**depth - 1)), bits=depth)
    if len(key) != {0: 2, _COLOUR: 6}.get(kind):
        return replace(picture, key=None)
    levels = np.frombuffer(key, ">u2") & (2**depth - 1)
    return replace(picture, key=tuple((levels * (255 if depth == 1 else 1)).tolist()))


def _raw_profiles(texts: dict[str, str]) -> Iterator[tuple[str, bytes]]:
    """The name in lower case and the data of each raw profile. Three lines come before the hex."""
    for key in (key for key in texts if key.startswith(_RAW)):
        with suppress(ValueError, IndexError):
            yield key.removeprefix(_RAW).lower(), bytes.fromhex(texts[key].split("\n", 3)[3])


def add_metadata(metadata: Metadata, image: Any, source: Path) -> None:
    """Add what Pillow does not find in the PNG file that it has loaded as `image`."""
    with source.open("rb") as file:
        chunks = chunks_of(file, with_pixels=False)
    named, raw = dict(chunks), dict(_raw_profiles(image.text))
    metadata.settings = {"chunks": chunks, "profiles": raw, "texts": image.text}
    # Pillow sets `info["xmp"]` only for the standard kind of text chunk, so try the others.
    text = image.info.get(_XMP.decode(), "").encode("latin-1", "replace")
    metadata.xmp = metadata.xmp or text or raw.get("xmp")
    metadata.icc_profile = metadata.icc_profile or raw.get("icc") or raw.get("icm")
    if not metadata.exif.tags:
        blocks = (data for name, data in raw.items() if _is_exif(name, data))
        metadata.exif = parsed_exif(next(blocks, b""))
    notices = (rules.copyright_in(raw.get(name, b"")) for name in _FILTERS)
    metadata.copyright = image.info.get("Copyright", "").encode() or max(notices)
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
    kind, options = ("rgb", {"primaries": stated[3:]}) if has_colour else ("gray", {})
    profile = imagecodecs.cms_profile(kind, gamma=1 / stated[0], whitepoint=stated[1:3], **options)
    return bytes(profile)


def _is_exif(name: str, profile: bytes) -> bool:
    return name == "exif" or profile.startswith(PREFIX)


def write(job: FileJob, target: IO[bytes], picture: Picture, metadata: Metadata) -> None:
    """Save a still picture."""
    write_chunks(target, _encoded(picture), metadata)


def write_chunks(target: IO[bytes], encoded: list[Chunk], metadata: Metadata) -> None:
    """Save the chunks of an `encoded` picture or animation, with those of the metadata."""
    chunks = _shared_chunks(metadata)
    if metadata.format == "PNG":
        chunks += _source_chunks(metadata, _header(encoded), metadata.change)
    target.write(_SIGNATURE)
    for name, data in sorted(encoded + chunks, key=lambda chunk: _ORDER.get(chunk[0], 1)):
        PngImagePlugin.putchunk(target, name, data)
    PngImagePlugin.putchunk(target, b"IEND")


def _encoded(picture: Picture) -> list[Chunk]:
    """The chunks that hold the pixels."""
    pixels, file = picture.pixels, io.BytesIO()
    if picture.model is Model.CMYK:
        raise cannot_keep("PNG", "CMYK inks")
    key = [(b"tRNS", np.array(picture.key, ">u2").tobytes())] if picture.key else []
    if picture.bits in (2, 4) and picture.channels == 1 and picture.palette is None:
        # Pillow packs only a palette's indices, which are stored as grey is.
        Image.fromarray(pixels[..., 0]).convert("P").save(file, "PNG", bits=picture.bits)
        (_, header), *rest = (chunk for chunk in chunks_of(file) if chunk[0] != b"PLTE")
        return [(b"IHDR", header[:9] + b"\0" + header[10:]), *key, *rest]
    if pixels.dtype == np.uint8 or picture.palette is not None or not picture.is_plain:
        picture.as_image("PNG").save(file, "PNG")
        return chunks_of(file)
    is_in_range = pixels.dtype.kind in "iu" and pixels.min() >= 0 and pixels.max() < 2**16
    if not is_in_range or picture.is_premultiplied or (picture.has_alpha and picture.top != 65535):
        raise cannot_keep("PNG", "bit depth")
    file.write(imagecodecs.png_encode(np.ascontiguousarray(pixels, np.uint16)))
    return chunks_of(file) + key


def _shared_chunks(metadata: Metadata) -> list[Chunk]:
    """Chunks for the metadata that formats share, got by having Pillow save a 1x1 image."""
    if metadata.format == "PNG":
        metadata = replace(metadata, icc_profile=None, dpi=None)
    options = options_for(metadata, "PNG")
    text, file = PngImagePlugin.PngInfo(), io.BytesIO()
    if "xmp" in options:
        text.add_itxt(_XMP, options["xmp"])
    Image.new("L", (1, 1)).save(file, "PNG", pnginfo=text, **options)
    return [chunk for chunk in chunks_of(file) if chunk[0][:1].islower()]


def _source_chunks(metadata: Metadata, new: Header, change: Change) -> Iterator[Chunk]:
    """The chunks of the source that apply to a result with the header `new`."""
    old = _header(source := metadata.settings["chunks"])
    for name, data in source:
        if name == b"PLTE" and not old.colour_type & _PALETTE:
            yield name, data  # A suggestion, for screens with few colours.
        elif name in _TEXT:
            yield from _text((name, data), metadata, change)
        elif name in _WRITTEN_ANEW:
            continue
        elif name not in _STILL_TRUE:
            if not name[3:].islower():
                notify(Fate.DROPPED, f"the {name.decode()} chunk")
            elif rules.is_copied(f"the {name.decode()} chunk", change):
                yield name, data
        elif name == b"sBIT":
            gains_alpha = new.colour_type & ~old.colour_type & _ALPHA
            yield name, data + bytes([new.depth] if gains_alpha else [])
        elif name == b"bKGD":
            yield name, _background(data, dict(source).get(b"PLTE", b""), old, new)
        elif name == b"pHYs" and change.is_transposed:
            yield name, data[4:8] + data[:4] + data[8:]
        elif name == b"sCAL" and change.is_transposed:
            yield name, data[:1] + b"\0".join(data[1:].split(b"\0")[::-1])
        elif name == b"oFFs" and change.has_moved:
            if data[8:] == b"\0" and not change.is_turned:  # Its unit is the pixel.
                left, top = struct.unpack(">iix", data)
                yield name, struct.pack(">iix", left - change.left, top - change.top)
            else:
                notify(Fate.DROPPED, "the position on the page")
        else:
            yield name, data


def _text(chunk: Chunk, metadata: Metadata, change: Change) -> Iterator[Chunk]:
    """A text chunk as the result holds it, if it does."""
    key = chunk[1].partition(b"\0")[0].decode("latin-1")
    name, label = key.removeprefix(_RAW).lower(), f"the text {key!r}"
    data = metadata.settings["profiles"].get(name, b"") if key.startswith(_RAW) else None
    if data is None:
        text = metadata.settings["texts"].get(key)
        if key.encode() != _XMP and not rules.shows_too_much(label, text, change):
            yield chunk
    elif name in _FILTERS:
        kept = _FILTERS["8bim" if data.startswith(b"8BIM") else name](data, change)
        text = f"{key}\0\n{name}\n{len(kept):8}\n{kept.hex()}\n"
        yield chunk if kept == data else (b"tEXt", text.encode("latin-1"))
    elif name == "xmp" or _is_exif(name, data):
        return  # These are written anew.
    elif name in ("icc", "icm") or rules.is_copied(label, change):
        yield chunk


def _background(data: bytes, palette: bytes, old: Header, new: Header) -> bytes:
    if old.colour_type & ~new.colour_type & _PALETTE:
        return np.array([*palette[3 * data[0] :][:3]], ">u2").tobytes()
    if old.colour_type & _COLOUR:
        return data
    level: int = int.from_bytes(data) * (2**new.depth - 1) // (2**old.depth - 1)
    return min(level, 65535).to_bytes(2)
