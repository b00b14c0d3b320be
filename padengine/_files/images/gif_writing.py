"""Saving an animated GIF with exact colours. Pillow's own writer would pick new ones."""

from typing import IO, Any

import numpy as np
from PIL import GifImagePlugin, Image

from padengine._errors import ArgumentError
from padengine._files.images.picture import Picture, Pixels
from padengine._files.images.pillow_images import as_image, cannot_keep

_KEEP, _ERASE = 1, 2  # What becomes of a frame before the next is drawn.
_CLEAR = 0  # Transparent, as `_packed` gives it.


def write(
    target: IO[bytes], frames: list[Picture], durations: list[float], plays: int, comment: Any
) -> None:
    """Save `frames`, to be shown `plays` times, or for ever if that is 0."""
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
        options: dict[Any, Any] = {
            "duration": round(duration, -1),
            "disposal": disposal,
            **image.info,
        }
        target.writelines(
            GifImagePlugin.getdata(image, offset, include_color_table=True, **options)
        )
        previous = colours
    target.write(b";")


def _packed(frame: Picture) -> Pixels:
    """One number for each pixel's colour."""
    rgba = np.asarray(as_image(frame, "GIF").convert("RGBA"))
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
