"""Locks that last exactly as long as the process that took them.

They are POSIX record locks, which NFS keeps on its server, and which no child inherits, unlike a `flock`.
The price is that closing any descriptor of the file lets go of the lock. So this process opens each file
once, and counts its holders here.
"""

import errno
import os
import sys
import threading
from contextlib import suppress

if sys.platform != "win32":
    import fcntl

_TAKEN = (errno.EACCES, errno.EAGAIN)

Identity = tuple[int, int]

# Reentrant, because the garbage collector may close a sandbox.
_guard = threading.RLock()
_held: dict[Identity, tuple[int, list["Lease"]]] = {}


def _identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


def _own(path: str) -> Identity | None:
    with suppress(FileNotFoundError):
        if (identity := _identity(os.stat(path))) in _held:
            return identity
    return None


class Lease:
    """One of this process's shares in a lock. `user` is for whoever took it."""

    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self.user: object = None
        _held[identity][1].append(self)

    @property
    def is_held(self) -> bool:
        """False after `release`, and in a forked child."""
        return self in _held.get(self._identity, (-1, []))[1]

    def release(self) -> None:
        with _guard:
            if self.is_held:
                descriptor, shares = _held[self._identity]
                shares.remove(self)
                if not shares:
                    del _held[self._identity]
                    os.close(descriptor)


def take(path: str) -> Lease | None:
    """None if another process has it. Creates the file."""
    with _guard:
        if identity := _own(path):
            return Lease(identity)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            identity = _identity(os.fstat(descriptor))
        except BaseException as error:
            os.close(descriptor)
            if isinstance(error, OSError) and error.errno in _TAKEN:
                return None
            raise
        _held[identity] = descriptor, []
        return Lease(identity)


def shares(path: str) -> list[Lease]:
    """Those of this process."""
    with _guard:
        return list(_held[identity][1]) if (identity := _own(path)) else []


def is_taken(path: str) -> bool:
    """Whether any process has it, on any machine."""
    with _guard:
        if _own(path):
            return True
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
        except FileNotFoundError:
            return False
        try:
            os.lockf(descriptor, os.F_TEST, 0)
        except OSError as error:
            if error.errno not in _TAKEN:
                raise
            return True
        finally:
            os.close(descriptor)
        return False


def wait_until_free(path: str) -> None:
    """For a process that holds no lease."""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        fcntl.lockf(file, fcntl.LOCK_SH)


def _after_fork() -> None:
    global _guard
    _guard = threading.RLock()
    while _held:
        os.close(_held.popitem()[1][0])


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
