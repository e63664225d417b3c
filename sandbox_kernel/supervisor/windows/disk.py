"""Real names, locks and whole trees on Windows' file systems. Paths are spelled as in `windows_paths`."""

import sys

assert sys.platform == "win32"

import ctypes
import msvcrt
import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from ctypes.wintypes import HANDLE

from ...backends.windows.jobs import checked, kernel32
from ...policy.windows_paths import absolute, native, root_of

kernel32.CreateFileW.restype = HANDLE

_NAMES_ANOTHER_FILE = 0x20000000
_GENERIC_WRITE, _OPEN_ALWAYS, _DELETE_ON_CLOSE = 0x40000000, 4, 0x04000000
_IGNORE_MERGE_ERRORS = 2
_LONGEST_PATH = 32768
# A process that has just ended, or a virus scanner, keeps a file from going for a moment.
_IN_USE, _PATIENCE = (32, 145), 2.0


def read_link(path: str) -> str | None:
    try:
        return os.readlink(native(path))
    except (OSError, ValueError):
        return None


def _long_name(path: str) -> str:
    spelled = ctypes.create_unicode_buffer(_LONGEST_PATH)
    found = 0 < kernel32.GetLongPathNameW(native(path), spelled, _LONGEST_PATH) < _LONGEST_PATH
    return (spelled.value if found else native(path)).rpartition("\\")[2]


def true_name(path: str) -> str:
    """With short names, case and mapped drives as the disk has them. A link at the end is not followed."""
    names: list[str] = []
    while root := root_of(path):
        if read_link(path) is None:
            with suppress(OSError, ValueError):
                path = absolute(os.path.realpath(native(path), strict=True))
                break
        if path == root:
            break
        # What cannot be opened may still have a short name.
        names.append(_long_name(path))
        path = path.rpartition("/")[0]
    return "/".join([path, *reversed(names)])


def status(path: str) -> os.stat_result:
    """As `os.lstat`, but a junction is a link too."""
    found = os.lstat(native(path))
    if found.st_reparse_tag & _NAMES_ANOTHER_FILE:
        return os.stat_result((stat.S_IFLNK | 0o777, *found[1:]), {"st_mtime": found.st_mtime})
    return found


def hold(path: str) -> int | None:
    """A descriptor of a file that lasts while it is open, or None if another process has it."""
    handle = kernel32.CreateFileW(native(path), _GENERIC_WRITE, 0, None, _OPEN_ALWAYS, _DELETE_ON_CLOSE, None)
    return None if handle == HANDLE(-1).value else msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def replace_file(draft: str, path: str) -> None:
    """Unlike a rename, this keeps the old file's access list and attributes."""
    # With no name to move the old file to, a failure half-way would lose it.
    path, draft, old = native(path), native(draft), native(f"{draft}.old")
    try:
        checked(kernel32.ReplaceFileW(path, draft, old, _IGNORE_MERGE_ERRORS, None, None))
    except OSError:
        with suppress(OSError):
            os.rename(old, path)
        raise
    with suppress(OSError):
        os.unlink(old)


def _upwards(top: str) -> Iterator[tuple[str, os.stat_result]]:
    """All that is in a tree, with each folder after its contents. No link is followed."""
    todo: list[tuple[str, os.stat_result | None]] = [(top, None)]
    while todo:
        path, entered = todo.pop()
        with suppress(FileNotFoundError):
            found = entered or status(path)
            if entered or not stat.S_ISDIR(found.st_mode):
                yield path, found
            else:
                todo += [(path, found), *((f"{path}/{name}", None) for name in os.listdir(native(path)))]


def remove(path: str, found: os.stat_result) -> None:
    """A file, a link or an empty folder."""
    if not found.st_mode & stat.S_IWRITE:
        os.chmod(native(path), stat.S_IWRITE)
    (os.rmdir if stat.S_ISDIR(found.st_mode) else os.unlink)(native(path))


def remove_tree(path: str | os.PathLike[str]) -> None:
    """Raises `OSError` if something is left, having removed what it could."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        errors = []
        for entry in _upwards(absolute(os.path.abspath(path))):
            try:
                remove(*entry)
            except OSError as error:
                errors.append(error)
        if not errors:
            return
        if errors[0].winerror not in _IN_USE or time.monotonic() > deadline:
            raise errors[0]
        time.sleep(0.05)


def tree_size(path: str) -> int:
    return sum(found.st_size for _, found in _upwards(absolute(path)))
