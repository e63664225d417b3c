"""Finds what a caller's path names: its real path on the host, and a descriptor on exactly that."""

import errno
import os
import re
import stat

from ....policy.paths import parent, within
from ..syscalls import AT_FDCWD, failure, open_exactly
from .call import Call, signed

_MAX_LINKS = 40
_DESCRIPTOR = re.compile(r"/proc/\d+(/task/\d+)?/fd/\d+")
_DELETED = " (deleted)"


class Foreign(Exception):
    """The path leads through another process's folder in /proc, where only the kernel can judge."""


class Target:
    """`descriptor` (O_PATH) and `status` are None if nothing is there. A pipe or the like has no `path`."""

    __slots__ = ("descriptor", "ending", "path", "seen", "status")

    def __init__(self, path: str, descriptor: int | None, ending: str = "") -> None:
        self.path, self.descriptor = path, descriptor
        # The caller's own name for it, which differs in a mount.
        self.seen = path
        self.status = None if descriptor is None else os.fstat(descriptor)
        # How the caller's spelling ended, where that matters: "/", "." or "..".
        self.ending = ending

    @property
    def kind(self) -> int:
        return stat.S_IFMT(self.status.st_mode) if self.status else 0

    @property
    def handle(self) -> str:
        """A path that leads to this very file, even if it is a symlink."""
        if self.descriptor is None:
            raise failure(errno.ENOENT)
        return f"/proc/self/fd/{self.descriptor}"

    def entry(self, call: Call) -> tuple[int, str]:
        """The folder's descriptor and the name in it, with the final slash that the kernel may object to."""
        folder = call.own(open_exactly(parent(self.path), os.O_PATH | os.O_DIRECTORY))
        return folder, (self.path.rpartition("/")[2] or ".") + ("/" if self.ending == "/" else "")


def _link_of(call: Call, descriptor: int) -> str:
    number = signed(descriptor)
    return f"/proc/{call.tid}/cwd" if number == AT_FDCWD else f"/proc/{call.tid}/fd/{number}"


def _is_at_its_path(call: Call, target: Target) -> bool:
    """Once a mount point is moved or removed, the files in the mount bear names that have other rules."""
    path, status = target.path, target.status
    # A file that was made unnamed goes on being shown as deleted after it is linked.
    if not (path and status and status.st_nlink) or path.endswith(_DELETED) or within(path, "/proc"):
        return True
    try:
        there = call.own(open_exactly(path, os.O_PATH | os.O_NOFOLLOW))
    except OSError:
        return False
    return os.path.samestat(os.fstat(there), status)


def _through(call: Call, link: str) -> Target:
    files, descriptor = call.command.files, call.own(os.open(link, os.O_PATH))
    call.check_waiting()
    # The file may be renamed meanwhile.
    for _ in range(3):
        target = Target("", descriptor)
        path = os.readlink(target.handle)
        if target.status and not target.status.st_nlink:
            path = "" if path.startswith("/memfd:") else path.removesuffix(_DELETED)
        target.seen = path if path.startswith("/") else ""
        target.path = files.on_host(target.seen)
        if not files.mounts or _is_at_its_path(call, target):
            return target
    raise failure(errno.EACCES)


def of_descriptor(call: Call, descriptor: int) -> Target:
    try:
        return _through(call, _link_of(call, descriptor))
    except FileNotFoundError:
        raise failure(errno.EBADF) from None


def absolute(call: Call, folder: int, path: str) -> str:
    if path.startswith("/"):
        return path.replace("/./", "/")
    if not path:
        raise failure(errno.ENOENT)
    try:
        base = os.readlink(_link_of(call, folder))
    except FileNotFoundError:
        raise failure(errno.EBADF) from None
    if not base.startswith("/"):
        raise failure(errno.ENOTDIR)
    return (f"{base}/{path}" if len(base) > 1 else f"/{path}").replace("/./", "/")


def is_plain(path: str) -> bool:
    """Whether an absolute path is real, provided that no link lies on the way."""
    return not (
        path.endswith(("/", "/.", "/.."))
        or "//" in path
        or "/./" in path
        or "/../" in path
        or path[:6] == "/proc/"
    )


def _own_proc_folder(call: Call, name: str) -> str:
    if name.isdigit() and int(name) != call.process_ids()[-1]:
        raise Foreign
    return str(call.tid) if name.isdigit() or name in ("self", "thread-self") else name


def _walk(call: Call, path: str, follow: bool) -> str:
    """Resolves links as the caller would see them, but for a final one to a descriptor of its own."""
    done, links, on_host = "", 0, call.command.files.on_host
    todo = [name for name in reversed(path.split("/")) if name]
    while todo:
        name = todo.pop()
        if name in (".", ".."):
            if not stat.S_ISDIR(os.stat(on_host(done or "/")).st_mode):
                raise failure(errno.ENOTDIR)
            done = done.rpartition("/")[0] if name == ".." else done
            continue
        step = f"{done}/{_own_proc_folder(call, name) if done == '/proc' else name}"
        if not todo and (not follow or _DESCRIPTOR.fullmatch(step)):
            return step
        try:
            link = os.readlink(on_host(step))
        except OSError as error:
            if error.errno != errno.EINVAL and (todo or error.errno != errno.ENOENT):
                raise
            done = step
            continue
        if (links := links + 1) > _MAX_LINKS:
            raise failure(errno.ELOOP)
        todo += (name for name in reversed(link.split("/")) if name)
        done = "" if link.startswith("/") else done
    return done or "/"


def _pin(call: Call, seen: str, ending: str) -> Target:
    path = call.command.files.on_host(seen)
    try:
        target = Target(path, call.own(open_exactly(path, os.O_PATH | os.O_NOFOLLOW)), ending)
    except FileNotFoundError:
        target = Target(path, None, ending)
    target.seen = seen
    return target


def among_mounts(call: Call, folder: Target) -> Target:
    """The same folder in the caller's namespace, so that what it looks up from there crosses its mounts."""
    inside = Target(folder.path, call.own(os.open(f"/proc/{call.tid}/root{folder.seen}", os.O_PATH)))
    return (
        inside
        if inside.status and folder.status and os.path.samestat(inside.status, folder.status)
        else folder
    )


def locate(call: Call, folder: int, spelled: str, *, follow: bool) -> Target:
    path = absolute(call, folder, spelled)
    last = path.rstrip("/").rpartition("/")[2]
    ending = last if last in (".", "..") else "/" if path.endswith("/") else ""
    if is_plain(path):
        # Most paths are already real, which one call both proves and pins.
        try:
            target = _pin(call, path, ending)
            if not (follow and target.kind == stat.S_IFLNK):
                return target
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
    path = _walk(call, path, follow)
    target = _through(call, path) if follow and _DESCRIPTOR.fullmatch(path) else _pin(call, path, ending)
    if follow and ending and target.kind not in (0, stat.S_IFDIR):
        raise failure(errno.ENOTDIR)
    return target
