"""The terminal side of a long job: a progress bar, stop signals and one-line messages."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

from padengine._files.request import Progress

QUIET_SECONDS = 1.0
_STOPS = ("SIGINT", "SIGTERM", "SIGHUP")


def one_line(message: object) -> str:
    """A message as the command prints it."""
    return f"padengine: {' '.join(str(message).splitlines())}"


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
