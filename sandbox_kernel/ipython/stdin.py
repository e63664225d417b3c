"""Reads a line from the user, like `input`, but gives up when the question no longer stands."""

import os
import select
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .._imports import trusted_imports
from .cell_display import CellDisplay, Origin, current_origin, flush_streams, is_attended, kernel_of

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_POLL_SECONDS = 0.05
# How long a front end gets to close its input box. One without widgets never says that it cannot.
_CLOSE_SECONDS = 5.0
_CLOSE_SECONDS_AFTER_INTERRUPT = 1.0
_END_OF_FILE = "\x04"

_open_boxes: list["_InputBox"] = []


def cell_is_running(shell: "InteractiveShell") -> bool:
    """Whether the main thread is in a cell's own code, and not in a task or callback that outlived one."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    # A terminal's event loop runs only inside `run_cell`. A kernel's also runs between cells.
    runners = ("run_code",) if kernel_of(shell) else ("run_code", "run_cell")
    return frame is not None and any(
        caller.f_code.co_name in runners and caller.f_globals.get("__name__", "").startswith("IPython.")
        for caller, _ in traceback.walk_stack(frame)
    )


def has_terminal() -> bool:
    return sys.stdin is not None and not sys.stdin.closed and sys.stdin.isatty()


def can_ask(shell: "InteractiveShell") -> bool:
    if threading.current_thread() is not threading.main_thread():
        return False
    if kernel_of(shell) is None:
        return has_terminal()
    return is_attended(current_origin(shell)) and cell_is_running(shell)


def ask_line(
    shell: "InteractiveShell", prompt: str, *, password: bool = False, until: Callable[[], bool]
) -> str | None:
    """The line, or None once `until()` is true. Raises `EOFError` if the user ends the input."""
    if until():
        return None
    flush_streams()
    if kernel_of(shell) is None:
        return _ask_terminal(prompt, password, until)
    origin = current_origin(shell)
    if origin is None or not can_ask(shell):
        raise EOFError
    # `until` can itself lead to a question, and a cell has room for one box.
    for outer in _open_boxes:
        outer.close(_CLOSE_SECONDS)
    box = _InputBox(shell, origin, prompt, password)
    _open_boxes.append(box)
    try:
        line = box.read(until)
    except KeyboardInterrupt:
        box.close(_CLOSE_SECONDS_AFTER_INTERRUPT)
        raise KeyboardInterrupt from None
    finally:
        _open_boxes.pop()
    if line is None:
        box.close(_CLOSE_SECONDS)
    elif line == _END_OF_FILE:
        raise EOFError
    return line


class _InputBox:
    """ipykernel's own `input` cannot be given up on, so this speaks on the stdin socket itself."""

    def __init__(self, shell: "InteractiveShell", origin: Origin, prompt: str, password: bool) -> None:
        self._shell, self._origin, self._prompt = shell, origin, prompt
        kernel = kernel_of(shell)
        self._session, self._socket = kernel.session, kernel.stdin_socket
        # What was typed for an earlier question must not answer this one.
        while self._socket.poll(0):
            self._socket.recv_multipart()
        content = {"prompt": prompt, "password": password}
        request = self._session.send(
            self._socket, "input_request", content, origin, ident=kernel._parent_ident["shell"]
        )
        self._id = request["header"]["msg_id"]
        self._closed = False

    def read(self, until: Callable[[], bool]) -> str | None:
        while not (until() or self._closed):
            if self._socket.poll(_POLL_SECONDS * 1000) and (reply := self._receive()):
                # jupyter_client names no parent. JupyterLab does, which gives away a box left from before.
                parent = reply["parent_header"]
                if parent.get("msg_type") != "input_request" or parent.get("msg_id") == self._id:
                    return str(reply["content"].get("value", ""))
        return None

    def _receive(self) -> Any:
        try:
            return self._session.recv(self._socket)[1]
        except (ValueError, TypeError):
            return None

    def close(self, patience: float) -> None:
        """The protocol cannot take a question back, and JupyterLab runs no cell while a box is open."""
        if self._closed:
            return
        with trusted_imports():
            from ..widgets.clicks import on_message
            from ..widgets.input_box import BoxCloser

        closer, no_box = BoxCloser(prompt=self._prompt), threading.Event()
        on_message(closer, lambda _: no_box.set())
        shown = CellDisplay(self._shell, self._origin, closer.bundle(""))
        deadline = time.monotonic() + patience
        try:
            self.read(lambda: no_box.is_set() or time.monotonic() > deadline)
        finally:
            self._closed = True
            shown.update({})
            closer.close()


@contextmanager
def _line_mode(terminal: int, *, echo: bool) -> Iterator[None]:
    with trusted_imports():
        import termios

    before = termios.tcgetattr(terminal)
    wanted = list(before)
    wanted[0] |= termios.ICRNL
    wanted[3] = wanted[3] & ~termios.ECHO | termios.ICANON | termios.ISIG | termios.ECHO * echo
    if wanted == before:
        yield
        return
    termios.tcsetattr(terminal, termios.TCSANOW, wanted)
    try:
        yield
    finally:
        termios.tcsetattr(terminal, termios.TCSANOW, before)


def _ask_terminal(prompt: str, password: bool, until: Callable[[], bool]) -> str | None:
    if sys.platform == "win32":
        from .windows_console import ask_console

        return ask_console(prompt, password, until)
    terminal, line = sys.stdin.fileno(), b""
    with _line_mode(terminal, echo=not password):
        print(prompt, end="", flush=True)
        try:
            while not line.endswith(b"\n"):
                if until():
                    return None
                if select.select([terminal], [], [], _POLL_SECONDS)[0]:
                    if not (typed := os.read(terminal, 4096)):
                        raise EOFError
                    line += typed
        finally:
            if password or not line.endswith(b"\n"):
                print(flush=True)
    return os.fsdecode(line[:-1])
