"""From a path to the reader of its format."""

import os
from pathlib import Path

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._extras import needs_extra
from padengine.graph._graph import Graph
from padengine.graph._text import located, plain


def load(path: str | os.PathLike[str]) -> Graph:
    """Read the pad nodes and operands of a `.tflite` or `.onnx` file.

    Any fault in the file is an ArgumentError that names the file and the cause.

    >>> load("absent.onnx")
    Traceback (most recent call last):
    padengine._errors.ArgumentError: absent.onnx: there is no such file
    """
    if not isinstance(path, str | os.PathLike):
        raise ArgumentTypeError(f"load: 'path' is a {type(path).__name__}; it must be a path")
    file = Path(path)
    with located(plain(str(file), limit=4096)):
        try:
            return _read(file)
        except OSError as error:
            raise ArgumentError(f"cannot read it: {error.strerror}") from error


def _read(file: Path) -> Graph:
    if not file.is_file():
        raise ArgumentError("it is not a file" if file.exists() else "there is no such file")
    with file.open("rb") as stream:
        is_tflite = stream.read(8)[4:] == b"TFL3"
    suffix = file.suffix.lower()
    if suffix == ".onnx":
        if is_tflite:
            raise ArgumentError("not an ONNX model: it holds a TFLite one, so name it .tflite")
        with needs_extra("models"):
            from padengine.graph._onnx import read_onnx
        return read_onnx(file)
    if is_tflite:
        with needs_extra("models"):
            from padengine.graph._tflite import read_tflite
        return read_tflite(file)
    if suffix == ".tflite":
        raise ArgumentError("not a TFLite model: bytes 4 to 8 are not 'TFL3'")
    raise ArgumentError("not a model: it must be a .tflite or .onnx file")
