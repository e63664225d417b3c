"""Brings paths of the workspace to a stored state, as far as a command could.

Nothing is renamed, and no file is opened for writing unless it was just made. So no folder can land on a
protected path, and a hard link to a file elsewhere is dropped rather than written through.
"""

import errno
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from ...policy.changes import Report
from ..removal import remove_tree
from .scanning import Change, is_too_deep, worth_naming
from .scope import Bounds
from .store import Snapshot
from .tree import Entry, Tree, above, is_folder

T = TypeVar("T")


class Writer:
    """In each change, `old` is what is there now. With `careful`, finding anything else is a failure."""

    def __init__(
        self, tree: Tree, bounds: Bounds, snapshot: Snapshot, *, careful: bool, keep_times: bool = True
    ) -> None:
        self._tree, self._bounds, self._snapshot = tree, bounds, snapshot
        self._careful, self._keep_times = careful, keep_times
        self._modes: dict[str, int] = {}
        self._left_alone: dict[str, str] = {}
        self.failures: dict[str, str] = {}

    def write(self, changes: dict[str, Change]) -> Report:
        for path, change in changes.items():
            if reason := self._bounds.objection(path, change.new):
                self._left_alone[path] = reason
        for path in sorted(changes, reverse=True):
            old, new = changes[path]
            if old and (new is None or is_folder(old) != is_folder(new)):
                self._attempt(self._remove, path, old)
        for path in sorted(changes):
            blocked = (step for step in above(path) if step in self._left_alone or step in self.failures)
            if not changes[path].new:
                continue
            if any(not is_folder(changes[step].old) for step in blocked):
                self._left_alone.setdefault(path, "its folder was left alone")
            self._attempt(self._create, path, changes[path])
        for path in sorted(self._modes, reverse=True):
            try:
                self._tree.set_folder_mode(path, self._modes[path])
            except OSError as error:
                self.failures.setdefault(path, error.strerror or str(error))
        undone = self._left_alone.keys() | self.failures.keys()
        done = worth_naming({path: change for path, change in changes.items() if path not in undone})
        left_alone = {path or ".": reason for path, reason in sorted(self._left_alone.items())}
        return Report([path or "." for path in done], left_alone)

    def _attempt(self, step: Callable[[str, T], None], path: str, what: T) -> None:
        if path not in self._left_alone and path not in self.failures:
            try:
                step(path, what)
            except OSError as error:
                self.failures[path] = error.strerror or str(error)

    def _prepare(self, folder: str) -> None:
        """Opens a read-only folder until the end."""
        found = self._tree.look(folder)
        if found and found.kind == "folder" and ~found.mode & 0o300 and not self._bounds.objection(folder):
            # It may be another user's, and open to us all the same.
            with suppress(PermissionError):
                self._tree.set_folder_mode(folder, found.mode | 0o700)
                self._modes.setdefault(folder, found.mode)

    def _remove(self, path: str, old: Entry) -> None:
        if (found := self._tree.look(path)) is None:
            return
        if self._careful and old.kind != "folder" and found != old:
            raise OSError(errno.EBUSY, "It was changed meanwhile")
        self._prepare(next(above(path)))
        folder, name = self._tree.place(path)
        if is_too_deep(path) and not self._careful:
            remove_tree(name, dir_fd=folder)
            return
        try:
            (os.rmdir if old.kind == "folder" else os.unlink)(name, dir_fd=folder)
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:
                raise
            self._left_alone[path] = "it holds something that was left alone"
        else:
            self._modes.pop(path, None)

    def _create(self, path: str, change: Change) -> None:
        old, new = change
        assert new is not None
        if not (is_folder(old) and is_folder(new)):
            if old and not is_folder(old) and not is_folder(new):
                self._remove(path, old)
            self._tree.make_way(path, lambda folder: not self._bounds.objection(folder))
            self._prepare(next(above(path)))
            folder, name = self._tree.place(path)
            if new.kind == "folder":
                self._tree.make_folder(path, new)
            elif new.kind == "link":
                os.symlink(new.content, name, dir_fd=folder)
            else:
                with self._snapshot.open(new) as source:
                    self._tree.make_file(path, new, source, keep_time=self._keep_times)
        if new.kind == "folder":
            self._modes[path] = new.mode
