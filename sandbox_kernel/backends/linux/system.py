"""What `backends.system` offers, through /proc and Linux's own calls."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from . import procfs, syscalls

if TYPE_CHECKING:
    from ..base import Launcher

# Opens a name without following it, and without touching what is there.
PIN = os.O_PATH | os.O_NOFOLLOW

end_children = procfs.kill_children


@contextmanager
def without_capabilities() -> Iterator[None]:
    """Meanwhile this thread, even root's, has no more say over files than a command has."""
    held = syscalls.capabilities()
    syscalls.set_capabilities(0, *held[1:3], 0, *held[4:])
    try:
        yield
    finally:
        syscalls.set_capabilities(*held)


def take_charge() -> None:
    """Makes this process the supervisor, to which orphans fall."""
    syscalls.prctl(syscalls.PR_SET_NAME, b"sandbox-kernel")
    syscalls.prctl(syscalls.PR_SET_CHILD_SUBREAPER, 1)


def on_exit(pid: int, callback: Callable[[], object]) -> None:
    import asyncio

    loop = asyncio.get_running_loop()
    with suppress(OSError):
        handle = syscalls.syscall("pidfd_open", pid)
        loop.add_reader(handle, lambda: (loop.remove_reader(handle), callback()))


def is_alive(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")


def program_of_parent(pid: int) -> str:
    with suppress(OSError):
        return os.fsdecode(procfs.read_file(f"/proc/{procfs.parent_of(pid)}/cmdline").partition(b"\0")[0])
    return ""


def current_umask() -> int:
    # os.umask can only be read by changing it, which other threads would notice.
    return int(procfs.status_field(os.getpid(), b"Umask")[0], 8)


def cannot_rise() -> bool:
    """Whether programs such as sudo would fail even outside the sandbox."""
    return procfs.status_field(os.getpid(), b"NoNewPrivs") == [b"1"]


def own_helpers() -> set[int]:
    """A child of the supervisor that is not in this set is taken for an orphan of some command."""
    from .cell import spared

    return spared


def new_outside() -> "Launcher":
    from .enclosure import Outside

    return Outside()
