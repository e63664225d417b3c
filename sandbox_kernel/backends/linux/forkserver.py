"""The small process that starts and reaps one sandbox's commands, bare or as bubblewrap's first process.

It takes Landlock's signal and abstract-socket scopes once, so that commands can reach each other but nothing
else. It imports little, because each command pays for a fork of it.
"""

import os
import resource
import select

from . import child, landlock, procfs, syscalls
from .bare import signal, socket
from .channel import Channel


class _Server:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._firsts: dict[int, int] = {}
        self._doomed: set[int] = set()

    def obey(self) -> None:
        (order, marker, *details), descriptors = self._channel.receive()
        if order == "kill":
            self._doomed.add(marker)
            self._living_markers()
            return
        try:
            if (pid := os.fork()) == 0:
                # A child that waits with this open would hide our death from the supervisor.
                self._channel.stream.close()
                child.run(marker, details[0], details[1], descriptors[0])
            self._firsts[pid] = marker
        except OSError as error:
            child.report_failure(Channel(socket.socket(fileno=os.dup(descriptors[0]))), "fork", error)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    def _marker(self, pid: int) -> int | None:
        return self._firsts.get(pid) or procfs.marker_of(pid)

    def _living_markers(self) -> set[int | None]:
        """Orphans come to this process, so a tree lives for as long as one of our children is in it."""
        orphans = set(procfs.children(os.getpid())) - self._firsts.keys()
        markers = self._firsts | {pid: procfs.marker_of(pid) for pid in orphans}
        for pid, marker in markers.items() if self._doomed else ():
            if marker in self._doomed:
                procfs.kill_child(pid)
        living = set(markers.values())
        self._doomed &= living
        return living

    def reap(self) -> None:
        reaped: list[tuple[int | None, int | None, float, int]] = []
        while len(reaped) < 256:
            try:
                dead = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                break
            if dead is None:
                break
            marker = self._marker(dead.si_pid)
            if marker in self._doomed:
                procfs.kill_child(dead.si_pid)
            _, status, usage = os.wait4(dead.si_pid, 0)
            code = os.waitstatus_to_exitcode(status) if self._firsts.pop(dead.si_pid, None) else None
            reaped.append((marker, code, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024))
        else:
            os.kill(os.getpid(), signal.SIGCHLD)
        if reaped:
            ended = {marker for marker, *_ in reaped} - self._living_markers()
            self._channel.send(("reaped", reaped, ended))


def _confine(scoped: bool) -> None:
    syscalls.keep_capabilities(0)
    syscalls.prctl(syscalls.PR_SET_DUMPABLE, 0)
    if scoped:
        ruleset = landlock.create_ruleset(scopes=landlock.SCOPES)
        landlock.restrict_thread(ruleset)
        os.close(ruleset)


def main(descriptor: str, confinement: str, open_files: str, profile: str) -> None:
    """`confinement` is `scoped`, `unscoped`, or `none` for commands that may leave the sandbox."""
    channel = Channel(socket.socket(fileno=int(descriptor)))
    os.set_inheritable(int(descriptor), False)
    syscalls.prctl(syscalls.PR_SET_NAME, b"sandbox-forks")
    syscalls.prctl(syscalls.PR_SET_CHILD_SUBREAPER, 1)
    child.inherit_defaults(int(open_files))
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    if profile:
        from . import apparmor

        apparmor.enter(profile)
    if confinement != "none":
        _confine(confinement == "scoped")

    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    # Under bubblewrap this /proc is a file system of its own, which needs its own Landlock rule.
    proc = os.open("/proc", os.O_PATH)
    channel.send(("ready", os.getpid()), [proc])
    os.close(proc)

    server = _Server(channel)
    events = select.poll()
    events.register(channel.stream, select.POLLIN)
    events.register(woken, select.POLLIN)
    try:
        while True:
            for ready, _ in events.poll():
                if ready == woken:
                    os.read(woken, 4096)
                    server.reap()
                else:
                    server.obey()
    except (EOFError, BrokenPipeError):
        pass
    finally:
        procfs.kill_children()
    os._exit(0)
