"""One command's life as a cell sees it: start, output, refusal and notes."""

import os
import site
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from ..api.job import Job
from ..api.mailbox import Mailbox
from ..policy.errors import SandboxDeniedError, SandboxError, SandboxUnavailableError
from ..supervisor.messages import Cancel, Command, Spill
from .blocks import show_notes
from .keyboard import InputBox
from .live import strip
from .notebook import Notebook

_NOT_FOUND = 127
_BACKLOG = 16 * 2**20
_LAST_STRETCH = 2**19


class ProgramMissingError(SandboxUnavailableError):
    code = "program-missing"


class Output(Protocol):
    def feed(self, stream: int, data: bytes) -> None: ...

    def refresh(self) -> None:
        """Shows now what it would show soon."""

    def settle(self, *, final: bool) -> None:
        """The cell moves on; unless `final`, background jobs may write more."""

    def note(self, text: str) -> None: ...


def _find_user_packages() -> None:
    """Python looks for this folder only at start, and pip may just have been allowed to make it."""
    if (
        site.ENABLE_USER_SITE
        and (folder := site.getusersitepackages()) not in sys.path
        and os.path.isdir(folder)
    ):
        site.addsitedir(folder)


class Run:
    job: Job

    def __init__(self, notebook: Notebook, command: Command) -> None:
        self.notebook = notebook
        self._command = command
        self._handle = notebook.sandbox()._handle
        self.output_limit = self._handle.setup.storage.output_limit
        # None until the cell has shown its notes; later ones are then ours to show.
        self._shown_notes: str | None = None

    @property
    def exit_code(self) -> int:
        assert self.job.ending is not None
        return self.job.ending.exit_code

    def output_path(self, stream: int) -> str | None:
        """A file with all of that stream, if there can be one."""
        with suppress(SandboxError):
            return str(self.job.send(Spill(stream=1 if stream else 0)).result()[0] or "") or None
        return None

    def skip_backlog(self, stream: int) -> bool:
        """Jumps to the stream's end if a command that is over has left far more than is worth reading."""
        ending, follower = self.job.ending, self.job.follower
        if ending is None or follower is None or ending.sizes[stream] - follower.offsets[stream] < _BACKLOG:
            return False
        follower.wanted_from[stream] = ending.sizes[stream] - _LAST_STRETCH
        return True

    def start(self) -> None:
        """Returns once the command runs. Its output stays with the supervisor."""
        self.job = self._handle.launch(self._command, self._stdin())
        self.job.attend(self.job.has_started)
        self._check_started()

    def show_in(self, output: Output) -> None:
        """Returns when the first process has exited, and asks for input meanwhile."""
        box = InputBox(self.notebook.shell, lambda: self.job, output.refresh)
        self.follow(output, Mailbox(), box.wanted)
        self.conclude(output)

    def follow(self, output: Output, mailbox: Mailbox, on_input: Callable[[bool], object] | None) -> None:
        job = self.job = self._handle.launch(
            self._command,
            self._stdin(),
            mailbox=mailbox,
            on_output=output.feed,
            on_end=lambda: self._ended(output),
            on_input=on_input,
        )
        try:
            with strip(self.notebook, job):
                job.finish()
        except BaseException:
            # The interrupt may have come before the job was waited for.
            job.send(Cancel(now=True))
            mailbox.release()
            self._show_rest(output)
            raise

    def conclude(self, output: Output) -> None:
        self._check_started()
        self._show_rest(output)
        _find_user_packages()

    def _show_rest(self, output: Output) -> None:
        output.settle(final=self.job.ended.is_set())
        ending = self.job.ending
        self._shown_notes = ending.notes if ending else ""
        if self._shown_notes and self.job.pid is not None:
            show_notes(self.notebook, self.job)

    def _ended(self, output: Output) -> None:
        output.settle(final=True)
        if self._shown_notes is None or self.job.ending is None:
            return
        shown = self._shown_notes.splitlines()
        if late := [line for line in self.job.ending.notes.splitlines() if line not in shown]:
            output.note("\n".join(late) + "\n")

    def _stdin(self) -> bytes | None:
        return None if self._command.script is None else self._command.script.encode()

    def _check_started(self) -> None:
        result, ending = self.job.result, self.job.ending
        if self.job.pid is not None or result is None or ending is None:
            return
        message = ending.notes.strip() or "The command was stopped before it started."
        if ending.outcome == "runner-failure":
            raise (ProgramMissingError if ending.exit_code == _NOT_FOUND else SandboxUnavailableError)(
                message
            )
        operation, target = next(((v.operation, v.target) for v in ending.violations), ("", ""))
        raise SandboxDeniedError(message, operation=operation, target=target, result=result)
