"""What the broker remembers of a command's latest caller, since asking /proc costs more than most calls."""

import errno
import os
from collections.abc import Callable

from .. import procfs
from ..syscalls import failure, syscall


class Caller:
    __slots__ = ("_handle", "_umask", "tid")

    def __init__(self, tid: int) -> None:
        self.tid = tid
        self._handle: int | None = None
        self._umask: int | None = None

    def __del__(self) -> None:
        if self._handle is not None and self._handle >= 0:
            os.close(self._handle)

    def umask(self) -> int:
        """`umask` is a paused call too, and whoever makes it becomes a new caller."""
        if self._umask is not None:
            return self._umask
        mask, threads = procfs.status_fields(self.tid, b"Umask", b"Threads")
        if not mask:
            # It was killed while paused.
            raise failure(errno.ESRCH)
        # Another thread's `umask` may have been let continue, and not have happened yet.
        if threads == [b"1"]:
            self._umask = int(mask[0], 8)
        return int(mask[0], 8)

    def borrow(self, descriptor: int, check_waiting: Callable[[], None]) -> int | None:
        """A copy of its descriptor. None in a container, or for a thread that does not lead its process."""
        try:
            if self._handle is None:
                self._handle = -1
                handle = syscall("pidfd_open", self.tid)
                try:
                    check_waiting()
                except OSError:
                    os.close(handle)
                    raise
                self._handle = handle
            return syscall("pidfd_getfd", self._handle, descriptor) if self._handle >= 0 else None
        except OSError:
            return None
