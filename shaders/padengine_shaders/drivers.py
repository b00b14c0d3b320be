"""Recognises software and translation drivers by name, since they may report a GPU."""

import re

_SOFTWARE = re.compile(r"emulat|llvmpipe|softpipe|swiftshader|basic render", re.I)
_LAYERS = re.compile(r"\b(openclon12|clvk|zink|angle|dozen|d3d12|moltenvk|kosmickrisp)\b", re.I)


def is_emulated(names: str) -> bool:
    """Whether the CPU stands in for a graphics card or an accelerator."""
    return bool(_SOFTWARE.search(names))


def is_layered(names: str) -> bool:
    """Whether the driver translates to another API.

    It may lack features, build fewer programs, and misreport the device's kind and memory.
    """
    return bool(_LAYERS.search(names))
