"""Typed events for any number of listeners. Each listener has its own queue and pace."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from ..policy.output_text import output_decoder
from ..policy.results import Result, Violation
from ..supervisor import messages as m
from .job import Follower, Job
from .mailbox import Mailbox, call_safely


@dataclass(frozen=True)
class Event:
    type: ClassVar[str]
    time: float
    sandbox_id: str
    process_id: str


@dataclass(frozen=True)
class StartedEvent(Event):
    type = "started"
    command: str
    pid: int


@dataclass(frozen=True)
class OutputEvent(Event):
    type = "output"
    stream: str
    text: str


@dataclass(frozen=True)
class ExitedEvent(Event):
    type = "exited"
    result: Result


@dataclass(frozen=True)
class ViolationEvent(Event):
    type = "violation"
    violation: Violation


@dataclass(frozen=True)
class ApprovalEvent(Event):
    """Comes twice: when the request opens, with `answer` None, and when it closes."""

    type = "approval"
    request: m.ApprovalRequest
    answer: str | None


@dataclass(frozen=True)
class ToolEvent(Event):
    """Comes twice: when a tool is called, with `result` None, and when it returns."""

    type = "tool"
    call_id: str
    name: str
    arguments: dict[str, Any]
    result: dict[str, Any] | None


class Decoder:
    """Turns chunks of both streams into text, also when a character is split between two."""

    def __init__(self, on_text: Callable[[int, str], object]) -> None:
        self._on_text = on_text
        self._decoders = [output_decoder() for _ in m.STREAMS]

    def feed(self, stream: int, data: bytes, *, final: bool = False) -> None:
        if text := self._decoders[stream].decode(data, final):
            self._on_text(stream, text)

    def flush(self) -> None:
        for stream in range(len(m.STREAMS)):
            self.feed(stream, b"", final=True)


class Listener:
    def __init__(
        self,
        callback: Callable[[Event], object],
        mailbox: Mailbox,
        on_close: Callable[[], object] | None = None,
    ) -> None:
        self._callback, self._on_close = callback, on_close
        self._following: set[str] = set()
        self.mailbox = mailbox
        self.active = True
        self._closing = self._lagging = False

    def _emit(self, event: Event) -> None:
        if self.active:
            call_safely(self._callback, event)

    def post(self, event: Event) -> None:
        self.mailbox.post(lambda: self._emit(event))

    def receive(self, message: m.Event, job: Job) -> None:
        where = (message.time, message.sandbox, message.process)
        match message:
            case m.Started(pid=pid):
                self.post(StartedEvent(*where, job.command, pid))
                self._follow(job)
            case m.Violated(violation=violation):
                self.post(ViolationEvent(*where, violation))
            case m.Asked(request=request):
                self.post(ApprovalEvent(*where, request, None))
            case m.Answered(request=request, answer=answer):
                self.post(ApprovalEvent(*where, request, answer))
            case m.Ended() if job.id not in self._following and job.result:
                self.post(ExitedEvent(*where, job.result))

    def _follow(self, job: Job) -> None:
        def on_text(stream: int, text: str) -> None:
            self._emit(OutputEvent(time.time(), job.sandbox_id, job.id, m.STREAMS[stream], text))

        def on_end() -> None:
            try:
                decoder.flush()
                self._emit(ExitedEvent(time.time(), job.sandbox_id, job.id, job.snapshot()))
            finally:
                self._following.discard(job.id)
                self._caught_up()

        decoder = Decoder(on_text)
        self._following.add(job.id)
        Follower(job, self.mailbox, decoder.feed, on_end)

    def _caught_up(self) -> None:
        if self._following:
            return
        self._lagging = False
        if self._closing and self._on_close:
            self._on_close()

    def catch_up(self, timeout: float, job_id: str | None = None) -> None:
        """Gives the listener a moment to hear the last of one ended command, or of them all.

        One that missed its moment holds up no further command until it has caught up by itself.
        """
        if job_id is None:
            self.mailbox.settle(lambda: not self._following, timeout)
        elif not self._lagging:
            self._lagging = not self.mailbox.settle(lambda: job_id not in self._following, timeout)

    def close(self) -> None:
        """`on_close` follows the last event."""

        def begin() -> None:
            self._closing = True
            self._caught_up()

        self.mailbox.post(begin)
