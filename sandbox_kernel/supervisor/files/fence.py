"""Turns a caller's path into a descriptor on exactly what the rules were asked about.

A path is resolved as text, judged, and then opened one name at a time with no link followed, so a link that
is swapped in meanwhile fails the call. A folder that is moved once it is open keeps its rules, because
commands cannot move one to or from a place that has other rules beneath it.
"""

import errno
import os
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from ...backends.system import PIN, failure
from ...policy.folding import fold
from ...policy.paths import READ, WRITE, FileRules, Verdict, join, parent, temp_entry, within
from ..links import absolute
from ..pins import reopen
from .hard_links import HardLinks

_MAX_LINKS = 40
# Keeps a change to the shared temp folder and the note of it together.
_temp_lock = threading.RLock()


class Denied(Exception):
    def __init__(self, operation: str, path: str, why: Verdict | str) -> None:
        self.operation, self.path, self.why = operation, path, why


def is_kernels(path: str) -> bool:
    """Such a file would be the supervisor's own, or no file at all."""
    path = fold(path) if sys.platform == "darwin" else path
    if within(path, "/dev"):
        return path != "/dev" and not within(path, "/dev/shm")
    return within(path, "/proc") or within(path, "/sys")


def name_of(path: str) -> str:
    return path.rpartition("/")[2] or "."


@contextmanager
def opened(name: str, flags: int, folder: int | None = None, mode: int = 0o600) -> Iterator[int]:
    descriptor = os.open(name, flags, mode, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def require_regular(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise failure(errno.EISDIR)
    if stat.S_ISLNK(status.st_mode):
        raise OSError(errno.ELOOP, "It became a symlink during the call")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "It is a pipe, socket or device, not a regular file")


def _inode(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino
    except FileNotFoundError:
        return None


class Fence:
    """Serves one call. `made` is what the sandbox has made in the shared temp folder."""

    def __init__(
        self, rules: FileRules, workspace: str, home: str, made: dict[str, int], umask: int = 0o022
    ) -> None:
        self.rules, self.workspace, self.home, self.umask = rules, workspace, home, umask
        self._made, self._hard_links = made, HardLinks(rules)
        self.newly_made: dict[str, int] = {}
        self.cancelled = False
        # Where relative paths start.
        self.base = workspace

    def shown(self, path: str) -> str:
        names = (name for name in (path, *self.rules.through_mounts(path)) if within(name, self.base))
        return next((os.path.relpath(name, self.base) for name in names), path)

    def resolve(self, spelled: str, operation: str, *, follow: bool = True) -> str:
        """The real path, which need not exist. Without `follow`, a link at its end is left in place."""
        todo = absolute(spelled, home=self.home, base=self.base).rstrip("/").split("/")[::-1]
        done, links = "/", 0
        while todo:
            name = todo.pop()
            if name in ("", ".", ".."):
                done = parent(done) if name == ".." else done
                continue
            if is_kernels(step := join(done, name)):
                raise Denied(operation, step, "devices, /proc and /sys are open to commands only")
            try:
                link = os.readlink(self.rules.on_host(step)) if todo or follow else None
            except OSError:
                link = None
            if link is None:
                done = step
            elif (links := links + 1) > _MAX_LINKS:
                raise Denied(operation, step, "its symlinks form a loop")
            else:
                todo += link.split("/")[::-1]
                done = "/" if link.startswith("/") else done
        return self.rules.on_host(done)

    def may_read(self, path: str) -> bool:
        return self.rules.check(path, READ).allowed and not is_kernels(path)

    def may_write(self, path: str) -> bool:
        verdict = self.rules.check(path, WRITE)
        if (entry := temp_entry(path, verdict)) is None:
            return verdict.allowed
        with _temp_lock:
            return _inode(entry) in (None, self._made.get(entry))

    def readable(self, spelled: str) -> str:
        if not self.may_read(path := self.resolve(spelled, "read")):
            raise Denied("read", path, self.rules.check(path, READ))
        return path

    def require_write(self, operation: str, path: str) -> None:
        if not (self.may_write(path) or (operation == "mkdir" and self.rules.leads_to_writable(path))):
            raise Denied(operation, path, self.rules.check(path, WRITE))

    @contextmanager
    def changing(self, operation: str, path: str) -> Iterator[None]:
        """Surrounds each call that makes, replaces or removes the name at this path."""
        if temp_entry(path, self.rules.check(path, WRITE)) != path:
            self.require_write(operation, path)
            yield
            return
        with _temp_lock:
            self.require_write(operation, path)
            yield
            if (inode := _inode(path)) is None:
                self._made.pop(path, None)
            else:
                self._made[path] = self.newly_made[path] = inode

    @contextmanager
    def folder(self, path: str, *, make: bool = False) -> Iterator[int]:
        here, reached = os.open("/", PIN), "/"
        try:
            for name in filter(None, self.rules.on_host(path).split("/")):
                reached = join(reached, name)
                try:
                    below = os.open(name, PIN | os.O_DIRECTORY, dir_fd=here)
                except FileNotFoundError:
                    if not make:
                        raise
                    with suppress(FileExistsError), self.changing("mkdir", reached):
                        os.mkdir(name, 0o777 & ~self.umask, dir_fd=here)
                    below = os.open(name, PIN | os.O_DIRECTORY, dir_fd=here)
                os.close(here)
                here = below
            yield here
        finally:
            os.close(here)

    def status(self, path: str) -> os.stat_result:
        with self.folder(parent(path)) as folder:
            return self.status_in(folder, path)

    def status_in(self, folder: int, path: str) -> os.stat_result:
        return os.lstat(name_of(path), dir_fd=folder)

    @contextmanager
    def listing(self, above: int, path: str) -> Iterator[tuple[int, Iterator[os.DirEntry[str]]]]:
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        is_mount = path in self.rules.mounts
        with (
            self.folder(path) if is_mount else nullcontext(above) as start,
            opened("." if is_mount else name_of(path), flags, start) as folder,
            os.scandir(folder) as entries,
        ):
            yield folder, entries

    def open_in(self, folder: int, path: str) -> int:
        """Opens a regular file to read. Merely opening anything else could block, or have effects."""
        with opened(name_of(path), PIN, folder) as pinned:
            require_regular(status := os.fstat(pinned))
            if reason := self._hard_links.objection(status):
                raise Denied("read", path, reason)
            return reopen(pinned)

    def open(self, path: str) -> int:
        with self.folder(parent(path)) as folder:
            return self.open_in(folder, path)

    def check_cancelled(self) -> None:
        if self.cancelled:
            raise failure(errno.ECANCELED)
