"""Animated GIF, WebP and PNG: each frame padded as it is shown, with its timing."""

import io
from dataclasses import replace
from typing import IO, Any

from padengine._errors import ArgumentError
from padengine._files.images import gif_writing, pillow_writing, png
from padengine._files.images.colours import fill_for
from padengine._files.images.metadata import options_for
from padengine._files.images.padding import padded
from padengine._files.images.picture import OPAQUE, Picture
from padengine._files.images.pillow_images import as_image
from padengine._files.images.pillow_reading import ANIMATED, Loaded
from padengine._files.notices import Fate, notify
from padengine._files.request import FileJob, Request

_MOST_WEBP_PLAYS = 65535


def pad(job: FileJob, target: IO[bytes], kind: str, loaded: Loaded) -> None:
    """Write the padded animation in format `kind`."""
    first, metadata, animation = loaded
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
        frames[number] = padded(frame, request, kind)
        job.progress(frame.pixels.nbytes, len(frames) * frame.pixels.nbytes)
    if kind == "GIF":
        comment = options_for(frames[0], metadata, kind).get("comment")
        gif_writing.write(target, frames, durations, plays, comment)
        return
    head, *rest = (as_image(frame, kind) for frame in frames)
    options: dict[str, Any] = {"append_images": rest, "duration": durations, "loop": plays}
    if kind == "PNG":
        with io.BytesIO() as file:
            head.save(file, kind, save_all=True, default_image=bool(poster), **options)
            png.write(target, frames[0], metadata, png.chunks_of(file))
    else:
        options |= options_for(frames[0], metadata, kind) | {"loop": min(plays, _MOST_WEBP_PLAYS)}
        options |= pillow_writing.settings_for(kind, metadata, job.request.quality)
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
