"""Runs callbacks in order, off the thread that reads from the supervisor."""

import contextvars
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import TYPE_CHECKING

from .._imports import trusted_imports
from .client import start_thread
from .waiting import doze

if TYPE_CHECKING:
    import asyncio

log = logging.getLogger("sandbox_kernel")


class Mailbox:
    """Its maker serves it until `release`: a blocked thread through `serve`, or the given event loop.

    After that a thread comes and goes as needed, in the maker's context, so output lands in the right cell.
    """

    def __init__(self, loop: "asyncio.AbstractEventLoop | None" = None) -> None:
        self._items: deque[Callable[[], object]] = deque()
        # Not a Condition, whose lock is left held or unheld by an interrupt that lands in its Python code.
        self._lock = threading.RLock()
        self._waiters: set[SimpleQueue[None]] = set()
        self._helper: threading.Thread | None = None
        self.context = contextvars.copy_context()
        self.loop = loop
        self.attended = True
        self.after_batch: Callable[[], object] = lambda: None
        # Ends the command that it serves, for a maker that was interrupted before it got the job.
        self.give_up: Callable[[], object] = lambda: None

    def post(self, item: Callable[[], object]) -> None:
        with self._lock:
            self._items.append(item)
            self.wake()

    def wake(self) -> None:
        with self._lock:
            self._notify()
            if self.loop is not None:
                try:
                    self.loop.call_soon_threadsafe(self._serve_on_loop)
                except RuntimeError:
                    self.release()
            elif self._items and not self.attended and self._helper is None:
                self._helper = start_thread("callbacks", lambda: self.context.copy().run(self._serve_alone))

    def serve(self, done: Callable[[], bool], timeout: float | None = None) -> bool:
        """Runs items on this thread until `done`, or until nothing has come for `timeout` seconds."""
        while not done():
            if not self._wait_for(lambda: bool(self._items) or done(), timeout):
                return False
            with self._lock:
                item = self._items.popleft() if self._items else None
            if item:
                item()
        return True

    def release(self) -> None:
        with self._lock:
            self.attended, self.loop = False, None
            self.wake()

    def settle(self, done: Callable[[], bool], timeout: float | None) -> bool:
        """Waits until the mailbox's own thread has made `done` true and left. False if time ran out."""
        if self.attended or self._helper is threading.current_thread():
            return True
        return self._wait_for(lambda: self._helper is None and done(), timeout)

    def _notify(self) -> None:
        while self._waiters:
            self._waiters.pop().put(None)

    def _wait_for(self, ready: Callable[[], bool], timeout: float | None) -> bool:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        waiter = SimpleQueue[None]()
        while True:
            with self._lock:
                if ready():
                    return True
                if (left := deadline - time.monotonic()) <= 0:
                    self._waiters.discard(waiter)
                    return False
                self._waiters.add(waiter)
            doze(waiter, left)

    def _serve_on_loop(self) -> None:
        for _ in range(len(self._items)):
            if self.loop is not None and self._items:
                self._items.popleft()()
        self.after_batch()

    def _serve_alone(self) -> None:
        while True:
            with self._lock:
                if not self._items:
                    self._helper = None
                    self._notify()
                    return
                item = self._items.popleft()
            try:
                item()
            except BaseException:
                log_failure("A sandbox callback failed")


def call_safely(callback: Callable[..., object], *arguments: object) -> None:
    try:
        callback(*arguments)
    except Exception:
        log_failure("A sandbox callback failed")


def log_failure(message: str) -> None:
    # Formatting a traceback imports modules.
    with trusted_imports():
        log.exception(message)
