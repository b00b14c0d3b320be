"""A file whose every write is checked."""

import io
from pathlib import Path


class Output(io.BufferedRandom):
    """A new file that hides its file descriptor.

    Given one, Pillow's encoders and `ndarray.tofile` write to it themselves, and can miss that a
    full disk took only some of the bytes. Without one they call `write`, which raises.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(str(path), "w+"))

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")
