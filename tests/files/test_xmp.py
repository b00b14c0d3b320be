"""What XMP says of the pixels is true afterwards."""

from xml.etree import ElementTree

import pytest
from PIL import Image

from cli_helpers import pad_command  # noqa: F401

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "e": "http://ns.adobe.com/exif/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "GPano": "http://ns.google.com/photos/1.0/panorama/",
    "hdrgm": "http://ns.adobe.com/hdr-gain-map/1.0/",
    "GContainer": "http://ns.google.com/photos/1.0/container/",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
}


def save(fields, as_elements=False, **options):
    declared = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items())
    attributes = "" if as_elements else " ".join(f'{k}="{v}"' for k, v in fields.items())
    elements = "".join(f"<{k}>{v}</{k}>" for k, v in fields.items()) if as_elements else ""
    description = f"<rdf:Description {attributes}>{elements}</rdf:Description>"
    text = f'<?xpacket begin=""?><rdf:RDF {declared}>{description}</rdf:RDF><?xpacket end="w"?>'
    Image.new("RGB", (32, 16)).save("a.jpg", xmp=text.encode(), **options)


def read(name):
    with Image.open(name) as image:
        (description,) = ElementTree.fromstring(image.info["xmp"])
    fields = description.attrib | {child.tag: child.text for child in description}
    return {key.partition("}")[2]: value for key, value in fields.items()}


def panorama(width, height, left, top):
    names = ("ImageWidth", "ImageHeight", "Left", "Top")
    values = zip(names, (width, height, left, top), strict=True)
    crop = {f"CroppedArea{name}Pixels": str(value) for name, value in values}
    return crop | {"FullPanoWidthPixels": "128", "FullPanoHeightPixels": "64"}


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("as_elements", [False, True])
def test_sizes_follow_and_the_rest_stays(pad, as_elements, suffix):
    sizes = {"e:PixelXDimension": 32, "tiff:ImageLength": 16, "tiff:Orientation": 6}
    save(sizes | {"dc:title": "Zürich&#xA;&amp; lake"}, as_elements)
    pad(f"a.jpg b.{suffix} --width 1")
    pad(f"b.{suffix} c.{suffix} --width 0,-3")
    want = {"PixelXDimension": "15", "ImageLength": "31", "title": "Zürich\n& lake"}
    assert read(f"c.{suffix}") == want


@pytest.mark.parametrize(
    ("old", "width", "new"),
    [
        ((32, 16, 10, 20), "'(3,1),(4,-2)'", (34, 20, 6, 17)),
        ((64, 32, 10, 20), "'(3,1),(4,-2)'", (68, 40, 2, 14)),  # A photo that was resized.
        ((32, 16, 0, 20), "'(0,0),(4,0)'", (36, 16, 124, 20)),
    ],
)
def test_a_panoramas_crop_follows(pad, old, width, new):
    save({f"GPano:{key}": value for key, value in panorama(*old).items()})
    pad(f"a.jpg b.jpg --width {width}")
    assert read("b.jpg") == panorama(*new)


@pytest.mark.parametrize("width", ["'(21,0),(0,0)'", "'(0,29),(0,0)'", "'(0,0),(0,97)'"])
def test_a_panorama_that_outgrows_its_sphere_is_one_no_more(pad, width):
    save({f"GPano:{key}": value for key, value in panorama(32, 16, 10, 20).items()})
    assert "true: the panorama's crop" in pad.notes(f"a.jpg b.jpg --width {width}")
    assert read("b.jpg") == {}


def test_a_gain_map_goes_with_its_entry(pad):
    fields = {"hdrgm:Version": "1.0", "GContainer:Directory": "<rdf:Seq/>", "dc:title": "Lake"}
    gain_map = {"format": "MPO", "save_all": True, "append_images": [Image.new("L", (8, 4))]}
    save(fields | {"mwg-rs:Regions": "<rdf:Bag/>"}, as_elements=True, **gain_map)
    line = pad.notes("a.jpg b.jpg --width 0,1")
    assert all(what in line for what in ("gain map", "after the pixels", "marked regions"))
    assert read("b.jpg") == {"title": "Lake"}


def test_a_broken_packet_is_copied_and_named(pad):
    Image.new("RGB", (4, 4)).save("a.jpg", xmp=b"<a><b>")
    assert "may no longer be true: the XMP" in pad.notes("a.jpg b.jpg --width 1")
    with Image.open("b.jpg") as new:
        assert new.info["xmp"] == b"<a><b>"
