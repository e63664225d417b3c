"""Decides whether the broker may change a path for a command."""

import errno
import os
import stat

from ....policy.defaults import is_harmless_write
from ....policy.paths import READ, WRITE, parent, temp_entry
from ..syscalls import AT_FDCWD, RENAME_NOREPLACE, failure, syscall
from .call import Call, Question
from .resolve import Target


def _inode(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino
    except FileNotFoundError:
        return None


def may_write(call: Call, path: str) -> bool:
    verdict = call.command.files.check(path, WRITE)
    if verdict.action == "allow":
        return True
    entry = temp_entry(path, verdict)
    return entry is not None and _inode(entry) in (None, call.broker.made_in_temp.get(entry))


def note_change(call: Call, path: str) -> None:
    """Remembers what the sandbox has made in the shared temp folder: all that it may change there."""
    if temp_entry(path, call.command.files.check(path, WRITE)) == path:
        if (inode := _inode(path)) is None:
            call.broker.made_in_temp.pop(path, None)
        else:
            call.broker.made_in_temp[path] = inode
        call.tell("made", path, inode)


def require_write(call: Call, operation: str, path: str, *, needs: str | None) -> None:
    """`needs` is what the user must be able to write for the call to work at all, sandbox or not."""
    if may_write(call, path):
        return
    # First, since a program that is told of a missing parent goes on to make it, and that would prompt.
    if is_harmless_write(path):
        raise failure(errno.EACCES)
    if needs is not None:
        os.stat(needs)
        if not os.access(needs, os.W_OK):
            raise failure(errno.EROFS if os.statvfs(needs).f_flag & os.ST_RDONLY else errno.EACCES)
    command = call.command

    def take_grants(grants: dict[str, int]) -> None:
        command.files = command.files.granting(grants.items())

    raise Question("write", operation, path, on_yes=take_grants)


def require_entry(call: Call, operation: str, target: Target) -> None:
    """For making, removing or replacing a name in a folder."""
    path, files = target.path, call.command.files
    if operation != "mkdir" or not files.leads_to_writable(path):
        require_write(call, operation, path, needs=parent(path))
    if target.status and path in files.points and files.is_foundation(path):
        raise call.refuse(operation, path, "the sandbox is built on it", errno.EBUSY)


def spare_for(call: Call, path: str, *, is_folder: bool) -> str | None:
    """A blank that the floor covers, where the command could not read a new entry made in the usual way."""
    split = call.command.split
    if parent(path) not in split or path in split or not call.command.files.check(path, READ).allowed:
        return None
    if call.spare is None:
        raise Question("spare", path, is_folder, on_yes=lambda name: setattr(call, "spare", name))
    return call.spare or None


def move_into_place(call: Call, spare: str, target: Target, mode: int) -> None:
    os.chmod(spare, mode & ~call.take_umask())
    os.utime(spare)
    folder, name = target.entry(call)
    call.spare = ""
    syscall("renameat2", AT_FDCWD, os.fsencode(spare), folder, os.fsencode(name), RENAME_NOREPLACE)


def require_movable(call: Call, operation: str, path: str, kind: int) -> None:
    if kind not in (stat.S_IFDIR, stat.S_IFLNK):
        return
    if reason := call.command.files.why_immovable(path, is_link=kind == stat.S_IFLNK):
        raise call.refuse(operation, path, reason)
