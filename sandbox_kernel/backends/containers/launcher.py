"""Steps on the way into an OCI runtime, each ending in an exec."""

import fcntl
import json
import os
import struct
import sys
from contextlib import suppress

from ..._boot import helper_argv
from ..linux import landlock, syscalls

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_AT_RECURSIVE, _MOUNT_ATTR_RDONLY, _MS_SLAVE = 0x8000, 1, 1 << 19
_SCOPE_ABSTRACT_SOCKETS = 1
_CGROUPS = "/sys/fs/cgroup"


def _can_make_cgroups() -> bool:
    with open("/proc/self/cgroup") as file:
        entries = [line.rstrip("\n").split(":", 2)[1:] for line in file]
    folders = [f"{_CGROUPS}/{names.removeprefix('name=')}{path}" for names, path in entries]
    return any(os.access(path, os.W_OK) for folder in folders for path in (_CGROUPS, folder, f"{folder}/.."))


def _enter_mount_namespace() -> None:
    try:
        syscalls.syscall("unshare", _CLONE_NEWNS)
    except PermissionError:
        user, group = os.geteuid(), os.getegid()
        syscalls.syscall("unshare", _CLONE_NEWNS | _CLONE_NEWUSER)
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{user} {user} 1"),
            ("gid_map", f"{group} {group} 1"),
        ):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)


def _freeze_cgroups() -> None:
    """runc has no switch for this. A cgroup of its making would escape our limits, and outlast a kill."""
    if _can_make_cgroups():
        _enter_mount_namespace()
        for path, flags, propagation in (("/", 0, _MS_SLAVE), (_CGROUPS, _MOUNT_ATTR_RDONLY, 0)):
            change = struct.pack("4Q", flags, 0, propagation, 0)
            syscalls.syscall("mount_setattr", syscalls.AT_FDCWD, path.encode(), _AT_RECURSIVE, change, 32)


def _close_abstract_sockets() -> None:
    syscalls.prctl(syscalls.PR_SET_NO_NEW_PRIVS, 1)
    landlock.restrict_thread(landlock.create_ruleset(scopes=_SCOPE_ABSTRACT_SOCKETS))


def _renumber(old: list[int], new: list[int]) -> None:
    copies = [fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, max(*old, *new) + 1) for number in old]
    for number in old:
        os.close(number)
    for copy, number in zip(copies, new, strict=True):
        os.dup2(copy, number)


def _inherited() -> list[int]:
    found = []
    for number in sorted(map(int, os.listdir("/proc/self/fd")))[3:]:
        with suppress(OSError):
            found += [number] * os.get_inheritable(number)
    return found


def _wrap(config_file: str, argv: tuple[str, ...]) -> str:
    """A runtime passes on descriptors only from 3 upwards, so a step inside puts them back."""
    descriptors = _inherited()
    _renumber(descriptors, list(range(3, 3 + len(descriptors))))
    with open(config_file) as file:
        config = json.load(file)
    inside = {"descriptors": descriptors}
    config["process"]["args"] = helper_argv("backends.containers.launcher", [], json.dumps(inside), *argv)
    with open(config_file, "w") as file:
        json.dump(config, file)
    return f"--preserve-fds={len(descriptors)}"


def main(encoded: str, *wrapped: str) -> None:
    orders = json.loads(encoded)
    try:
        if descriptors := orders.get("descriptors"):
            _renumber(list(range(3, 3 + len(descriptors))), descriptors)
            os.execv(wrapped[0], wrapped)
        argv = orders["argv"]
        if wrapped:
            argv.insert(-1, _wrap(orders["config"], wrapped))
        if orders["freeze_cgroups"]:
            _freeze_cgroups()
        if orders["close_abstract_sockets"]:
            _close_abstract_sockets()
        os.execve(argv[0], argv, orders["env"])
    except OSError as error:
        sys.exit(f"The runtime could not be started: {error}")
