"""Joins a command's terminal to the one that IPython runs in. The command never holds the real one."""

import codecs
import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

import msgspec

from .._imports import trusted_import
from ..api.client import start_thread
from ..api.mailbox import Mailbox
from ..supervisor.messages import Cancel, Command, Resize, Write
from .keyboard import awaits_approval
from .notebook import Notebook
from .running import Run

_CONTROL_C = b"\x03"
_POLL = 0.05


def has_terminal() -> bool:
    if os.name != "posix" or threading.current_thread() is not threading.main_thread():
        return False
    try:
        return os.isatty(sys.stdin.fileno()) and sys.stdout.isatty() and hasattr(sys.stdout, "buffer")
    except (AttributeError, OSError, ValueError):
        return False


def run_on_terminal(notebook: Notebook, command: Command) -> Run:
    size = _window_size()
    run = Run(notebook, msgspec.structs.replace(command, terminal_size=size))
    relay = _Relay(run, size)
    sys.stdout.flush()
    try:
        relay.attach()
        run.follow(relay, relay.mailbox, None)
    finally:
        relay.detach()
    run.conclude(relay)
    # As in a shell's loop: Ctrl-C stops the caller too, unless the command dealt with it.
    if relay.interrupted and run.exit_code in (-signal.SIGINT, 128 + signal.SIGINT):
        run.job.send(Cancel())
        run.job.ended.wait(10)
        raise KeyboardInterrupt
    return run


def _window_size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size(sys.stdout.fileno())
    return rows or 24, columns or 80


class _WrappingMailbox(Mailbox):
    def __init__(self, wrapper: Callable[[Callable[[], object]], None]) -> None:
        super().__init__()
        self._wrapper = wrapper

    def post(self, item: Callable[[], object]) -> None:
        super().post(lambda: self._wrapper(item))


class _Relay:
    """Keys are read on the thread that also shows prompts, so an answer to one never reaches the command."""

    def __init__(self, run: Run, size: tuple[int, int]) -> None:
        self.mailbox = _WrappingMailbox(self._serve)
        self._run, self._size = run, size
        self._termios, self._tty = trusted_import("termios"), trusted_import("tty")
        self._keyboard = sys.stdin.fileno()
        self._usual_mode = self._termios.tcgetattr(self._keyboard)
        self._raw = False
        self._detached = threading.Event()
        self._forwarded = threading.Event()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.interrupted = False

    def attach(self) -> None:
        self._set_raw(True)
        start_thread("keyboard", self._watch)

    def detach(self) -> None:
        self._detached.set()
        self._forwarded.set()
        self._set_raw(False)

    def feed(self, stream: int, data: bytes) -> None:
        if self._detached.is_set():
            # At the prompt, `sys.stdout` is a stand-in that prints above the line being edited.
            sys.stdout.write(self._decoder.decode(data).replace("\r\n", "\n"))
        else:
            sys.stdout.buffer.write(data)
        sys.stdout.flush()

    def refresh(self) -> None:
        pass

    def settle(self, *, final: bool) -> None:
        self._set_raw(False)

    def note(self, text: str) -> None:
        sys.stderr.write(text)

    def _serve(self, item: Callable[[], object]) -> None:
        if not (self.mailbox.attended and awaits_approval(self._run.job)):
            item()
            return
        self._set_raw(False)
        item()
        self._set_raw(self._run.job.ending is None)

    def _set_raw(self, raw: bool) -> None:
        if raw and not self._raw:
            self._raw = True
            self._tty.setraw(self._keyboard, self._termios.TCSADRAIN)
        elif self._raw and not raw:
            self._termios.tcsetattr(self._keyboard, self._termios.TCSADRAIN, self._usual_mode)
            self._raw = False

    def _has_keys(self, timeout: float) -> bool:
        return bool(select.select([self._keyboard], [], [], timeout)[0])

    def _watch(self) -> None:
        while getattr(self._run, "job", None) is None or self._run.job.pid is None:
            if self._detached.wait(0.005):
                return
        with suppress(OSError, ValueError):
            while not self._detached.is_set():
                has_keys = self._has_keys(_POLL)
                if (size := _window_size()) != self._size:
                    self._size = size
                    self._run.job.send(Resize(size=size))
                self._forwarded.clear()
                if has_keys and not self._detached.is_set():
                    self.mailbox.post(self._forward)
                    self._forwarded.wait()

    def _forward(self) -> None:
        job = self._run.job
        if self.mailbox.attended and job.ending is None and self._has_keys(0):
            keys = os.read(self._keyboard, 4096)
            self.interrupted |= _CONTROL_C in keys
            job.send(Write(close=not keys), keys)
        self._forwarded.set()
