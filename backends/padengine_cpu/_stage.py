"""When a process moves from slices to machine code. No pad ever waits for the compiler.

Finding and loading the code imports modules, so it runs on a thread of its own while the caller
waits: a Ctrl-C cannot land there, and so cannot leave an import half done.
"""

import _thread
import math
from collections.abc import Callable
from typing import Any

from padengine import BackendError
from padengine.backend import ShortWay, at_fork

SLICES, MACHINE_CODE = "slices", "machine code"
# In seconds spent padding with slices: when to load cached machine code, when to start compiling
# if there is none, and how often to look in the cache again.
LOAD_AFTER, COMPILE_AFTER, LOOK_EVERY = 0.1, 0.4, 0.1
_FASTEST_SLICES = 1e-10  # seconds per byte
_LONGEST_WAIT, _LONGEST_FORK_WAIT = 2, 10  # in seconds, for the loading thread


class Stage:
    """Loads the machine code. That sets `launch`, and fills in the short way."""

    def __init__(self) -> None:
        self.launch: Callable[..., None] | None = None
        self.short_way = ShortWay()
        self.seconds_on_slices = 0.0
        self._next_look = LOAD_AFTER
        self._obstacle = ""
        self._source: Any = None
        self._lock = _thread.allocate_lock()
        self._forking_thread: int | None = None  # the one that holds the lock for a fork
        self._is_half_loaded = False

    def advance(self, nbytes: int) -> Callable[..., None] | None:
        """Return `launch`, loading it first if that is due. `nbytes` are about to be written."""
        if self.seconds_on_slices + nbytes * _FASTEST_SLICES >= self._next_look:
            self._next_look = self.seconds_on_slices + LOOK_EVERY
            self._look(self.seconds_on_slices >= COMPILE_AFTER, _LONGEST_WAIT)
        return self.launch

    def warm_up(self, compiles: bool, waits: bool) -> str:
        """Load the machine code if it can be had, and say which stage that leaves, and why."""
        self._look(compiles and not waits)
        if compiles and waits and not self.launch and self._source:
            try:
                self._source.compile_and_wait()
                self._look(False)
            except (BackendError, OSError) as error:
                self._obstacle = str(error)
        if compiles and waits and not self.launch:
            raise BackendError(
                f"backend 'cpu' cannot load its compiled kernels, and pads with NumPy instead: "
                f"{self._obstacle}"
            )
        return MACHINE_CODE if self.launch else f"{SLICES}: {self._obstacle}"

    def _look(self, may_compile: bool, timeout: float = -1) -> None:
        if self.launch or (timeout >= 0 and self._lock.locked()):
            return
        finished = _thread.allocate_lock()
        finished.acquire()
        try:
            _thread.start_new_thread(self._look_aside, (may_compile, finished))
        except (RuntimeError, MemoryError) as error:  # The interpreter may be exiting.
            self._obstacle = f"no thread can start ({error})"
            return
        finished.acquire(timeout=timeout)

    def _look_aside(self, may_compile: bool, finished: Any) -> None:
        try:
            with self._lock:
                if not self._is_half_loaded:
                    self._find(may_compile)
        finally:
            finished.release()

    def _find(self, may_compile: bool) -> None:
        try:
            if not self._source:
                from padengine_cpu._loading.code_source import CodeSource

                self._source = CodeSource()
            self.launch = self.launch or self._source.load(self.short_way)
            if not self.launch:
                self._obstacle = self._source.arrange(may_compile)
        except Exception as error:  # Whatever it is, the slices still work.
            self._obstacle, self._next_look = str(error) or repr(error), math.inf

    def _before_fork(self) -> None:
        """Let a load end first: in the child, its imports would stay half done for ever.

        The wait has a limit, since the loading thread may itself be waiting for this one.
        """
        if self._lock.acquire(timeout=_LONGEST_FORK_WAIT):
            self._forking_thread = _thread.get_ident()

    def _after_fork(self) -> None:
        if self._forking_thread == _thread.get_ident():
            self._forking_thread = None
            self._lock.release()

    def _after_fork_in_child(self) -> None:
        if self._forking_thread is None:
            self._source, self._next_look, self._is_half_loaded = None, math.inf, True
            self._obstacle = "the process was forked while another thread was loading the code"
        self._lock, self._forking_thread = _thread.allocate_lock(), None


STAGE = Stage()
at_fork(
    before=STAGE._before_fork,
    after_in_parent=STAGE._after_fork,
    after_in_child=STAGE._after_fork_in_child,
)
