"""The script that starts the compiling child: `child.py manner entry [package folder]...`.

The host is the process that started it. Only the named packages are imported from the host's
folders. Those may also hold the user's own modules, which must neither run here nor hide the
standard library's.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


class _HostPackages:
    """An import hook that finds each package where the host found it."""

    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


def _main(manner: str, entry: str, *packages: str) -> int:
    # The fork leaves the host with no child, so that its `os.wait()` cannot wait for a compile.
    if manner == "background" and sys.platform != "win32" and os.fork():
        os._exit(0)
    sys.meta_path.insert(0, _HostPackages(dict(zip(packages[::2], packages[1::2], strict=True))))
    from padengine_cpu._loading.compiler import main

    return main(manner, entry)


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
