"""The start of the confined kernel. Nothing here is a guard: it only makes the kernel work where it is."""

import os
import socket
import sys

from ...supervisor import framing
from ...supervisor.guest.greeting import CHANNELS, Greeting
from .habitat import move_in


def _take_stdin() -> tuple[socket.socket, Greeting, list[int]]:
    stream = socket.socket(fileno=os.dup(0))
    with open(os.devnull) as null:
        os.dup2(null.fileno(), 0)
    listeners = socket.recv_fds(stream, 1, len(CHANNELS))[1]
    for listener in listeners:
        os.set_inheritable(listener, False)
        os.set_blocking(listener, False)
    size, _ = framing.sizes(stream.recv(framing.HEADER.size, socket.MSG_WAITALL))
    return stream, framing.unpack(stream.recv(size, socket.MSG_WAITALL), Greeting), listeners


def main() -> None:
    stream, greeting, listeners = _take_stdin()
    # First, so that what the notebook has installed comes before the environment's own packages.
    users_profile = move_in(greeting.folder)
    from .application import run_kernel
    from .inside import connect

    connect(stream, greeting)
    run_kernel(dict(zip(CHANNELS, listeners, strict=True)), greeting.key, users_profile, sys.argv[1:])
