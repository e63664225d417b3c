"""What the files that several supervisors share have in common: names, private folders and locks."""

import errno
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .._posix import O_PLAIN, try_lock, unlock

LOCK_PATIENCE = 20.0


def workspace_name(workspace: str, host: str = "") -> str:
    return f"//{host}/{workspace.lstrip('/')}" if host else os.path.realpath(workspace)


def workspace_key(workspace: str, host: str = "") -> str:
    return hashlib.sha256(os.fsencode(workspace_name(workspace, host))).hexdigest()[:32]


def make_private_folder(path: str) -> None:
    """Unlike `os.makedirs`, gives mode 700 to the parents that it creates too."""
    if not os.path.lexists(parent := os.path.dirname(os.path.abspath(path))):
        make_private_folder(parent)
    os.makedirs(path, 0o700, exist_ok=True)


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Shuts out other threads, processes and NFS clients. Creates the lock file and its folder."""
    flags = os.O_RDWR | os.O_CREAT | O_PLAIN
    try:
        lock = os.open(path, flags, 0o600)
    except FileNotFoundError:
        make_private_folder(os.path.dirname(path))
        lock = os.open(path, flags, 0o600)
    try:
        _acquire(lock, path)
        try:
            yield
        finally:
            # Closing is not enough if a child was forked meanwhile.
            unlock(lock)
    finally:
        os.close(lock)


def _acquire(lock: int, path: str) -> None:
    deadline, pause = time.monotonic() + LOCK_PATIENCE, 0.0001
    while True:
        try:
            # NFS turns this into a byte-range lock on the server; lockf would not shut out our own threads.
            return try_lock(lock)
        except BlockingIOError:
            if time.monotonic() > deadline:
                message = "A stopped or hung process holds the lock; resume or end it"
                raise TimeoutError(errno.ETIMEDOUT, message, path) from None
        time.sleep(pause)
        pause = min(pause * 2, 0.005)
