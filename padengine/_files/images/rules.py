"""The metadata that a pad makes false, and the editing of XMP, Photoshop's resources and IPTC.

Metadata that gives the pixels' position or size is updated. Any that cannot be updated is dropped,
and the user is told. Bytes that we do not understand are copied by a pad, and dropped by a crop.
"""

import re
import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from fractions import Fraction
from operator import attrgetter
from typing import Any, NamedTuple

from PIL.ExifTags import Base

from padengine._files.images.tags import as_fraction
from padengine._files.job import Fate, notify
from padengine._places import MALFORMED, Change, Fields

_MOVED, _REFRAMED = attrgetter("has_moved"), attrgetter("is_reframed")
_X_POSITION, _Y_POSITION = 286, 287
# The tags of a map. GDAL writes them anew.
PLACE_TAGS = {33920, 33922, 34264}
GDAL_TAGS = {*PLACE_TAGS, 33550, 34735, 34736, 34737, 42112, 42113, 50844}
# A streak camera's axes, as "#offset,length". "Other" is its word for an axis with no table.
_SCALING_TABLE = re.compile(r'File="[#*+][\d,]+"')
_IMAGE_START = re.compile("\xff\xd8\xff|\x89PNG")
# Base64 or hex, in lines or not.
_ENCODED = re.compile(r"(?a)(?:[\w+/]{60,}+(?:\s|&#\w+;)++){4,}[\w+/=]*|[\w+/]{256,}=*")
# The rules use XMP's customary prefixes, but a packet may choose others.
_PREFIXES = {
    "http://ns.adobe.com/exif/1.0/": "exif",
    "http://ns.adobe.com/tiff/1.0/": "tiff",
    "http://ns.adobe.com/xap/1.0/": "xmp",
    "http://ns.adobe.com/hdr-gain-map/1.0/": "hdrgm",
    "http://ns.google.com/photos/1.0/panorama/": "GPano",
    "http://ns.google.com/photos/1.0/container/": "Container",
    "http://ns.google.com/photos/1.0/camera/": "GCamera",
    "http://www.dji.com/drone-dji/1.0/": "drone-dji",
}
# minidom would write `&#xA;` in an attribute as a line break, which is read as a space.
_REFERENCE, _STAND_IN = b"&#", "\U0010fffd".encode()
_IPTC = 1028  # The resource of Photoshop's that holds IPTC's records.
# Photoshop's resolution, channel names and colours, caption, copyright flag, URL and IPTC digest.
_STILL_TRUE = {1005, 1006, 1007, 1008, 1034, 1035, 1045, 1053, 1061, 1077}
_COPIES = {1039, 1058, 1059, 1060}  # Of the profile, EXIF and XMP, which are written on their own.
_COPYRIGHT, _FIRST_BINARY_RECORD = (2, 116), (2, 200)
_RECORD = re.compile(rb"\x1c(.)(.)([\0-\x7f].)", re.S)


def _always(change: Change) -> bool:
    return True


def is_copied(what: str, change: Change) -> bool:
    """Whether to copy bytes that we do not understand. The user is told either way."""
    notify(Fate.CUT if change.is_cropped else Fate.COPIED, what)
    return not change.is_cropped


def shows_too_much(what: str, value: Any, change: Change) -> bool:
    """Whether a crop must drop the text `value`, as it seems to hold an encoded picture."""
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    if change.is_cropped and isinstance(text, str):
        return any(p.search(text) for p in (_IMAGE_START, _ENCODED)) and not is_copied(what, change)
    return False


def without_pictures(text: str, change: Change) -> str:
    """A description, without anything in it that a crop must drop."""
    if shows_too_much("the encoded data in the description", text, change):
        return _ENCODED.sub("", _IMAGE_START.split(text)[0])
    return text


def description(text: str, change: Change) -> str:
    """A description in no known format, without the parts that point into the source file.

    The user gets a notice if it looks like a device's `key=value` settings, and not a caption.
    """
    if text.count("=") > 1:
        notify(Fate.COPIED, "the settings in the description")
    text, count = _SCALING_TABLE.subn('File="Other"', text)
    if count:
        notify(Fate.DROPPED, "the scaling tables that the description points to")
    return without_pictures(text, change)


class TagRule(NamedTuple):
    """When some metadata becomes false, and how to update it. With no `update`, it is dropped.

    `keys` are TIFF and EXIF tags by number, and other metadata by name or by `prefix*`. `update`
    takes the key, the fields that were stated with it, and the change. It returns the new value, or
    None if there is no true one.
    """

    what: str  # Its name in a notice. If this is empty, the notice names the key.
    keys: Collection[int | str]
    is_false: Callable[[Change], bool]
    update: Callable[[Any, Fields, Change], Any] | None = None


def _size(key: int | str, fields: Fields, change: Change) -> int:
    return change.width if key in _WIDTHS else change.height


def _centre(key: str, fields: Fields, change: Change) -> float:
    return float(fields[key]) + (change.left if key.endswith("X") else change.top)


def _on_page(key: int, fields: Fields, change: Change) -> Fraction | None:
    """Where the new corner lies on the page, if TIFF's unsigned number can say so."""
    added = change.left if key == _X_POSITION else change.top
    density = fields[Base.XResolution if key == _X_POSITION else Base.YResolution]
    new = as_fraction(fields[key]) - added / as_fraction(density)
    return new.limit_denominator((2**32 - 1) // (int(new) + 1)) if 0 <= new < 2**32 else None


def _panorama(key: str, fields: Fields, change: Change) -> Any:
    """The pixels cover a part of a full panorama, unless they now reach outside it."""
    crop = dict(fields)
    for length, start, new, added, after in [
        ("Width", "Left", change.width, change.left, change.right),
        ("Height", "Top", change.height, change.top, change.bottom),
    ]:
        size_key, old = f"GPano:CroppedAreaImage{length}Pixels", new - added - after
        start_key = f"GPano:CroppedArea{start}Pixels"
        scale = float(fields.get(size_key, old)) / old  # The photo may have been resized.
        size, at = round(new * scale), round(float(fields.get(start_key, 0)) - added * scale)
        full = round(float(fields.get(f"GPano:FullPano{length}Pixels", 2**31)))
        is_round = length == "Width" and f"GPano:FullPano{length}Pixels" in fields
        if size > full or not (is_round or 0 <= at <= full - size):
            return None
        crop |= {size_key: size, start_key: at % full}
    return crop[key]


_WIDTHS = (40962, "exif:PixelXDimension", "tiff:ImageWidth")
# ImageHeight is often written for ImageLength.
_HEIGHTS = (40963, "exif:PixelYDimension", "tiff:ImageLength", "tiff:ImageHeight")
_GAIN_MAP = ("hdrgm:*", "HDRGainMap:*", "apdi:*", "JPEG APP2 urn:iso:std:iso:ts:21496*")
_APPENDED = ("JPEG APP2 MPF", "Container:*", "GCamera:MotionPhoto*", "GCamera:MicroVideo*")
_PREVIEWS = ("xmp:Thumbnails", "JPEG APP0 JFXX", "JPEG APP2 FPXR", "8BIM 1033", "8BIM 1036")
_PHOTOSHOP_POSITIONS = [f"8BIM {n}" for n in (1025, 1032, 1050, 1074, 1080, *range(2000, 3001))]
# These count from the corner or the centre of the frame.
_CALIBRATION = (
    *("drone-dji:Dewarp*", "drone-dji:RelativeOpticalCenter*", "drone-dji:CalibratedHMatrix"),
    *("drone-dji:Vignetting*", "Camera:PrincipalPoint", "Camera:Vignetting*", "Camera:Fisheye*"),
    "Camera:PerspectiveDistortion",
)
_RELATIVE_REGIONS = ("mwg-rs:Regions", "MP:RegionInfo", "Iptc4xmpExt:ImageRegion")
_PIXEL_REGIONS = ("ImageJ ROI", "ImageJ Overlays", "OME ROI")
_SUBJECT = (37396, 41492, "exif:SubjectArea", "exif:SubjectLocation")
# Tags that hold offsets into their file or its sizes, so they are false in any other file.
_FILE_BOUND = {
    *(330, 400, 33424, 33858, 34263, 34954, 50933),  # Further tables of tags.
    *(37724, 40976, 40977, *range(48320, 48324), 65426, 65432),  # Layers and other pixel data.
    *(*range(33628, 33632), 33471, 33560, 34361, 34362, 34412, 37706, 43314),  # Microscopes'.
}
RULES = (
    TagRule("", (*_WIDTHS, *_HEIGHTS), _always, _size),
    TagRule("the position on the page", (_X_POSITION, _Y_POSITION), _MOVED, _on_page),
    TagRule("the georeferencing", GDAL_TAGS, _REFRAMED),  # Here, in a photograph's EXIF.
    TagRule("the optical centre", ["drone-dji:CalibratedOpticalCenter*"], _MOVED, _centre),
    TagRule("the lens calibration", _CALIBRATION, _REFRAMED),
    TagRule("the panorama's crop", ["GPano:*"], _REFRAMED, _panorama),
    TagRule("the stored statistics", (280, 281, 340, 341), _REFRAMED),
    TagRule("Photoshop's paths, guides or slices", _PHOTOSHOP_POSITIONS, _REFRAMED),
    TagRule("the subject's place", _SUBJECT, _MOVED),
    TagRule("the marked regions", _PIXEL_REGIONS, lambda c: c.has_moved or c.is_cropped),
    TagRule("the marked regions", _RELATIVE_REGIONS, _REFRAMED),
    TagRule("the editor's crop", ("crs:Crop*", "crs:HasCrop"), _REFRAMED),
    TagRule("the depth map", ["GDepth:*", "GImage:*"], _REFRAMED),
    TagRule("the thumbnail", _PREVIEWS, _always),
    TagRule("the gain map", _GAIN_MAP, _always),
    TagRule("the pictures or video after the pixels", _APPENDED, _always),
    TagRule("the extended XMP", ("xmpNote:*", "JPEG APP1 http://ns.adobe.com/xmp/ext*"), _always),
    TagRule("the signature or extension layers", ["JPEG APP11 JP*"], _always),
    TagRule("", _FILE_BOUND, _always),
)
_BY_KEY = {key: rule for rule in RULES for key in rule.keys}
_BY_PREFIX = {str(key)[:-1]: rule for key, rule in _BY_KEY.items() if str(key).endswith("*")}


def _rule_for(key: int | str) -> TagRule | None:
    by_prefix = (rule for prefix, rule in _BY_PREFIX.items() if str(key).startswith(prefix))
    return _BY_KEY.get(key) or next(by_prefix, None)


def updates(fields: Fields, change: Change, name: Callable[[Any], str] = str) -> dict[Any, Any]:
    """The new value of each field that `change` makes false. None drops the field."""
    new: dict[Any, Any] = {}
    for key in fields:
        if (rule := _rule_for(key)) and rule.is_false(change):
            new[key] = None
            # If EXIF's orientation turned the pixels, only sizes can still be updated.
            if rule.update and (rule.is_false is _always or not change.is_turned):
                with suppress(*MALFORMED):
                    new[key] = rule.update(key, fields, change)
            if new[key] is None:
                notify(Fate.DROPPED, rule.what or name(key))
    return new


def dropped(keys: Collection[str], change: Change) -> set[str]:
    """Which of `keys` must be dropped after `change`. It is for metadata that has no update."""
    return set(updates(dict.fromkeys(keys), change))


def updated_xmp(packet: bytes, change: Change) -> bytes:
    """`packet` for the changed pixels: the same bytes if all of it is still true."""
    from xml.dom import expatbuilder  # Most images have no XMP, and should not wait for this.
    from xml.parsers.expat import ExpatError

    text = packet.strip(b"\0 \t\r\n").replace(_REFERENCE, _STAND_IN)
    try:
        # Without namespaces, as some programs leave a prefix undeclared.
        document: Any = expatbuilder.parseString(text, namespaces=False)
    except ExpatError:
        what = "the XMP, which is not valid XML"
        if shows_too_much(what, packet, change):
            return b""
        notify(Fate.COPIED, what)
        return packet
    properties = list(_properties(document.documentElement, {}))
    old = {name: _holder(node).nodeValue for name, node, _ in properties}
    new = updates(old, change) | ({"tiff:Orientation": None} if change.is_turned else {})
    for name, node, _ in properties if change.is_cropped else ():
        whole = node.value if node.nodeType == node.ATTRIBUTE_NODE else node.toxml()
        whole = whole.replace(_STAND_IN.decode(), "&#")
        if name not in new and shows_too_much(name, whole, change):
            new[name] = None
    stale = {name for name in new.keys() & old if new[name] is None or str(new[name]) != old[name]}
    for name, node, owner in properties:
        if name in stale and new[name] is not None:
            _holder(node).nodeValue = str(new[name])
        elif name in stale:
            is_attribute = node.nodeType == node.ATTRIBUTE_NODE
            owner.removeAttribute(node.name) if is_attribute else owner.removeChild(node)
    written = "".join(node.toxml() for node in document.childNodes).encode()
    return written.replace(_STAND_IN, _REFERENCE) if stale else packet


def _holder(node: Any) -> Any:
    """The node whose value is the property's."""
    return node.firstChild or node if node.nodeType == node.ELEMENT_NODE else node


def _properties(element: Any, prefixes: dict[str, str]) -> Iterator[tuple[str, Any, Any]]:
    """Each property's name, node and parent. Nested descriptions are not of this image."""
    children = [node for node in element.childNodes if node.nodeType == node.ELEMENT_NODE]
    prefixes = prefixes | _declared(element)
    if not element.tagName.endswith(":Description"):
        for child in children:
            yield from _properties(child, prefixes)
        return
    for node in [*element.attributes.values(), *children]:
        prefix, _, name = node.nodeName.partition(":")
        known = prefixes | _declared(node) if node in children else prefixes
        yield f"{known.get(prefix, prefix)}:{name}", node, element


def _declared(element: Any) -> dict[str, str]:
    pairs = element.attributes.items()
    return {name.removeprefix("xmlns:"): _PREFIXES[uri] for name, uri in pairs if uri in _PREFIXES}


def _resources(block: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """The number, the header and the data of each resource. Headers and data have even lengths."""
    at = 0
    while block.startswith(b"8BIM", at) and at + 12 <= len(block):
        start = at + 12 + block[at + 6] // 2 * 2
        end = start + int.from_bytes(block[start - 4 : start])
        yield int.from_bytes(block[at + 4 : at + 6]), block[at : start - 4], block[start:end]
        at = end + (end - start) % 2


def updated_resources(block: bytes, change: Change) -> bytes:
    """Photoshop's resources in `block` that still apply."""
    kept = []
    for number, header, data in _resources(block):
        if number in _COPIES or dropped([f"8BIM {number}"], change):
            continue
        if number == _IPTC:
            data = captions(data, change)
        elif number not in _STILL_TRUE and not is_copied("Photoshop's settings", change):
            continue
        kept.append(header + struct.pack(">I", len(data)) + data + bytes(len(data) % 2))
    return b"".join(kept)


def _records(data: bytes) -> Iterator[tuple[tuple[int, int], bytes]]:
    """The number and the bytes of each record, up to the first that is too long to be text."""
    at = 0
    while record := _RECORD.match(data, at):
        at = record.end() + int.from_bytes(record[3])
        yield (ord(record[1]), ord(record[2])), data[record.start() : at]


def captions(data: bytes, change: Change) -> bytes:
    """IPTC's records, which a crop keeps without their preview."""
    texts = b"".join(record for key, record in _records(data) if key < _FIRST_BINARY_RECORD)
    is_all = texts.rstrip(b"\0") == data.rstrip(b"\0")
    return data if is_all or is_copied("IPTC's binary records", change) else texts


def copyright_in(data: bytes) -> bytes:
    """The copyright notice in resources or in bare records. Empty if there is none."""
    data = next((own for number, _, own in _resources(data) if number == _IPTC), data)
    return dict(_records(data)).get(_COPYRIGHT, b"")[5:]
