"""`padengine pad`, with its progress bar, its stop signals and its one-line messages."""

import argparse
import glob
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

from padengine import ArgumentError, set_pool_limit, use_backend
from padengine._cli.pad_options import add_options, local_path, request_of
from padengine._files.batch import Batch
from padengine._files.job import FORMAT_BY_EXTENSION, LOSSY, FileJob, Progress, Request
from padengine._files.sidecars import Finder
from padengine._runtime.backends import active_device

_POOL_BYTES = 128 * 2**20
_USAGE = "%(prog)s SRC DST [options]\n       %(prog)s SRC... --out-dir FOLDER [options]"
_EXAMPLES = """examples:
  padengine pad in.npy out.npy --width 2                    2 cells on every side
  padengine pad in.npy out.npy --width 0,8 --mode wrap      0 before, 8 after, on every axis
  padengine pad in.npy out.npy --width '(0,0),(1,2)'        a pair per axis
  padengine pad in.npy out.npy --width 1 --mode edge,wrap   a mode per axis
  padengine pad in.zarr out.zarr --multiple None,64,64 --value nan
  padengine pad in.zarr out.zarr --width 16 --scheduler tcp://127.0.0.1:8786
  padengine pad in.jpg out.png --size 1920x1080 --align center --value white
  padengine pad *.jpg *.tif --out-dir out --aspect 16:9 --align center

An image has two axes: height, then width. So --size 1080,1920 is --size 1920x1080."""
QUIET_SECONDS = 1.0
_STOPS = ("SIGINT", "SIGTERM", "SIGHUP")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the subcommand's arguments and help."""
    parser.usage, parser.epilog = _USAGE, _EXAMPLES
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    add = parser.add_argument
    add("source", metavar="SRC", type=local_path, help="the file or Zarr folder to read")
    # Not nargs="?", with which an option could not stand between the two names.
    add("destination", metavar="DST", type=local_path, help="where to write").required = False
    add("more", nargs="*", default=[], type=local_path, help=argparse.SUPPRESS)
    text = "treat every path as a source, and write each result here under its source's name"
    add("--out-dir", metavar="FOLDER", type=local_path, help=text)
    add_options(parser)
    add("--force", action="store_true", help="replace a destination that exists")


def run(args: argparse.Namespace) -> int:
    """Pad the files, and return the exit status."""
    if not args.out_dir and not args.destination:
        args.usage_error("the following arguments are required: DST, or else --out-dir")
    if not args.out_dir and args.more:
        args.usage_error(f"{len(args.more) + 2} names were given; many sources need --out-dir")
    request = request_of(args)
    jobs = _jobs(args, request)
    kinds = {FORMAT_BY_EXTENSION.get(job.destination.suffix.lower()) for job in jobs}
    if request.quality and kinds.isdisjoint(LOSSY):
        raise ArgumentError("--quality is for JPEG, WebP and AVIF results")
    batch = Batch(jobs, args.force)
    with ExitStack() as stack:
        stack.enter_context(stopping_once())
        stack.enter_context(warnings.catch_warnings())
        # Pillow warns of each damaged tag that it skips, and rasterio of each file with no place.
        # Serious faults raise an error anyway.
        warnings.filterwarnings("ignore", module=r"PIL\.|rasterio|padengine\._files\.maps")
        # Tiles come in few sizes, so a small pool serves as well and keeps the memory bound low.
        stack.callback(set_pool_limit, set_pool_limit(_POOL_BYTES))
        if not args.scheduler:
            stack.enter_context(use_backend(args.backend or active_device().name))
        if args.out_dir:
            args.out_dir.mkdir(parents=True, exist_ok=True)
        stack.callback(_report, batch)
        batch.run(stack.enter_context(progress_bar(len(jobs))))
    return int(len(batch.notices) < len(jobs))


def _jobs(args: argparse.Namespace, request: Request) -> list[FileJob]:
    if not args.out_dir:
        return [FileJob(args.source, args.destination, request)]
    if args.out_dir.exists() and not args.out_dir.is_dir():
        raise ArgumentError(f"--out-dir is {args.out_dir}, which is not a folder")
    jobs: dict[str, FileJob] = {}
    sources: list[Path] = []
    for path in filter(None, [args.source, args.destination, *args.more]):
        # Windows shells do not expand patterns such as *.jpg.
        matches = [] if path.exists() else sorted(glob.glob(str(path)))
        sources += map(Path, matches or [path])
    # A pattern such as * also matches sidecars, which go with their images.
    finder = Finder()
    beside = {path for source in sources for _, path in finder.all_beside(source) if path != source}
    for source in (source for source in sources if source not in beside):
        name = os.path.basename(os.path.abspath(source))
        # Compare names in any letter case, as many file systems do.
        other = jobs.setdefault(name.casefold(), FileJob(source, args.out_dir / name, request))
        if os.path.abspath(other.source) != os.path.abspath(source):
            raise ArgumentError(f"{other.source} and {source} would have one name in --out-dir")
    return list(jobs.values())


def _report(batch: Batch) -> None:
    """Print each notice once, with the sources that gave it, and then each failure."""
    notices = batch.notices.copy()  # An interrupted command leaves its threads running.
    parts: dict[str, list[str]] = {}
    for fate, what in sorted(set().union(*notices.values())):
        first, *rest = sorted(source for source in notices if (fate, what) in notices[source])
        sources = f"{first} and {len(rest)} more" if rest else first
        parts.setdefault(fate, []).append(f"{what} ({sources})")
    if parts:
        complain("; ".join(f"{fate}: {', '.join(names)}" for fate, names in parts.items()))
    is_alone = len(batch.jobs) == 1
    for job in batch.jobs:
        if message := batch.failures.get(job.source):
            starts = (f"{job.source} ", f"cannot pad {job.source}")
            is_named = is_alone or message.startswith(starts)
            complain(message if is_named else f"{job.source}: {message}")
    if batch.failures and not is_alone:
        complain(f"{len(batch.failures)} of {len(batch.jobs)} files failed")


def complain(message: object) -> None:
    """Print a message on stderr, as one line."""
    print("padengine:", *str(message).splitlines(), file=sys.stderr)


@contextmanager
def progress_bar(files: int) -> Iterator[Progress]:
    """Yield a function that advances a progress bar. It counts bytes for one file, else files."""
    # tqdm is optional: without it, the job runs with no bar.
    if not sys.stderr.isatty() or not find_spec("tqdm"):
        yield lambda part, whole: None
        return
    from tqdm import tqdm  # type: ignore[import-untyped]

    units = {"unit": "B", "unit_scale": True} if files == 1 else {"unit": " files"}
    lock = threading.Lock()
    with tqdm(delay=QUIET_SECONDS, **units) as bar:

        def advance(part: int, whole: int) -> None:
            with lock:
                bar.total = whole
                bar.update(part)

        yield advance


@contextmanager
def stopping_once() -> Iterator[None]:
    """Raise on the first Ctrl-C, `kill` or hang-up. Ignore later ones, so clean-up can finish."""
    is_stopping = False

    def stop(number: int, frame: object) -> None:
        nonlocal is_stopping
        if not is_stopping:
            is_stopping = True
            raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    with ExitStack() as stack:
        for number in (number for number in signal.Signals if number.name in _STOPS):
            # Under nohup SIGHUP is ignored, and must stay so.
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                stack.callback(signal.signal, number, signal.signal(number, stop))
        yield
