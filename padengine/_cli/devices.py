"""`padengine devices`."""

import argparse

from padengine import BackendError
from padengine._runtime.backends import backend_names, start


def run(args: argparse.Namespace) -> None:
    """Print each backend's device and limits, or why it fails."""
    for name in backend_names():
        try:
            backend = start(name).backend
        except BackendError as error:
            print(f"{name}: unavailable: {error.__cause__ or error}")
            continue
        info = backend.info
        print(f"{name}: {info.name} ({'hardware' if info.is_hardware else 'software device'})")
        for limit, value in {"largest tensor, bytes": info.max_bytes, **info.limits}.items():
            print(f"    {limit}: {value:,}")
        if stage := backend.warm_up(compiles=False):
            print(f"    stage: {stage}")
