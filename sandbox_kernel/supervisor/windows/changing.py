"""The operations that change files, on Windows. Each is given real paths, and has its turn at them."""

import sys

assert sys.platform == "win32"

import errno
import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from ...backends.system import failure
from ...policy.paths import parent
from ...policy.windows_paths import native
from ..files import actions as a
from ..files.changing import (
    edited,
    make_folder,
    plan_copy,
    require_emptiable,
    require_move,
    require_removable,
)
from ..files.fence import Fence, require_regular
from . import disk

__all__ = ["copy", "delete", "edit", "make_folder", "move", "write"]

_CHUNK = 2**20


def _replace(fence: Fence, path: str, pieces: Iterable[bytes]) -> None:
    """The old file is never opened to write, so any other name that it has keeps the old contents."""
    fence.require_write("write", path)
    old = None
    with suppress(FileNotFoundError):
        require_regular(old := fence.status(path))
        if not old.st_mode & stat.S_IWRITE:
            raise failure(errno.EACCES)
    make_folder(fence, parent(path))
    draft = f"{parent(path)}/.sandbox-{os.urandom(6).hex()}.tmp"
    try:
        with open(native(draft), "xb") as file:
            for piece in pieces:
                fence.check_cancelled()
                file.write(piece)
            file.flush()
            os.fsync(file.fileno())
        if old:
            disk.replace_file(draft, path)
        else:
            os.rename(native(draft), native(path))
    finally:
        with suppress(FileNotFoundError):
            os.unlink(native(draft))


def write(fence: Fence, path: str, data: bytes) -> None:
    _replace(fence, path, [data])


def edit(fence: Fence, path: str, action: a.Edit) -> int:
    data, count = edited(fence, path, action)
    write(fence, path, data)
    return count


def delete(fence: Fence, path: str, *, recursive: bool) -> None:
    require_removable(fence, "delete", path)
    try:
        disk.remove(path, fence.status(path))
    except OSError as error:
        if error.errno != errno.ENOTEMPTY:
            raise
        require_emptiable(fence, path, recursive=recursive)
        disk.remove_tree(path)


def copy(fence: Fence, source: str, path: str) -> None:
    plan = plan_copy(fence, source, path)
    if link := next((origin for origin, _, mode in plan if stat.S_ISLNK(mode)), None):
        raise OSError(errno.EINVAL, "A symlink or junction cannot be copied on Windows", link)
    for origin, target, mode in plan:
        if stat.S_ISDIR(mode):
            make_folder(fence, target)
            continue
        with open(fence.open(origin), "rb") as file:
            _replace(fence, target, iter(lambda: file.read(_CHUNK), b""))


def move(fence: Fence, source: str, path: str) -> None:
    require_move(fence, source, path)
    make_folder(fence, parent(path))
    try:
        os.replace(native(source), native(path))
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy(fence, source, path)
        delete(fence, source, recursive=True)
