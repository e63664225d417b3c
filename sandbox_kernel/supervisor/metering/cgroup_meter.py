"""One command's accounts, kept by the kernel in a cgroup of the command's own."""

import math
import os
from contextlib import suppress

from ...backends.base import Tree
from ...policy.model import Limits
from .cgroup import Cgroup
from .meter import Meter

# pids.max counts threads too, so it only bounds what a fork loop can do between two samples.
_TASKS_PER_PROCESS, _SPARE_TASKS = 4, 8192
_MOST_TASKS = 2**22
# With less, a command would be killed before it has started. A lower limit is left to the samples.
_LEAST_MEMORY = 4 * 2**20
_UNRECLAIMABLE = ("anon", "shmem", "kernel_stack", "pagetables", "slab_unreclaimable")


class CgroupMeter(Meter):
    metric = "cgroup memory without file cache"

    def __init__(self, limits: Limits, group: Cgroup) -> None:
        super().__init__(limits)
        self._group = group
        os.mkdir(group.path)
        try:
            self._set_limits()
            self.cgroup, self.cgroup_entry = group.path, group.open("cgroup.procs")
        except OSError:
            group.remove()
            raise

    def _set_limits(self) -> None:
        if memory := self._limits.get("memory"):
            self._group.write("memory.max", max(int(memory), _LEAST_MEMORY))
            self._group.write("memory.oom.group", 1)
            with suppress(FileNotFoundError):
                self._group.write("memory.swap.max", 0)
        if processes := self._limits.get("processes"):
            with suppress(FileNotFoundError):
                tasks = int(processes) * _TASKS_PER_PROCESS + _SPARE_TASKS
                self._group.write("pids.max", min(tasks, _MOST_TASKS))

    def _counted_cpu_time(self, tree: Tree) -> float:
        return self._group.counters("cpu.stat").get("usage_usec", 0) / 1e6

    def _usage(self, tree: Tree, pids: list[int]) -> tuple[float, int]:
        counters = self._group.counters("memory.stat")
        memory = sum(counters.get(name, 0) for name in _UNRECLAIMABLE)
        if self._group.pids().issuperset(pids):
            return self._counted_cpu_time(tree), memory
        # Usually a zombie. But a command with full access can leave, and must not shed its limits that way.
        sampled_time, sampled_memory = super()._usage(tree, pids)
        return max(self._counted_cpu_time(tree), sampled_time), max(memory, sampled_memory)

    def settle(self, tree: Tree) -> None:
        super().settle(tree)
        self.cpu_time = max(self.cpu_time, self._counted_cpu_time(tree))
        if self._ran_out_of_memory():
            self._estimated_peak = self._group.number("memory.max")

    def _peak_between_samples(self, tree: Tree) -> int:
        """memory.peak has the file cache in it, most of which is still there to be taken off."""
        counters = self._group.counters("memory.stat")
        cache = counters.get("file", 0) - counters.get("shmem", 0) + counters.get("slab_reclaimable", 0)
        return max(0, self._group.number("memory.peak") - cache) or tree.reaped_peak_memory

    def _ran_out_of_memory(self) -> bool:
        # A kill alone may be the machine's doing, or that of a cgroup above this one.
        events = self._group.counters("memory.events")
        return "memory" in self._limits and bool(events.get("oom") and events.get("oom_kill"))

    def enforced(self, *, failed: bool) -> tuple[str, float] | None:
        if self._ran_out_of_memory():
            return "memory", self.peak_memory
        if failed and self._group.counters("pids.events").get("max"):
            # Older kernels count a refusal here even when it came from a cgroup above.
            tasks = self._group.number("pids.peak")
            return ("processes", tasks) if tasks >= self._group.number("pids.max") > 0 else None
        return None

    def _time_to_fill_memory(self) -> float:
        return math.inf

    def kill(self) -> None:
        self._group.kill()

    def close(self) -> None:
        super().close()
        if self.cgroup_entry is not None:
            os.close(self.cgroup_entry)
            self.cgroup_entry = None
            self._group.remove()
