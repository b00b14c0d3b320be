"""Loading a model: telling the file's format, and calling the reader for it."""

import os
from pathlib import Path

from padengine import ArgumentError, ArgumentTypeError
from padengine._extras import needs_extra
from padengine.graph._graph import Graph, Model
from padengine.graph._operands import located, plain


def load(path: str | os.PathLike[str]) -> Graph:
    """Read the `.tflite` or `.onnx` file at `path`, and return a `Graph` of its pad nodes.

    Only the main graph is read; `Graph.unreached` lists the pads that lie elsewhere. It needs the
    `models` extra. Any fault in the file is an `ArgumentError` that names the file and the cause.

    >>> load("model.onnx").run({"x": np.ones((1, 3), "float32")})  # doctest: +SKIP
    >>> load("absent.onnx")
    Traceback (most recent call last):
    padengine._errors.ArgumentError: absent.onnx: there is no such file
    """
    if not isinstance(path, str | os.PathLike):
        raise ArgumentTypeError(f"load: 'path' is a {type(path).__name__}; it must be a path")
    return read_model(Path(path), with_bodies=False).main


def read_model(file: Path, *, with_bodies: bool) -> Model:
    """The file's main graph and, if `with_bodies`, the graphs of its ONNX branches and loops."""
    with located(plain(str(file), limit=4096)):
        try:
            return _read(file, with_bodies)
        except OSError as error:
            raise ArgumentError(f"cannot read it: {error.strerror}") from error


def _read(file: Path, with_bodies: bool) -> Model:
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
        return read_onnx(file, with_bodies=with_bodies)
    if is_tflite:
        with needs_extra("models"):
            from padengine.graph._tflite import read_tflite
        main = read_tflite(file)
        return Model(main, [], [*main.unreached])
    if suffix == ".tflite":
        raise ArgumentError("not a TFLite model: bytes 4 to 8 are not 'TFL3'")
    raise ArgumentError("not a model: it must be a .tflite or .onnx file")
