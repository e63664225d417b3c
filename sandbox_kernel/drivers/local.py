"""A sandbox on this machine: its supervisor is a child of this process."""

import os
import socket
import subprocess
import sys
from dataclasses import dataclass

from .._boot import helper_argv
from .._imports import trusted_path
from ..policy.errors import SandboxUnavailableError


@dataclass(frozen=True)
class Link:
    stream: socket.socket
    process: subprocess.Popen[bytes]


def supervisor_argv(descriptor: int) -> list[str]:
    return helper_argv("supervisor.main", trusted_path(), descriptor, os.getpid())


def start_supervisor() -> Link:
    """Holding our end of the stream is what makes this process the owner."""
    if sys.platform != "linux":
        raise SandboxUnavailableError(
            f"sandbox-kernel cannot confine commands on {sys.platform}, so it runs none. "
            "Use Linux: a container, a virtual machine or WSL2 will do."
        )
    ours, theirs = socket.socketpair()
    ours.setblocking(True)
    with theirs:
        try:
            process = subprocess.Popen(
                supervisor_argv(theirs.fileno()),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                cwd="/",
                pass_fds=[theirs.fileno()],
                # Jupyter interrupts the kernel's whole process group.
                start_new_session=True,
            )
        except OSError as error:
            ours.close()
            raise SandboxUnavailableError(f"The supervisor could not start: {error}") from error
    return Link(ours, process)
