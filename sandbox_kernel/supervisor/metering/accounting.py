"""Chooses who keeps the accounts."""

import os
import sys
from contextlib import suppress

from ...policy.model import Limits
from .meter import Meter

if sys.platform == "linux":
    from .cgroup_meter import CgroupMeter
    from .delegation import find_delegated
    from .subtree import Subtree
elif sys.platform == "win32":
    from ..windows.meter import JobMeter


class Accounting:
    """One for the whole supervisor, made before it has any child. `method` says who counts and enforces."""

    def __init__(self, owner: int) -> None:
        self.method = "Job Objects" if sys.platform == "win32" else "sampling"
        if sys.platform == "linux":
            self._subtree: Subtree | None = None
            # If the owner is not the parent, it has died and its id may be a stranger's.
            ours = {os.getpid()} | ({owner} & {os.getppid()})
            with suppress(OSError):
                if base := find_delegated(ours):
                    self._subtree = Subtree(base, ours)
                    self.method = "cgroup v2"

    def meter(self, limits: Limits) -> Meter:
        if sys.platform == "win32":
            return JobMeter(limits)
        if sys.platform == "linux" and self._subtree:
            # If no more cgroups may be made, the limits still hold, and the record shows no cgroup.
            with suppress(OSError):
                return CgroupMeter(limits, self._subtree.next_group())
        return Meter(limits)

    def close(self) -> None:
        if sys.platform == "linux" and self._subtree:
            self._subtree.close()
            self._subtree = None
