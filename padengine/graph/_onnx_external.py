"""ONNX's external data: which files a model may name, and reading them."""

import math
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np
import onnx

from padengine._errors import ArgumentError
from padengine.graph._operands import Array
from padengine.graph._text import decoded, located, plain


@dataclass(frozen=True)
class Home:
    """Where a model is. `stores` are the folders of its Hugging Face cache, if it is in one."""

    file: Path
    folder: Path
    stores: tuple[Path, ...]

    def find(self, location: str) -> Path:
        """The real path of an external data `location`. Raise if the model may not read it."""
        try:
            path = (self.folder / location).resolve()
        except (OSError, RuntimeError, ValueError) as error:  # A loop of links, or a NUL.
            raise ArgumentError(
                f"its external data, '{plain(location)}', is not a valid path"
            ) from error
        # A store may be reached only through a link, so that a model cannot name any blob it likes.
        written = PurePath(location)
        stores = () if written.anchor or ".." in written.parts else self.stores
        if not any(place in path.parents for place in (self.folder, *stores)):
            raise ArgumentError(
                f"its external data, '{plain(location)}', is outside the model's folder"
            )
        return path


def home_of(file: Path) -> Home:
    """The `Home` of a model file.

    It is in a Hugging Face cache if it is a link from under REPO/snapshots into a blobs folder.
    """
    folder, target = file.parent.resolve(), file.resolve()
    for repo in (above.parent for above in folder.parents if above.name == "snapshots"):
        # Links in these paths are not resolved, so no file counts as inside a blobs folder that is
        # itself a link.
        own, shared = repo / "blobs", repo.parent / "blobs"
        stores = (own, shared) if (shared / ".huggingface-shared-blobs").exists() else (own,)
        if any(store in target.parents for store in stores):
            return Home(file, folder, stores)
    return Home(file, folder, ())


@dataclass(frozen=True)
class External:
    """A tensor in another file. Its path is checked when it is read, and not before."""

    tensor: onnx.TensorProto
    home: Home
    label: str

    def __call__(self) -> Array:
        with located(plain(str(self.home.file), limit=4096)):
            return self.read()

    def read(self) -> Array:
        """Read the array. Unlike `__call__`, this does not put the model's path before an error."""
        with located(self.label):
            entries = {entry.key: decoded(entry.value) for entry in self.tensor.external_data}
            path = self.home.find(entries.get("location", ""))
            return array_of(self._checked(path, entries), str(path.parent))

    def _checked(self, path: Path, entries: dict[str, str]) -> onnx.TensorProto:
        """A copy of the tensor's entry with only the checked location, offset and length."""
        dims, code = self.tensor.dims, self.tensor.data_type
        try:
            offset = int(entries.get("offset", 0))
            length = int(entries.get("length", path.stat().st_size - offset))
        except (OSError, ValueError) as error:
            raise ArgumentError(f"its external data cannot be read: {plain(str(error))}") from error
        most = math.prod(dims) * onnx.helper.tensor_dtype_to_np_dtype(code).itemsize
        if length > most:
            raise ArgumentError(f"its external data has {length} bytes, but its shape needs {most}")
        copy = onnx.TensorProto(dims=dims, data_type=code, data_location=onnx.TensorProto.EXTERNAL)
        for key, value in {"location": path.name, "offset": offset, "length": length}.items():
            copy.external_data.add(key=key, value=str(value))
        return copy


def array_of(tensor: onnx.TensorProto, folder: str = "") -> Array:
    """The data of a tensor that is inline, or in a checked file of `folder`."""
    try:
        if tensor.data_type == onnx.TensorProto.STRING:
            # `to_array` would widen every string to the longest.
            return np.array(list(map(decoded, tensor.string_data)), object).reshape(tensor.dims)
        with np.errstate(all="ignore"):
            return onnx.numpy_helper.to_array(tensor, folder)
    except (onnx.checker.ValidationError, OSError, TypeError, ValueError) as error:
        raise ArgumentError(f"its data cannot be read: {plain(str(error))}") from error
