"""The client's side of one sandbox: its life, and the routing of what the supervisor says about it."""

import _thread
import atexit
import gc
import itertools
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

import msgspec

from .._imports import trusted_import
from ..backends.system import current_umask
from ..policy.advice import sandbox_line
from ..policy.errors import PolicyError, SandboxError
from ..supervisor import messages as m
from ..supervisor.scratch import Scratch, root_in, sweep, usual_roots
from . import ambient, approvals, client
from .client import Client, Response, SupervisorLostError
from .events import Listener
from .job import Follower, Job, OutputCallback
from .mailbox import Mailbox
from .waiting import Flag

T = TypeVar("T")

_job_ids = itertools.count(1)
_RESTARTED = (
    "[sandbox] The supervisor had stopped, so a new one was started. "
    "Earlier commands and the grants that were not saved are gone.\n"
)


class SandboxClosedError(SandboxError, RuntimeError):
    code = "closed"


class Handle:
    """`status` goes from `created` to `running`, between that and `stopped`, and at last to `closed`."""

    def __init__(self, id: str, setup: m.Setup, approver: approvals.Approver | None) -> None:
        self.id, self.setup = id, setup
        self.status = "created"
        self.listeners: list[Listener] = []
        self.on_status: Callable[[str], None] | None = None
        # Holds the workspace of a temporary sandbox.
        self.scratch: Scratch | None = None
        # For a controller's sandbox: the first raises if it may not start, and the second ends its lease.
        self.check_lease: Callable[[], None] = lambda: None
        self.end_lease: Callable[[], None] = lambda: None
        self.approver = approver
        # Each child sandbox, with the function that has it follow a change of these settings.
        self.children: dict[Handle, Callable[[], None]] = {}
        self._asker = approvals.Asker(approver)
        self._client: Client | None = None
        self._running: dict[str, Job] = {}
        self._known: weakref.WeakValueDictionary[str, Job] = weakref.WeakValueDictionary()
        self._progress: SimpleQueue[str | None] = SimpleQueue()
        self._life = threading.RLock()
        self._listing = threading.RLock()
        self._creator = os.getpid()
        self._restarted = self._abandoned = False
        _handles.add(self)

    @property
    def connected(self) -> bool:
        return (link := self._client) is not None and link.is_running()

    def start(self) -> Client:
        with self._life:
            if self.status != "running" or not self.connected:
                self.configure(self.setup)
            self._require_open()
            assert self._client is not None
            return self._client

    def _require_open(self) -> None:
        if self.status == "closed":
            raise SandboxClosedError(f"The sandbox {self.id} is closed. Make a new Sandbox.")

    def configure(self, setup: m.Setup) -> None:
        """Starts the sandbox with this setup, or changes it for later commands. A failure changes nothing."""
        with self._life:
            self._require_open()
            self.check_lease()
            if os.getpid() != self._creator:
                # A forked child gets its own supervisor, which must not remove the parent's workspace.
                setup = msgspec.structs.replace(setup, temporary=False)
            self._forget_dead_supervisor()
            was_connected, joined = self.connected, self._join()
            try:
                reply = self._await_open(joined.send, setup)
                setup = joined.settled(setup, reply)
            except BaseException:
                joined.send(m.GiveUp(sandbox=self.id))
                if not was_connected:
                    joined.send(m.Close(keep_workspace=True, sandbox=self.id))
                    client.leave(joined, self.id, self._place)
                raise
            self._client, old, self.setup = joined, self.setup, setup
            for follow in self.children.values() if setup != old else ():
                follow()
            self._become("running")

    def _await_open(self, send: Callable[[m.Request], Future[Response]], setup: m.Setup) -> object:
        """Progress is printed from the caller's thread, so that it lands in the caller's cell."""
        self._progress = lines = SimpleQueue[str | None]()
        reply = send(m.Open(setup, sandbox=self.id))
        reply.add_done_callback(lambda _: lines.put(None))
        while (line := lines.get()) is not None:
            print(sandbox_line(line), end="", file=sys.stderr, flush=True)
        return reply.result()[0]

    def _forget_dead_supervisor(self) -> None:
        if self._client and not self.connected:
            # Its `lost` must have been heard before any command of the next one begins.
            self._client.close()
            self._client = None
            if self.status == "running":
                self._become("stopped")

    @property
    def _place(self) -> str:
        return repr(self.setup.origin) if self.setup.remote else ""

    def _connect(self) -> Client:
        if not self._place:
            return Client()
        remote: Client = trusted_import("sandbox_kernel.api.remote").RemoteClient(self.setup.origin)
        return remote

    def _join(self) -> Client:
        joined, member = client.join(self.id, self, self._place, self._connect)
        if isinstance(member, Handle) and member is not self:
            # Running a cell again drops the sandbox that had the id.
            gc.collect()
            if member._abandoned:
                member.close()
                joined, member = client.join(self.id, self, self._place, self._connect)
        if member is not self:
            raise PolicyError(
                f"Another open sandbox has the id {self.id!r}. Close that one first.", field="id"
            )
        return joined

    def stop(self) -> None:
        with self._life:
            for child in self.children:
                child.stop()
            if self.status == "running":
                self._tell(m.Stop())
                self._become("stopped")

    def close(self) -> None:
        with self._life:
            for child in self.children:
                child.close()
            self.stop()
            if self.status == "closed":
                return
            # The on_stop hook may have run a command, and must not get the chance again.
            self.status = "stopped"
            for listener in self.listeners:
                listener.catch_up(1)
            self._tell(m.Close(keep_workspace=True))
            if self._client:
                client.leave(self._client, self.id, self._place)
            self._forget_dead_supervisor()
            self.end_lease()
            try:
                self._become("closed")
            finally:
                self.on_status = None
                for listener in self.listeners:
                    listener.close()
                if self.scratch:
                    self.scratch.remove()

    def abandon(self) -> None:
        """Closes soon. The garbage collector calls this, at a moment when any lock may be held."""
        self._abandoned = True
        if self.status != "closed" and os.getpid() == self._creator:
            _thread.start_new_thread(client.start_thread, ("closer", self.close))

    def after_fork(self) -> None:
        """The parent keeps its commands and its listeners. The next command starts a new supervisor."""
        self._life, self._listing = threading.RLock(), threading.RLock()
        self._asker = approvals.Asker(self._asker.approver)
        self._client, self._restarted, self.listeners = None, False, []
        self.status = "stopped" if self.status == "running" else self.status
        while self._running:
            job = self._running.popitem()[1]
            job.mailbox, job.follower, job.ended = Mailbox(), None, Flag()
            job.fail(job.send(m.Inspect()).exception() or SupervisorLostError())

    def _become(self, status: str) -> None:
        if status != self.status:
            self.status = status
            if self.on_status:
                self.on_status(status)

    def _tell(self, request: m.Request) -> None:
        if self._client:
            request.sandbox = self.id
            with suppress(SupervisorLostError):
                self._client.send(request).result()

    def ask(self, request: m.Request, kind: type[T]) -> T:
        request.sandbox = self.id
        if (link := self._client) is None or not link.is_running() or self.status == "closed":
            link = self.start()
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
        cell = command.cell or (ambient.current_cell() if ambient.current_cell else None)
        command = msgspec.structs.replace(command, cell=cell, umask=current_umask(), followed=bool(on_output))
        # Under the lock, a `stop` or `close` comes wholly before the command or ends it.
        with self._life:
            job = Job(self.start(), self.id, str(next(_job_ids)), command.text, mailbox or Mailbox())
            job.on_input = on_input
            notice = _RESTARTED * self._restarted
            job.mailbox.give_up = partial(self._give_up, job)
            try:
                self._running[job.id] = self._known[job.id] = job
                reply = job.send(
                    m.Start(command=command, has_input=stdin is not None, notice=notice), stdin or b""
                )
                reply.add_done_callback(lambda done: self._accepted(job, done, notice))
                self._restarted &= not notice
                if on_output:
                    job.follower = Follower(job, job.mailbox, on_output, on_end, hold=True)
            except BaseException:
                self._give_up(job)
                raise
        return job

    def _give_up(self, job: Job) -> None:
        """Ends a job whose caller was interrupted, perhaps even before the supervisor heard of it."""
        if not job.ended.is_set():
            job.send(m.Cancel(now=True)).add_done_callback(lambda reply: self._accepted(job, reply, ""))
        job.mailbox.release()

    def route(self, job: Job) -> Callable[[], object]:
        """Has the questions of something that is no command reach the approver. Returns the way to stop."""
        self._running[job.id] = job
        return lambda: self._running.pop(job.id, None)

    def _accepted(self, job: Job, reply: Future[Response], notice: str) -> None:
        if (error := reply.exception()) and self._running.pop(job.id, None):
            self._restarted |= bool(notice)
            job.fail(error)

    def listen(self, listener: Listener) -> Callable[[], None]:
        def unsubscribe() -> None:
            listener.active = False
            with self._listing:
                self.listeners = [other for other in self.listeners if other is not listener]

        with self._listing:
            self.listeners = [*self.listeners, listener]
        return unsubscribe

    def job(self, info: m.ProcessInfo) -> Job | None:
        """The job behind a record, rebuilt from the supervisor if need be; None if it was just dropped."""
        if (job := self._known.get(info.id)) is None:
            if (link := self._client) is None:
                return None
            job = Job(link, self.id, info.id, info.command, Mailbox())
            job.mailbox.release()
            job.pid = info.pid
            try:
                value, data = job.send(m.Snapshot()).result()
            except SandboxError:
                return None
            job.receive(m.Ended(msgspec.convert(value, m.Ending)), data)
            self._known[info.id] = job
        return job

    def receive(self, event: m.Event, data: bytes) -> None:
        if isinstance(event, m.Progress):
            self._progress.put(event.text)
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
        storage = self.setup.storage
        places = filter(None, [storage.state_dir, storage.spill_dir, self.setup.owner.temp])
        for root in {*usual_roots(), *map(root_in, places)}:
            sweep(root)


_handles: weakref.WeakSet[Handle] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for handle in list(_handles):
        if handle._creator == os.getpid():
            handle.close()


def _after_fork() -> None:
    approvals.pending.clear()
    for handle in list(_handles):
        handle.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
