"""Calls that change a file's size, mode, owner, times or attributes, which Landlock may not cover."""

import errno
import fcntl
import os
import stat
import struct
from collections.abc import Callable

from ....policy.paths import WRITE, within
from ..syscalls import AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, failure, syscall
from .call import Call, signed
from .guard import require_write
from .opening import safe_mode
from .resolve import Target, locate, of_descriptor

_XATTR_SIZE_MAX = 65536
_ACCESS_ACL = "system.posix_acl_access"


def _named(call: Call, folder: int, address: int, flags: int = 0) -> Target:
    spelled = call.text(address)
    if not spelled and flags & AT_EMPTY_PATH:
        return of_descriptor(call, folder)
    return locate(call, folder, spelled, follow=not flags & AT_SYMLINK_NOFOLLOW or spelled.endswith("/"))


def _being_written(call: Call, descriptor: int) -> int | None:
    """Our copy of the descriptor, if it is a file that the caller was let open for writing."""
    if (copy := call.caller().borrow(signed(descriptor), call.check_waiting)) is None:
        return None
    writing = fcntl.fcntl(call.own(copy), fcntl.F_GETFL) & os.O_ACCMODE in (os.O_WRONLY, os.O_RDWR)
    return copy if writing and stat.S_ISREG(os.fstat(copy).st_mode) else None


def _allowed(call: Call, operation: str, target: Target, *, locks_out: bool = False) -> str:
    """The handle through which to make the change. `locks_out` if it could close a folder to its owner."""
    handle, path, files = target.handle, target.path, call.command.files
    if not path or call.broker.terminals.owns(target):
        return handle
    assert target.status is not None
    if within(path, "/proc"):
        raise failure(errno.EPERM)
    owned = os.geteuid() in (0, target.status.st_uid)
    if not owned and operation in ("chmod", "chown") and not files.check(path, WRITE).allowed:
        raise failure(errno.EPERM)
    require_write(call, operation, path, needs=None if owned else path)
    verdict = files.check(path, WRITE)
    shared = verdict.source == "device" or (verdict.source == "temp" and verdict.at == path)
    if shared and operation != "utime":
        raise call.refuse(operation, path, "other programs depend on it", errno.EPERM)
    # The protected paths beneath a closed folder could not be resolved for the next command.
    if locks_out and target.kind == stat.S_IFDIR and (held := files.write_carved.get(path)):
        raise call.refuse(operation, path, f"it holds {held}, which commands may not change", errno.EPERM)
    return handle


def truncate(call: Call, address: int, size: int) -> int:
    target = _named(call, AT_FDCWD, address)
    if target.status and target.kind != stat.S_IFREG:
        raise failure(errno.EISDIR if target.kind == stat.S_IFDIR else errno.EINVAL)
    # Truncating by name would wait for any lease on the file to be broken.
    descriptor = call.own(os.open(_allowed(call, "truncate", target), os.O_WRONLY | os.O_NONBLOCK))
    os.ftruncate(descriptor, (size ^ 2**63) - 2**63)
    return 0


def chmod(call: Call, target: Target, mode: int) -> int:
    if target.kind == stat.S_IFLNK:
        raise failure(errno.EOPNOTSUPP)
    mode = mode & 0o7777 if target.kind == stat.S_IFDIR else safe_mode(mode)
    os.chmod(_allowed(call, "chmod", target, locks_out=mode & 0o500 != 0o500), mode)
    return 0


def chmod_open(call: Call, descriptor: int, mode: int) -> int:
    if (copy := _being_written(call, descriptor)) is None:
        return chmod(call, of_descriptor(call, descriptor), mode)
    os.fchmod(copy, safe_mode(mode))
    return 0


def chown(call: Call, target: Target, user: int, group: int) -> int:
    user, group = signed(user), signed(group)
    gives_away = target.status is not None and user not in (-1, target.status.st_uid)
    _allowed(call, "chown", target, locks_out=gives_away)
    return syscall("fchownat", target.descriptor, b"", user, group, AT_EMPTY_PATH)


def set_times(call: Call, target: Target, times: bytes | None) -> int:
    return syscall("utimensat", AT_FDCWD, _allowed(call, "utime", target).encode(), times)


def _timespecs(call: Call, address: int, layout: str) -> bytes | None:
    """Two timespecs, from two of a call's own `seconds`, `microseconds` or `nanoseconds` values."""
    if not address:
        return None
    if layout == "nanoseconds":
        return call.read(address, 32)
    if layout == "seconds":
        accessed, modified = struct.unpack("2q", call.read(address, 16))
        return struct.pack("4q", accessed, 0, modified, 0)
    values = list(struct.unpack("4q", call.read(address, 32)))
    if not all(0 <= fraction < 1_000_000 for fraction in values[1::2]):
        raise failure(errno.EINVAL)
    values[1::2] = (fraction * 1000 for fraction in values[1::2])
    return struct.pack("4q", *values)


def _times_at(call: Call, folder: int, address: int, times: int, layout: str, flags: int = 0) -> int:
    by_name = address or signed(folder) == AT_FDCWD
    if not by_name and (copy := _being_written(call, folder)) is not None:
        return syscall("utimensat", copy, None, _timespecs(call, times, layout))
    target = _named(call, folder, address, flags) if by_name else of_descriptor(call, folder)
    return set_times(call, target, _timespecs(call, times, layout))


def set_attribute(call: Call, target: Target, address: int, value: int, size: int, flags: int) -> int:
    if size > _XATTR_SIZE_MAX:
        raise failure(errno.E2BIG)
    name, data = call.text(address), call.read(value, size)
    if not name.startswith(("user.", "system.")):
        raise failure(errno.EOPNOTSUPP)
    handle = _allowed(call, "xattr", target, locks_out=name == _ACCESS_ACL and data[6:7] not in b"\5\7")
    os.setxattr(handle, name, data, signed(flags))
    return 0


def remove_attribute(call: Call, target: Target, address: int) -> int:
    name = call.text(address)
    os.removexattr(_allowed(call, "xattr", target), name)
    return 0


def _path(call: Call, address: int) -> Target:
    return _named(call, AT_FDCWD, address)


def _link(call: Call, address: int) -> Target:
    return _named(call, AT_FDCWD, address, AT_SYMLINK_NOFOLLOW)


HANDLERS: dict[str, Callable[..., int]] = {
    "truncate": lambda call, a: truncate(call, a[0], a[1]),
    "chmod": lambda call, a: chmod(call, _path(call, a[0]), a[1]),
    "fchmod": lambda call, a: chmod_open(call, a[0], a[1]),
    "fchmodat": lambda call, a: chmod(call, _named(call, a[0], a[1]), a[2]),
    "fchmodat2": lambda call, a: chmod(call, _named(call, a[0], a[1], a[3]), a[2]),
    "chown": lambda call, a: chown(call, _path(call, a[0]), a[1], a[2]),
    "lchown": lambda call, a: chown(call, _link(call, a[0]), a[1], a[2]),
    "fchown": lambda call, a: chown(call, of_descriptor(call, a[0]), a[1], a[2]),
    "fchownat": lambda call, a: chown(call, _named(call, a[0], a[1], a[4]), a[2], a[3]),
    "utime": lambda call, a: _times_at(call, AT_FDCWD, a[0], a[1], "seconds"),
    "utimes": lambda call, a: _times_at(call, AT_FDCWD, a[0], a[1], "microseconds"),
    "futimesat": lambda call, a: _times_at(call, a[0], a[1], a[2], "microseconds"),
    "utimensat": lambda call, a: _times_at(call, a[0], a[1], a[2], "nanoseconds", a[3]),
    "setxattr": lambda call, a: set_attribute(call, _path(call, a[0]), *a[1:5]),
    "lsetxattr": lambda call, a: set_attribute(call, _link(call, a[0]), *a[1:5]),
    "fsetxattr": lambda call, a: set_attribute(call, of_descriptor(call, a[0]), *a[1:5]),
    "removexattr": lambda call, a: remove_attribute(call, _path(call, a[0]), a[1]),
    "lremovexattr": lambda call, a: remove_attribute(call, _link(call, a[0]), a[1]),
    "fremovexattr": lambda call, a: remove_attribute(call, of_descriptor(call, a[0]), a[1]),
}
