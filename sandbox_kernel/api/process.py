"""A command that runs in the background, or has run."""

import io
import signal as signals
import sys
import threading
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

import msgspec

from .._posix import SIGKILL
from ..policy.errors import PolicyError, SandboxDeniedError, SandboxError
from ..policy.results import Result
from ..supervisor import messages as m
from ..supervisor.framing import ClosedPipeError
from .feeding import to_bytes
from .job import Job

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer


def signal_number(signal: object) -> int:
    """Reads `9`, `"9"`, `"kill"` or `"SIGKILL"`."""
    text = str(int(signal) if isinstance(signal, signals.Signals) else signal).strip().upper()
    if text in ("9", "KILL", "SIGKILL"):
        return SIGKILL
    if sys.platform == "win32" and text.removeprefix("SIG") not in ("2", "INT", "15", "TERM"):
        raise PolicyError(f"Windows has no signal {signal!r}. Give INT, TERM or KILL.", field="signal")
    if text.isdecimal() and int(text) in signals.valid_signals():
        return int(text)
    with suppress(KeyError):
        return signals.Signals[f"SIG{text.removeprefix('SIG')}"]
    raise PolicyError(f"{signal!r} is not a signal. Give a name such as TERM, or its number.", field="signal")


def _write(job: Job, data: bytes) -> None:
    try:
        job.send(m.Write(), data).result()
    except SandboxError:
        if job.ended.is_set():
            raise ClosedPipeError(f"Command {job.id} has ended, so it takes no more input.") from None
        raise


class _Reader(io.RawIOBase):
    def __init__(self, job: Job) -> None:
        self._job = job
        self._offset = 0
        self._rest = memoryview(b"")
        # The command can be paused for one reader only, and callbacks were there first.
        self._hold = job.follower is None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if not self._rest:
            self._rest = memoryview(self._next())
        # A traceback can keep this frame alive, and a buffer that is still viewed cannot be resized.
        with memoryview(buffer).cast("B") as view:
            size = min(len(view), len(self._rest))
            view[:size], self._rest = self._rest[:size], self._rest[size:]
        return size

    def close(self) -> None:
        if self._hold and self._offset and not self.closed:
            # A reader that is ahead of all output never pauses the command again.
            self._job.send(m.Read(offsets=(2**62, None), hold=True))
        super().close()

    def _next(self) -> bytes:
        try:
            value, data = self._job.send(m.Read(offsets=(self._offset, None), hold=self._hold)).result()
        except SandboxError:
            # The supervisor has dropped the record, but the result may hold all of it.
            result = self._job.snapshot()
            if result.truncated:
                raise
            value, data = {"stream": 0, "offset": self._offset}, result.stdout_bytes[self._offset :]
        if msgspec.convert(value, m.Chunk).offset != self._offset:
            raise OSError("Output was dropped before it was read. Read it sooner, or raise spill_limit.")
        self._offset += len(data)
        return data


class _Writer(io.RawIOBase):
    def __init__(self, job: Job) -> None:
        self._job = job

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer") -> int:
        payload = bytes(memoryview(data))
        _write(self._job, payload)
        return len(payload)

    def close(self) -> None:
        if not self.closed:
            self._job.send(m.Write(close=True))
        super().close()

    def __del__(self) -> None:
        """Dropping the writer must not close the command's stdin."""


class Process:
    """It is `running` until the last process of its tree has ended."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def __repr__(self) -> str:
        return f"<Process {self.id} {self.status}: {self.command[:80]!r}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Process) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def id(self) -> str:
        return self._job.id

    @property
    def pid(self) -> int | None:
        """The first process's id on the host; None if the command never started."""
        return self._job.pid

    @property
    def command(self) -> str:
        return self._job.command

    @property
    def status(self) -> str:
        if not self._job.ended.is_set():
            return "running"
        return "signaled" if self._job.snapshot().exit_code < 0 else "exited"

    @property
    def stdout(self) -> str:
        return self._job.snapshot().stdout

    @property
    def stderr(self) -> str:
        return self._job.snapshot().stderr

    @cached_property
    def reader(self) -> io.BufferedReader:
        """Stdout from its first byte, as a binary file."""
        return io.BufferedReader(_Reader(self._job))

    @cached_property
    def writer(self) -> io.RawIOBase:
        """Stdin as an unbuffered binary file."""
        return _Writer(self._job)

    def info(self) -> m.ProcessInfo:
        return self._job.ask(m.Inspect(), m.ProcessInfo)

    def write(self, data: str | bytes) -> None:
        """Returns once the pipe has taken it all. Raises `BrokenPipeError` if stdin is closed."""
        _write(self._job, to_bytes("data", data))

    def close_stdin(self) -> None:
        with suppress(SandboxError):
            self._job.send(m.Write(close=True)).result()

    def wait(self, timeout: float | None = None) -> Result:
        """Raises `TimeoutError`, and leaves the command running, if it has not ended by then."""
        job = self._job
        if not isinstance(timeout, int | float | None) or timeout != timeout:
            raise PolicyError(f"timeout cannot be {timeout!r}. Give a number of seconds.", field="timeout")
        timeout = None if timeout is None else min(timeout, threading.TIMEOUT_MAX / 2)
        if not job.ended.wait(timeout):
            raise TimeoutError(f"Command {self.id} is still running after {timeout} s. kill() ends it.")
        if job.follower:
            job.mailbox.settle(job.has_returned, timeout)
        if job.error:
            raise job.error
        return job.snapshot()

    def kill(self, signal: int | str = 9) -> None:
        """Signals the whole tree. With the default, SIGKILL, it returns once the tree is gone."""
        number = signal_number(signal)
        with suppress(SandboxError):
            self._job.send(m.Signal(number=number)).result()


class ChildsProcess(Process):
    """A child sandbox's command as its parent sees it: there to be read and waited for."""

    def _refuse(self, operation: str) -> NoReturn:
        raise SandboxDeniedError(
            f"Command {self.id} belongs to the child sandbox {self._job.sandbox_id}. "
            f"Only that can {operation} it; closing the child ends it too.",
            operation=operation,
            target=self.id,
        )

    @cached_property
    def writer(self) -> io.RawIOBase:
        self._refuse("write to")

    def write(self, data: str | bytes) -> None:
        self._refuse("write to")

    def close_stdin(self) -> None:
        self._refuse("write to")

    def kill(self, signal: int | str = 9) -> None:
        self._refuse("kill")
