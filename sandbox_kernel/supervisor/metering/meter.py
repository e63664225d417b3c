"""One command's accounts."""

import time

from ...backends.base import Tree
from ...policy.model import Limits
from ...policy.narrowing import limit_values
from . import sampling


class Meter:
    """`cgroup` is the path of the command's cgroup, and `cgroup_entry` a descriptor for joining it."""

    cgroup: str | None = None
    cgroup_entry: int | None = None
    metric = sampling.METRIC

    def __init__(self, limits: Limits) -> None:
        self._limits = limit_values(limits)
        self._rate_since = (time.monotonic(), 0.0)
        self._cost = 0.0
        self.cpu_time = self.cpu_percent = 0.0
        self.memory = self.peak_memory = 0
        self.peak_processes = 1

    def measure(self, tree: Tree, pids: list[int]) -> None:
        began = time.monotonic()
        now = sampling.sample(pids)
        self.cpu_time = max(self.cpu_time, tree.reaped_cpu_time + now.cpu_time)
        self.memory = now.memory
        self.peak_memory = max(self.peak_memory, now.memory)
        self.peak_processes = max(self.peak_processes, now.processes)
        since, cpu_then = self._rate_since
        if began - since > 0.4:
            self.cpu_percent = 100 * (self.cpu_time - cpu_then) / (began - since)
            self._rate_since = (began, self.cpu_time)
        self._cost = time.monotonic() - began

    def settle(self, tree: Tree) -> None:
        """Takes in what was learnt when the first process was reaped."""
        self.cpu_time = max(self.cpu_time, tree.reaped_cpu_time)
        self.peak_memory = self.peak_memory or tree.reaped_peak_memory

    def exceeded(self) -> tuple[str, float] | None:
        """The limit that was passed, and the peak."""
        peaks = {"cpu_time": self.cpu_time, "memory": self.peak_memory, "processes": self.peak_processes}
        return next(
            ((name, peak) for name, peak in peaks.items() if peak > self._limits.get(name, peak)), None
        )

    def enforced(self) -> tuple[str, float] | None:
        """The limit that the kernel itself held the tree to, if it did, and the peak."""
        return None

    def interval(self, age: float) -> float:
        """How long to wait before measuring again."""
        usual = 0.02 if "memory" in self._limits else min(0.02 + age / 4, 0.2)
        return max(usual, min(10 * self._cost, 1.0))

    def kill(self) -> None:
        """Kills the tree at one stroke, where the kernel can."""

    def close(self) -> None:
        self.memory, self.cpu_percent = 0, 0.0


class Accounting:
    """One for the whole supervisor. `method` says who counts and enforces."""

    method = "sampling"

    def meter(self, limits: Limits) -> Meter:
        return Meter(limits)

    def close(self) -> None:
        pass
