"""`open` and its relatives, and `execve` where reads are trapped."""

import errno
import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress

from ....policy.paths import READ, WRITE, parent, within
from ..syscalls import AT_FDCWD, failure, open_exactly
from .call import CONTINUE, Call, Question, signed
from .guard import may_write, move_into_place, note_change, require_write, spare_for
from .resolve import Foreign, Target, absolute, among_mounts, is_plain, locate

_IS_ROOT = os.geteuid() == 0
_TMPFILE = os.O_TMPFILE & ~os.O_DIRECTORY
_CREATING = os.O_CREAT | os.O_EXCL
# `openat2` rejects the unknown flags that `open` ignores.
_KEPT_FLAGS = (
    os.O_ACCMODE | os.O_APPEND | os.O_TRUNC | os.O_NONBLOCK | os.O_SYNC | os.O_DSYNC | os.O_DIRECT
    | os.O_NOATIME | os.O_DIRECTORY
)  # fmt: skip
_THREAD_NAME = re.compile(r"/proc/(?:self|\d+)(/task/\d+)?/comm")
_SHEBANG = re.compile(rb"#![ \t]*([^\s\0]+)")


def safe_mode(mode: int) -> int:
    """A set-id program that root's sandbox left behind would serve every user of the machine."""
    return mode & (0o1777 if _IS_ROOT else 0o7777)


def _reopen(target: Target, flags: int, extra: int = 0) -> int:
    return os.open(target.handle, flags & _KEPT_FLAGS | os.O_NOCTTY | extra)


def _hand_in(call: Call, descriptor: int, flags: int) -> int:
    call.own(descriptor)
    # A writer that we still held would make an exec of the file fail, and delay a pipe's end.
    return call.add(descriptor, flags) if flags & os.O_ACCMODE else call.answer_with(descriptor, flags)


def _open_without_waiting(call: Call, target: Target, flags: int) -> int:
    descriptor = _reopen(target, flags, os.O_NONBLOCK)
    os.set_blocking(descriptor, not flags & os.O_NONBLOCK)
    return _hand_in(call, descriptor, flags)


def _open_fifo(call: Call, target: Target, flags: int) -> int:
    if flags & os.O_NONBLOCK or flags & os.O_ACCMODE == os.O_RDWR:
        return _open_without_waiting(call, target, flags)

    def wait(handed: Call) -> int:
        return handed.add(handed.own(_reopen(target, flags)), flags)

    # Being both ends for a moment wakes our own waiting open.
    return call.broker.wait_elsewhere(
        call, wait, lambda: os.close(_reopen(target, os.O_RDWR | os.O_NONBLOCK))
    )


def _open_device(call: Call, target: Target, flags: int, writing: bool) -> int:
    terminals = call.broker.terminals
    if target.path in ("/dev/ptmx", "/dev/pts/ptmx"):
        master = _reopen(target, flags)
        terminals.adopt_peer_of(master)
        return _hand_in(call, master, flags)
    if terminals.owns(target):
        return _open_without_waiting(call, target, flags)
    if writing:
        require_write(call, "write", target.path, needs=target.path)
        if call.command.files.check(target.path, WRITE).source == "grant":
            return _open_without_waiting(call, target, flags)
    return CONTINUE


def _create(call: Call, target: Target, flags: int, mode: int) -> int:
    if target.ending:
        raise failure(errno.EISDIR)
    require_write(call, "create", target.path, needs=parent(target.path))
    if spare := spare_for(call, target.path, is_folder=False):
        descriptor = call.own(os.open(spare, flags & _KEPT_FLAGS))
        move_into_place(call, spare, target, safe_mode(mode))
    else:
        call.take_umask()
        descriptor = call.own(open_exactly(target.path, flags & _KEPT_FLAGS | _CREATING, safe_mode(mode)))
    note_change(call, target.path)
    return call.add(descriptor, flags)


def _create_plainly(call: Call, folder: int, spelled: str, flags: int, mode: int) -> int | None:
    """The common case in one step: a new file, at a real path that is simply allowed. Otherwise None."""
    path = call.command.files.on_host(absolute(call, folder, spelled))
    if flags & (_TMPFILE | os.O_DIRECTORY) or not is_plain(path):
        return None
    command = call.command
    if not command.files.check(path, WRITE).allowed or parent(path) in command.split:
        return None
    call.take_umask()
    try:
        # This fails on a link anywhere in the path, so the path that was checked is the one that is made.
        descriptor = open_exactly(path, flags & _KEPT_FLAGS | _CREATING, safe_mode(mode))
    except OSError:
        return None
    return call.add(call.own(descriptor), flags)


def _create_unnamed(call: Call, target: Target, flags: int, mode: int) -> int:
    handle = target.handle
    if not may_write(call, f"{target.path}/#"):
        # Programs then fall back to a named file, which can be asked about.
        raise failure(errno.EOPNOTSUPP)
    call.take_umask()
    return _hand_in(
        call, os.open(handle, flags & (_KEPT_FLAGS | _TMPFILE | os.O_EXCL), safe_mode(mode)), flags
    )


def _open_existing(call: Call, target: Target, flags: int) -> int:
    kind, path, files = target.kind, target.path, call.command.files
    writing = bool(flags & (os.O_ACCMODE | os.O_TRUNC))
    if kind == stat.S_IFLNK:
        raise failure(errno.ENOTDIR if flags & os.O_DIRECTORY else errno.ELOOP)
    if kind == stat.S_IFDIR and (writing or flags & os.O_CREAT):
        raise failure(errno.EISDIR)
    if kind == stat.S_IFSOCK:
        raise failure(errno.ENXIO)
    if not path:
        return _open_without_waiting(call, target, flags) if kind == stat.S_IFREG else CONTINUE
    if kind in (stat.S_IFCHR, stat.S_IFBLK):
        return _open_device(call, target, flags, writing)
    if within(path, "/proc") or within(path, "/sys"):
        return CONTINUE
    if writing:
        require_write(call, "write", path, needs=path)
    elif not (verdict := files.check(path, READ)).allowed and (verdict.source, kind) != (
        "device",
        stat.S_IFDIR,
    ):
        raise failure(errno.EACCES)
    elif verdict.allowed and not (
        path in files.read_carved or may_write(call, path) or files.is_read_only_workspace(path)
    ):
        # The floor has covered it since the launch. We would open it with more of root's rights than it has.
        return CONTINUE
    if kind == stat.S_IFIFO:
        return _open_fifo(call, target, flags)
    if files.mounts and kind == stat.S_IFDIR:
        target = among_mounts(call, target)
    return _open_without_waiting(call, target, flags)


def _open_thread_name(call: Call, task: str | None, flags: int) -> int:
    """GPU drivers name their threads this way. The kernel lets a process write only its own names."""
    path = f"/proc/{call.tid}/root/proc/{call.process_ids()[-1]}{task or ''}/comm"
    return _hand_in(call, os.open(path, flags & os.O_ACCMODE), flags)


def _is_settled(call: Call, spelled: str) -> bool:
    return spelled.startswith(call.command.settled or ()) and "/../" not in spelled


def open_at(call: Call, folder: int, address: int, flags: int, mode: int = 0) -> int:
    flags = signed(flags)
    try:
        spelled = call.text(address)
        if not flags & (os.O_ACCMODE | os.O_CREAT | os.O_TRUNC) and _is_settled(call, spelled):
            return CONTINUE
        if flags & os.O_ACCMODE and (name := _THREAD_NAME.fullmatch(spelled)):
            return _open_thread_name(call, name[1], flags)
        exclusive = flags & _CREATING == _CREATING
        if flags & os.O_CREAT and (made := _create_plainly(call, folder, spelled, flags, mode)) is not None:
            return made
        for _ in range(100):
            target = locate(call, folder, spelled, follow=not (exclusive or flags & os.O_NOFOLLOW))
            if target.ending and target.kind == stat.S_IFLNK:
                target = locate(call, folder, spelled, follow=True)
            if flags & _TMPFILE:
                return _create_unnamed(call, target, flags, mode)
            if target.status:
                if exclusive:
                    raise failure(errno.EEXIST)
                return _unless_kernel_truncates(_open_existing(call, target, flags), flags)
            if not flags & os.O_CREAT:
                raise failure(errno.ENOENT)
            # Another process may make it first.
            with suppress(FileExistsError):
                return _create(call, target, flags, mode)
        raise failure(errno.EAGAIN)
    except Foreign:
        return _unless_kernel_truncates(CONTINUE, flags)


def _unless_kernel_truncates(result: int, flags: int) -> int:
    """An older Landlock checks O_TRUNC only as part of opening for writing."""
    if result == CONTINUE and flags & os.O_TRUNC and flags & os.O_ACCMODE not in (os.O_WRONLY, os.O_RDWR):
        raise failure(errno.EACCES)
    return result


def _interpreter(target: Target) -> str | None:
    with open(_reopen(target, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as program:
        line = _SHEBANG.match(program.read(256))
    return os.fsdecode(line[1]) if line else None


def execute(call: Call, address: int) -> int:
    """Has the supervisor bring a new program and its interpreter under the floor, which then decides."""
    programs: list[str] = []
    with suppress(OSError, Foreign):
        spelled = call.text(address) if call.spare is None else None
        while spelled and len(programs) < 4 and not _is_settled(call, spelled):
            target = locate(call, AT_FDCWD, spelled, follow=True)
            runnable = target.status and target.kind == stat.S_IFREG and target.status.st_mode & 0o111
            if not (runnable and target.path and may_write(call, target.path)):
                break
            programs.append(target.path)
            spelled = _interpreter(target)
    if not programs:
        return CONTINUE
    call.spare = ""
    raise Question("run", *programs, on_yes=lambda _: None)


def _change_umask(call: Call) -> int:
    call.command.caller, call.command.umasks_differ = None, True
    return CONTINUE


HANDLERS: dict[str, Callable[..., int]] = {
    "umask": lambda call, _: _change_umask(call),
    "openat": lambda call, a: open_at(call, a[0], a[1], a[2], a[3]),
    "open": lambda call, a: open_at(call, AT_FDCWD, a[0], a[1], a[2]),
    "creat": lambda call, a: open_at(call, AT_FDCWD, a[0], os.O_CREAT | os.O_WRONLY | os.O_TRUNC, a[1]),
    "execve": lambda call, a: execute(call, a[0]),
}
