"""Finds one command's processes where orphans fall to the system and not to us."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

VARIABLE = "SANDBOX_KERNEL_COMMAND"
_MOST_ROUNDS = 50

Mark = Callable[[int], bool]


def in_environment(tag: str) -> Mark:
    """A process can drop this mark, or take it on, so it serves only for commands that are trusted."""

    def bears(pid: int) -> bool:
        try:
            return psutil.Process(pid).environ().get(VARIABLE) == tag
        except (psutil.Error, OSError):
            return False

    return bears


class Family:
    """Those in the keeper's session, those that bear the mark, and the children of any of them."""

    def __init__(self, keeper: int, mark: Mark) -> None:
        self._keeper, self._mark = keeper, mark
        self._members: dict[int, psutil.Process] = {}
        self._strangers: set[int] = set()

    def _admit(self, pids: set[int]) -> bool:
        """False if one of them was gone before it could be looked at."""
        parents, all_seen = {}, True
        for pid in pids:
            try:
                process = psutil.Process(pid)
                if os.getsid(pid) == self._keeper or self._mark(pid):
                    self._members[pid] = process
                else:
                    parents[process] = process.ppid()
                    all_seen &= process.status() != psutil.STATUS_ZOMBIE
            except (psutil.NoSuchProcess, ProcessLookupError):
                all_seen = False
            except (psutil.AccessDenied, PermissionError):
                continue
        while heirs := [process for process, parent in parents.items() if parent in self._members]:
            for process in heirs:
                self._members[process.pid] = process
                del parents[process]
        self._strangers |= pids - self._members.keys()
        return all_seen

    def _drop_dead(self) -> bool:
        before = len(self._members)
        self._members = {pid: process for pid, process in self._members.items() if _lives(process)}
        return len(self._members) < before

    def pids(self) -> list[int]:
        """A process that exits during the search may have left a child, so that means another look."""
        self._drop_dead()
        seen = {0, self._keeper}
        for _ in range(_MOST_ROUNDS):
            listed = set(psutil.pids())
            self._strangers &= listed
            all_seen = self._admit(listed - seen - self._strangers - self._members.keys())
            seen |= listed
            if (not self._drop_dead() and all_seen) or self._members:
                break
        return sorted(self._members)

    def signal(self, number: int) -> bool:
        """False if there was nobody."""
        # An id may have passed from a stranger to one of ours between two looks.
        self._strangers.clear()
        for pid in self.pids():
            with suppress(psutil.Error, OSError):
                if number == signal.SIGKILL and (group := os.getpgid(pid)) in self._members:
                    # No fork can outrun a signal to its group.
                    os.killpg(group, number)
                self._members[pid].send_signal(number)
        return bool(self._members)

    def kill(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.signal(signal.SIGKILL) and time.monotonic() < deadline:
            time.sleep(0.005)


def _lives(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.AccessDenied)
