"""Animated GIF, WebP and PNG: each frame padded as it is shown, with its timing."""

import io
from dataclasses import replace
from typing import IO, Any

import numpy as np
from PIL import GifImagePlugin, Image

from padengine import ArgumentError
from padengine._files.images import png
from padengine._files.images.picture import OPAQUE, Picture, Pixels, cannot_keep, fill_for, padded
from padengine._files.images.pillow import ANIMATED, Loaded, settings_for
from padengine._files.job import Fate, FileJob, Request, notify

_MOST_WEBP_PLAYS = 65535
_KEEP, _ERASE = 1, 2  # What becomes of a GIF's frame before the next is drawn.
_CLEAR = 0  # Transparent, as `_packed` gives it.


def pad(job: FileJob, target: IO[bytes], loaded: Loaded) -> None:
    """Write the padded animation."""
    kind, (first, metadata, _, animation) = job.kind, loaded
    assert animation
    frames, durations, plays, poster = animation
    if kind not in ANIMATED:
        raise ArgumentError(
            f"{job.source} is an animation of {len(frames)} frames, and {kind} would keep one; "
            "try .gif, .png or .webp"
        )
    request = _within_palette(job.request, first, frames[0]) if kind == "GIF" else job.request
    if poster and kind == "PNG":
        frames.insert(0, poster)
    elif poster:
        notify(Fate.NOT_CARRIED, "the still image beside the animation")
    for number, frame in enumerate(frames):  # In place, so that only one frame is held twice.
        frames[number] = padded(frame, request)
        job.progress(frame.pixels.nbytes, len(frames) * frame.pixels.nbytes)
    if kind == "GIF":
        _write_gif(target, frames, durations, plays, metadata.comment)
        return
    head, *rest = (frame.as_image(kind) for frame in frames)
    options: dict[str, Any] = {"append_images": rest, "duration": durations, "loop": plays}
    if kind == "PNG":
        head.save(file := io.BytesIO(), kind, save_all=True, default_image=bool(poster), **options)
        png.write_chunks(target, png.chunks_of(file), metadata)
    else:
        options |= settings_for(job, metadata)
        options["loop"] = min(plays, _MOST_WEBP_PLAYS)
        head.save(target, kind, save_all=True, **options)


def _within_palette(request: Request, stored: Picture, shown: Picture) -> Request:
    """`request`, with a fill that fits in the first frame's palette, as for a still GIF."""
    if stored.palette is None or not request.has_fill or (shown.has_alpha and not request.value):
        return request
    palette = stored.palette.copy()
    if not shown.has_alpha:  # A transparent entry then only shows the previous frame.
        palette[:, 3] = OPAQUE
    picture, value = fill_for(replace(stored, palette=palette), request.value)
    levels = value if picture.palette is None else picture.palette[value] >> 8
    return request._replace(value=",".join(map(str, levels)))


def _write_gif(
    target: IO[bytes], frames: list[Picture], durations: list[float], plays: int, comment: Any
) -> None:
    """Save `frames` with exact colours. Pillow's own writer would pick new ones."""
    disposal, previous = _ERASE if frames[0].has_alpha else _KEEP, None
    for frame, duration in zip(frames, durations, strict=True):
        colours = _packed(frame)
        part, offset = _changed_part(colours, previous if disposal == _KEEP else None)
        image = _indexed(part, with_clear_entry=disposal == _ERASE)
        if previous is None:
            # GIF counts the repeats, and plays once if it states none.
            info: dict[str, Any] = {"loop": None if plays == 1 else max(plays - 1, 0)}
            image.info["version"] = b"89a"
            header, _ = GifImagePlugin.getheader(image, info=info | {"comment": comment})
            target.writelines(header)
        options: Any = image.info | {"duration": round(duration, -1), "disposal": disposal}
        data = GifImagePlugin.getdata(image, offset, include_color_table=True, **options)
        target.writelines(data)
        previous = colours
    target.write(b";")


def _packed(frame: Picture) -> Pixels:
    """One number for each pixel's colour."""
    rgba = np.asarray(frame.as_image("GIF").convert("RGBA"))
    if ((rgba[..., 3] != 0) & (rgba[..., 3] != 255)).any():
        raise cannot_keep("GIF", "transparency", ".png")
    return np.where(rgba[..., 3], rgba.view("<u4")[..., 0], _CLEAR)


def _changed_part(colours: Pixels, previous: Pixels | None) -> tuple[Pixels, tuple[int, int]]:
    """What to draw over `previous`, and where. A whole frame can have over 256 colours."""
    choices, offset = [colours], (0, 0)
    if previous is not None:
        is_new = colours != previous
        left, top, right, bottom = Image.fromarray(is_new).getbbox() or (0, 0, 1, 1)
        box, offset = np.s_[top:bottom, left:right], (left, top)
        choices = [np.where(is_new[box], colours[box], _CLEAR), colours[box]]
    for choice in choices:
        if len(np.unique(choice)) <= 256:
            return choice, offset
    raise ArgumentError("a frame would have over 256 colours, which GIF cannot keep; try .png")


def _indexed(colours: Pixels, *, with_clear_entry: bool) -> Image.Image:
    palette = np.unique(colours)
    # Some readers erase a frame to a colour unless its palette has a transparent entry.
    if with_clear_entry and len(palette) < 256:
        palette = np.union1d(palette, np.uint32(_CLEAR))
    image = Image.fromarray(np.searchsorted(palette, colours).astype(np.uint8))
    image.putpalette(palette.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3].tobytes())
    if palette[0] == _CLEAR:
        image.info["transparency"] = 0
    return image
