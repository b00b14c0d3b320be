"""`padengine pad`."""

import argparse
import glob
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from padengine import ArgumentError, set_pool_limit, use_backend
from padengine._cli.pad_options import add_options, local_path, request_of
from padengine._cli.terminal import one_line, progress_bar, stopping_once
from padengine._files.batch import Batch
from padengine._files.image_formats import FORMAT_BY_EXTENSION, LOSSY
from padengine._files.notices import summary
from padengine._files.request import FileJob, Request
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the subcommand's arguments and help."""
    parser.usage, parser.epilog = _USAGE, _EXAMPLES
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    add = parser.add_argument
    add("source", metavar="SRC", type=local_path, help="the file or Zarr folder to read")
    # Not nargs="?", with which an option could not stand between the two names.
    add("destination", metavar="DST", type=local_path, help="where to write").required = False
    add("more", nargs="*", default=[], type=local_path, help=argparse.SUPPRESS)
    add(
        "--out-dir",
        metavar="FOLDER",
        type=local_path,
        help="treat every path as a source, and write each result here under its source's name",
    )
    add_options(parser)
    add("--force", action="store_true", help="replace a destination that exists")


def run(args: argparse.Namespace) -> int:
    """Pad the files, and return the exit status."""
    if not args.out_dir and not args.destination:
        args.usage_error("the following arguments are required: DST, or else --out-dir")
    if not args.out_dir and args.more:
        args.usage_error(f"{len(args.more) + 2} names were given; many sources need --out-dir")
    request = request_of(args)
    jobs = (
        _jobs(args, request) if args.out_dir else [FileJob(args.source, args.destination, request)]
    )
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
    return int(bool(batch.failures))


def _jobs(args: argparse.Namespace, request: Request) -> list[FileJob]:
    if args.out_dir.exists() and not args.out_dir.is_dir():
        raise ArgumentError(f"--out-dir is {args.out_dir}, which is not a folder")
    jobs: dict[str, FileJob] = {}
    sources = list(_expanded(filter(None, [args.source, args.destination, *args.more])))
    # A pattern such as * also matches sidecars, which go with their images.
    finder = Finder()
    companions = {
        path for source in sources for _, path in finder.all_beside(source) if path != source
    }
    for source in (source for source in sources if source not in companions):
        name = os.path.basename(os.path.abspath(source))
        # Compare names in any letter case, as many file systems do.
        other = jobs.setdefault(name.casefold(), FileJob(source, args.out_dir / name, request))
        if os.path.abspath(other.source) != os.path.abspath(source):
            raise ArgumentError(
                f"{other.source} and {source} have one name, and --out-dir can hold only one"
            )
    return list(jobs.values())


def _expanded(names: Iterator[Path]) -> Iterator[Path]:
    """`names`, with patterns such as `*.jpg` expanded, since Windows shells do not do that."""
    for name in names:
        matches = [] if name.exists() else sorted(glob.glob(str(name)))
        yield from map(Path, matches or [str(name)])


def _report(batch: Batch) -> None:
    # A copy, as an interrupted command leaves its threads running.
    if notices := summary(batch.notices.copy()):
        print(one_line(notices), file=sys.stderr)
    is_alone = len(batch.jobs) == 1
    for job in batch.jobs:
        if message := batch.failures.get(job.source):
            is_named = is_alone or message.startswith(
                (f"{job.source} ", f"cannot pad {job.source}")
            )
            print(one_line(message if is_named else f"{job.source}: {message}"), file=sys.stderr)
    if batch.failures and not is_alone:
        print(one_line(f"{len(batch.failures)} of {len(batch.jobs)} files failed"), file=sys.stderr)
