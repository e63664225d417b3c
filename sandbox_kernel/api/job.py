"""The client's side of one command. `Process` is its public face."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

import msgspec

from ..policy.errors import SandboxError
from ..policy.results import REFUSED_EXIT_CODE, Result, Violation
from ..supervisor import messages as m
from .client import Client, Response
from .mailbox import Mailbox, call_safely, log
from .waiting import Flag

T = TypeVar("T")

# Called with the stream (0 for stdout, 1 for stderr) and its next bytes.
OutputCallback = Callable[[int, bytes], object]
_BACKLOG_SECONDS = 2


def to_result(ending: m.Ending, data: bytes) -> Result:
    stdout, stderr = data[: ending.stdout_size], data[ending.stdout_size :]
    if ending.notes:
        stderr += b"\n" * (stderr[-1:] not in b"\n") + ending.notes.encode(errors="backslashreplace")
    return Result(
        ending.exit_code,
        ending.outcome,
        stdout,
        stderr,
        ending.violations,
        ending.limit,
        ending.usage,
        ending.truncated,
        ending.output_path,
    )


class Follower:
    """Pulls a command's output a chunk at a time, so that a slow reader costs no memory."""

    def __init__(
        self,
        job: "Job",
        mailbox: Mailbox,
        on_output: OutputCallback,
        on_end: Callable[[], object] | None,
        *,
        hold: bool = False,
    ) -> None:
        self._hold = hold
        self._job, self._mailbox, self._on_output, self._on_end = job, mailbox, on_output, on_end
        self.offsets = [0, 0]
        # A reader that wants only the end of a stream raises these to pass over the rest.
        self.wanted_from = [0, 0]
        self.finished = False
        self._pull()

    def _pull(self) -> None:
        out, err = map(max, self.offsets, self.wanted_from)
        reply = self._job.send(m.Read(offsets=(out, err), hold=self._hold))
        # A callback that held `reply` would make a cycle, and keep each chunk until garbage is collected.
        reply.add_done_callback(lambda done: self._mailbox.post(lambda: self._take(done)))

    def _take(self, reply: Future[Response]) -> None:
        if reply.exception():
            self._take_from_result()
        else:
            value, data = reply.result()
            chunk = msgspec.convert(value, m.Chunk)
            self.offsets[chunk.stream] = chunk.offset + len(data)
            self.finished = chunk.finished
            if not self.finished:
                self._pull()
            if data:
                call_safely(self._on_output, chunk.stream, data)
        if self.finished and self._on_end:
            call_safely(self._on_end)

    def _take_from_result(self) -> None:
        """The supervisor has dropped the record, so only what the result kept is left."""
        self.finished = True
        result, ending = self._job.result, self._job.ending
        if result is None or ending is None:
            return
        for stream, kept in enumerate((result.stdout_bytes, result.stderr_bytes)):
            if (missing := ending.sizes[stream] - self.offsets[stream]) <= 0:
                continue
            if ending.truncated:
                log.warning("The last %d bytes of command %s were dropped unread", missing, self._job.id)
            else:
                call_safely(self._on_output, stream, kept[self.offsets[stream] : ending.sizes[stream]])


class Job:
    """`ending` and `result` are set when the first process exits, and again when the whole tree has."""

    def __init__(self, client: Client, sandbox_id: str, id: str, command: str, mailbox: Mailbox) -> None:
        self.client, self.sandbox_id, self.id, self.command = client, sandbox_id, id, command
        self.mailbox = mailbox
        self.pid: int | None = None
        self.ending: m.Ending | None = None
        self.result: Result | None = None
        self.violations: list[Violation] = []
        self.error: BaseException | None = None
        self.ended = Flag()
        self.on_input: Callable[[bool], object] | None = None
        self.follower: Follower | None = None
        # A `Sandbox` closes when nothing refers to it, which must not be while its command is in use.
        self.keeps_open: object = None

    def send(self, request: m.ProcessRequest, data: bytes = b"") -> Future[Response]:
        request.sandbox, request.process = self.sandbox_id, self.id
        return self.client.send(request, data)

    def ask(self, request: m.ProcessRequest, kind: type[T], data: bytes = b"") -> T:
        return msgspec.convert(self.send(request, data).result()[0], kind)

    def snapshot(self) -> Result:
        """The output so far. Once the command has ended, its result."""
        if not self.ended.is_set():
            with suppress(SandboxError):
                value, data = self.send(m.Snapshot()).result()
                return to_result(msgspec.convert(value, m.Ending), data)
        return self.result or Result(REFUSED_EXIT_CODE, "runner-failure")

    def receive(self, event: m.Event, data: bytes) -> None:
        if isinstance(event, m.Started):
            self.pid = event.pid
        elif isinstance(event, m.Violated):
            self.violations.append(event.violation)
        elif isinstance(event, m.Returned | m.Ended):
            self.result, self.ending = to_result(event.ending, data), event.ending
            if isinstance(event, m.Ended):
                self.ended.set()
        elif isinstance(event, m.InputWanted) and (on_input := self.on_input):
            self.mailbox.post(lambda: call_safely(on_input, event.masked))
        self.mailbox.wake()

    def fail(self, error: BaseException) -> None:
        self.error = error
        self.ended.set()
        self.mailbox.wake()

    def abort(self, error: BaseException) -> None:
        """Ends the command, and has whoever waits for it get the error."""
        self.error = error
        self.send(m.Cancel(now=True))

    def skip_backlog(self) -> None:
        """Whoever interrupts a command does not want a slow callback to work through a flood."""
        if self.follower and self.ending:
            self.follower.wanted_from = list(self.ending.sizes)

    def lost_ending(self) -> m.Ending:
        notes = f"[sandbox] {self.client.loss()}\n"
        if self.pid is None:
            return m.Ending(exit_code=REFUSED_EXIT_CODE, outcome="runner-failure", notes=notes)
        return m.Ending(exit_code=-9, outcome="cancelled", notes=notes)

    def has_started(self) -> bool:
        return self.pid is not None or self.ended.is_set()

    def has_returned(self) -> bool:
        """Whether there is a result, and the follower has delivered all the output that came before it."""
        if self.error or not self.ending:
            return self.error is not None and self.ended.is_set()
        if self.follower is None or self.follower.finished:
            return True
        caught_up = all(
            got >= size for got, size in zip(self.follower.offsets, self.ending.sizes, strict=True)
        )
        return caught_up and not self.ended.is_set()

    def attend(self, done: Callable[[], bool]) -> None:
        """Serves the callbacks on this thread until `done`. An interrupt ends the tree first."""
        try:
            self.mailbox.serve(done)
        except BaseException:
            self.on_input = None
            self.send(m.Cancel())
            try:
                self.mailbox.serve(self.ended.is_set, timeout=10)
                deadline = time.monotonic() + _BACKLOG_SECONDS
                self.mailbox.serve(
                    lambda: self.has_returned() or time.monotonic() > deadline, _BACKLOG_SECONDS
                )
            finally:
                self.send(m.Cancel(now=True))
                self.skip_backlog()
            raise
        finally:
            self.mailbox.release()
        if self.error:
            raise self.error

    def finish(self) -> Result:
        self.attend(self.has_returned)
        assert self.result is not None
        return self.result
