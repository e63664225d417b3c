"""One request to the supervisor's file service, from when it is sent until it is answered or given up."""

import os
from contextvars import ContextVar
from typing import Any

import msgspec

from ..backends.system import current_umask
from ..policy.errors import SandboxError
from ..supervisor import messages as m
from ..supervisor.files.actions import Action, Outcome
from . import ambient
from .handle import Handle
from .job import Job
from .mailbox import Mailbox

# The locks that this thread or task holds, in whichever sandbox.
holding: ContextVar[tuple[str, ...]] = ContextVar("holding", default=())


class FileCall:
    """With a `wish`, the approver is shown `text`, and is called through `mailbox`."""

    def __init__(
        self,
        handle: Handle,
        action: Action,
        data: bytes = b"",
        *,
        wish: m.Wish | None = None,
        text: str = "",
        mailbox: Mailbox | None = None,
    ) -> None:
        self.id, self._sandbox_id, self._link = f"f{os.urandom(8).hex()}", handle.id, handle.start()
        request = m.FileCall(
            call=self.id,
            action=msgspec.to_builtins(action),
            holding=holding.get(),
            umask=current_umask(),
            wish=wish,
            text=text,
            cell=ambient.current_cell() if ambient.current_cell else None,
            sandbox=handle.id,
        )
        forget = handle.route(Job(self._link, handle.id, self.id, text, mailbox)) if mailbox else lambda: None
        try:
            self.reply = self._link.send(request, data)
        except SandboxError:
            forget()
            raise
        self.reply.add_done_callback(lambda _: forget())

    def end(self) -> None:
        """Leaves the queue, or lets go of the lock."""
        self._link.send(m.EndFileCall(self.id, sandbox=self._sandbox_id))

    def result(self, kind: Any = Any) -> tuple[Any, bytes]:
        try:
            value, data = self.reply.result()
        except BaseException:
            if not self.reply.done():
                self.end()
            raise
        outcome = msgspec.convert(value, Outcome)
        if outcome.errno is not None:
            raise OSError(outcome.errno, outcome.problem, outcome.path)
        if outcome.problem:
            raise ValueError(outcome.problem)
        return msgspec.convert(outcome.value, kind), data
