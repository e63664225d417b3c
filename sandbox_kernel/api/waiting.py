"""An event and a future that the caller's thread may be interrupted in.

The standard ones take their lock in Python code. An interrupt that lands there leaves it held, and the thread
that reads from the supervisor would then wait for it for ever.
"""

import _thread
import sys
import time
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")

_DOZE_SECONDS = 0.1 if sys.platform == "win32" else 1


def doze(waiter: SimpleQueue[None], seconds: float) -> None:
    """May wake early: an interrupt just before it, or at any time on Windows, is raised only then."""
    with suppress(Empty):
        waiter.get(timeout=min(seconds, _DOZE_SECONDS))


class Flag:
    """Is set once, and needs no lock."""

    def __init__(self) -> None:
        self._set = False
        self._waiters: set[SimpleQueue[None]] = set()

    def is_set(self) -> bool:
        return self._set

    def set(self) -> None:
        self._set = True
        for waiter in self._waiters.copy():
            waiter.put(None)

    def wait(self, timeout: float | None = None) -> bool:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        waiter = SimpleQueue[None]()
        try:
            self._waiters.add(waiter)
            while not self._set and (left := deadline - time.monotonic()) > 0:
                doze(waiter, left)
        finally:
            self._waiters.discard(waiter)
        return self._set


class _Guard(_thread.RLock):  # type: ignore[misc]
    """What `Future` needs of its condition if nobody waits on it. `with` takes it in one step."""

    def __init__(self) -> None:
        self.settled = Flag()
        self.notify_all = self.settled.set


class Promise(Future[T]):
    """It cannot be cancelled. Wait for `settled`, since `concurrent.futures.wait` takes locks in Python."""

    def __init__(self) -> None:
        super().__init__()
        self._condition = guard = _Guard()  # type: ignore[assignment]
        self.settled = guard.settled
        self.set_running_or_notify_cancel()

    def _await(self, timeout: float | None) -> None:
        if not (self.done() or self.settled.wait(timeout)):
            raise TimeoutError

    def result(self, timeout: float | None = None) -> T:
        self._await(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._await(timeout)
        return super().exception()
