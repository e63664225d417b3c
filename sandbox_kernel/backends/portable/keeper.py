"""The process that starts one command and leads its session, from outside the sandbox.

While it lives, no stranger can get the session's id, and the terminal does not hang up on background jobs. It
reports in lines of JSON. If the supervisor goes without a word, it ends the command.
"""

import json
import os
import selectors
import signal
import socket
import sys
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_ALL_SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


def _become_command(spec: "dict[str, Any]", failures: int) -> "NoReturn":
    step = "prepare"
    try:
        import resource

        os.setpgid(0, 0)
        if spec["terminal"]:
            os.tcsetpgrp(0, os.getpid())
        signal.set_wakeup_fd(-1)
        for number in _ALL_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (spec["open_files"], hard))
        os.umask(spec["umask"])
        step = "chdir"
        os.chdir(spec["cwd"])
        step = "exec"
        os.execvpe(spec["argv"][0], spec["argv"], spec["env"])
    except BaseException as error:
        code = error.errno if isinstance(error, OSError) else None
        os.write(failures, json.dumps([step, code, os.strerror(code) if code else repr(error)]).encode())
    os._exit(126)


def _report(channel: socket.socket, *message: object) -> None:
    channel.sendall(json.dumps(message).encode() + b"\n")


def _start(channel: socket.socket, spec: "dict[str, Any]") -> int:
    if spec["terminal"]:
        import fcntl
        import termios

        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    failures, fail = os.pipe()
    if (pid := os.fork()) == 0:
        _become_command(spec, fail)
    os.close(fail)
    # Or a pipe would never end. A terminal is kept, since macOS discards its output at the last close.
    null = os.open(os.devnull, os.O_RDWR)
    for number in () if spec["terminal"] else range(3):
        os.dup2(null, number)
    failure = os.read(failures, 65536)
    _report(channel, *(("failed", *json.loads(failure)) if failure else ("started", pid)))
    return pid


def _reap(channel: socket.socket, pid: int) -> bool:
    changed, status, usage = os.wait4(pid, os.WNOHANG | os.WUNTRACED)
    if changed and not os.WIFSTOPPED(status):
        accounts = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * _MAXRSS_UNIT
        _report(channel, "exited", os.waitstatus_to_exitcode(status), *accounts)
        return True
    if changed and os.WSTOPSIG(status) == signal.SIGTSTP:
        os.killpg(pid, signal.SIGCONT)
    return False


def _keep(channel: socket.socket, spec: "dict[str, Any]") -> bool:
    """True if the supervisor said that the command is over."""
    woken, wake = os.pipe()
    for end in (woken, wake):
        os.set_blocking(end, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, _ALL_SIGNALS - {signal.SIGCHLD})
    pid, reaped = _start(channel, spec), False
    events = selectors.DefaultSelector()
    events.register(channel, selectors.EVENT_READ)
    events.register(woken, selectors.EVENT_READ)
    while all(ready.fd == woken for ready, _ in events.select()):
        with suppress(BlockingIOError):
            os.read(woken, 4096)
        reaped = reaped or _reap(channel, pid)
    return bool(channel.recv(1))


def main(descriptor: str) -> None:
    channel = socket.socket(fileno=int(descriptor))
    channel.set_inheritable(False)
    channel.setblocking(True)
    spec, over = json.loads(channel.makefile("rb").readline()), False
    try:
        over = _keep(channel, spec)
    except ConnectionError:
        pass
    finally:
        if not over:
            from importlib import import_module

            from .family import Family

            module, function, tag = spec["mark"]
            Family(os.getpid(), getattr(import_module(module), function)(tag)).kill(10)
    os._exit(0)
