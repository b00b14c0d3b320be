"""An XMP packet, with its properties updated or dropped as `rules` says."""

from collections.abc import Iterator
from typing import Any

from padengine._files.images import rules
from padengine._files.job import Fate, notify
from padengine._places import Change

# The rules use the customary prefixes, but a packet may choose others.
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


def updated(packet: bytes, change: Change) -> bytes:
    """`packet` for the changed pixels: the same bytes if all of it is still true."""
    from xml.dom import expatbuilder  # Most images have no XMP, and should not wait for this.
    from xml.parsers.expat import ExpatError

    text = packet.strip(b"\0 \t\r\n").replace(_REFERENCE, _STAND_IN)
    try:
        # Without namespaces, as some programs leave a prefix undeclared.
        document: Any = expatbuilder.parseString(text, namespaces=False)
    except ExpatError:
        what = "the XMP, which is not valid XML"
        if rules.shows_too_much(what, packet, change):
            return b""
        notify(Fate.COPIED, what)
        return packet
    properties = list(_properties(document.documentElement, {}))
    old = {name: _holder(node).nodeValue for name, node, _ in properties}
    new = rules.updates(old, change) | ({"tiff:Orientation": None} if change.is_turned else {})
    for name, node, _ in properties if change.is_cropped else ():
        whole = node.value if node.nodeType == node.ATTRIBUTE_NODE else node.toxml()
        if name not in new and rules.shows_too_much(
            name, whole.replace(_STAND_IN.decode(), "&#"), change
        ):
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
