"""If the user's cache folder is read-only, turn off pyopencl's cache and give PoCL a temporary one.

Otherwise PoCL reports no device, and pyopencl fails to open its caches.
"""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child must leave its parent's folder alone.
        shutil.rmtree(folder, ignore_errors=True)


if not _is_writable(Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))):
    os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    if "POCL_CACHE_DIR" not in os.environ:
        os.environ["POCL_CACHE_DIR"] = tempfile.mkdtemp(prefix="padengine-")
        atexit.register(_remove, os.environ["POCL_CACHE_DIR"], os.getpid())
