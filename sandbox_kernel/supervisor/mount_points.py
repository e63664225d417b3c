"""The empty folders that mounts stand on: made when needed, and removed once nothing uses them.

Removing one detaches its mount in every namespace, so each sandbox that uses it holds a shared lock on it.
"""

import errno
import fcntl
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

from ..policy.errors import PolicyError
from ..policy.paths import join, lineage, parent

_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW
# A parent and its children share their mount points, and whichever lets go last removes them.
_made: set[str] = set()


@contextmanager
def _folder(path: str, *, make: bool) -> Iterator[int]:
    """Follows no link, since a command may have put one on the way."""
    passing = _FOLDER | getattr(os, "O_PATH", os.O_RDONLY)
    here, reached = os.open("/", passing), "/"
    try:
        for name in filter(None, path.split("/")):
            reached = join(reached, name)
            if make and not os.path.lexists(reached):
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=here)
                    _made.add(reached)
            below = os.open(name, passing, dir_fd=here)
            os.close(here)
            here = below
        yield here
    finally:
        os.close(here)


def _remove(point: str) -> None:
    for path in lineage(point):
        if path not in _made:
            return
        with suppress(FileNotFoundError), _folder(parent(path), make=False) as folder:
            os.rmdir(os.path.basename(path), dir_fd=folder)
        _made.discard(path)


class MountPoints:
    def __init__(self) -> None:
        self._held: dict[str, int] = {}

    def hold(self, points: Iterable[str]) -> None:
        for point in points:
            try:
                with _folder(point, make=True) as folder:
                    held = os.open(".", _FOLDER, dir_fd=folder)
            except OSError as error:
                replaced = error.errno in (errno.ENOTDIR, errno.ELOOP)
                why = "it, or a folder on the way, is a link or a file" if replaced else error.strerror
                raise PolicyError(
                    f"Nothing can be mounted at {point}: {why}. Mend that, or mount elsewhere.",
                    field="mounts",
                ) from None
            with suppress(OSError):
                fcntl.flock(held, fcntl.LOCK_SH | fcntl.LOCK_NB)
            if point in self._held:
                os.close(self._held[point])
            self._held[point] = held

    def keep_only(self, points: Collection[str]) -> None:
        for point in [point for point in self._held if point not in points]:
            held = self._held.pop(point)
            try:
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                in_use = False
            except OSError as error:
                # NFS has no such lock for a folder.
                in_use = isinstance(error, BlockingIOError)
            if not in_use:
                with suppress(OSError):
                    _remove(point)
            os.close(held)
