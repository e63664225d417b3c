"""Removes and measures trees that untrusted commands wrote, and may still be writing.

The walk holds one folder open at a time and names nothing by more than one component, so neither depth nor a
swapped-in symlink can lead it astray. It climbs through `..` and checks that it is back where it came from.
"""

import errno
import os
import stat
import sys
from contextlib import suppress

if sys.platform == "win32":
    from .windows import disk
else:
    _FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_PATH_ONLY = getattr(os, "O_PATH", 0)
_ATTEMPTS = 20
# What a call reports when the tree changed after it was listed.
_CHANGED = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EISDIR, errno.ENOTEMPTY, errno.ESTALE)


def remove_tree(path: str | os.PathLike[str], *, dir_fd: int | None = None) -> None:
    """Raises `OSError` if something is left, having removed what it could."""
    if sys.platform == "win32":
        disk.remove_tree(path)
        return
    for _ in range(_ATTEMPTS):
        walk = _Walk(path, remove=True, dir_fd=dir_fd)
        if walk.error:
            raise OSError(walk.error.errno, walk.error.strerror, os.fspath(path))
        if not walk.disturbed:
            return
    raise OSError(errno.EBUSY, "A running process keeps changing the folder", os.fspath(path))


def tree_size(path: str) -> int:
    """The bytes on disk, near enough if the tree is changing. Folders shut to their owner are opened."""
    if sys.platform == "win32":
        return disk.tree_size(path)
    return _Walk(path, remove=False).size


def _unlock(parent: int, name: str) -> None:
    if not _PATH_ONLY:
        os.chmod(name, 0o700, dir_fd=parent, follow_symlinks=False)
        return
    # Linux's chmod follows symlinks, so pin the folder first.
    pinned = os.open(name, _FOLDER | _PATH_ONLY, dir_fd=parent)
    try:
        os.chmod(f"/proc/self/fd/{pinned}", 0o700)
    finally:
        os.close(pinned)


class _Walk:
    def __init__(self, path: str | os.PathLike[str], *, remove: bool, dir_fd: int | None = None) -> None:
        self.size = 0
        self.disturbed = False
        self.error: OSError | None = None
        self._remove = remove
        self._linked: set[int] = set()
        parent, name = os.path.split(os.fspath(path).rstrip("/"))
        if name in ("", ".", ".."):
            raise ValueError(f"{os.fspath(path)!r} does not end in a name.")
        try:
            self._here = os.open(parent or ".", os.O_RDONLY | os.O_DIRECTORY | _PATH_ONLY, dir_fd=dir_fd)
        except (FileNotFoundError, NotADirectoryError):
            return
        try:
            self._run(name)
        except OSError as error:
            self._note(error)
        finally:
            os.close(self._here)

    def _run(self, top: str) -> None:
        names = [top]
        above: list[tuple[os.stat_result, str, list[str]]] = []
        while names or above:
            if names:
                name, parent = names.pop(), os.fstat(self._here)
                try:
                    if (inside := self._visit(name)) is not None:
                        above.append((parent, name, names))
                        names = inside
                except OSError as error:
                    self._note(error)
                continue
            parent, name, names = above.pop()
            self._move(os.open("..", _FOLDER | _PATH_ONLY, dir_fd=self._here))
            if not os.path.samestat(parent, os.fstat(self._here)):
                self.disturbed = True
                return
            if self._remove:
                try:
                    os.rmdir(name, dir_fd=self._here)
                except OSError as error:
                    self._note(error)

    def _visit(self, name: str) -> list[str] | None:
        """Deals with a file, or enters a folder and lists it."""
        try:
            found = os.lstat(name, dir_fd=self._here)
        except FileNotFoundError:
            return None
        if not stat.S_ISDIR(found.st_mode):
            if self._remove:
                os.unlink(name, dir_fd=self._here)
            elif found.st_ino not in self._linked:
                self.size += found.st_blocks * 512
                if found.st_nlink > 1:
                    self._linked.add(found.st_ino)
            return None
        self.size += found.st_blocks * 512
        needed = 0o700 if self._remove else 0o500
        if found.st_mode & needed != needed:
            # The folder may be another user's, and still open to us.
            with suppress(PermissionError):
                _unlock(self._here, name)
        folder = os.open(name, _FOLDER, dir_fd=self._here)
        try:
            names = os.listdir(folder)
        except OSError:
            os.close(folder)
            raise
        self._move(folder)
        return names

    def _move(self, folder: int) -> None:
        os.close(self._here)
        self._here = folder

    def _note(self, error: OSError) -> None:
        if error.errno in _CHANGED:
            self.disturbed = True
        else:
            self.error = self.error or error
