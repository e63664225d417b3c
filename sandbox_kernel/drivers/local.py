"""A sandbox on this machine: its supervisor is a child of this process."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import PathFinder
from typing import NamedTuple

from .._boot import helper_argv
from .._imports import installed_path, trusted_path
from ..policy.errors import SandboxUnavailableError

_LIBRARIES = ("h11", "msgspec", "psutil", "tree_sitter", "tree_sitter_bash")


class _Supervisor(subprocess.Popen[bytes]):
    def poll(self) -> int | None:
        """Popen's own takes a lock that an interrupt can leave held, and `wait` would then never return."""
        # macOS has this only from Python 3.13.
        if self.returncode is None and (peek := getattr(os, "waitid", None)):
            with suppress(ChildProcessError):
                if peek(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
                    return None
        return super().poll()


class Link(NamedTuple):
    stream: socket.socket
    process: subprocess.Popen[bytes]


# A supervisor that no sandbox has used yet.
_ahead: list[Link] = []


def import_path() -> list[str]:
    """Only where libraries are installed: any other folder could become the workspace of a later sandbox."""
    entries, outside = trusted_path(), installed_path()
    needed = {entry for entry in entries if entry.endswith("-packages")}
    for name in _LIBRARIES:
        needed.add(next((entry for entry in (*outside, *entries) if PathFinder.find_spec(name, [entry])), ""))
    return [entry for entry in dict.fromkeys((*outside, *entries)) if entry in needed]


def supervisor_argv(descriptor: int) -> list[str]:
    return helper_argv("supervisor.main", import_path(), descriptor, os.getpid())


def start_ahead() -> None:
    """Lets the next supervisor load meanwhile. If that fails, the first command says why."""
    if not _ahead and sys.platform != "win32":
        with suppress(SandboxUnavailableError):
            _ahead.append(start_linked(supervisor_argv))


def _take_unused() -> Link | None:
    try:
        return _ahead.pop()
    except IndexError:
        return None


def end_unused() -> None:
    """In a forked child this only lets go, since Popen takes a child that is not ours for ended."""
    if link := _take_unused():
        link.stream.close()
        link.process.kill()
        link.process.wait()


def start_supervisor() -> Link:
    if link := _take_unused():
        if link.process.poll() is None:
            return link
        link.stream.close()
    return start_linked(supervisor_argv)


def start_linked(argv_for: Callable[[int], list[str]], *handed_on: int) -> Link:
    """Holding our end of the stream is what makes this process the owner."""
    if sys.platform == "win32":
        from .windows import start_on_windows

        return Link(*start_on_windows(helper_argv("supervisor.windows.main", import_path(), os.getpid())))
    ours, theirs = socket.socketpair()
    ours.setblocking(True)
    with theirs:
        try:
            process = _Supervisor(
                argv_for(theirs.fileno()),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                cwd="/",
                pass_fds=[theirs.fileno(), *handed_on],
                # Jupyter interrupts the kernel's whole process group.
                start_new_session=True,
            )
        except OSError as error:
            ours.close()
            raise SandboxUnavailableError(f"The supervisor could not start: {error}") from error
    return Link(ours, process)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=end_unused)
