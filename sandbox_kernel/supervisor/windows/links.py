"""Resolves the policy's own paths on Windows."""

import sys

assert sys.platform == "win32"

import os
from collections.abc import Iterable

from ...policy.windows_paths import absolute, follow_links, root_of
from .disk import read_link, true_name


class Resolver:
    def __init__(self, mounts: object = None) -> None:
        """There are never mounts here."""
        self._seen: dict[str, str | None] = {}

    def _link_at(self, path: str) -> str | None:
        if path not in self._seen:
            self._seen[path] = read_link(path)
        return self._seen[path]

    def is_current(self) -> bool:
        return all(read_link(path) == link for path, link in self._seen.items())

    def trace(self, path: str) -> tuple[str, tuple[str, ...]]:
        """The real path, which need not exist, and the links that lead to it."""
        real, links = follow_links(absolute(path), self._link_at)
        return true_name(real), tuple(map(true_name, links))

    def real(self, paths: Iterable[str]) -> tuple[str, ...]:
        """Leaves out those that name no drive or share, as the tables' POSIX paths do not."""
        return tuple(dict.fromkeys(filter(root_of, (self.trace(path)[0] for path in paths))))

    def links(self, paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(link for path in paths for link in self.trace(path)[1]))


def real_path(path: str) -> str:
    return Resolver().trace(os.path.abspath(path))[0]
