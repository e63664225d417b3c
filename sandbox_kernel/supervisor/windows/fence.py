"""The file fence on Windows: a path is brought to its one real spelling, judged, and opened by that spelling.

Nothing is pinned between the two. Only a command could swap a link in, and commands are not fenced here.
"""

import sys

assert sys.platform == "win32"

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from ..._posix import O_BINARY
from ...backends.system import failure
from ...policy import windows_paths
from ...policy.folding import fold
from ...policy.paths import lineage, within
from ...policy.windows_paths import native, root_of
from ..files import fence
from ..files.fence import Denied, require_regular
from . import disk

_NO_DESCRIPTOR = -1


class Fence(fence.Fence):
    def shown(self, path: str) -> str:
        return (path[len(self.base) + 1 :] or ".") if within(path, self.base) else path

    @cached_property
    def _shares(self) -> set[str]:
        return {fold(root_of(point)) for point in self.rules.points}

    def _admit(self, path: str, operation: str) -> str:
        # Even a look at a share logs in to its host, and `\\localhost\C$` is another name for every file.
        if path.startswith("//") and fold(root_of(path)) not in self._shares:
            raise Denied(operation, path, "it is on a share that no rule of the policy names")
        return path

    def resolve(self, spelled: str, operation: str, *, follow: bool = True) -> str:
        if why := windows_paths.objection(spelled, home=self.home, base=self.base):
            raise Denied(operation, spelled, why)
        path, links = windows_paths.follow_links(
            windows_paths.absolute(spelled, home=self.home, base=self.base),
            lambda step: disk.read_link(self._admit(step, operation)),
            last=follow,
        )
        if len(links) > windows_paths.MAX_LINKS:
            raise Denied(operation, links[0], "its links form a loop")
        real = self._admit(disk.true_name(self._admit(path, operation)), operation)
        if not root_of(real):
            raise Denied(operation, real, "it is on no drive or share")
        return real

    @contextmanager
    def folder(self, path: str, *, make: bool = False) -> Iterator[int]:
        steps = [step for step in lineage(path) if make and len(step) > len(root_of(path))]
        for step in reversed(steps):
            if not os.path.isdir(native(step)):
                with self.changing("mkdir", step), suppress(FileExistsError):
                    os.mkdir(native(step))
                if not stat.S_ISDIR(self.status(step).st_mode):
                    raise failure(errno.ENOTDIR)
        yield _NO_DESCRIPTOR

    @contextmanager
    def listing(self, above: int, path: str) -> Iterator[tuple[int, Iterator[os.DirEntry[str]]]]:
        with os.scandir(native(path)) as entries:
            yield _NO_DESCRIPTOR, entries

    def status_in(self, folder: int, path: str) -> os.stat_result:
        return disk.status(path)

    def open_in(self, folder: int, path: str) -> int:
        require_regular(status := disk.status(path))
        if reason := self._hard_links.objection(status):
            raise Denied("read", path, reason)
        return os.open(native(path), os.O_RDONLY | O_BINARY)
