"""Builds the Landlock ruleset for a plan, and keeps it for as long as the folders it listed stay the same."""

import os
import stat
import time
from contextlib import suppress

from ...policy.paths import join, lineage, parent
from . import landlock
from .plan import KERNEL_FOLDERS, FloorPlan, Region
from .spares import Spare

# Two changes within one tick of the file system's clock can leave the same time stamp.
_TICK_NS = 20_000_000

Identity = tuple[int, int]


def _identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.lstat(path)
    except OSError:
        return ()
    return *_identity(status), status.st_mtime_ns


class Floor:
    def __init__(self, plan: FloorPlan, proc: int, spares: list[Spare]) -> None:
        self.plan, self.spares = plan, spares
        self._proc = proc
        self._readable: set[Identity] = set()
        self._listed: dict[str, tuple[int, ...]] = {}
        self._roots: dict[str, tuple[int, ...]] = {}
        self._built = time.time_ns()
        # Whole system folders, where the broker can let a read continue without looking further.
        self.settled: list[str] = []
        self.ruleset = -1
        self.ruleset = landlock.create_ruleset(plan.file_rights, plan.network_rights)
        for region in plan.regions:
            for root in region.roots:
                self._roots[root] = _stamp(root)[:2]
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
        if path in region.split and not os.path.isfile(path):
            self._listed[path] = _stamp(path)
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
            all(_stamp(path) == stamp for path, stamp in self._listed.items())
            and all(stamp[2] < self._built - _TICK_NS for stamp in self._listed.values() if stamp)
            and all(_stamp(path)[:2] == stamp for path, stamp in self._roots.items())
            and not any(spare.used for spare in self.spares)
        )

    def covers(self, path: str) -> bool:
        found = self._readable | {spare.identity for spare in self.spares}
        return any(_stamp(step)[:2] in found for step in lineage(path))
