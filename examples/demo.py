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


pe.warm_up()  # Load the machine code of `cpu` before timing. Other programs need not call this.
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

# Each crop has a size of its own, so every call is the first for its shape.
rng = np.random.default_rng(0)
sizes = {tuple(size) for size in rng.integers(24, 225, (400, 2)).tolist()}
crops = [
    photo[rng.integers(288) :, rng.integers(288) :][:height, :width] for height, width in sizes
]
jobs = [(crop, pe.paddings_for(crop.shape, size=(224, 224, None)), "reflect") for crop in crops]


def pad_each(pad):
    for job in jobs:
        pad(*job)


ours, numpys = (timeit.timeit(lambda f=f: pad_each(f), number=1) for f in (pe.numpy.pad, np.pad))
if not all(np.array_equal(pe.numpy.pad(*job), np.pad(*job)) for job in jobs):
    sys.exit("a crop differs from NumPy's")
print(
    f"{len(jobs)} crops of differing sizes, to 224x224: {1000 * ours:.1f} ms, "
    f"{numpys / ours:.1f}x as fast as numpy.pad, with the same bytes."
)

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
