"""Builds the Landlock ruleset for a plan, and keeps it for as long as the folders it listed stay the same."""

import os
import stat
import time
from contextlib import suppress

from ...policy.paths import join, lineage, parent
from ..stamps import Stamp, is_settled, stamp
from . import landlock
from .plan import KERNEL_FOLDERS, FloorPlan, Region
from .spares import Spare

Identity = tuple[int, int]


def _identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


class Floor:
    def __init__(self, plan: FloorPlan, proc: int, spares: list[Spare]) -> None:
        self.plan, self.spares = plan, spares
        self._proc = proc
        self._readable: set[Identity] = set()
        self._listed: dict[str, Stamp] = {}
        self._roots: dict[str, Stamp] = {}
        self._built = time.time_ns()
        # Whole system folders, where the broker can let a read continue without looking further.
        self.settled: list[str] = []
        self.ruleset = -1
        self.ruleset = landlock.create_ruleset(plan.file_rights, plan.network_rights)
        for region in plan.regions:
            for root in region.roots:
                self._roots[root] = stamp(root)[:2]
                self._grant(region, root)
        for spare in spares:
            landlock.allow(
                self.ruleset,
                spare.descriptor,
                landlock.READING & (-1 if spare.is_folder else landlock.FILE_RIGHTS),
            )

    def __del__(self) -> None:
        if self.ruleset >= 0:
            os.close(self.ruleset)

    def _grant(self, region: Region, path: str) -> None:
        # Landlock passes over the folder that a mount stands on.
        path = self.plan.mounts.get(path, path)
        if path in region.split and not os.path.isfile(path):
            self._listed[path] = stamp(path)
            for name in self._entries(region, path):
                if (entry := join(path, name)) not in region.skipped:
                    self._grant(region, entry)
            return
        try:
            descriptor = os.dup(self._proc) if path == "/proc" else os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            return
        try:
            status = os.fstat(descriptor)
            is_folder = stat.S_ISDIR(status.st_mode)
            rights = region.rights & self.plan.file_rights & (-1 if is_folder else landlock.FILE_RIGHTS)
            # A link on the way could have been swapped in by a running command.
            real = path == "/proc" or os.readlink(f"/proc/self/fd/{descriptor}") == path
            if rights and real and not stat.S_ISLNK(status.st_mode):
                with suppress(OSError):
                    landlock.allow(self.ruleset, descriptor, rights)
                if rights & landlock.READ_FILE:
                    self._readable.add(_identity(status))
                    if is_folder and parent(path) == "/" and path not in KERNEL_FOLDERS[:2]:
                        self.settled.append(f"{path}/")
        finally:
            os.close(descriptor)

    @staticmethod
    def _entries(region: Region, folder: str) -> list[str]:
        try:
            return os.listdir(folder)
        except OSError:
            # A folder such as /home may be closed to listing, yet lead to what is known beneath it.
            known = (step for path in region.split | region.skipped for step in lineage(path))
            return list({step.rpartition("/")[2] for step in known if step != "/" and parent(step) == folder})

    def is_current(self) -> bool:
        return (
            all(stamp(path) == seen for path, seen in self._listed.items())
            and all(is_settled(seen, self._built) for seen in self._listed.values())
            and all(stamp(path)[:2] == seen for path, seen in self._roots.items())
            and not any(spare.used for spare in self.spares)
        )

    def covers(self, path: str) -> bool:
        found = self._readable | {spare.identity for spare in self.spares}
        return any(stamp(step)[:2] in found for step in lineage(path))
