"""The process above each call of a container runtime. It clears up when the supervisor lets go, or dies.

It also adopts what the runtime leaves, such as Podman's monitor, which the supervisor would take for strays.
"""

import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import termios
import threading
from contextlib import suppress

_HIGH = 64
_RESET = (signal.SIGPIPE, signal.SIGXFSZ)


def _relay(source: int, log: int, onward: int) -> None:
    """The runtime's complaints come on the same stream as the command's, so the log gets the first of it."""
    logged = 0
    with suppress(OSError), open(onward, "wb") as stream:
        while data := os.read(source, 65536):
            logged += os.write(log, data[: 4096 - logged])
            stream.write(data)
            stream.flush()
    os.close(source)


def _start(argv: list[str], descriptors: list[int]) -> int:
    copies = [fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _HIGH) for descriptor in descriptors]
    for descriptor in set(descriptors):
        os.close(descriptor)
    moves = [(os.POSIX_SPAWN_DUP2, copy, number) for number, copy in enumerate(copies)]
    try:
        return os.posix_spawn(argv[0], argv, os.environ, file_actions=moves, setsigdef=_RESET)
    finally:
        for copy in copies:
            os.close(copy)


def main(encoded: str) -> None:
    """Standard input is the line to the supervisor, and standard error is the log."""
    orders = json.loads(encoded)
    descriptors = orders["descriptors"]
    if sys.platform == "linux":
        from ..linux import procfs, syscalls

        syscalls.prctl(syscalls.PR_SET_NAME, b"sandbox-keeper")
        syscalls.prctl(syscalls.PR_SET_CHILD_SUBREAPER, 1)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    if orders["holds_terminal"]:
        fcntl.ioctl(descriptors[0], termios.TIOCSCTTY, 0)
    relay = None
    if descriptors[2] is None:
        descriptors[2] = os.dup(2)
    elif not os.isatty(descriptors[2]):
        os.set_inheritable(onward := descriptors[2], False)
        source, descriptors[2] = os.pipe()
        relay = threading.Thread(target=_relay, args=(source, 2, os.dup(onward)), daemon=True)
        relay.start()
    code = None
    try:
        runtime = _start(orders["argv"], descriptors)
        while code is None and 0 not in select.select([0, woken], [], [])[0]:
            os.read(woken, 4096)
            if (waited := os.waitpid(runtime, os.WNOHANG))[0]:
                code = os.waitstatus_to_exitcode(waited[1])
        if code is None:
            # First, or it could still make its container after the removal.
            os.kill(runtime, signal.SIGKILL)
            os.waitpid(runtime, 0)
        if code != 0 and orders["removal"]:
            with suppress(subprocess.TimeoutExpired):
                null = subprocess.DEVNULL
                subprocess.run(orders["removal"], stdin=null, stdout=null, stderr=null, timeout=60)
    finally:
        if sys.platform == "linux":
            procfs.kill_children()
    if relay:
        relay.join(1)
    os._exit(0 if code == 0 else 1)
