"""One command's accounts, kept by Windows in the command's job."""

import sys

assert sys.platform == "win32"

from contextlib import suppress

import psutil

from ...backends.base import Tree
from ...backends.windows.jobs import new_job
from ...policy.model import Limits
from ..metering.meter import Meter


def _committed(pid: int) -> int:
    with suppress(psutil.Error, OSError):
        return int(psutil.Process(pid).memory_info().vms)
    return 0


class JobMeter(Meter):
    """A job knows only its peak memory, so the present figure is sampled."""

    metric = "committed memory"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._job, self._hit = new_job(), list[str]()
        try:
            self._job.limit(int(self._limits.get("memory", 0)), int(self._limits.get("processes", 0)))
        except OSError:
            self._job.close()
            raise
        self.cgroup_entry = self._job.handle

    def _usage(self, tree: Tree, pids: list[int]) -> tuple[float, int]:
        return self._job.cpu_time(), sum(map(_committed, pids))

    def settle(self, tree: Tree) -> None:
        self.cpu_time = max(self.cpu_time, self._job.cpu_time())
        self._estimated_peak = self._job.peak_memory()

    def _refused(self) -> tuple[str, float] | None:
        self._hit = self._hit or self._job.limits_hit()
        if not self._hit:
            return None
        if self._hit[0] == "memory":
            return "memory", self._job.peak_memory()
        return "processes", self._limits["processes"]

    def exceeded(self) -> tuple[str, float] | None:
        return self._refused() or super().exceeded()

    def enforced(self, *, failed: bool) -> tuple[str, float] | None:
        return self._refused() if failed else None

    def close(self) -> None:
        super().close()
        self._job.close()
        self.cgroup_entry = None
