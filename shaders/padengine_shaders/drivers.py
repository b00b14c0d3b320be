"""The names of software and translation drivers, which may report themselves as a GPU."""

import re

# With these, the CPU stands in for a graphics card or an accelerator.
EMULATED = re.compile(r"emulat|llvmpipe|softpipe|swiftshader|basic render", re.I)
# These translate to another API. They may lack features, and misreport a device's kind and memory.
LAYERED = re.compile(r"\b(openclon12|clvk|zink|angle|dozen|d3d12|moltenvk|kosmickrisp)\b", re.I)
