"""The client's side of one sandbox: its life, and the routing of what the supervisor says about it."""

import itertools
import os
import shlex
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

import msgspec

from ..backends.linux.procfs import status_field
from ..policy.errors import PolicyError, SandboxError
from ..supervisor import messages as m
from . import ambient, approvals, client
from .client import Client, Response, SupervisorLostError
from .events import Listener
from .job import Follower, Job, OutputCallback
from .mailbox import Mailbox

T = TypeVar("T")

_job_ids = itertools.count(1)
_RESTARTED = (
    "[sandbox] The supervisor had stopped, so a new one was started. "
    "Earlier commands and the grants that were not saved are gone.\n"
)


class SandboxClosedError(SandboxError, RuntimeError):
    code = "closed"


def command_text(command: m.Command) -> str:
    if command.script is not None:
        return command.script
    return command.command if isinstance(command.command, str) else shlex.join(command.command)


def _umask() -> int:
    # os.umask can only be read by changing it, which other threads would notice.
    return int(status_field(os.getpid(), b"Umask")[0], 8)


class Handle:
    """`status` goes from `created` to `running`, between that and `stopped`, and at last to `closed`."""

    def __init__(
        self, id: str, setup: m.Setup, approver: approvals.Approver | None, on_status: Callable[[str], None]
    ) -> None:
        self.id, self.setup = id, setup
        self.status = "created"
        self.listeners: list[Listener] = []
        self._on_status = on_status
        self._asker = approvals.Asker(approver)
        self._client: Client | None = None
        self._running: dict[str, Job] = {}
        self._known: weakref.WeakValueDictionary[str, Job] = weakref.WeakValueDictionary()
        self._life = threading.RLock()
        self._creator = os.getpid()
        self._restarted = False

    @property
    def connected(self) -> bool:
        return self._client is not None and self._client.alive

    def start(self) -> Client:
        with self._life:
            if self.status == "closed":
                raise SandboxClosedError(f"The sandbox {self.id} is closed. Make a new Sandbox.")
            if self.status != "running" or not self.connected:
                self.configure(self.setup)
            assert self._client is not None
            return self._client

    def configure(self, setup: m.Setup) -> None:
        """Starts the sandbox with this setup, or changes it for later commands. On failure, nothing changes."""
        with self._life:
            if os.getpid() != self._creator:
                # A forked child gets its own supervisor, which must not remove the parent's workspace.
                setup = msgspec.structs.replace(setup, temporary=False)
            was_connected = self.connected
            if (joined := client.join(self.id, self)) is None:
                raise PolicyError(f"Another open sandbox has the id {self.id!r}. Choose another.", field="id")
            try:
                joined.send(m.Open(setup, sandbox=self.id)).result()
            except BaseException:
                if not was_connected:
                    joined.send(m.Close(keep_workspace=True, sandbox=self.id))
                    client.leave(joined, self.id)
                raise
            self._client, self.setup = joined, setup
            self._become("running")

    def stop(self) -> None:
        with self._life:
            if self.status == "running":
                self._tell(m.Stop())
                self._become("stopped")

    def close(self) -> None:
        with self._life:
            if self.status == "closed":
                return
            self.stop()
            for listener in self.listeners:
                listener.catch_up(1)
            self._tell(m.Close())
            if self._client:
                client.leave(self._client, self.id)
            self._become("closed")

    def _become(self, status: str) -> None:
        if status != self.status:
            self.status = status
            self._on_status(status)

    def _tell(self, request: m.Request) -> None:
        if self._client:
            request.sandbox = self.id
            with suppress(SupervisorLostError):
                self._client.send(request).result()

    def ask(self, request: m.Request, kind: type[T]) -> T:
        request.sandbox = self.id
        link = self._client if self._client and self.connected and self.status != "closed" else self.start()
        return link.ask(request, kind)

    def launch(
        self,
        command: m.Command,
        stdin: bytes | None = None,
        *,
        mailbox: Mailbox | None = None,
        on_output: OutputCallback | None = None,
        on_end: Callable[[], object] | None = None,
        on_input: Callable[[bool], object] | None = None,
    ) -> Job:
        """Sends a command off. The caller must then `attend` or `finish` the job, or release its mailbox.

        `on_output` gets all the output in order, and `on_end` follows the last of it. `on_input` is told
        when a process waits to read the command's terminal, and whether echo is off.
        """
        link = self.start()
        job = Job(link, self.id, str(next(_job_ids)), command_text(command), mailbox or Mailbox())
        job.on_input = on_input
        cell = command.cell or (ambient.current_cell() if ambient.current_cell else None)
        command = msgspec.structs.replace(command, cell=cell, umask=_umask(), followed=bool(on_output))
        self._running[job.id] = self._known[job.id] = job
        request = m.Start(command=command, has_input=stdin is not None, notice=_RESTARTED * self._restarted)
        try:
            job.send(request, stdin or b"").add_done_callback(lambda reply: self._accepted(job, reply))
        except SandboxError:
            del self._running[job.id]
            raise
        self._restarted = False
        if on_output:
            job.follower = Follower(job, job.mailbox, on_output, on_end, hold=True)
        return job

    def _accepted(self, job: Job, reply: Future[Response]) -> None:
        if (error := reply.exception()) and self._running.pop(job.id, None):
            job.fail(error)

    def listen(self, listener: Listener) -> Callable[[], None]:
        def unsubscribe() -> None:
            listener.active = False
            self.listeners = [other for other in self.listeners if other is not listener]

        self.listeners = [*self.listeners, listener]
        return unsubscribe

    def job(self, info: m.ProcessInfo) -> Job | None:
        """The job behind a record, rebuilt from the supervisor if need be; None if it was just dropped."""
        if (job := self._known.get(info.id)) is None:
            assert self._client is not None
            job = Job(self._client, self.id, info.id, info.command, Mailbox())
            job.mailbox.release()
            job.pid = info.pid
            try:
                value, data = job.send(m.Snapshot()).result()
            except KeyError:
                return None
            job.receive(m.Ended(msgspec.convert(value, m.Ending)), data)
            self._known[info.id] = job
        return job

    def receive(self, event: m.Event, data: bytes) -> None:
        if isinstance(event, m.Answered):
            self._asker.answered(event.request, event.answer)
        if (job := self._running.get(event.process)) is None:
            return
        if isinstance(event, m.Ended):
            del self._running[job.id]
        job.receive(event, data)
        for listener in self.listeners:
            listener.receive(event, job)
        if isinstance(event, m.Asked):
            self._asker.asked(event.request, job)

    def lost(self) -> None:
        self._restarted = True
        for waiting in list(approvals.pending.values()):
            if waiting.request.sandbox_id == self.id:
                self._asker.answered(waiting.request, "withdrawn")
        for job in list(self._running.values()):
            self.receive(m.Ended(job.lost_ending(), sandbox=self.id, process=job.id, time=time.time()), b"")
