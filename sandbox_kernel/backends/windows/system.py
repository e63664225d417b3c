"""What `backends.system` offers, on Windows."""

import sys

assert sys.platform == "win32"

import ctypes
import signal
from ctypes.wintypes import HANDLE

from ..._posix import OUT_OF_TIME
from ..base import Launcher
from ..portable import system as portable
from .jobs import checked, kernel32, new_job

PIN, without_capabilities = portable.PIN, portable.without_capabilities
is_alive, on_exit, program_of_parent = portable.is_alive, portable.on_exit, portable.program_of_parent
cannot_rise, end_children, own_helpers = portable.cannot_rise, portable.end_children, portable.own_helpers

_THIS_PROCESS = -1


def take_charge() -> None:
    """All that this process starts dies with it, even if it has not yet reached a job of its own."""
    new_job().take(_THIS_PROCESS)
    # Any command can send these to the console that it shares with the supervisor.
    for number in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(number, signal.SIG_IGN)


def limit_self(seconds: float, memory: int) -> None:
    job = new_job()
    job.limit(memory=memory)
    job.take(_THIS_PROCESS)
    # A timer in Python would wait for the GIL. This one has Windows call ExitProcess(OUT_OF_TIME).
    timer, delay = ctypes.byref(HANDLE()), int(seconds * 1000)
    checked(
        kernel32.CreateTimerQueueTimer(timer, None, kernel32.ExitProcess, HANDLE(OUT_OF_TIME), delay, 0, 0)
    )


def current_umask() -> int:
    return 0


def new_outside() -> Launcher:
    from .enclosure import WindowsEnclosure

    return WindowsEnclosure()
