"""The process above a fork server: it runs the broker, and ends every command if either side goes away.

The broker lives here because Yama lets a process read the memory of its descendants only, and because no
other work should share its GIL.
"""

import os
import select

from . import procfs, syscalls
from .bare import socket
from .channel import Channel

# Root's say over files and low ports, which the broker uses only where the policy allows.
_CHOWN, _DAC_OVERRIDE, _FOWNER, _KILL, _NET_BIND_SERVICE = 0, 1, 3, 5, 10
_KEPT = sum(1 << bit for bit in (_CHOWN, _DAC_OVERRIDE, _FOWNER, _KILL, _NET_BIND_SERVICE))


def _start_server(argv: tuple[str, ...], stderr: int) -> None:
    # Conda's Python cannot start a session with posix_spawn.
    if os.fork() == 0:
        try:
            os.setsid()
            os.dup2(stderr, 2)
            os.close(stderr)
            os.execv(argv[0], argv)
        except OSError as error:
            os.write(2, os.fsencode(f"{argv[0]}: {error.strerror}"))
        finally:
            os._exit(126)


def main(descriptor: str, server_descriptor: str, server_stderr: str, role: str, *server_argv: str) -> None:
    """`role` is `broker` or `watch`."""
    channel = Channel(socket.socket(fileno=int(descriptor)))
    os.set_inheritable(int(descriptor), False)
    syscalls.prctl(syscalls.PR_SET_NAME, b"sandbox-broker")
    syscalls.prctl(syscalls.PR_SET_CHILD_SUBREAPER, 1)
    try:
        _start_server(server_argv, int(server_stderr))
        os.close(int(server_descriptor))
        os.close(int(server_stderr))
        if role == "broker":
            from .broker.loop import Broker

            syscalls.keep_capabilities(_KEPT)
            Broker(channel).run()
        else:
            select.select([channel.stream], [], [])
    except (EOFError, BrokenPipeError):
        pass
    finally:
        procfs.kill_children()
    os._exit(0)
