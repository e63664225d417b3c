"""Runs callbacks in order, off the thread that reads from the supervisor."""

import contextvars
import logging
import threading
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._imports import trusted_imports
from .client import start_thread

if TYPE_CHECKING:
    import asyncio

log = logging.getLogger("sandbox_kernel")


class Mailbox:
    """Its maker serves it until `release`: a blocked thread through `serve`, or the given event loop.

    After that a thread comes and goes as needed, in the maker's context, so output lands in the right cell.
    """

    def __init__(self, loop: "asyncio.AbstractEventLoop | None" = None) -> None:
        self._items: deque[Callable[[], object]] = deque()
        self._changed = threading.Condition()
        self._helper: threading.Thread | None = None
        self.context = contextvars.copy_context()
        self.loop = loop
        self.attended = True
        self.after_batch: Callable[[], object] = lambda: None
        # Ends the command that it serves, for a maker that was interrupted before it got the job.
        self.give_up: Callable[[], object] = lambda: None

    def post(self, item: Callable[[], object]) -> None:
        with self._changed:
            self._items.append(item)
            self.wake()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()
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
            with self._changed:
                if not self._changed.wait_for(lambda: self._items or done(), timeout):
                    return False
                item = self._items.popleft() if self._items else None
            if item:
                item()
        return True

    def release(self) -> None:
        with self._changed:
            self.attended, self.loop = False, None
            self.wake()

    def settle(self, done: Callable[[], bool], timeout: float | None) -> bool:
        """Waits until the mailbox's own thread has made `done` true and left. False if time ran out."""
        if self.attended or self._helper is threading.current_thread():
            return True
        with self._changed:
            return self._changed.wait_for(lambda: self._helper is None and done(), timeout)

    def _serve_on_loop(self) -> None:
        for _ in range(len(self._items)):
            if self.loop is not None and self._items:
                self._items.popleft()()
        self.after_batch()

    def _serve_alone(self) -> None:
        while True:
            with self._changed:
                if not self._items:
                    self._helper = None
                    self._changed.notify_all()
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
