"""What happens between the fork and the exec of a command. Any failure ends the child before it runs."""

import _thread
import errno
import fcntl
import os
import resource

from . import landlock, procfs, seccomp
from .bare import signal, socket
from .channel import Channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_TIOCSCTTY = 0x540E
_ALL_SIGNALS = signal.valid_signals()
_open_files = [(0, 0)]


def inherit_defaults(open_files: int) -> None:
    """Undoes, once, what Python and the kernel did to signals, since commands would inherit it."""
    for number in _ALL_SIGNALS - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    _open_files[0] = (open_files, resource.getrlimit(resource.RLIMIT_NOFILE)[1])


def report_failure(report: Channel, step: str, error: BaseException) -> None:
    code = error.errno if isinstance(error, OSError) else None
    report.send(("failed", step, code, os.strerror(code) if code else repr(error)))


def _hold_terminal(report: Channel) -> None:
    """Forks, and returns in the child. The parent stays as the terminal's session leader.

    When a leader exits, its foreground group is hung up on, which would end the jobs that a command leaves
    in the background. So the leader takes the foreground back first, and then mirrors the exit.
    """
    fcntl.ioctl(0, _TIOCSCTTY, 0)
    report.send(("holding",))
    signal.pthread_sigmask(signal.SIG_SETMASK, _ALL_SIGNALS)
    if (pid := os.fork()) == 0:
        os.setpgid(0, 0)
        os.tcsetpgrp(0, os.getpid())
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        return
    os.closerange(1, 2**20)
    while os.WIFSTOPPED(status := os.waitpid(pid, os.WUNTRACED)[1]):
        if os.WSTOPSIG(status) == signal.SIGTSTP:
            os.killpg(pid, signal.SIGCONT)
    try:
        os.tcsetpgrp(0, os.getpid())
    finally:
        if os.WIFSIGNALED(status):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), os.WTERMSIG(status))
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [os.WTERMSIG(status)])
        os._exit(os.WEXITSTATUS(status))


def _install_with_listener(program: bytes, flags: int, report: Channel) -> None:
    """The filter would pause our own sendmsg, so a thread from before the filter sends the listener."""
    listener: list[int] = []
    installed, sent = _thread.allocate_lock(), _thread.allocate_lock()

    def send() -> None:
        installed.acquire()
        try:
            if listener:
                report.send(("listening",), listener)
        except OSError:
            os._exit(126)
        sent.release()

    installed.acquire()
    sent.acquire()
    _thread.start_new_thread(send, ())
    try:
        listener.append(seccomp.install(program, flags))
    finally:
        installed.release()
        sent.acquire()
    os.close(listener[0])


def _execute(argv: list[str], env: dict[str, str]) -> int:
    """Searches PATH as a shell would. Returns only on failure, with the most telling error."""
    name = argv[0]
    folders = (
        [""] if "/" in name else [f"{entry or '.'}/" for entry in env.get("PATH", os.defpath).split(":")]
    )
    code = errno.ENOENT
    for folder in folders:
        if not name or not os.path.lexists(folder + name):
            continue
        try:
            os.execve(folder + name, argv, env)
        except OSError as error:
            code = error.errno or code
    return code


def run(marker: int, program: bytes, flags: int, descriptor: int) -> "NoReturn":
    """Takes the filter, then waits on the report channel to be told its command."""
    step = "prepare"
    report = Channel(socket.socket(fileno=descriptor))
    try:
        os.umask(umask := os.umask(0))
        resource.setrlimit(procfs.MARKER_LIMIT, (marker, marker))
        signal.set_wakeup_fd(-1)
        os.setsid()
        step = "confine"
        if flags:
            _install_with_listener(program, flags, report)
        elif program:
            seccomp.install(program, 0)
        step = "prepare"
        (spec,), descriptors = report.receive()
        optional = descriptors[3:]
        for number, stream in enumerate(descriptors[:3]):
            os.dup2(stream, number)
        if spec["terminal"]:
            _hold_terminal(report)
        if spec["cgroup"]:
            step = "join its cgroup"
            os.write(optional.pop(), b"0")
        step = "chdir"
        os.chdir(spec["cwd"])
        # Now that the filter is on, this call waits for the broker.
        if spec["umask"] != umask:
            os.umask(spec["umask"])
        step = "confine"
        if spec["ruleset"]:
            landlock.restrict_thread(optional.pop())
        report.send(("started",))
        step = "exec"
        resource.setrlimit(resource.RLIMIT_NOFILE, _open_files[0])
        raise OSError(_execute(spec["argv"], spec["env"]), "")
    except BaseException as error:
        report_failure(report, step, error)
    finally:
        os._exit(126)
