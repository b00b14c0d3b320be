"""Pad a photograph in each mode on each backend, compare the bytes, and write a contact sheet.

The photograph is NASA's portrait of Eileen Collins, in the public domain; scikit-image ships it.
"""

import sys
import timeit

import numpy as np
from PIL import Image, ImageDraw
from skimage.data import astronaut

import padengine as pe

photo = astronaut()
WIDTHS = {0: 160, 1: 160}
FILLS = {"constant": (250, 200, 60), "reflect": None, "symmetric": None, "edge": None, "wrap": None}


def padded(mode):
    return pe.pad(photo, WIDTHS, mode, FILLS[mode]).numpy()


with pe.use_backend("reference"):
    expected = {mode: padded(mode) for mode in FILLS}

print(f"{photo.shape} uint8; milliseconds from host to host, best of 5")
print(f"{'':10}" + "".join(f"{mode:>10}" for mode in FILLS))
for name in pe.available_backends():
    with pe.use_backend(name):
        for mode in FILLS:
            if not np.array_equal(padded(mode), expected[mode]):
                sys.exit(f"{name} differs from the reference in mode {mode}")
        times = [min(timeit.repeat(lambda m=mode: padded(m), number=1)) for mode in FILLS]
    info = pe.find_backend(name).info
    device = info.name + ("" if info.is_hardware else " (a software device, not a GPU)")
    print(f"{name:10}" + "".join(f"{1000 * time:10.2f}" for time in times), "", device)
print("All backends gave the same bytes.")

SIDE, GAP = 208, 8
sheet = Image.new("RGB", (len(FILLS) * (SIDE + GAP) + GAP, SIDE + 40), "white")
for index, (mode, pixels) in enumerate(expected.items()):
    left = GAP + index * (SIDE + GAP)
    sheet.paste(Image.fromarray(pixels).reduce(4), (left, GAP))
    ImageDraw.Draw(sheet).text(
        (left + SIDE / 2, SIDE + 24), mode, "black", anchor="mm", font_size=18
    )
path = sys.argv[1] if len(sys.argv) > 1 else "modes.jpg"
sheet.save(path, quality=90)
print(f"Wrote {path}")
