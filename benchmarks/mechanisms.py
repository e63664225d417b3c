"""What Linux's own mechanisms cost with no sandbox around them: the least that a row could take."""

import os
import select
import socket
import subprocess
from collections.abc import Callable
from contextlib import suppress

import times
from bench import Bench, compare

from sandbox_kernel.backends.linux import bpf, landlock, seccomp, syscalls


def _install(rules: dict[str, list[bpf.Clause]], flags: int = 0) -> int:
    syscalls.prctl(syscalls.PR_SET_NO_NEW_PRIVS, 1)
    return seccomp.install(bpf.compile_rules(rules), flags)


def reading(bench: Bench) -> str:
    script, ruleset = times.reading(bench), landlock.create_ruleset(landlock.file_rights(landlock.abi()))
    bench.stack.callback(os.close, ruleset)
    for path, rights in (("/", landlock.READING), (os.devnull, landlock.WRITE_FILE)):
        landlock.allow(ruleset, descriptor := os.open(path, os.O_PATH), rights)
        os.close(descriptor)

    def confine() -> None:
        _install({})
        landlock.restrict_thread(ruleset)

    def run(first: Callable[[], None]) -> None:
        subprocess.run(["bash", "-c", script], cwd=bench.workspace, preexec_fn=first, check=True)

    # Both sides fork in the same slow way.
    return compare(31, lambda: run(lambda: None), lambda: run(confine))


def unpacking(bench: Bench) -> str:
    script, always = times.unpacking(bench), [([], seccomp.NOTIFY)]
    rules = {
        "openat": [([bpf.has_any(2, os.O_CREAT)], seccomp.NOTIFY)],
        "utimensat": always,
        "fchmod": always,
    }
    ours, theirs = map(bench.stack.enter_context, socket.socketpair())

    def confine() -> None:
        socket.send_fds(theirs, [b"."], [_install(rules, seccomp.NEW_LISTENER)])

    def paused() -> None:
        command = subprocess.Popen(["bash", "-c", script], cwd=bench.workspace, preexec_fn=confine)
        (listener,) = socket.recv_fds(ours, 1, 1)[1]
        seccomp.hand_over_cpu(listener)
        (poll := select.poll()).register(listener, select.POLLIN)
        # An older kernel hangs up the listener only once the command is reaped.
        while command.poll() is None:
            while (ready := poll.poll(5)) and ready[0][1] & select.POLLIN:
                with suppress(OSError):
                    seccomp.let_continue(listener, seccomp.receive(listener)[0])
        os.close(listener)
        assert command.returncode == 0

    return compare(9, lambda: bench.unconfined(script), paused)


ROWS: dict[str, Callable[[Bench], str]] = {
    "reading them under one Landlock rule and an empty filter": reading,
    "unpacking them with each pause let through unchecked": unpacking,
}
