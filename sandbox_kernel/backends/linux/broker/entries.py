"""Calls that make, remove or move a name in a folder."""

import errno
import os
import stat
from collections.abc import Callable

from ....policy.paths import parent
from ..syscalls import (
    AT_EMPTY_PATH,
    AT_FDCWD,
    AT_REMOVEDIR,
    AT_SYMLINK_FOLLOW,
    RENAME_EXCHANGE,
    RENAME_NOREPLACE,
    failure,
    syscall,
)
from .call import Call
from .guard import may_write, move_into_place, note_change, require_entry, require_movable, spare_for
from .opening import safe_mode
from .resolve import Target, locate, of_descriptor


def new_entry(call: Call, folder: int, spelled: str, operation: str = "create") -> Target:
    target = locate(call, folder, spelled, follow=False)
    if target.status:
        raise failure(errno.EEXIST)
    require_entry(call, operation, target)
    return target


def make_folder(call: Call, folder: int, address: int, mode: int) -> int:
    target = new_entry(call, folder, call.text(address), "mkdir")
    if spare := spare_for(call, target.path, is_folder=True):
        move_into_place(call, spare, target, mode & 0o1777)
    else:
        where, name = target.entry(call)
        call.take_umask()
        os.mkdir(name, mode & 0o7777, dir_fd=where)
    note_change(call, target.path)
    return 0


def make_node(call: Call, folder: int, address: int, mode: int) -> int:
    kind = stat.S_IFMT(mode & 0xFFFF)
    if kind not in (0, stat.S_IFREG, stat.S_IFIFO, stat.S_IFSOCK):
        raise failure(errno.EPERM)
    target = new_entry(call, folder, call.text(address))
    where, name = target.entry(call)
    call.take_umask()
    os.mknod(name, kind | safe_mode(mode), dir_fd=where)
    note_change(call, target.path)
    return 0


def make_symlink(call: Call, contents: int, folder: int, address: int) -> int:
    text = call.text(contents)
    target = new_entry(call, folder, call.text(address))
    require_movable(call, "create", target.path, stat.S_IFLNK)
    where, name = target.entry(call)
    os.symlink(text, name, dir_fd=where)
    note_change(call, target.path)
    return 0


def make_link(call: Call, from_folder: int, from_address: int, folder: int, address: int, flags: int) -> int:
    spelled = call.text(from_address)
    if not spelled and flags & AT_EMPTY_PATH:
        source = of_descriptor(call, from_folder)
    else:
        source = locate(call, from_folder, spelled, follow=bool(flags & AT_SYMLINK_FOLLOW))
    handle = source.handle
    # A second name would let the file be written under that name's rules. On this error, tools copy.
    if not source.path or source.kind in (stat.S_IFCHR, stat.S_IFBLK) or not may_write(call, source.path):
        raise failure(errno.EXDEV)
    target = new_entry(call, folder, call.text(address))
    require_movable(call, "create", target.path, source.kind)
    where, name = target.entry(call)
    try:
        os.link(handle, name, dst_dir_fd=where, follow_symlinks=True)
    except OSError as error:
        if error.errno != errno.EXDEV or not call.broker.namespaces:
            raise
        # The caller's descriptor is on bubblewrap's mounts, so the new name must be reached through them.
        inside = call.own(os.open(f"/proc/{call.tid}/root{parent(target.seen)}", os.O_PATH))
        if not os.path.samestat(os.fstat(inside), os.fstat(where)):
            raise
        os.link(handle, name, dst_dir_fd=inside, follow_symlinks=True)
    note_change(call, target.path)
    return 0


def remove(call: Call, folder: int, address: int, flags: int) -> int:
    target = locate(call, folder, call.text(address), follow=False)
    as_folder, is_folder = bool(flags & AT_REMOVEDIR), target.kind == stat.S_IFDIR
    if flags & 0xFFFFFFFF & ~AT_REMOVEDIR or (as_folder and target.ending == "."):
        raise failure(errno.EINVAL)
    if not target.status:
        raise failure(errno.ENOENT)
    if as_folder != is_folder:
        raise failure(errno.EISDIR if is_folder else errno.ENOTDIR)
    if target.ending == ".." or (is_folder and not may_write(call, target.path) and _has_entries(target)):
        raise failure(errno.ENOTEMPTY)
    require_entry(call, "delete", target)
    where, name = target.entry(call)
    (os.rmdir if as_folder else os.unlink)(name, dir_fd=where)
    note_change(call, target.path)
    return 0


def _has_entries(target: Target) -> bool:
    with os.scandir(target.handle) as entries:
        return any(entries)


def rename(call: Call, from_folder: int, from_address: int, folder: int, address: int, flags: int) -> int:
    flags &= 0xFFFFFFFF
    if flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE):
        raise failure(errno.EINVAL)
    source = locate(call, from_folder, call.text(from_address), follow=False)
    target = locate(call, folder, call.text(address), follow=False)
    if not source.status:
        raise failure(errno.ENOENT)
    if target.status and flags & RENAME_NOREPLACE:
        raise failure(errno.EEXIST)
    if {source.ending, target.ending} & {".", ".."}:
        raise failure(errno.EBUSY)
    for end in (source, target):
        require_entry(call, "rename", end)
        require_movable(call, "rename", end.path, source.kind)
        if flags & RENAME_EXCHANGE:
            require_movable(call, "rename", end.path, target.kind)
    (from_where, from_name), (where, name) = source.entry(call), target.entry(call)
    syscall("renameat2", from_where, os.fsencode(from_name), where, os.fsencode(name), flags)
    note_change(call, source.path)
    note_change(call, target.path)
    return 0


HANDLERS: dict[str, Callable[..., int]] = {
    "mkdir": lambda call, a: make_folder(call, AT_FDCWD, a[0], a[1]),
    "mkdirat": lambda call, a: make_folder(call, a[0], a[1], a[2]),
    "mknod": lambda call, a: make_node(call, AT_FDCWD, a[0], a[1]),
    "mknodat": lambda call, a: make_node(call, a[0], a[1], a[2]),
    "symlink": lambda call, a: make_symlink(call, a[0], AT_FDCWD, a[1]),
    "symlinkat": lambda call, a: make_symlink(call, a[0], a[1], a[2]),
    "link": lambda call, a: make_link(call, AT_FDCWD, a[0], AT_FDCWD, a[1], 0),
    "linkat": lambda call, a: make_link(call, a[0], a[1], a[2], a[3], a[4]),
    "unlink": lambda call, a: remove(call, AT_FDCWD, a[0], 0),
    "rmdir": lambda call, a: remove(call, AT_FDCWD, a[0], AT_REMOVEDIR),
    "unlinkat": lambda call, a: remove(call, a[0], a[1], a[2]),
    "rename": lambda call, a: rename(call, AT_FDCWD, a[0], AT_FDCWD, a[1], 0),
    "renameat": lambda call, a: rename(call, a[0], a[1], a[2], a[3], 0),
    "renameat2": lambda call, a: rename(call, a[0], a[1], a[2], a[3], a[4]),
}
