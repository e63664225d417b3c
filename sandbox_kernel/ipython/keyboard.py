"""An input box for a command that waits to read its terminal."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..api import approvals
from ..api.job import Job
from ..supervisor.messages import Write
from .stdin import ask_line, can_ask

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_END_OF_FILE = "\x04"
_TURN = 0.05


def awaits_approval(job: Job) -> bool:
    requests = [waiting.request for waiting in list(approvals.pending.values())]
    return any((request.sandbox_id, request.process_id) == (job.sandbox_id, job.id) for request in requests)


class InputBox:
    def __init__(
        self, shell: "InteractiveShell", job: Callable[[], Job], refresh: Callable[[], None]
    ) -> None:
        self._shell, self._job, self._refresh = shell, job, refresh
        self._masked = False
        self._open = False

    def wanted(self, masked: bool) -> None:
        self._masked = masked
        if self._open:
            return
        job = self._job()
        if threading.current_thread() is not threading.main_thread() or not can_ask(self._shell):
            job.send(Write(close=True))
            return
        self._open = True
        try:
            line = self._ask(job, masked)
        except EOFError:
            line = _END_OF_FILE
        finally:
            self._open = False
        if line == _END_OF_FILE:
            job.send(Write(close=True))
        elif line is not None:
            job.send(Write(), f"{line}\n".encode(errors="replace"))
        elif job.ending is None:
            # The box made way for an approval, or must change its masking.
            job.mailbox.post(lambda: self.wanted(self._masked) if job.on_input else None)

    def _ask(self, job: Job, masked: bool) -> str | None:
        def outdated() -> bool:
            return job.ending is not None or self._masked != masked or awaits_approval(job)

        def keep_output_coming() -> bool:
            # This thread is the one that delivers the output, and the box would hold it up.
            deadline = time.monotonic() + _TURN
            job.mailbox.serve(lambda: outdated() or time.monotonic() > deadline, timeout=0.005)
            return outdated()

        if keep_output_coming():
            return None
        self._refresh()
        return ask_line(self._shell, "", password=masked, until=keep_output_coming)
