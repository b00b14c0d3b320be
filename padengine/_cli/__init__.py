"""The `padengine` command. Each subcommand is a module with `add_parser`, which sets `run`."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from padengine import PadEngineError, __version__
from padengine._cli import devices, inspect, pad, warm_up
from padengine._cli.terminal import one_line

_COMMANDS = (pad, devices, inspect, warm_up)
_SIGNALLED = 128  # An exit status is this plus the number of the signal.


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Print one line, as for every other error, in place of the whole usage text."""
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    parser = _Parser(prog="padengine", description="Fast, exact tensor padding.")
    parser.add_argument("--version", action="version", version=f"padengine {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        command.add_parser(commands)
    args = parser.parse_args(_with_lower_case_flags(sys.argv[1:] if argv is None else argv))
    try:
        return int(args.run(args) or 0)
    except (PadEngineError, OSError) as error:
        print(one_line(error), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("padengine: interrupted", file=sys.stderr)
        return 130


def run() -> NoReturn:
    """The program itself: `main`, and then the exit."""
    try:
        status = main()
    except SystemExit as stop:
        status = int(stop.code or 0)
    if status > _SIGNALLED:
        # A signal abandons threads inside codecs, which could crash while Python shuts down.
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


def _with_lower_case_flags(argv: Sequence[str]) -> list[str]:
    """`argv`, with the command and the names of the options in lower case."""
    end = argv.index("--") if "--" in argv else len(argv)
    flags = (re.sub(r"^--[A-Za-z-]+(=|$)", lambda flag: flag[0].lower(), a) for a in argv[:end])
    words = [*flags, *argv[end:]]
    return [word.lower() for word in words[:1]] + words[1:]
