"""From photographs to a normalised NCHW batch in one pass, on each backend, checked against NumPy.

scikit-image ships the photographs. The astronaut (NASA) and the rocket (SpaceX) are in the public
domain; the cat (Stefan van der Walt) and the coffee (Rachel Michetti) are CC0.
"""

import sys
import timeit

import numpy as np
from skimage import data

import padengine as pe

MEAN = np.float32([123.675, 116.28, 103.53]).reshape(3, 1, 1)
STD = np.float32([58.395, 57.12, 57.375]).reshape(3, 1, 1)
photos = [load() for load in (data.astronaut, data.chelsea, data.coffee, data.rocket) * 4]
reused = np.empty((len(photos), 3, 640, 640), np.float32)


def by_padengine():
    views = [photo.transpose(2, 0, 1) for photo in photos]
    return pe.numpy.pad_batch(views, size={1: 640, 2: 640}, mean=MEAN, std=STD)[0]


def by_numpy():
    for photo, slot in zip(photos, reused, strict=True):
        height, width, _ = photo.shape
        pixels = slot[:, :height, :width]
        pixels[...] = photo.transpose(2, 0, 1)
        pixels -= MEAN
        pixels /= STD
        slot[:, height:] = slot[:, :height, width:] = 0
    return reused


def milliseconds(job):
    return 1000 * min(timeit.repeat(job, number=1, repeat=5))


pe.warm_up()  # Load the machine code of `cpu` before timing. Other programs need not call this.
print(f"{len(photos)} uint8 photographs of 4 sizes to {reused.shape} float32; best of 5")
numpys = milliseconds(by_numpy)
print(f"{'NumPy':8}{numpys:8.1f} ms  in place, into a result that it reuses")
for name in pe.available_backends():
    with pe.use_backend(name):
        if by_padengine().tobytes() != reused.tobytes():
            sys.exit(f"{name} differs from NumPy")
        info = pe.find_backend(name).info
        if name != "reference":
            time = milliseconds(by_padengine)
            kind = f"{numpys / time:.1f}x as fast" if info.is_hardware else "a software device"
            print(f"{name:8}{time:8.1f} ms  {kind}: {info.name}")
print("Every backend gave NumPy's bits.\n")
