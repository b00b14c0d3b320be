"""`padengine inspect`."""

import argparse
from typing import Any

from padengine._cli.paths import local_path


def add_parser(commands: Any) -> None:
    """Add the subcommand."""
    summary = "show the pad nodes of a TFLite or ONNX model, and check them on each backend"
    parser = commands.add_parser("inspect", help=summary, description=summary)
    parser.add_argument("model", metavar="MODEL", type=local_path, help="a .tflite or .onnx file")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--check",
        action="store_true",
        help="run each node on random data on every backend that starts, and compare the bytes "
        "with the 'reference' backend's; the exit status is 1 if any differ or fail",
    )
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    from padengine._cli.model_report import report  # Late, so other commands start fast.

    return report(args.model, is_checked=args.check, as_json=args.json)
