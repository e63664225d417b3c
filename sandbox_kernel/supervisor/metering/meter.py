"""One command's accounts, by sampling."""

import math
import os
import time

from ...backends.base import Tree
from ...policy.model import Limits
from ...policy.narrowing import limit_values
from .ledger import CpuLedger
from .memory import SampledMemory
from .source import sampling
from .stillness import Stillness

_SHORTEST_PAUSE, _USUAL_PAUSE, _LONGEST_PAUSE = 0.02, 0.25, 2.0
# Bytes a second: about what one core can fill.
_FASTEST_GROWTH = 2 * 2**30
# This many commands are sampled at the full rate. With more, the idle ones take turns.
_CROWD = 20
_BRIEF_SECONDS = 1.0
_CORES = os.cpu_count() or 1


class Meter:
    """`cgroup` is the path of the command's cgroup, and `cgroup_entry` a descriptor for joining it."""

    cgroup: str | None = None
    cgroup_entry: int | None = None
    metric = sampling.METRIC

    def __init__(self, limits: Limits) -> None:
        self._limits = limit_values(limits)
        self._began = self._active_at = time.monotonic()
        self._rate_since = (self._began, 0.0)
        self._cost = 0.0
        self._forget_processes()
        self.cpu_time = self.cpu_percent = 0.0
        self.memory = self._sampled_peak = self._estimated_peak = 0
        self._processes = self.peak_processes = 1

    def _forget_processes(self) -> None:
        self.pids: list[int] = []
        self._ledger, self._stillness = CpuLedger(), Stillness()
        self._sampled_memory = SampledMemory(self._limits.get("memory", math.inf))

    @property
    def peak_memory(self) -> int:
        return max(self._sampled_peak, self._estimated_peak)

    def refresh(self, tree: Tree) -> None:
        """Measures, unless nothing can have changed."""
        if self._sampled_memory.is_settled and self._stillness.holds(self.pids, self._counted_cpu_time(tree)):
            self._rate_since, self.cpu_percent = (time.monotonic(), self.cpu_time), 0.0
        else:
            self.measure(tree, tree.pids())

    def measure(self, tree: Tree, pids: list[int]) -> None:
        now, effort = time.monotonic(), time.thread_time()
        before = (self.cpu_time, self.memory, self._processes)
        self.pids = pids = list(dict.fromkeys(pids))
        self._processes = len(pids)
        self.peak_processes = max(self.peak_processes, self._processes)
        if self._processes > self._limits.get("processes", math.inf):
            # A fork loop doubles while its processes are being read.
            return
        cpu_time, self.memory = self._usage(tree, pids)
        self.cpu_time = max(self.cpu_time, cpu_time)
        self._sampled_peak = max(self._sampled_peak, self.memory)
        if (self.cpu_time, self.memory, self._processes) != before:
            self._active_at = now
        since, cpu_then = self._rate_since
        if now - since > 0.4:
            self.cpu_percent = 100 * (self.cpu_time - cpu_then) / (now - since)
            self._rate_since = (now, self.cpu_time)
        self._cost = time.thread_time() - effort

    def _counted_cpu_time(self, tree: Tree) -> float:
        """What is known without reading any process."""
        return tree.reaped_cpu_time

    def _usage(self, tree: Tree, pids: list[int]) -> tuple[float, int]:
        stats = sampling.read_stats(pids)
        credited = tree.reaped_cpu_time + sum(stat.own_time + stat.waited_time for stat in stats.values())
        return max(credited, self._ledger.update(stats)), self._sampled_memory.read(stats)

    def settle(self, tree: Tree) -> None:
        """Takes in what was learnt when the first process was reaped."""
        self.cpu_time = max(self.cpu_time, tree.reaped_cpu_time)
        if time.monotonic() - self._began < _BRIEF_SECONDS or not self._sampled_peak:
            # Samples miss most of a brief command. This figure has mapped files in it, so no limit uses it.
            self._estimated_peak = self._peak_between_samples(tree)

    def _peak_between_samples(self, tree: Tree) -> int:
        return tree.reaped_peak_memory

    def exceeded(self) -> tuple[str, float] | None:
        """The limit that was passed, and the peak."""
        peaks = {"processes": self.peak_processes, "memory": self._sampled_peak, "cpu_time": self.cpu_time}
        return next(
            ((name, peak) for name, peak in peaks.items() if peak > self._limits.get(name, peak)), None
        )

    def enforced(self, *, failed: bool) -> tuple[str, float] | None:
        """The limit with which the kernel itself ended the tree or made it fail, and the peak."""
        return None

    def _time_to_fill_memory(self) -> float:
        return (self._limits.get("memory", math.inf) - self.memory) / _FASTEST_GROWTH

    def interval(self, running: int) -> float:
        """How long to wait before measuring again, when `running` commands share the supervisor."""
        now = time.monotonic()
        idle, crowd = now - self._active_at, max(1, running / _CROWD)
        pause = min(
            _SHORTEST_PAUSE + (now - self._began) / 4,
            _USUAL_PAUSE,
            (self._limits.get("cpu_time", math.inf) - self.cpu_time) / _CORES + idle / 10,
            self._time_to_fill_memory() + idle / 50,
        )
        pause = max(pause, _SHORTEST_PAUSE, 10 * self._cost)
        pause = min(pause * (crowd if idle > _USUAL_PAUSE else math.sqrt(crowd)), _LONGEST_PAUSE)
        # A crowd wakes together, which costs less than waking one by one.
        return pause - (now + pause) % _USUAL_PAUSE if pause > 2 * _USUAL_PAUSE else pause

    def kill(self) -> None:
        """Kills the tree at one stroke, where the kernel can."""

    def close(self) -> None:
        self.memory, self.cpu_percent = 0, 0.0
        self._forget_processes()
