"""`padengine warm-up`."""

from typing import Any

from padengine._runtime.backends import warm_up


def add_parser(commands: Any) -> None:
    """Add the subcommand."""
    summary = "compile the cpu backend's machine code now, for later processes to load"
    parser = commands.add_parser("warm-up", help=summary, description=summary)
    parser.set_defaults(run=lambda args: warm_up())
