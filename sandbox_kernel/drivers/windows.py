"""Starts a supervisor on Windows, where a socket is handed over by a call and not inherited."""

import socket
import subprocess
import sys

from ..backends.windows.command_line import system_program
from ..policy.errors import SandboxUnavailableError

assert sys.platform == "win32"


def start_on_windows(argv: list[str]) -> tuple[socket.socket, "subprocess.Popen[bytes]"]:
    ours, theirs = socket.socketpair()
    with theirs:
        try:
            # The pair is a TCP connection, and older Pythons do not check who made it.
            if (ours.getsockname(), ours.getpeername()) != (theirs.getpeername(), theirs.getsockname()):
                raise ConnectionError("another program connected to its port")
            for end in (ours, theirs):
                end.setblocking(True)
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                cwd=system_program(),
                # With a console of its own, it does not get the Ctrl-C that is meant for its owner.
                creationflags=subprocess.CREATE_NO_WINDOW,
            )
            assert process.stdin is not None
            with process.stdin:
                process.stdin.write(theirs.share(process.pid))
        except OSError as error:
            ours.close()
            raise SandboxUnavailableError(f"The supervisor could not start: {error}") from error
    return ours, process
