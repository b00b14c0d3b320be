"""Saving a JPEG so that other threads run meanwhile, and a short write is still noticed.

Pillow releases the GIL only while it encodes to a descriptor, and there it ignores short writes.
With a buffer as large as the file it writes only once, so a file with its end marker is complete.
"""

import io
import threading
from contextlib import suppress
from typing import IO, Any

from PIL import Image, ImageFile

_END_OF_IMAGE = b"\xff\xd9"
_MOST_BYTES_PER_SAMPLE, _BLOCK_SIDE = 2, 32  # libjpeg-turbo's bound, over whole JPEG blocks.
_MOST_HEADER_BYTES = 2**16  # Apart from the metadata.
_LONGEST_WRITE = 2**30
_LOCK = threading.Lock()


def save(image: Image.Image, target: IO[bytes], options: dict[str, Any]) -> None:
    """Save `image` to the empty `target`, whose `write` must raise on a short write."""
    samples = (image.width + _BLOCK_SIDE) * (image.height + _BLOCK_SIDE) * len(image.getbands())
    metadata = sum(len(value) for value in options.values() if isinstance(value, bytes))
    most = samples * _MOST_BYTES_PER_SAMPLE + metadata + _MOST_HEADER_BYTES
    if most <= _LONGEST_WRITE:
        with _LOCK:  # Only the pages that the encoder fills take memory.
            ImageFile.MAXBLOCK = max(ImageFile.MAXBLOCK, most)
        with suppress(OSError), open(target.name, "rb+") as file:
            image.save(file, "JPEG", **options)
            # Raise for a file cut inside its header, which could end in a preview's end marker.
            Image.open(file)
            file.seek(-len(_END_OF_IMAGE), io.SEEK_END)
            if file.read() == _END_OF_IMAGE:
                return
    image.save(target, "JPEG", **options)  # After a short write, this raises the disk's error.
