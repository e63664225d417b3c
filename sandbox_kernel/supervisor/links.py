"""Resolves the policy's own paths, keeping the links on the way: replacing one would redirect the rule."""

import os
from collections.abc import Iterable

from ..policy.paths import join, parent

_MAX_LINKS = 40
_PATH_MAX = 4096


class Resolver:
    """It remembers what it has seen, so use a new one whenever the disk may have changed."""

    def __init__(self) -> None:
        self._seen: dict[str, str | None] = {}
        self._traced: dict[str, tuple[str, tuple[str, ...]]] = {}

    def _link_at(self, path: str) -> str | None:
        if path not in self._seen:
            try:
                self._seen[path] = os.readlink(path)
            except OSError:
                self._seen[path] = None
        return self._seen[path]

    def trace(self, path: str) -> tuple[str, tuple[str, ...]]:
        """The real path, which need not exist, and the links that lead to it."""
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


def absolute(path: str, *, home: str, base: str) -> str:
    return home + path[1:] if path == "~" or path.startswith("~/") else os.path.join(base, path)
