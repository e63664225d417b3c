"""The operations that change files. Each is given real paths, and has its turn at them."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from ...backends.system import PIN, failure, without_capabilities
from ...policy.paths import READ, join, parent, within
from .. import pins
from ..removal import remove_tree
from . import actions as a
from . import text
from .fence import Denied, Fence, name_of, opened, require_regular
from .reading import read_bytes
from .walking import Walk

_CHUNK = 2**20
_LISTING_SECONDS = 60


def _has_own_rules(fence: Fence, path: str) -> bool:
    """A command could swap what is about to be renamed onto such a path for a link or a folder of its own."""
    rules = fence.rules
    return path in rules.points or path in rules.anchors or path in rules.write_carved


def _take_on(draft: int, pinned: int) -> None:
    """Gives the new file the old one's owner, attributes and mode."""
    status = os.fstat(pinned)
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.fchown(draft, owner, group)
    with suppress(OSError):
        pins.copy_attributes(pinned, draft)
    # The kernel, too, drops the set-id bits of a file that is written.
    os.fchmod(draft, status.st_mode & 0o1777)


@contextmanager
def _draft(folder: int, name: str, mode: int, *, unnamed: bool) -> Iterator[int]:
    with ExitStack() as stack:
        draft = None
        if unnamed:
            with suppress(OSError):
                draft = stack.enter_context(pins.unnamed_file(folder, mode))
        if draft is None:
            draft = stack.enter_context(opened(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, folder, mode))
        try:
            yield draft
        finally:
            with suppress(OSError):
                os.unlink(name, dir_fd=folder)


def _replace(fence: Fence, path: str, fill: Callable[[int], object], mode: int = 0o666) -> None:
    """The old file is never opened to write, so any other name that it has keeps the old contents."""
    fence.require_write("write", path)
    name, spare = name_of(path), f".sandbox-{os.urandom(6).hex()}.tmp"
    with fence.folder(parent(path), make=True) as folder, ExitStack() as stack:
        pinned = None
        with suppress(FileNotFoundError):
            pinned = stack.enter_context(opened(name, PIN, folder))
            require_regular(os.fstat(pinned))
            if not pins.is_writable(pinned, folder, name):
                raise failure(errno.EACCES)
        # Under its spare name, the draft would be more open to commands than the file is.
        is_secret = not fence.rules.base.check(path, READ).allowed
        exposed = _has_own_rules(fence, path) and (is_secret or fence.may_write(parent(path)))
        mode = mode & ~fence.umask if pinned is None else 0o600
        draft = stack.enter_context(_draft(folder, spare, mode, unnamed=exposed))
        fill(draft)
        if pinned is not None:
            _take_on(draft, pinned)
        os.fsync(draft)
        with fence.changing("write", path):
            if exposed:
                pins.link_in(draft, folder, name, spare)
            else:
                os.rename(spare, name, src_dir_fd=folder, dst_dir_fd=folder)


def _write_all(descriptor: int, data: bytes) -> None:
    with open(descriptor, "wb", closefd=False) as file:
        file.write(data)


def write(fence: Fence, path: str, data: bytes) -> None:
    _replace(fence, path, lambda draft: _write_all(draft, data))


def edited(fence: Fence, path: str, action: a.Edit) -> tuple[bytes, int]:
    with without_capabilities():
        original = read_bytes(fence, path)
    return text.edited(
        original, action.old, action.new, replace_all=action.replace_all, encoding=action.encoding
    )


def edit(fence: Fence, path: str, action: a.Edit) -> int:
    data, count = edited(fence, path, action)
    write(fence, path, data)
    return count


def make_folder(fence: Fence, path: str) -> None:
    with fence.folder(path, make=True):
        pass


def require_removable(fence: Fence, operation: str, path: str) -> None:
    if fence.rules.is_foundation(path) or path == fence.workspace:
        raise Denied(operation, path, "the sandbox is built on it")


def _require_movable(fence: Fence, operation: str, path: str, mode: int) -> None:
    if (stat.S_ISDIR(mode) or stat.S_ISLNK(mode)) and (
        reason := fence.rules.why_immovable(path, is_link=stat.S_ISLNK(mode))
    ):
        raise Denied(operation, path, reason)


def require_emptiable(fence: Fence, path: str, *, recursive: bool) -> None:
    if held := fence.rules.write_carved.get(path):
        raise Denied("delete", path, f"it holds {held}, which commands may not change")
    if not recursive:
        raise OSError(errno.ENOTEMPTY, "The folder is not empty. Pass recursive=True to delete it all")


def delete(fence: Fence, path: str, *, recursive: bool) -> None:
    require_removable(fence, "delete", path)
    with fence.folder(parent(path)) as folder, fence.changing("delete", path):
        if not stat.S_ISDIR(os.lstat(name_of(path), dir_fd=folder).st_mode):
            return os.unlink(name_of(path), dir_fd=folder)
        try:
            return os.rmdir(name_of(path), dir_fd=folder)
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:
                raise
        require_emptiable(fence, path, recursive=recursive)
        return remove_tree(name_of(path), dir_fd=folder)


def _set_folder_mode(fence: Fence, path: str, mode: int) -> None:
    """The set-group-id bit stays as it was inherited. A file system with no modes may refuse."""
    with fence.folder(path) as folder, without_capabilities(), suppress(PermissionError):
        os.chmod(pins.handle(folder), mode & 0o1777 | os.fstat(folder).st_mode & stat.S_ISGID)


def _copy_one(fence: Fence, source: str, path: str, mode: int) -> None:
    if stat.S_ISDIR(mode):
        make_folder(fence, path)
        # It stays open to its owner until it is filled.
        return _set_folder_mode(fence, path, mode | 0o700)
    if stat.S_ISLNK(mode):
        with fence.folder(parent(source)) as folder:
            link = os.readlink(name_of(source), dir_fd=folder)
        with fence.folder(parent(path), make=True) as folder, fence.changing("create", path):
            return os.symlink(link, name_of(path), dir_fd=folder)
    with without_capabilities():
        original = fence.open(source)
    with open(original, "rb") as file:
        status = os.fstat(original)

        def fill(draft: int) -> None:
            for _ in range(0, status.st_size, _CHUNK):
                fence.check_cancelled()
                _write_all(draft, file.read(_CHUNK))

        return _replace(fence, path, fill, status.st_mode & 0o777)


def plan_copy(fence: Fence, source: str, path: str) -> list[tuple[str, str, int]]:
    """A folder's whole copy is judged before any of it is made."""
    if within(path, source):
        raise ValueError(f"{source} cannot be put onto or into itself.")
    plan = [(source, path, fence.status(source).st_mode)]
    if stat.S_ISDIR(plan[0][2]):
        with suppress(FileNotFoundError):
            fence.status(path)
            raise OSError(errno.EEXIST, "The destination exists. Name the new folder itself", path)
        walk = Walk(fence, _LISTING_SECONDS, whole=True)
        with without_capabilities():
            plan += ((v.path, join(path, "/".join(v.names)), v.status.st_mode) for v in walk.over(source))
        if walk.cut:
            raise OSError(errno.EFBIG, "The folder is too large or deep to copy here. Run cp -r", source)
    for origin, target, mode in plan:
        fence.require_write("create", target)
        if stat.S_ISLNK(mode):
            _require_movable(fence, "create", target, mode)
        elif not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            raise OSError(errno.EINVAL, "A pipe, socket or device cannot be copied", origin)
    return plan


def copy(fence: Fence, source: str, path: str) -> None:
    for step in (plan := plan_copy(fence, source, path)):
        fence.check_cancelled()
        _copy_one(fence, *step)
    for _, target, mode in reversed(plan):
        if stat.S_ISDIR(mode) and ~mode & 0o700:
            _set_folder_mode(fence, target, mode)


def require_move(fence: Fence, source: str, path: str) -> None:
    mode = fence.status(source).st_mode
    for end in (source, path):
        _require_movable(fence, "rename", end, mode)
    require_removable(fence, "rename", source)
    if within(path, source):
        raise ValueError(f"{source} cannot be put onto or into itself.")


def move(fence: Fence, source: str, path: str) -> None:
    require_move(fence, source, path)
    if not _has_own_rules(fence, path):
        with fence.folder(parent(source)) as old, fence.folder(parent(path), make=True) as new:
            try:
                with fence.changing("rename", source), fence.changing("rename", path):
                    return os.rename(name_of(source), name_of(path), src_dir_fd=old, dst_dir_fd=new)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
    copy(fence, source, path)
    return delete(fence, source, recursive=True)
