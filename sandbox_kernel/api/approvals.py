"""Puts the supervisor's requests to a sandbox's approver, one at a time."""

import inspect
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from .._imports import trusted_import
from ..supervisor.messages import Answer, ApprovalRequest
from . import ambient
from .client import Client, start_thread
from .job import Job
from .mailbox import log_failure
from .waiting import Promise

Approver = Callable[[ApprovalRequest], str | Awaitable[str]]


@dataclass(eq=False)
class Pending:
    """An open request. `closed` gets the answer that counted, however it came, or why there was none."""

    request: ApprovalRequest
    client: Client
    closed: Promise[str] = field(default_factory=Promise)

    def answer(self, answer: object, folder: str | None = None) -> None:
        text = str.__str__(answer) if isinstance(answer, str) and len(answer) < 100 else "deny"
        if not self.closed.done():
            self.client.send(Answer(self.request, text, folder, sandbox=self.request.sandbox_id))


# Every open request of this process, by id.
pending: dict[str, Pending] = {}


class Asker:
    """An approver with a true `inline` attribute runs on the thread, if any, that waits for the command."""

    def __init__(self, approver: Approver | None) -> None:
        self.approver = approver
        self._queue: deque[tuple[Pending, Job]] = deque()
        self._lock = threading.Lock()

    def asked(self, request: ApprovalRequest, job: Job) -> None:
        waiting = pending[request.id] = Pending(request, job.client)
        approver = self.approver or ambient.approver
        if approver is None:
            waiting.answer("deny")
        elif getattr(approver, "inline", False) and job.mailbox.attended and job.mailbox.loop is None:
            job.mailbox.post(lambda: self._consult(waiting, job))
        else:
            with self._lock:
                self._queue.append((waiting, job))
                if len(self._queue) == 1:
                    self._start(waiting, job)

    def answered(self, request: ApprovalRequest, answer: str) -> None:
        if (waiting := pending.pop(request.id, None)) is None:
            return
        waiting.closed.set_result(answer)
        with self._lock:
            was_first = bool(self._queue) and self._queue[0][0] is waiting
            self._queue = deque(entry for entry in self._queue if entry[0] is not waiting)
            if was_first and self._queue:
                self._start(*self._queue[0])

    def _start(self, waiting: Pending, job: Job) -> None:
        start_thread("approver", lambda: job.mailbox.context.copy().run(self._consult, waiting, job))

    def _consult(self, waiting: Pending, job: Job) -> None:
        answer: object = "deny"
        approver = self.approver or ambient.approver
        try:
            if approver and not waiting.closed.done():
                answer = approver(waiting.request)
                if inspect.isawaitable(answer):
                    answer = _await(answer, waiting, job)
        except (Exception, SystemExit):
            answer = "deny"
            log_failure("The approver failed, so the request is denied")
        finally:
            waiting.answer(answer)


def _await(answer: Awaitable[object], waiting: Pending, job: Job) -> object:
    """Awaits on the loop that awaits the command, else on a new one, until the request closes."""
    asyncio = trusted_import("asyncio")

    async def race() -> object:
        task, loop = asyncio.ensure_future(answer), asyncio.get_running_loop()

        def withdraw(_: object) -> None:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(task.cancel)

        waiting.closed.add_done_callback(withdraw)
        await asyncio.wait([task])
        return "deny" if task.cancelled() else task.result()

    loop = job.mailbox.loop
    return asyncio.run_coroutine_threadsafe(race(), loop).result() if loop else asyncio.run(race())
