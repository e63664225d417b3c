"""A tree's memory by sampling, with the slow reading taken only as often as it is worth."""

import threading
import time

from .source import sampling

# Linux walks this much in about ten milliseconds. More is read on a thread, so that output keeps flowing.
_QUICK_WALK = 2**30
_CLOSE_ENOUGH = 1.02
# The pause after a walk, as a multiple of its cost.
_REST_NEAR_LIMIT, _REST = 4, 50


class SampledMemory:
    """The truth lies between the largest process's memory and the sum of all, and both are quick to read."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._state: dict[int, tuple[int, int]] = {}
        self._least = self._most = self._walked = 0
        self._walked_at = self._walk_cost = 0.0
        self._walking = self._stale = False
        # Whether the last reading was final, with no walk owed or under way.
        self.is_settled = True

    def read(self, stats: dict[int, sampling.Stat]) -> int:
        state = {pid: (stat.faults, stat.resident_pages) for pid, stat in stats.items()}
        changed, self._state = state != self._state, state
        if changed or (self._stale and self._walk_is_due()):
            sizes = sampling.resident(stats)
            self._least, self._most = max(sizes.values(), default=0), sum(sizes.values())
            self._stale = self._most > self._least * _CLOSE_ENOUGH or self._least <= self._limit < self._most
            if not self._stale:
                self._walked = 0
            elif self._walk_is_due():
                self._walking, self._stale = True, False
                if self._most <= _QUICK_WALK:
                    self._walk(stats, sizes)
                else:
                    threading.Thread(target=self._walk, args=(stats, sizes), daemon=True).start()
        self.is_settled = not (self._walking or self._stale)
        return max(self._least, min(self._walked, self._most))

    def _walk_is_due(self) -> bool:
        rest = _REST_NEAR_LIMIT if self._most > self._limit else _REST
        return not self._walking and time.monotonic() - self._walked_at >= rest * self._walk_cost

    def _walk(self, stats: dict[int, sampling.Stat], sizes: dict[int, int]) -> None:
        began = time.thread_time()
        try:
            self._walked = sampling.proportional(stats, sizes)
        finally:
            self._walked_at, self._walk_cost = time.monotonic(), time.thread_time() - began
            self._walking = False
