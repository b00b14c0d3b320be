"""Padding many files in one process, where a bad one does not stop the rest."""

import contextvars
import errno
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path

from padengine import PadEngineError
from padengine._files.destination import Staging
from padengine._files.formats import is_image, pad_file
from padengine._files.notices import Notice, collecting
from padengine._files.overlaps import check_apart
from padengine._files.request import FileJob, Progress
from padengine._files.sidecars import planned

# Each thread holds a whole image, so this bounds the memory. It does not depend on the number of
# cores, since some threads are waiting for the disk.
_MOST_THREADS = 4
_POLL_SECONDS = 0.1  # On Windows, Ctrl-C does not end a wait.
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Batch:
    """The jobs of one command.

    After `run`, `failures` has a message for each source that failed, and `notices` has the notices
    of each of the others.
    """

    def __init__(self, jobs: list[FileJob], force: bool) -> None:
        self._images = [job for job in jobs if is_image(job.source)]
        self._sidecars = planned(self._images)
        check_apart(jobs, self._sidecars, force)
        self.jobs = jobs
        self.failures: dict[Path, str] = {}
        self.notices: dict[Path, set[Notice]] = {}
        self._staging = Staging(force)
        self._stop: BaseException | None = None

    def run(self, progress: Progress) -> None:
        """Run every job. `progress` is given bytes if there is one job, and otherwise files."""
        images = deque(self._images)
        on_threads = {job.source for job in images}
        try:
            self._pad_on_threads(images, progress)
            for job in self.jobs:
                if job.source not in on_threads:
                    self._pad(job, progress)
        finally:
            images.clear()
            self._staging.close()

    def _pad_on_threads(self, jobs: deque[FileJob], progress: Progress) -> None:
        """Pad the images in `jobs` on daemon threads.

        Even one image gets a thread: Ctrl-C cannot interrupt a codec, but it can abandon a thread.
        """

        def work() -> None:
            try:
                with suppress(IndexError):
                    while True:
                        self._pad(jobs.popleft(), progress)
            except BaseException as stop:
                self._stop = stop
                jobs.clear()

        threads = [
            threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
            for _ in range(min(len(jobs), _MOST_THREADS))
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive():
                thread.join(_POLL_SECONDS)
        if self._stop:
            raise self._stop

    def _pad(self, job: FileJob, progress: Progress) -> None:
        is_alone = len(self.jobs) == 1
        job = job._replace(progress=progress) if is_alone else job
        try:
            with collecting() as notices:
                pad_file(job, self._staging, self._sidecars.get(job.source))
            self.notices[job.source] = set() if job.request.strip else notices
        except Exception as error:  # Codecs raise anything from OSError to SyntaxError.
            self.failures[job.source] = _message(job, error)
        if not is_alone:
            progress(1, len(self.jobs))


def _message(job: FileJob, error: Exception) -> str:
    if isinstance(error, PadEngineError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"not enough memory to pad {job.source}. {error}"
    if isinstance(error, OSError) and error.errno:  # Its own text would name the staging folder.
        action = "write" if error.errno in _NO_ROOM else f"pad {job.source} into"
        return f"cannot {action} {job.destination}: {error.strerror}"
    cause = error.__cause__ if "See previous exception" in str(error) else error  # rasterio's.
    return f"cannot pad {job.source}: {cause}"
