"""Writes the `config.json` of an OCI bundle."""

import errno
import json
import os
import stat
from collections.abc import Iterable
from typing import Any

from ..refusals import ABSENT, NEW_NAMESPACES, REFUSED, REFUSED_IOCTLS
from .view import for_runtime

Json = dict[str, Any]

PROC: Json = {
    "destination": "/proc",
    "type": "proc",
    "source": "proc",
    "options": ["nosuid", "nodev", "noexec"],
}
_CAPABILITY_SETS = ("bounding", "effective", "inheritable", "permitted", "ambient")
# Where the mode is among the arguments.
_SET_MODES = {"chmod": 1, "fchmod": 1, "fchmodat": 2, "fchmodat2": 2, "creat": 1, "mknod": 1, "mknodat": 2}
# Linux's numbers, since Podman's client may be on macOS.
_AF_VSOCK, _ENOSYS, _O_CREAT, _O_TMPFILE = 40, 38, 0o100, 0o20000000


def bind(source: str, target: str, *options: str) -> Json:
    source, target = for_runtime(source), for_runtime(target)
    return {"destination": target, "type": "bind", "source": source, "options": ["rbind", *options]}


def tmpfs(target: str, *options: str) -> Json:
    target = for_runtime(target)
    return {"destination": target, "type": "tmpfs", "source": "tmpfs", "options": ["nosuid", *options]}


def _refuse(names: Iterable[str], code: int, *tests: tuple[int, int, int]) -> Json:
    """Each test is the place of an argument, a mask, and the value under it."""
    arguments = [
        {"index": index, "value": mask, "valueTwo": value, "op": "SCMP_CMP_MASKED_EQ"}
        for index, mask, value in tests
    ]
    return {"names": list(names), "action": "SCMP_ACT_ERRNO", "errnoRet": code, "args": arguments}


def namespace_seccomp() -> Json:
    """In a mount namespace of its own, a command could rename what is a mount point in the container's."""
    flags = (1 << bit for bit in range(32) if NEW_NAMESPACES >> bit & 1)
    rules = [_refuse(["clone", "unshare"], errno.EPERM, (0, flag, flag)) for flag in flags]
    return {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [_refuse(REFUSED, errno.EPERM), *rules]}


def seccomp() -> Json:
    """What the other Linux backends refuse outright."""
    rules = (profile := namespace_seccomp())["syscalls"]
    rules.append(_refuse(ABSENT, _ENOSYS))
    rules += (_refuse(["ioctl"], errno.EPERM, (1, 2**32 - 1, number)) for number in REFUSED_IOCTLS.values())
    rules.append(_refuse(["socket"], errno.EACCES, (0, 2**32 - 1, _AF_VSOCK)))
    # The file would keep the bit on the host.
    rules += (
        _refuse([name], errno.EPERM, (at, stat.S_ISUID, stat.S_ISUID)) for name, at in _SET_MODES.items()
    )
    rules += (
        _refuse([name], errno.EPERM, (at, stat.S_ISUID, stat.S_ISUID), (at - 1, flag, flag))
        for name, at in (("open", 2), ("openat", 3))
        for flag in (_O_CREAT, _O_TMPFILE)
    )
    return profile


def config(bundle: str, mounts: list[Json], namespaces: list[str], capabilities: Iterable[str] = ()) -> Json:
    """The user is root in it, as runc requires. The root is the bundle's folder `root`."""
    user, group = os.geteuid(), os.getegid()
    os.makedirs(f"{bundle}/root", exist_ok=True)
    return {
        "ociVersion": "1.0.2",
        "root": {"path": f"{bundle}/root"},
        "mounts": mounts,
        "process": {
            "cwd": "/",
            "env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"],
            "user": {"uid": 0, "gid": 0},
            "capabilities": {name: list(capabilities) for name in _CAPABILITY_SETS},
            "noNewPrivileges": True,
        },
        "linux": {
            "namespaces": [{"type": name} for name in ("user", "mount", "pid", "ipc", *namespaces)],
            "uidMappings": [{"containerID": 0, "hostID": user, "size": 1}],
            "gidMappings": [{"containerID": 0, "hostID": group, "size": 1}],
        },
    }


def write(bundle: str, config: Json) -> None:
    with open(f"{bundle}/config.json", "w") as file:
        json.dump(config, file)
