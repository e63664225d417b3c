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
_AT_RECURSIVE, _MOUNT_ATTR_RDONLY = 0x8000, 1
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
_CAP_SYS_ADMIN, _PR_CAP_AMBIENT, _AMBIENT_RAISE = 21, 47, 2
_SCOPE_ABSTRACT_SOCKETS = 1
_CGROUPS = "/sys/fs/cgroup"


def _can_make_cgroups() -> bool:
    with open("/proc/self/cgroup") as file:
        entries = [line.rstrip("\n").split(":", 2)[1:] for line in file]
    folders = [f"{_CGROUPS}/{names.removeprefix('name=')}{path}" for names, path in entries]
    return any(os.access(path, os.W_OK) for folder in folders for path in (_CGROUPS, folder, f"{folder}/.."))


def _enter_user_namespace(user: int, group: int) -> None:
    """There this process has those ids, and all capabilities until it executes a program."""
    maps = {
        "setgroups": "deny",
        "uid_map": f"{user} {os.geteuid()} 1",
        "gid_map": f"{group} {os.getegid()} 1",
    }
    syscalls.syscall("unshare", _CLONE_NEWUSER)
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def _become(user: int, group: int, may_mount: bool) -> None:
    """runc makes the user root, but the broker and the host's files know them by their own ids."""
    _enter_user_namespace(user, group)
    if may_mount:
        syscalls.set_capabilities(*[1 << _CAP_SYS_ADMIN] * 3, 0, 0, 0)
        syscalls.syscall("prctl", _PR_CAP_AMBIENT, _AMBIENT_RAISE, _CAP_SYS_ADMIN)


def _enter_mount_namespace() -> None:
    try:
        syscalls.syscall("unshare", _CLONE_NEWNS)
    except PermissionError:
        _enter_user_namespace(os.geteuid(), os.getegid())
        syscalls.syscall("unshare", _CLONE_NEWNS)
    syscalls.syscall("mount", 0, b"/", 0, _MS_SLAVE | _MS_REC)


def _freeze_cgroups() -> None:
    """runc has no switch for this. A cgroup of its making would escape our limits, and outlast a kill."""
    change = struct.pack("4Q", _MOUNT_ATTR_RDONLY, 0, 0, 0)
    syscalls.syscall("mount_setattr", syscalls.AT_FDCWD, _CGROUPS.encode(), _AT_RECURSIVE, change, 32)


def _join_network(pid: int) -> None:
    """That takes capabilities, which the user has in the user namespace that owns it."""
    user, group = os.geteuid(), os.getegid()
    namespaces = [os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")]
    for namespace in namespaces:
        syscalls.syscall("setns", namespace)
    if user:
        # As root, runc would try what only the real one can.
        _enter_user_namespace(user, group)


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
    may_mount = "CAP_SYS_ADMIN" in config["process"]["capabilities"]["ambient"]
    inside = {"descriptors": descriptors, "identity": [os.geteuid(), os.getegid(), may_mount]}
    config["process"]["args"] = helper_argv("backends.containers.launcher", [], json.dumps(inside), *argv)
    with open(config_file, "w") as file:
        json.dump(config, file)
    return f"--preserve-fds={len(descriptors)}"


def main(encoded: str, *wrapped: str) -> None:
    orders = json.loads(encoded)
    try:
        if descriptors := orders.get("descriptors"):
            _renumber(list(range(3, 3 + len(descriptors))), descriptors)
            if any(orders["identity"][:2]):
                _become(*orders["identity"])
            os.execv(wrapped[0], wrapped)
        argv, bundle = orders["argv"], orders["bundle"]
        if wrapped:
            argv.insert(-1, _wrap(f"{bundle}/config.json", wrapped))
        if orders["beside"]:
            _join_network(orders["beside"])
        freezing = orders["freeze_cgroups"] and _can_make_cgroups()
        if freezing or wrapped:
            _enter_mount_namespace()
        if freezing:
            _freeze_cgroups()
        if wrapped:
            # crun would refuse this as one of the container's mounts.
            syscalls.syscall("mount", b"/", os.fsencode(f"{bundle}/root"), 0, _MS_BIND | _MS_REC)
        if orders["close_abstract_sockets"]:
            _close_abstract_sockets()
        os.execve(argv[0], argv, orders["env"])
    except OSError as error:
        sys.exit(f"The runtime could not be started: {error}")
