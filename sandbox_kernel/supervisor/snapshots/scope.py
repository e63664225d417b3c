"""Which paths of a workspace a snapshot covers, and which the policy lets it show and write."""

import os
from collections.abc import Iterable
from dataclasses import replace

from ...policy import advice
from ...policy.display import visible
from ...policy.errors import PolicyError
from ...policy.paths import READ, WRITE, FileRules, join, parent, within
from ..rulebook import Rulebook
from .tree import Entry, above

# Maps a path to whether it is covered, with all beneath it. The deepest one wins.
Scope = dict[str, bool]


def covers(scope: Scope, path: str) -> bool:
    return next((scope[step] for step in (path, *above(path)) if step in scope), False)


def shown_name(path: str) -> str:
    return visible(path or ".", one_line=True)


def some_names(paths: Iterable[str], most: int = 5) -> str:
    names = list(paths)
    return ", ".join(map(shown_name, names[:most])) + f" and {len(names) - most} more" * (len(names) > most)


class Bounds:
    def __init__(self, rulebook: Rulebook, files: FileRules) -> None:
        self.workspace = workspace = rulebook.setup.workspace
        self._rulebook, self._files = rulebook, files
        # A grant lets a command use a secret. It is no reason to copy or print one.
        self._ungranted = replace(files, grants={})
        storage, surveyor = rulebook.setup.storage, rulebook.surveyor
        own = map(surveyor.real, (storage.state_dir, storage.cache_dir, "~/.cache", *rulebook.folders.roots))
        self._left_out = [path for path in own if within(path, workspace) and path != workspace]
        self._left_out += files.mounts

    def absolute(self, path: str) -> str:
        return join(self.workspace, path) if path else self.workspace

    def _relative(self, path: str) -> str:
        return path[len(self.workspace) :].lstrip("/")

    def shows(self, path: str) -> bool:
        real = self.absolute(path)
        return self._ungranted.check(real, READ).allowed and not any(within(real, p) for p in self._left_out)

    def objection(self, path: str, wanted: Entry | None = None) -> str:
        """Why a command could not put this here, or remove what is here. Empty if it could."""
        real, files = self.absolute(path), self._files
        if not (verdict := files.check(real, WRITE)).allowed:
            return advice.reason_for(verdict, self._rulebook.ceiling)
        if wanted and wanted.kind == "link" and (real in files.write_carved or real in files.anchors):
            return "a link here would redirect a rule of the policy"
        return ""

    def may_remove_whole(self, path: str) -> bool:
        """Whether one rule, which allows it, holds for everything beneath the path."""
        real = self.absolute(path)
        others = (*self._files.points, *self._left_out)
        return not self.objection(path) and not any(within(other, real) for other in others)

    def _named(self, spelled: str) -> str:
        real = self._rulebook.surveyor.real(spelled)
        if not within(real, self.workspace) and self._files.through_mounts(real):
            problem = "is in a mount, and those are never copied"
        elif not within(real, self.workspace):
            problem = f"is outside the workspace, {shown_name(self.workspace)}"
        elif not self.shows(self._relative(real)):
            problem = "is hidden, denied or a cache, and those are never copied"
        elif not os.path.lexists(real):
            problem = "does not exist"
        else:
            return self._relative(real)
        raise PolicyError(
            f"{shown_name(spelled)} {problem}. Name folders or files of the workspace.", field="paths"
        )

    def scope(self, named: Iterable[str]) -> Scope:
        """The named paths or the whole workspace, and what a rule opens again inside a denied folder."""
        scope = dict.fromkeys(map(self._named, named), True) or {"": True}
        for point in self._files.points:
            path = self._relative(point) if within(point, self.workspace) else ""
            reopened = path and self.shows(path) and not self._ungranted.check(parent(point), READ).allowed
            if reopened and covers(scope, path):
                scope[path] = True
        return scope
