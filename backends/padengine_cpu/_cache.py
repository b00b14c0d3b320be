"""The machine code on disk: one file for each source, set of versions and CPU."""

import hashlib
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm

from padengine import BackendError
from padengine_cpu import _records

_DIGEST_BYTES = 32
_FAILURE_SECONDS = 300  # For this long after a compiler's error, only `warm_up` tries again.
# The two manners of compiling: in the background at the lowest priority, or while `warm_up` waits.
BACKGROUND, WAITED_FOR = "background", "waited-for"


class Code(NamedTuple):
    """An object file, and the functions that it expects of its host."""

    object_file: bytes
    imports: list[str]


class CacheFile:
    """The cache file for this process. It holds a digest, a line of imports and the object file."""

    def __init__(self, folder: Path | None = None) -> None:
        self.path = (folder or _folder()) / f"cpu-{_key()}.bin"
        self._failure = self.path.with_suffix(".failed")

    def read(self) -> Code | None:
        """The code, unless it is missing, damaged, or open to change by another user."""
        with suppress(OSError), self.path.open("rb") as file:
            digest, content = file.read(_DIGEST_BYTES), file.read()
            if digest == self._digest(content) and _is_trusted(os.fstat(file.fileno())):
                imports, _, object_file = content.partition(b"\n")
                return Code(object_file, imports.decode().split())
        return None

    def write(self, code: Code, manner: str) -> None:
        """Replace the file in one step. The caller holds the lock of `manner`."""
        content = f"{' '.join(code.imports)}\n".encode() + code.object_file
        partial = self.path.with_suffix(f".{manner}")
        partial.write_bytes(self._digest(content) + content)
        partial.chmod(0o644)
        partial.replace(self.path)

    def check_writable(self) -> None:
        """Make the folder, or say why no code can be kept there."""
        folder = self.path.parent
        try:
            folder.mkdir(0o755, parents=True, exist_ok=True)
        except OSError as error:
            raise BackendError(f"{error}; set NUMBA_CACHE_DIR to a folder of your own") from None
        if not (os.access(folder, os.W_OK) and _is_trusted(folder.stat())):
            raise BackendError(
                f"{folder} is not writable by you alone; set NUMBA_CACHE_DIR to a folder that is"
            )

    def note_failure(self, reason: str | None) -> None:
        """Keep other processes from repeating a failure, or with `None` forget it."""
        if reason is None:
            self._failure.unlink(missing_ok=True)
        else:
            self._failure.write_text(reason, "utf-8")

    def recent_failure(self) -> str | None:
        """Why the compiler failed, if it did in the last few minutes."""
        with suppress(OSError):
            if abs(time.time() - self._failure.stat().st_mtime) < _FAILURE_SECONDS:
                return self._failure.read_text("utf-8", "replace")
        return None

    def is_being_compiled(self) -> bool:
        """Whether a compiler is at work in the folder."""
        with self.lock(BACKGROUND) as is_free, self.lock(WAITED_FOR) as is_free_too:
            return not (is_free and is_free_too)

    @contextmanager
    def lock(self, manner: str) -> Iterator[bool]:
        """Try to take the folder's lock for `manner`, which the system frees if its holder dies."""
        with (self.path.parent / f"{manner}.lock").open("ab") as file:
            try:
                if sys.platform == "win32":
                    import msvcrt

                    file.seek(0)
                    msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
                else:
                    os.lockf(file.fileno(), os.F_TLOCK, 0)
                is_ours = True
            except (BlockingIOError, PermissionError):
                is_ours = False
            except OSError:  # The file system has no locks. Two compilers only waste time.
                is_ours = True
            yield is_ours

    def _digest(self, content: bytes) -> bytes:
        return hashlib.sha256(self.path.name.encode() + content).digest()


def _folder() -> Path:
    home = Path(os.path.expanduser("~"))
    usual = {"win32": os.environ.get("LOCALAPPDATA"), "darwin": home / "Library/Caches"}
    chosen = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    if not (chosen or home.is_absolute()):
        raise BackendError("there is no home folder; set NUMBA_CACHE_DIR to a folder of your own")
    folder = Path(chosen or usual.get(sys.platform) or home / ".cache").absolute() / "padengine"
    with suppress(OSError):
        if sys.platform != "win32" and not _is_trusted(folder.stat()):
            return folder.with_name(f"padengine-{os.geteuid()}")
    return folder


def _is_trusted(status: os.stat_result) -> bool:
    """Whether only this user or root can have written it. Root builds container images."""
    if sys.platform == "win32":
        return True
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022


def _key() -> str:
    package, numba = Path(__file__).parent, find_spec("numba")
    if not (numba and numba.origin):
        raise BackendError("numba is not installed")
    files = [*sorted(package.glob("_native/**/*.py")), package / "_records.py"]
    files.append(Path(numba.origin).with_name("_version.py"))
    # The records as this process has them, in case the files have been upgraded since it started.
    records = [value for value in vars(_records).values() if isinstance(value, type)]
    is_generic = os.environ.get("NUMBA_CPU_NAME", "").lower() == "generic"
    facts = [
        [list(getattr(record, "__annotations__", ())) for record in records],
        (_records.ENTRIES, sys.version_info[:2], object.__basicsize__, llvmlite.__version__),
        llvm.get_process_triple(),
        # Code for the generic CPU is the same wherever it is compiled, and runs anywhere.
        None if is_generic else (llvm.get_host_cpu_name(), cpu_features()),
        [os.environ.get(f"NUMBA_{name}") for name in ("CPU_NAME", "CPU_FEATURES", "ENABLE_AVX")],
    ]
    sources = b"".join(path.read_bytes() for path in files)
    return hashlib.sha256(repr(facts).encode() + sources).hexdigest()[:24]


def cpu_features() -> str:
    """LLVM's list of this CPU's features, as in `+avx,-sse4a`."""
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot ask every kind of CPU; numba then uses none.
        return ""
