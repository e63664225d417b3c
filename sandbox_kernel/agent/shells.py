"""The tools that drive an interactive program on a terminal."""

import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Literal

from .._imports import trusted_import
from ..api.client import Response
from ..api.job import Job
from ..api.process import Process
from ..supervisor import messages as m
from . import commands, wording
from .calls import Call, Reply, read_wish
from .definitions import Pause

_ROWS, _COLUMNS = 24, 80
# More than one read brings, so that all output is searched before any is dropped.
_KEPT = 2**19
_REDRAWN = 2**16
_KEPT_SHELLS = 20
# Output that has paused this long is taken to be complete.
_QUIET_SECONDS = 0.15
_WRITE_SECONDS = 10
_ENVIRONMENT = {"TERM": "xterm", "PAGER": "cat", "GIT_PAGER": "cat", "PYTHON_BASIC_REPL": "1"}
# The terminal sends these to the job in the foreground alone, as a person's key would.
_KEYS = {"INT": b"\x03", "QUIT": b"\x1c", "TSTP": b"\x1a", "EOF": b"\x04"}


class Shell:
    def __init__(self, job: Job) -> None:
        self.job, self.finished = job, False
        self._offset, self._skipped = 0, False
        self._unread = self._recent = b""
        self._latest_size = self._violations_told = 0
        self._reading: Future[Response] | None = None

    async def fetch(self, call: Call, timeout: float) -> bool:
        """Waits for more output. A read that is not answered in time is kept for the next call."""
        if self.finished:
            return False
        reading = self._reading = self._reading or self.job.send(m.Read(offsets=(self._offset, None)))
        if not await call.settled(reading, timeout):
            return False
        if reading is self._reading:
            self._reading = None
            chunk, data = ({"offset": 0, "finished": True}, b"") if reading.exception() else reading.result()
            self._offset, self.finished = chunk["offset"] + len(data), bool(chunk["finished"])
            self._skipped |= len(self._unread) + len(data) > _KEPT
            self._unread, self._latest_size = (self._unread + data)[-_KEPT:], len(data)
            self._recent = (self._recent + data)[-_REDRAWN:]
        return True

    async def gather(self, call: Call, timeout: float) -> None:
        """Waits for output to come, and then for it to pause."""
        deadline = time.monotonic() + max(timeout, _QUIET_SECONDS)
        patience = _QUIET_SECONDS if self._unread else max(timeout, _QUIET_SECONDS)
        while await self.fetch(call, patience) and time.monotonic() < deadline:
            patience = _QUIET_SECONDS

    async def expect(self, call: Call, text: str, timeout: float) -> bool:
        deadline, searched = time.monotonic() + timeout, self._unread
        while text not in wording.plain(searched):
            if (left := deadline - time.monotonic()) <= 0 or not await self.fetch(call, left):
                return False
            searched = self._unread[-(self._latest_size + wording.PAGE + 4 * len(text)) :]
        return True

    def screen(self) -> str:
        pyte = trusted_import("pyte")
        screen = pyte.Screen(_COLUMNS, _ROWS)
        try:
            pyte.ByteStream(screen).feed(self._recent)
            return "\n".join(line.rstrip() for line in screen.display).rstrip()
        except Exception as error:
            # Any program can print a code that the emulator chokes on.
            raise ValueError(f"The screen cannot be drawn ({error!r}). Read without screen.") from None

    def take(self) -> Reply:
        data = self._unread if self.finished else wording.whole_part(self._unread)
        self._unread, skipped, self._skipped = self._unread[len(data) :], self._skipped, False
        text, cut = wording.excerpt(data)
        job, reply = self.job, Reply(shell_id=self.job.id, output=text, status=Process(self.job).status)
        if cut or skipped:
            reply |= {"truncated": True, "next": "read_process_output has the rest, under the same id."}
        if job.ended.is_set() and job.result and job.ending:
            reply |= commands.verdict(job.result, job.ending)
        elif new := job.violations[self._violations_told :]:
            self._violations_told += len(new)
            reply |= commands.blocked(new)
        return reply


def _shell(call: Call, shell_id: str) -> Shell:
    if shell_id not in call.shells:
        known = ", ".join(id for id, shell in call.shells.items() if not shell.job.ended.is_set())
        raise ValueError(f"There is no shell {shell_id!r:.80}. Open ones: {known or 'none; use open_shell'}.")
    return call.shells[shell_id]


async def _type(call: Call, shell: Shell, data: bytes) -> None:
    if not await call.settled(sent := shell.job.send(m.Write(), data), _WRITE_SECONDS):
        raise ValueError("The program is not reading its input. The rest is typed if it starts to.")
    if sent.exception():
        raise ValueError(f"Shell {shell.job.id} has ended. shell_read has its last output.")


async def open_shell(
    call: Call,
    command: str = "bash --norc",
    cwd: str = ".",
    request_access: Sequence[str] = (),
    reason: str = "",
) -> Reply:
    """Start an interactive program, such as a shell, a REPL or a debugger, on a terminal of its own.

    Args:
        command: The bash text that starts the program, such as python3.
    """
    wish = read_wish(request_access, reason)
    job = await commands.start(
        call, command, wait=False, cwd=cwd or ".", pty=True, env=_ENVIRONMENT, wish=wish
    )
    for old in [id for id, shell in call.shells.items() if shell.job.ended.is_set()][:-_KEPT_SHELLS]:
        call.shells.pop(old, None)
    shell = call.shells[job.id] = Shell(job)
    await shell.gather(call, 2)
    return shell.take()


async def shell_write(call: Call, shell_id: str, text: str, enter: bool = True) -> Reply:
    """Type into an open shell. Then use shell_expect or shell_read to see the answer.

    Args:
        text: What to type.
        enter: Press Enter afterwards, unless the text already ends a line.
    """
    data = (text + "\r" * (enter and not text.endswith(("\n", "\r")))).encode()
    await _type(call, _shell(call, shell_id), data)
    return {"shell_id": shell_id, "bytes": len(data)}


async def shell_read(call: Call, shell_id: str, timeout: Pause = 2, screen: bool = False) -> Reply:
    """Read what an open shell has printed since the last read.

    Args:
        timeout: The most seconds to wait for output.
        screen: Show the terminal's present screen instead, for a full-screen program.
    """
    shell = _shell(call, shell_id)
    await shell.gather(call, timeout)
    drawn = {"output": await call.blocking(shell.screen)} if screen else {}
    return shell.take() | drawn


async def shell_expect(call: Call, shell_id: str, text: str, timeout: Pause = 30) -> Reply:
    """Wait until an open shell prints some text, such as its prompt, and read all that is new.

    Args:
        text: The exact text to wait for. What you typed is echoed, and counts too.
        timeout: The most seconds to wait.
    """
    shell = _shell(call, shell_id)
    matched = await shell.expect(call, text, timeout)
    reply = shell.take() | {"matched": matched}
    if not (matched or shell.finished):
        reply.setdefault("next", "Wait again, answer what it asks, or send INT with shell_signal.")
    return reply


async def shell_signal(
    call: Call, shell_id: str, signal: Literal["INT", "EOF", "TSTP", "QUIT", "TERM", "HUP", "KILL"] = "INT"
) -> Reply:
    """Interrupt or end what an open shell is running.

    Args:
        signal: INT is Ctrl-C, EOF Ctrl-D and TSTP Ctrl-Z. TERM, HUP and KILL go to all of its processes.
    """
    shell = _shell(call, shell_id)
    process = Process(shell.job)
    if signal in _KEYS:
        await _type(call, shell, _KEYS[signal])
    else:
        await call.blocking(lambda: process.kill(signal))
    return {"shell_id": shell_id, "status": process.status}
