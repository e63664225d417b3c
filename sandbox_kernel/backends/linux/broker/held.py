"""How the broker gets hold of a command's sockets, and which addresses are the sandbox's own."""

import errno
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from ..syscalls import failure, syscall
from .call import Call, signed


def _can_borrow() -> bool:
    """Containers refuse `pidfd_getfd`."""
    try:
        handle = syscall("pidfd_open", os.getpid())
    except OSError:
        return False
    try:
        os.close(syscall("pidfd_getfd", handle, handle))
    except OSError:
        return False
    finally:
        os.close(handle)
    return True


class Sockets:
    """Borrows a socket for the length of a call; failing that, keeps a copy of each that may need one."""

    def __init__(self, members: Callable[[], list[int]]) -> None:
        self.borrowing = _can_borrow()
        self.copies: dict[int, int] = {}
        self._lock = threading.Lock()
        # What the sandbox has bound: socket inodes, those by abstract name and type, and socket files.
        self.bound: set[int] = set()
        self.abstract: dict[tuple[bytes, int], int] = {}
        self.files: set[tuple[int, int, int]] = set()
        self._members = members

    def keep(self, made: socket.socket) -> None:
        if not self.borrowing:
            self.copies[inode_of(made)] = os.dup(made.fileno())

    def drop(self, inode: int) -> None:
        """Our copy would keep the port or the connection open after the command closed its own."""
        with self._lock:
            if (copy := self.copies.pop(inode, None)) is not None:
                os.close(copy)

    def inode(self, call: Call, descriptor: int) -> int:
        try:
            link = os.readlink(f"/proc/{call.tid}/fd/{signed(descriptor)}")
        except FileNotFoundError:
            raise failure(errno.EBADF) from None
        if not link.startswith("socket:["):
            raise failure(errno.ENOTSOCK)
        return int(link[8:-1])

    def get(self, call: Call, descriptor: int) -> socket.socket | None:
        """None for a socket that we cannot reach, which is always a connected or listening one."""
        if self.borrowing:
            handle = call.own(syscall("pidfd_open", call.process_ids()[0]))
            call.check_waiting()
            call.own(syscall("pidfd_getfd", handle, signed(descriptor)))
        else:
            with self._lock:
                if (copy := self.copies.get(self.inode(call, descriptor))) is None:
                    return None
                call.own(os.dup(copy))
        call.sockets.append(socket.socket(fileno=call.opened[-1]))
        call.opened.pop()
        return call.sockets[-1]

    def sweep(self) -> None:
        """Drops the copies of sockets that no command has open any more."""
        if not self.copies:
            return
        links = set()
        for pid in self._members():
            with suppress(OSError):
                for name in os.listdir(f"/proc/{pid}/fd"):
                    with suppress(OSError):
                        links.add(os.readlink(f"/proc/{pid}/fd/{name}"))
        for inode in [inode for inode in list(self.copies) if f"socket:[{inode}]" not in links]:
            self.drop(inode)


def inode_of(held: socket.socket) -> int:
    return os.fstat(held.fileno()).st_ino


def file_identity(status: os.stat_result) -> tuple[int, int, int]:
    """The time tells our socket file from a later one that got the same inode number."""
    return status.st_dev, status.st_ino, status.st_mtime_ns
