"""The `padengine` command. Each subcommand sets `run` in its arguments."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from padengine import BackendError, PadEngineError, __version__, warm_up
from padengine._cli import pad
from padengine._cli.pad_options import local_path
from padengine._runtime.backends import backend_names, start

_SIGNALLED = 128  # An exit status is this plus the number of the signal.


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Print one line, as for every other error, in place of the whole usage text."""
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def _add_commands(commands: Any) -> None:
    def add(name: str, run: Any, summary: str) -> Any:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(run=run, usage_error=parser.error)
        return parser

    pad.add_arguments(add("pad", pad.run, "pad .npy files, Zarr arrays or images"))
    add("devices", _devices, "list each backend with its device and limits, or why it fails")
    summary = "show the pad nodes of a TFLite or ONNX model, and check them on each backend"
    parser = add("inspect", _inspect, summary)
    parser.add_argument("model", metavar="MODEL", type=local_path, help="a .tflite or .onnx file")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    text = "compare every backend with 'reference' on random data, and exit with 1 if one differs"
    parser.add_argument("--check", action="store_true", help=text)
    summary = "compile the cpu backend's machine code now, for later processes to load"
    add("warm-up", lambda args: warm_up(), summary)


def _devices(args: argparse.Namespace) -> None:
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


def _inspect(args: argparse.Namespace) -> int:
    from padengine._cli.model_report import report  # Late, so other commands start fast.

    return report(args.model, is_checked=args.check, as_json=args.json)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    parser = _Parser(prog="padengine", description="Fast, exact tensor padding.")
    parser.add_argument("--version", action="version", version=f"padengine {__version__}")
    _add_commands(parser.add_subparsers(required=True, metavar="COMMAND"))
    args = parser.parse_args(_with_lower_case_flags(sys.argv[1:] if argv is None else argv))
    try:
        return int(args.run(args) or 0)
    except (PadEngineError, OSError) as error:
        pad.complain(error)
        return 1
    except KeyboardInterrupt:
        pad.complain("interrupted")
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
