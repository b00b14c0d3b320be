"""`padengine devices`."""

import argparse
from typing import Any

from padengine._errors import BackendError
from padengine._runtime.backends import backend_names, start


def add_parser(commands: Any) -> None:
    """Add the subcommand."""
    summary = "list each backend with its device and limits, or why it fails"
    commands.add_parser("devices", help=summary, description=summary).set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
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
