"""`padengine pad`."""

import argparse
import ast
import re
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from padengine._errors import ArgumentError, OutOfMemoryError, PadEngineError
from padengine._files.formats import pad_file
from padengine._files.request import Progress, Request
from padengine._planning.modes import MODES
from padengine._runtime.backends import use_backend
from padengine._runtime.pool import set_pool_limit

_POOL_BYTES = 128 * 2**20
_QUIET_SECONDS = 1.0
_EXAMPLES = """examples:
  padengine pad in.npy out.npy --width 2                    2 cells on every side
  padengine pad in.npy out.npy --width 0,8 --mode wrap      0 before, 8 after, on every axis
  padengine pad in.npy out.npy --width '(0,0),(1,2)'        a pair per axis
  padengine pad in.npy out.npy --width 1 --mode edge,wrap   a mode per axis
  padengine pad in.zarr out.zarr --multiple None,64,64 --value nan
  padengine pad in.zarr out.zarr --width 16 --scheduler tcp://127.0.0.1:8786
  padengine pad in.jpg out.png --size 1080,1920 --align center --value white

An image has two axes: height, then width."""


def add_parser(commands: Any) -> None:
    """Add the subcommand."""
    summary = "pad a .npy file, a Zarr array or an image"
    parser = commands.add_parser(
        "pad",
        help=summary,
        description=summary,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    # Or argparse takes `-1,2` and `-inf` for options.
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)
    add = parser.add_argument
    add("source", metavar="SRC", type=Path, help="the file or Zarr folder to read")
    add("destination", metavar="DST", type=Path, help="where to write the result")
    add("--width", type=_literal, help="N, BEFORE,AFTER or a pair per axis; negative widths crop")
    add("--size", type=_literal, help="pad to this size: N, or one per axis with None for 'leave'")
    add("--multiple", type=_literal, help="pad up to a multiple: N, or one per axis, as for --size")
    add(
        "--align",
        choices=("start", "center", "end"),
        help="where the data sits, with --size or --multiple (default: start)",
    )
    add(
        "--mode",
        type=_modes,
        default="constant",
        help=f"{', '.join(MODES)} (default: constant); or per axis, a name or (BEFORE,AFTER)",
    )
    add("--value", help="the constant: a number, one per channel, or an image's colour")
    add("--backend", help="a name from `padengine devices`")
    add("--scheduler", metavar="ADDRESS", help="run a Zarr job on this Dask cluster")
    add("--force", action="store_true", help="replace DST if it exists")
    parser.set_defaults(run=_run)


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        raise argparse.ArgumentTypeError(
            f"cannot read {text!r}; put commas between the entries"
        ) from None


def _modes(text: str) -> Any:
    def quoted(word: re.Match[str]) -> str:
        if word[1] not in MODES:
            raise argparse.ArgumentTypeError(
                f"there is no mode {word[1]!r}; choose from {', '.join(MODES)}"
            )
        return repr(word[1])

    return _literal(re.sub(r"""['"]?([A-Za-z]\w*)['"]?""", quoted, text))


def _run(args: argparse.Namespace) -> None:
    request = _request(args)
    with ExitStack() as stack:
        # Tiles come in few sizes, so a small pool serves as well and keeps the memory bound low.
        stack.callback(set_pool_limit, set_pool_limit(_POOL_BYTES))
        stack.enter_context(_signals_as_exits())
        if args.backend and not args.scheduler:
            stack.enter_context(use_backend(args.backend))
        try:
            pad_file(
                args.source, args.destination, request, args.force, stack.enter_context(_bar())
            )
        except PadEngineError:
            raise
        except MemoryError as error:
            raise OutOfMemoryError(f"not enough memory to pad {args.source}. {error}") from error
        except OSError as error:
            # Its own text would name the hidden staging folder, or no file at all.
            raise PadEngineError(
                f"cannot pad {args.source} into {args.destination}: {error.strerror or error}"
            ) from error


def _request(args: argparse.Namespace) -> Request:
    has_target = args.size is not None or args.multiple is not None
    if args.width is None and not has_target:
        raise ArgumentError("give --width, --size or --multiple")
    if args.width is not None and (has_target or args.align):
        raise ArgumentError("--width does not go with --size, --multiple or --align")
    options: dict[str, Any] = {name: getattr(args, name) for name in Request._fields}
    request = Request(**options)._replace(align=args.align or "start")
    if args.value is not None and not request.has_fill:
        raise ArgumentError(f"--value goes with --mode constant, but the mode is {args.mode}")
    return request


@contextmanager
def _bar() -> Iterator[Progress]:
    if not find_spec("tqdm"):  # The bar is an extra, and no job should fail for want of it.
        yield lambda nbytes, total: None
        return
    from tqdm import tqdm  # type: ignore[import-untyped]

    with tqdm(unit="B", unit_scale=True, delay=_QUIET_SECONDS, disable=None) as bar:

        def advance(nbytes: int, total: int) -> None:
            bar.total = total
            bar.update(nbytes)

        yield advance


@contextmanager
def _signals_as_exits() -> Iterator[None]:
    """Let `kill` and a closed terminal unwind the stack as Ctrl-C does, so that clean-up runs."""

    def leave(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    with ExitStack() as stack:
        for number in signal.Signals:
            # Under nohup SIGHUP is ignored, and must stay so.
            if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, leave))
        yield
