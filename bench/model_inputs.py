"""From raw pixels to a normalised NCHW batch: the jobs, and the best plain code for each.

A job maps each library to a function that runs it. The rivals work in place, in a result that they
reuse; padengine returns a new one.
"""

from functools import partial

import cv2
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

import padengine as pe

MEAN = np.float32([123.675, 116.28, 103.53]).reshape(3, 1, 1)
STD = np.float32([58.395, 57.12, 57.375]).reshape(3, 1, 1)
SIDE = 640
RIVALS = ["NumPy", "PyTorch", "OpenCV", "NumPy, gathered", "PyTorch, gathered", "OpenCV, gathered"]
_LEVELS = (np.arange(256, dtype=np.float32) - MEAN[:, 0]) / STD[:, 0]
_TABLES = {np.dtype(dtype): _LEVELS.astype(dtype) for dtype in (np.float32, np.float16)}
_TORCH_MEAN, _TORCH_STD = torch.from_numpy(MEAN), torch.from_numpy(STD)


def _pixels(rng, shape, dtype=np.uint8):
    return rng.integers(0, np.iinfo(dtype).max + 1, shape, dtype)


def random_frames(channels=3, dtype=np.uint8):
    """16 frames, as after resizing their longer side to `SIDE`."""
    rng = np.random.default_rng(0)
    sizes = [rng.permutation([SIDE, rng.integers(360, SIDE + 1)]) for _ in range(16)]
    return [_pixels(rng, (*size, channels), dtype) for size in sizes]


def normalise_by_numpy(pixels, out):
    work = out if out.dtype == np.float32 else np.empty(out.shape, np.float32)
    work[...] = pixels
    work -= MEAN
    np.divide(work, STD, out=out)


def normalise_by_torch(pixels, out):
    work = out if out.dtype == torch.float32 else torch.empty(out.shape)
    torch.div(work.copy_(pixels).sub_(_TORCH_MEAN), _TORCH_STD, out=out)


def normalise_by_opencv(pixels, out, channels=(0, 1, 2)):
    """`pixels` is a CHW view of an HWC image, of which `channels` are wanted."""
    planes = cv2.split(pixels.transpose(1, 2, 0))
    for channel, table, plane in zip(channels, _TABLES[out.dtype], out, strict=True):
        cv2.LUT(planes[channel], table, dst=plane)


def stack_by(normalise, frames, batch):
    """Normalise each CHW frame into the corner of its slot, and clear the rest."""
    for frame, slot in zip(frames, batch, strict=True):
        _, height, width = frame.shape
        normalise(frame, slot[:, :height, :width])
        slot[:, height:] = 0
        slot[:, :height, width:] = 0
    return batch


def stack_by_padengine(frames, dtype=np.float32):
    return pe.numpy.pad_batch(frames, size={1: SIDE, 2: SIDE}, mean=MEAN, std=STD, dtype=dtype)[0]


def frames_job(channels=3, source=np.uint8, dtype=np.float32, is_bgr=False):
    frames = random_frames(channels, source)
    batch, rgb = np.empty((16, 3, SIDE, SIDE), dtype), slice(2, None, -1) if is_bgr else slice(3)

    def views():
        return [frame[..., rgb].transpose(2, 0, 1) for frame in frames]

    def by_torch():
        tensors = (torch.from_numpy(frame)[..., :3].permute(2, 0, 1) for frame in frames)
        # torch has no reversed views, and `flip` is quickest on planes.
        tensors = (t.contiguous().flip(0) for t in tensors) if is_bgr else tensors
        return stack_by(normalise_by_torch, tensors, torch.from_numpy(batch))

    def by_opencv():
        normalise = partial(normalise_by_opencv, channels=(2, 1, 0) if is_bgr else (0, 1, 2))
        return stack_by(normalise, [frame.transpose(2, 0, 1) for frame in frames], batch)

    return {
        "padengine": lambda: stack_by_padengine(views(), dtype),
        "NumPy": lambda: stack_by(normalise_by_numpy, views(), batch),
        "PyTorch": by_torch,
    } | ({"OpenCV": by_opencv} if source == np.uint8 else {})


def crops_job(side, image_side, border=0):
    """A crop of each of 512 images, flipped or not, that may reach into a mirrored `border`."""
    rng, count = np.random.default_rng(0), 512
    images = _pixels(rng, (count, image_side, image_side, 3))
    corners = rng.integers(0, image_side + 2 * border - side + 1, (count, 2))
    is_flipped, batch = rng.random(count) < 0.5, np.empty((count, 3, side, side), np.float32)

    def ours():
        starts, flips = np.zeros((count, 4), int), np.zeros((count, 4), bool)
        starts[:, 0], starts[:, 2:], flips[:, 3] = np.arange(count), corners - border, is_flipped
        source, shape = images.transpose(0, 3, 1, 2), (1, 3, side, side)
        crops = pe.numpy.windows(source, starts, shape, "reflect", flips=flips, mean=MEAN, std=STD)
        return crops[:, 0]

    def bordered():
        widths = [(0, 0), (border, border), (border, border), (0, 0)]
        return (np.pad(images, widths, "reflect") if border else images).transpose(0, 3, 1, 2)

    def in_a_loop(wrap, flip, normalise):
        jobs = zip(wrap(bordered()), corners.tolist(), is_flipped, wrap(batch), strict=True)
        for image, (top, left), flips, slot in jobs:
            crop = image[:, top : top + side, left : left + side]
            normalise(flip(crop) if flips else crop, slot)
        return batch

    def flip_by_opencv(crop):
        return cv2.flip(crop.transpose(1, 2, 0), 1).transpose(2, 0, 1)

    def planes_by_opencv(crops, out):
        for channel, table in enumerate(_TABLES[out.dtype]):
            rows = crops[:, channel].reshape(count, -1), out[:, channel].reshape(count, -1)
            cv2.LUT(rows[0], table, dst=rows[1])

    def gathered(wrap, normalise):
        view = sliding_window_view(bordered(), (side, side), (2, 3))
        crops = np.ascontiguousarray(view[np.arange(count), :, corners[:, 0], corners[:, 1]])
        crops[is_flipped] = crops[is_flipped][..., ::-1]
        normalise(wrap(crops), wrap(batch))
        return batch

    by_numpy = partial(in_a_loop, np.asarray, lambda crop: crop[..., ::-1], normalise_by_numpy)
    by_torch = partial(in_a_loop, torch.from_numpy, lambda crop: crop.flip(2), normalise_by_torch)
    return {
        "padengine": ours,
        "NumPy": by_numpy,
        "PyTorch": by_torch,
        "OpenCV": partial(in_a_loop, np.asarray, flip_by_opencv, normalise_by_opencv),
        "OpenCV, gathered": partial(gathered, np.asarray, planes_by_opencv),
        "NumPy, gathered": partial(gathered, np.asarray, normalise_by_numpy),
        "PyTorch, gathered": partial(gathered, torch.from_numpy, normalise_by_torch),
    }


FRAMES = {
    "RGB": frames_job,
    "RGBA": partial(frames_job, channels=4),
    "BGR": partial(frames_job, is_bgr=True),
    "from uint16": partial(frames_job, source=np.uint16),
    "to float16": partial(frames_job, dtype=np.float16),
}
CROPS = {
    "224 of 256": partial(crops_job, 224, 256),
    "64 of 80": partial(crops_job, 64, 80),
    "32 of 32, mirrored by 4": partial(crops_job, 32, 32, 4),
}
