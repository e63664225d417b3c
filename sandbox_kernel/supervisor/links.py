"""Resolves the policy's own paths, keeping the links on the way: replacing one would redirect the rule."""

import os
import sys
import time
from collections.abc import Iterable, Mapping

from ..backends.stamps import Stamp, is_settled, stamp
from ..policy.paths import join, on_host, parent

_MAX_LINKS = 40
_PATH_MAX = 4096


def _read_link(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


class _Resolver:
    """It remembers what it has seen, so ask `is_current` whenever the disk may have changed.

    With `mounts`, it follows a path as a command would, and gives the host's names.
    """

    def __init__(self, mounts: Mapping[str, str] | None = None) -> None:
        self._mounts = mounts or {}
        # By folder: what each name that was looked up there links to.
        self._seen: dict[str, dict[str, str | None]] = {}
        self._stamps: dict[str, Stamp] = {}
        self._traced: dict[str, tuple[str, tuple[str, ...]]] = {}

    def _link_at(self, path: str) -> str | None:
        path = on_host(path, self._mounts)
        seen = self._seen.setdefault(parent(path), {})
        if path not in seen:
            seen[path] = _read_link(path)
        return seen[path]

    def is_current(self) -> bool:
        """Looks again only in the folders that have changed."""
        for folder, seen in self._seen.items():
            if (now := stamp(folder)) != self._stamps.get(folder):
                if any(_read_link(path) != link for path, link in seen.items()):
                    return False
                if is_settled(now, time.time_ns()):
                    self._stamps[folder] = now
        return True

    def trace(self, path: str) -> tuple[str, tuple[str, ...]]:
        """The real path, which need not exist, and the links that lead to it."""
        real, links = self._trace(path)
        if not self._mounts:
            return real, links
        return on_host(real, self._mounts), tuple(on_host(link, self._mounts) for link in links)

    def _trace(self, path: str) -> tuple[str, tuple[str, ...]]:
        if (known := self._traced.get(path)) is not None:
            return known
        above, _, last = path.rpartition("/")
        real, links = self._traced.get(above, ("/", ()))
        todo = [last] if above in self._traced else path.split("/")[::-1]
        while todo:
            name = todo.pop()
            step = parent(real) if name == ".." else real if name in ("", ".") else join(real, name)
            if len(links) < _MAX_LINKS and len(step) < _PATH_MAX and (link := self._link_at(step)):
                links, real = (*links, step), "/" if link.startswith("/") else real
                todo += link.split("/")[::-1]
            else:
                real = step[:_PATH_MAX].rstrip("/") or "/"
            if len(todo) == 1 and not links:
                self._traced[above] = (real, links)
        self._traced[path] = (real, links)
        return real, links

    def real(self, paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.trace(path)[0] for path in paths))

    def links(self, paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(link for path in paths for link in self.trace(path)[1]))


if sys.platform == "win32":
    from ..policy import windows_paths
    from .windows import links

    Resolver = links.Resolver
    real_path = links.real_path
    absolute, is_absolute = windows_paths.absolute, windows_paths.is_absolute
else:
    Resolver = _Resolver
    real_path, is_absolute = os.path.realpath, os.path.isabs

    def absolute(path: str, *, home: str, base: str) -> str:
        return home + path[1:] if path == "~" or path.startswith("~/") else os.path.join(base, path)
