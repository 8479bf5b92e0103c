"""A process that fails ends the whole job, so that no other process waits for it.

Python first shuts down as usual: it runs atexit handlers, and flushes and closes files. Nothing
here has any effect on a process that is alone.
"""

import atexit
import contextlib
import functools
import gc
import io
import re
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any, NoReturn

from . import _core
from ._collective import for_c
from ._errors import Error

# How long a failing process waits for its other threads, which Python would do for ever.
_THREAD_GRACE_SECONDS = 1.0

# How long it has to exit in all. An atexit handler may wait for a child or a peer for ever.
_EXIT_SECONDS = 10

# The library's words for a call that has failed only because another process has failed or left.
_CONSEQUENCE = re.compile(
    r"because of pid \d|(?<!rdma_finalize): the processes met .*rdma_finalize"
)

_is_failing = False


def _fail(status: int, late_report: str | None = None) -> None:
    global _is_failing  # noqa: PLW0603
    if not _is_failing and _core.has_peers():
        _is_failing = True
        _core.fail_at_exit(status, late_report, _flush_files, _EXIT_SECONDS)


def _status_of(error: BaseException) -> int:
    return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1


def _is_interactive() -> bool:
    return hasattr(sys, "ps1") or bool(sys.flags.inspect)


def _uncaught_exception() -> BaseException | None:
    """The one that has ended the program. Debuggers and test runners set sys.last_value too."""
    trace: TracebackType | None = getattr(sys, "last_traceback", None)
    if trace is None or trace.tb_frame.f_back or _is_interactive():
        return None
    is_program = trace.tb_frame.f_code.co_name in ("<module>", "_run_module_as_main")
    return getattr(sys, "last_value", None) if is_program else None


def _reporting(previous: Callable[..., Any]) -> Callable[..., None]:
    """sys.excepthook. One write keeps a traceback apart from those of other processes."""

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if error is not _uncaught_exception() or not _core.has_peers():
            previous(kind, error, trace)
            return
        report = io.StringIO()
        if previous is sys.__excepthook__:
            with contextlib.redirect_stderr(report):
                previous(kind, error, trace)
        else:
            previous(kind, error, trace)
        if isinstance(error, Error) and _CONSEQUENCE.search(str(error)):
            _fail(1, for_c(report.getvalue()))
        else:
            _fail(_status_of(error))
            sys.stderr.write(report.getvalue())

    return hook


class _Exit(SystemExit):
    """Notices when Python itself reads its code, which it does only in order to exit."""

    def __reduce__(self) -> tuple[type[SystemExit], tuple[Any, ...]]:
        return SystemExit, self.args

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if name == "code" and not sys._getframe().f_back and not _is_interactive():
            status = value & 0xFF if isinstance(value, int) else int(value is not None)
            if status != 0:
                _fail(status)
        return value


def _exiting(previous: Callable[..., NoReturn]) -> Callable[..., NoReturn]:
    """sys.exit. mpi4py finalises MPI, and so waits for all, before C's handlers see the status."""

    @functools.wraps(previous)
    def exit(status: object = None, /) -> NoReturn:
        try:
            previous(status)
        except SystemExit as error:
            ends_process = threading.current_thread() is threading.main_thread()
            if error.code in (None, 0) or not ends_process or not _core.has_peers():
                raise
            arguments = error.args
        raise _Exit(*arguments)

    return exit


def _flush_files() -> None:
    """Python does not close the files that a remaining thread can reach."""
    for file in gc.get_objects():
        if type(file) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                file.flush()


def _has_failed() -> bool:
    """The program may have replaced sys.excepthook."""
    if (error := _uncaught_exception()) is not None:
        _fail(_status_of(error))
    return _is_failing


def _flush_after_failure() -> None:
    if _has_failed():
        _flush_files()


class _ThreadsRemainError(BaseException):
    pass


def _stop_waiting(_number: int, _frame: FrameType | None) -> NoReturn:
    raise _ThreadsRemainError


def _joining(previous: Callable[..., Any]) -> Callable[..., Any]:
    """threading._shutdown, with which every exit starts. No public hook comes before its wait.

    Only a signal ends that wait, and Python 3.12 can start no thread here.
    """

    @functools.wraps(previous)
    def join_threads(*arguments: Any) -> Any:
        if not _has_failed():
            return previous(*arguments)
        handler = signal.signal(signal.SIGALRM, _stop_waiting)
        with contextlib.suppress(_ThreadsRemainError):
            signal.setitimer(signal.ITIMER_REAL, _THREAD_GRACE_SECONDS)
            try:
                previous(*arguments)
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
        # Another process may end the job while an atexit handler runs.
        _flush_files()
        return None

    return join_threads


def end_job_on_failure() -> None:
    sys.excepthook = _reporting(sys.excepthook)
    sys.exit = _exiting(sys.exit)
    if shutdown := vars(threading).get("_shutdown"):  # it is private
        vars(threading)["_shutdown"] = _joining(shutdown)
    atexit.register(_flush_after_failure)
