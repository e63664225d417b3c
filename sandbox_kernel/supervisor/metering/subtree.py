"""The supervisor's own folder in a delegated cgroup, which lasts as long as it holds a lock on it."""

import fcntl
import itertools
import os
import re
import time
from contextlib import suppress

from .cgroup import Cgroup

_NAME = re.compile(r"sandbox-kernel\.[0-9a-f]{12}")
_LEAF = "sandbox-kernel.owner"
_DYING_SECONDS = 0.5


def _lock(group: Cgroup) -> int:
    descriptor = os.open(group.path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _destroy(group: Cgroup) -> None:
    group.kill()
    deadline = time.monotonic() + _DYING_SECONDS
    while not group.remove() and time.monotonic() < deadline:
        time.sleep(0.005)


def _sweep(base: Cgroup) -> None:
    for group in base.children():
        with suppress(OSError):
            if _NAME.fullmatch(group.name):
                lock = _lock(group)
                _destroy(group)
                os.close(lock)


def _enable_controllers(group: Cgroup) -> None:
    has_pids = "pids" in group.words("cgroup.controllers")
    group.write("cgroup.subtree_control", "+memory +pids" if has_pids else "+memory")


class Subtree:
    def __init__(self, base: Cgroup, ours: set[int]) -> None:
        self._base, self._leaf = base, base.child(_LEAF)
        self._numbers = itertools.count(1)
        self._lock: int | None = None
        self._folder = base.child(f"sandbox-kernel.{os.urandom(6).hex()}")
        try:
            _sweep(base)
            # A cgroup can hold processes or hand controllers down, but not both.
            for pid in base.pids() & ours:
                os.makedirs(self._leaf.path, exist_ok=True)
                self._leaf.write("cgroup.procs", pid)
            _enable_controllers(base)
            self._claim_folder()
        except OSError:
            self.close()
            raise

    def _claim_folder(self) -> None:
        for tries_left in reversed(range(3)):
            try:
                os.mkdir(self._folder.path)
                self._lock = _lock(self._folder)
                return _enable_controllers(self._folder)
            except OSError:
                # Another supervisor's sweep may have come between the folder and its lock.
                self._release_folder()
                if not tries_left:
                    raise
                time.sleep(0.01)
        return None

    def _release_folder(self) -> None:
        _destroy(self._folder)
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def next_group(self) -> Cgroup:
        return self._folder.child(f"command-{next(self._numbers)}")

    def close(self) -> None:
        self._release_folder()
        with suppress(OSError):
            if self._base.children() == [self._leaf]:
                # The leaf holds what was moved there, and the children born to it since.
                self._base.write("cgroup.subtree_control", "-memory -pids")
                for pid in self._leaf.pids():
                    with suppress(ProcessLookupError):
                        self._base.write("cgroup.procs", pid)
                self._leaf.remove()
