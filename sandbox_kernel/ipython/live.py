"""Puts the live views in their cells: `%sandbox top`, and the strip under a slow command."""

import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from .._imports import trusted_imports
from ..api.client import start_thread
from ..api.job import Job
from ..api.mailbox import call_safely
from .cell_display import CellDisplay, Origin, current_origin, is_attended
from .open_line import OpenLine
from .origin import cell_id

if TYPE_CHECKING:
    from ..widgets.live_view import LiveView
    from .notebook import Notebook

STRIP_DELAY = 2.0

# By cell, so that running one again closes its earlier table.
_tops: "dict[str, tuple[LiveView, CellDisplay]]" = {}
_waiting: "queue.SimpleQueue[tuple[float, _Strip]]" = queue.SimpleQueue()
_timer: threading.Thread | None = None


def _live_origin(shell: Any) -> Origin | None:
    """The present cell, if a person sees its output: not in a terminal, a headless run or `%%capture`."""
    origin = current_origin(shell)
    return origin if is_attended(origin) and hasattr(shell.display_pub, "session") else None


def show_top(notebook: "Notebook") -> None:
    with trusted_imports():
        from ..api.gauges import Gauges
        from ..widgets.overview import plain_text

    gauges = Gauges()
    if (origin := _live_origin(notebook.shell)) is None:
        try:
            print(plain_text(gauges))
        finally:
            gauges.close()
        return
    with trusted_imports():
        from ..widgets.top import TopView

    cell = cell_id(notebook.shell) or origin["header"]["msg_id"]
    _close_top(cell)
    text, view = plain_text(gauges), TopView(gauges)
    _tops[cell] = view, CellDisplay(notebook.shell, origin, {"text/plain": text} | view.output())


def _close_top(cell: str) -> None:
    if cell in _tops:
        view, display = _tops.pop(cell)
        display.update({"text/plain": "[sandbox] This table is closed. Run %sandbox top for a new one."})
        view.close()


def close_views() -> None:
    for cell in list(_tops):
        _close_top(cell)


@contextmanager
def strip(notebook: "Notebook", job: Job) -> Iterator[None]:
    """The block must wait for the job, since the strip is shown from the job's mailbox."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    # Another thread's command belongs to no cell in particular.
    if not on_main_thread or (origin := _live_origin(notebook.shell)) is None:
        yield
        return
    line = _Strip(notebook.shell, origin, job)
    try:
        line.schedule()
        yield
    finally:
        line.close()


class _Strip:
    def __init__(self, shell: Any, origin: Origin, job: Job) -> None:
        self._shell, self._origin = shell, origin
        self._job: Job | None = job
        self._open_line = OpenLine()
        self._view: LiveView | None = None
        self._display: CellDisplay | None = None

    def schedule(self) -> None:
        global _timer
        _waiting.put((time.monotonic() + STRIP_DELAY, self))
        if _timer is None:
            _timer = start_thread("strips", _keep_time)

    def prepare(self) -> None:
        """Imports on the timer's thread, so that the command's output flows meanwhile."""
        if (job := self._job) is None:
            return
        with suppress(ImportError), trusted_imports():
            from ..widgets import clicks, strip

            if clicks.heard_while_busy():
                job.mailbox.post(lambda: call_safely(self._show, strip.StripView))

    def _show(self, make_view: Any) -> None:
        if (job := self._job) is None:
            return
        # The time has gone on an approval.
        if job.pid is None:
            self.schedule()
            return
        self._view = view = make_view(job)
        # Held before it is shown, so that an interrupt in between cannot leave it behind.
        self._display = CellDisplay(self._shell, self._origin)
        with self._open_line.carried_over():
            self._display.show(view.output())
        self._open_line.close()

    def close(self) -> None:
        self._job = None
        self._open_line.close()
        if self._display:
            # An output cannot be taken back, only emptied. nbconvert warns of one with no type.
            self._display.update({"text/plain": ""})
        if self._view:
            self._view.close()


def _keep_time() -> None:
    """One thread serves all commands. They wait equally long, so the queue is in order of time."""
    while True:
        due, waiting = _waiting.get()
        time.sleep(max(0.0, due - time.monotonic()))
        call_safely(waiting.prepare)
