"""An uncaught exception ends the whole job, so that no process waits for the one that has failed.

Python first shuts down as usual: it runs atexit handlers, and flushes and closes files.
"""

import os
import signal
import sys
import threading
from types import TracebackType

from . import _core

# How long the process waits for its other threads, which Python would do for ever.
_THREAD_GRACE_SECONDS = 3.0

has_had_context = False


def _end_job_if_threads_remain() -> None:
    main = threading.main_thread()
    if any(not thread.daemon and thread is not main for thread in threading.enumerate()):
        sys.stdout.flush()
        _core.end_job()


def end_job_on_uncaught_exceptions() -> None:
    previous, importer = sys.excepthook, os.getpid()

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        is_interactive = hasattr(sys, "ps1") or sys.flags.inspect
        status = 128 + signal.SIGINT if issubclass(kind, KeyboardInterrupt) else 1
        try:
            previous(kind, error, trace)
        finally:
            ends_job = not is_interactive and os.getpid() == importer
            if ends_job and _core.fail_at_exit(status, has_had_context):
                timer = threading.Timer(_THREAD_GRACE_SECONDS, _end_job_if_threads_remain)
                timer.daemon = True
                timer.start()

    sys.excepthook = hook
