"""What `backends.system` offers, through psutil. That is imported late: the searcher has no libraries."""

import asyncio
import os
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress

from ..base import Launcher

# The nearest thing to O_PATH. It needs leave to read, and fails on a link.
PIN = os.O_RDONLY | sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_NOCTTY"))
_POLL_SECONDS = 0.25


def take_charge() -> None:
    """No process can adopt orphans here, so each command has a keeper."""


def end_children() -> None:
    """Each keeper ends its command when the supervisor is gone."""


def without_capabilities() -> AbstractContextManager[None]:
    return nullcontext()


def on_exit(pid: int, callback: Callable[[], object]) -> None:
    import psutil

    def look(process: psutil.Process) -> None:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                asyncio.get_running_loop().call_later(_POLL_SECONDS, look, process)
                return
        callback()

    with suppress(psutil.Error):
        look(psutil.Process(pid))


def is_alive(pid: int) -> bool:
    import psutil

    return psutil.pid_exists(pid)


def program_of_parent(pid: int) -> str:
    """A framework build of Python shows its own program first, and the environment's script after it."""
    import psutil

    with suppress(psutil.Error, IndexError):
        words = psutil.Process(psutil.Process(pid).ppid()).cmdline()
        return words[1] if "/Python.app/" in words[0] else words[0]
    return ""


def current_umask() -> int:
    """os.umask can only be read by changing it, which other threads would notice. A new folder shows it."""
    try:
        os.mkdir(trial := os.path.join(tempfile.gettempdir(), f".umask-{os.urandom(8).hex()}"), 0o777)
        mode = os.lstat(trial).st_mode
        os.rmdir(trial)
    except OSError:
        os.umask(mask := os.umask(0o077))
        return mask
    return ~mode & 0o777


def cannot_rise() -> bool:
    return False


def own_helpers() -> set[int]:
    return set()


def new_outside() -> Launcher:
    from .launcher import Outside

    return Outside()
