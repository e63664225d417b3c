"""Finds a cgroup that was delegated to this process. Being able to write to one is not enough."""

import os
import subprocess
import time
from contextlib import suppress

from .cgroup import Cgroup, own_cgroup

_UNITS = (".scope", ".service", ".slice")
_BUSCTL = ("/usr/bin/busctl", "/bin/busctl", "/run/current-system/sw/bin/busctl")
_MANAGER = ("org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager")
_SCOPE_SECONDS = 5
_CAPS = ("memory.max", "memory.high", "cpu.max")


def _is_marked(group: Cgroup) -> bool:
    for name in ("user.delegate", "trusted.delegate"):
        with suppress(OSError):
            return os.getxattr(group.path, name) == b"1"
    return False


def _is_delegated(group: Cgroup) -> bool:
    """systemd marks what it delegates. Others hand a cgroup to a user by making it theirs."""
    if group.words("cgroup.type") != ["domain"] or "memory" not in group.words("cgroup.controllers"):
        return False
    user = os.geteuid()
    handed_over = user != 0 and os.stat(group.path).st_uid == user != os.stat(group.parent.path).st_uid
    files = ("", "cgroup.procs", "cgroup.subtree_control")
    writable = all(os.access(f"{group.path}/{file}", os.W_OK) for file in files)
    return writable and (handed_over or _is_marked(group))


def _is_capped(group: Cgroup, files: tuple[str, ...]) -> bool:
    """Commands may not be put outside such a cgroup, since that would lift its limits."""
    return any(group.words(file)[:1] not in ([], ["max"]) for file in files)


def _enter_scope(own: Cgroup) -> Cgroup | None:
    """Asks the user's systemd for a scope. It removes the scope when the last process has left."""
    user, step = os.geteuid(), own
    while step.name != f"user-{user}.slice":
        if not step.name or _is_capped(step, _CAPS):
            return None
        step = step.parent
    bus = f"/run/user/{user}/bus"
    busctl = next((path for path in _BUSCTL if os.access(path, os.X_OK)), None)
    controllers = step.child(f"user@{user}.service").words("cgroup.controllers")
    if not busctl or not os.path.exists(bus) or "memory" not in controllers:
        return None
    unit = f"sandbox-kernel-{os.getpid()}-{os.urandom(3).hex()}.scope"
    properties = f"4 PIDs au 1 {os.getpid()} Delegate b true CollectMode s inactive-or-failed"
    call = ["StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", *properties.split()]
    call += ["Description", "s", "Commands of sandbox-kernel", "0"]
    deadline = time.monotonic() + _SCOPE_SECONDS
    with suppress(subprocess.SubprocessError):
        argv = [busctl, f"--address=unix:path={bus}", "call", *_MANAGER, *call]
        subprocess.run(argv, env={}, capture_output=True, timeout=_SCOPE_SECONDS, check=True)
        # The reply says only that the job is queued.
        while time.monotonic() < deadline:
            if (scope := own_cgroup()) and scope.name == unit:
                return scope
            time.sleep(0.002)
    return None


def find_delegated(ours: set[int]) -> Cgroup | None:
    """A cgroup that holds no process but `ours`, which have to move down before it can have controllers."""
    if (own := own_cgroup()) is None:
        return None
    if _is_delegated(own) and own.pids() <= ours:
        return own
    # The usual layout of a delegated subtree has its processes in a leaf. A unit's parent is its manager's.
    is_plain_leaf = not own.name.endswith(_UNITS) and not _is_capped(own, (*_CAPS, "pids.max"))
    if is_plain_leaf and _is_delegated(own.parent) and not own.parent.pids():
        return own.parent
    return _enter_scope(own)
