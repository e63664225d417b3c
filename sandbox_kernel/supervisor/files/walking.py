"""Walks what a sandbox may read, in the order of the names, following no link."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from itertools import islice
from typing import NamedTuple

from ...policy.paths import join, parent
from .fence import Fence, name_of

_DEEPEST = 100
_WIDEST = 200_000


class Visit(NamedTuple):
    """`folder` holds the entry, and is open until the walk moves on. `names` lead to it from the top."""

    folder: int
    path: str
    names: tuple[str, ...]
    status: os.stat_result


class Glob:
    """With no slash it matches a name at any depth. `**` stands for any number of folders."""

    def __init__(self, pattern: str) -> None:
        pattern = pattern.replace(os.sep, "/")
        self._parts = [part for part in pattern.split("/") if part not in ("", ".")]
        if pattern.startswith("/") or ".." in self._parts or not self._parts:
            raise ValueError(
                f"The glob cannot be {pattern!r}. Give one such as '*.py', and the folder to search as path."
            )
        if "/" not in pattern.rstrip("/"):
            self._parts.insert(0, "**")

    def matches(self, names: tuple[str, ...]) -> bool:
        reached = {0}
        for part in self._parts:
            if part == "**":
                reached = set(range(min(reached), len(names) + 1))
            else:
                reached = {at + 1 for at in reached if at < len(names) and fnmatch(names[at], part)}
            if not reached:
                return False
        return len(names) in reached


class Walk:
    """`cut` tells afterwards whether time, depth or width left something out.

    A `whole` walk enters `.git` too, and fails at a folder that it cannot list.
    """

    def __init__(self, fence: Fence, seconds: float, max_depth: int | None = None, *, whole: bool = False):
        self._fence, self._deadline = fence, time.monotonic() + seconds
        self._max_depth, self._whole = max_depth, whole
        self.cut = False

    def over(self, path: str) -> Iterator[Visit]:
        """What lies beneath a folder, or the one entry that is no folder."""
        with self._fence.folder(parent(path)) as folder:
            status = self._fence.status_in(folder, path)
            if stat.S_ISDIR(status.st_mode):
                yield from self._beneath(folder, path, ())
            else:
                yield Visit(folder, path, (name_of(path),), status)

    def _beneath(self, above: int, top: str, leading: tuple[str, ...]) -> Iterator[Visit]:
        with self._fence.listing(above, top) as (folder, entries):
            listed = sorted(entry.name for entry in islice(entries, _WIDEST))
            self.cut |= len(listed) == _WIDEST
            for name in listed:
                if self._fence.cancelled or time.monotonic() > self._deadline:
                    self.cut = True
                    return
                if self._fence.may_read(path := join(top, name)):
                    with suppress(FileNotFoundError if self._whole else OSError):
                        yield from self._visit(folder, path, (*leading, name))

    def _visit(self, folder: int, path: str, names: tuple[str, ...]) -> Iterator[Visit]:
        status = self._fence.status_in(folder, path)
        yield Visit(folder, path, names, status)
        if not stat.S_ISDIR(status.st_mode) or len(names) == self._max_depth:
            return
        if len(names) == _DEEPEST:
            self.cut = True
        elif self._whole or names[-1] != ".git":
            yield from self._beneath(folder, path, names)
