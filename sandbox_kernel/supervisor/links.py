"""Resolves the policy's own paths, keeping the links on the way: replacing one would redirect the rule."""

import os
from collections.abc import Iterable

from ..policy.paths import join, parent

_MAX_LINKS = 40


class Resolver:
    """It remembers what it has seen, so use a new one whenever the disk may have changed."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[str, tuple[str, ...]]] = {"/": ("/", ()), "": ("/", ())}

    def trace(self, path: str, depth: int = 0) -> tuple[str, tuple[str, ...]]:
        """The real path, which need not exist, and the links that lead to it."""
        if (known := self._seen.get(path)) is not None:
            return known
        above, _, name = path.rpartition("/")
        folder, links = self.trace(above, depth)
        real = parent(folder) if name == ".." else folder if name in ("", ".") else join(folder, name)
        try:
            link = os.readlink(real) if depth < _MAX_LINKS else None
        except OSError:
            link = None
        if link is not None:
            target, further = self.trace(os.path.join(folder, link), depth + 1)
            real, links = target, (*links, real, *further)
        self._seen[path] = (real, links)
        return real, links

    def real(self, paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.trace(path)[0] for path in paths))

    def links(self, paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(link for path in paths for link in self.trace(path)[1]))


def absolute(path: str, *, home: str, base: str) -> str:
    return home + path[1:] if path == "~" or path.startswith("~/") else os.path.join(base, path)
