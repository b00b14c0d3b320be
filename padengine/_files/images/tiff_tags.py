"""From a TIFF page's tags to an image's metadata, and back."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from fractions import Fraction

from PIL.ExifTags import Base
from tifffile import PHOTOMETRIC, RESUNIT, TIFF, TiffPage, imagej_metadata_tag

from padengine._files.images import maker_notes, photoshop, rules, tiff_descriptions
from padengine._files.images.exif import Exif
from padengine._files.images.metadata import Metadata, carried
from padengine._files.images.picture import Picture
from padengine._files.images.tags import (
    ASCII,
    BYTE,
    RATIONAL,
    SHORT,
    UNDEFINED,
    Layout,
    Tag,
    as_fraction,
    find,
)
from padengine._files.job import FileJob
from padengine._places import MALFORMED, Change

RESOLUTION = (Base.XResolution, Base.YResolution, Base.ResolutionUnit)
_IMAGEJ_TAGS = (50838, 50839)
_UNITS_PER_INCH: dict[int, float] = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}


def metadata_of(page: TiffPage, left_out: Collection[int] = ()) -> Metadata:
    """What the page's tags hold, apart from those that are `left_out`."""
    file, only_for_tiff = page.parent, {*_IMAGEJ_TAGS}
    if page.photometric != PHOTOMETRIC.PALETTE:
        only_for_tiff.add(Base.ColorMap)  # ImageJ's lookup table for deep data.
    tags, _ = Layout(file.byteorder, file.is_bigtiff).read(file.filehandle, page.offset)
    shared = [tag for tag in tags if tag.code not in only_for_tiff and tag.code not in left_out]
    after_note = maker_notes.bytes_after(file.filehandle, tags, page.dataoffsets)
    metadata = Metadata("TIFF", Exif(shared, file.byteorder, after_note, TIFF.TAGS))
    metadata.settings["tags"] = [tag for tag in tags if tag.code in only_for_tiff]
    metadata.icc_profile, metadata.xmp = page.iccprofile, find(tags, Base.XMLPacket)
    with suppress(*MALFORMED):
        x, y = (float(n * _UNITS_PER_INCH[page.resolutionunit]) for n in resolution(tags))
        metadata.dpi = (x, y) if x and y else None
    for tag in (tag for tag in tags if tag.code in (Base.ImageResources, Base.IPTCNAA)):
        metadata.copyright = photoshop.copyright_in(tag.data) or metadata.copyright
    return metadata


def resolution(tags: list[Tag]) -> list[Fraction]:
    """The pixels in a unit of length, across and down. Empty unless both are stated."""
    with suppress(*MALFORMED):
        return [as_fraction(find(tags, code)) for code in RESOLUTION[:2]]
    return []


def as_tags(metadata: Metadata) -> Exif:
    """All of `metadata` as the tags of a page."""
    own = [Tag(Base.InterColorProfile, UNDEFINED, metadata.icc_profile)]
    own.append(Tag(Base.XMLPacket, BYTE, metadata.xmp))
    if metadata.dpi and metadata.format != "TIFF":
        ratios = (
            Fraction(float(n)).limit_denominator(10**4).as_integer_ratio() for n in metadata.dpi
        )
        own += [Tag(code, RATIONAL, [pair]) for code, pair in zip(RESOLUTION, ratios, strict=False)]
        own.append(Tag(Base.ResolutionUnit, SHORT, [RESUNIT.INCH]))
    rest = [tag for tag in metadata.exif.tags if find(own, tag.code) is None]
    return metadata.exif._replace(tags=rest + [tag for tag in own if tag.value])


def copied(job: FileJob, page: TiffPage, picture: Picture, change: Change) -> Exif:
    """The tags of `page` for another TIFF, which holds the padded `picture`."""
    if job.request.strip:
        return Exif(byteorder=page.parent.byteorder)
    metadata = metadata_of(page, left_out=rules.GDAL_TAGS)
    own, tags = [*_without_regions(metadata.settings["tags"], page, change)], metadata.exif.tags
    for tag in (tag for tag in tags if tag.code == Base.ImageDescription):
        text = tag.data.rstrip(b"\0")
        text = tiff_descriptions.updated(text, page, picture, change, job.destination.name)
        own.append(Tag(tag.code, ASCII, text + b"\0"))
    tags[:] = [tag for tag in tags if tag.code != Base.ImageDescription]
    exif = as_tags(carried(metadata, job, change))
    return exif._replace(tags=exif.tags + own)


def _without_regions(tags: list[Tag], page: TiffPage, change: Change) -> Iterator[Tag]:
    """ImageJ's labels, ranges and lookup tables, without any regions that are now false."""
    fields = page.tags.valueof(_IMAGEJ_TAGS[-1])
    names = [f"ImageJ {name}" for name in fields] if isinstance(fields, dict) else []
    gone = rules.dropped(names, change)
    yield from (tag for tag in tags if not (gone and tag.code in _IMAGEJ_TAGS))
    if gone:
        kept = {name: value for name, value in fields.items() if f"ImageJ {name}" not in gone}
        for code, kind, _, value, _ in imagej_metadata_tag(kept, page.parent.byteorder):
            yield Tag(code, kind, value)
