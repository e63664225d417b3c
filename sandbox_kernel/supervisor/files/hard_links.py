"""Rules name paths, so a second name for a hidden file has to be found by its inode."""

import os
import stat
import time
from contextlib import suppress
from functools import cached_property

from ...policy.defaults import ALIASES
from ...policy.paths import READ, FileRules, within

_SECONDS = 5


class HardLinks:
    def __init__(self, rules: FileRules) -> None:
        self._rules = rules

    def objection(self, status: os.stat_result) -> str:
        if status.st_nlink < 2:
            return ""
        if self._hidden is None:
            return "it is a hard link, and too much is hidden to tell where its other names are"
        return "it is a hard link to a hidden file" if (status.st_dev, status.st_ino) in self._hidden else ""

    @cached_property
    def _hidden(self) -> set[tuple[int, int]] | None:
        """The hidden files that have several names; None if they cannot all be listed."""
        rules, deadline = self._rules, time.monotonic() + _SECONDS
        if not rules.check("/", READ).allowed:
            return None
        skipped = ("/dev", *ALIASES)
        found, todo = set(), [point for point in rules.points if not any(within(point, s) for s in skipped)]
        while todo:
            if time.monotonic() > deadline:
                return None
            if rules.check(path := todo.pop(), READ).allowed:
                continue
            with suppress(OSError):
                status = os.lstat(path)
                if stat.S_ISDIR(status.st_mode):
                    todo += {f"{path}/{name}" for name in os.listdir(path)} - rules.points
                elif status.st_nlink > 1:
                    found.add((status.st_dev, status.st_ino))
        return found
