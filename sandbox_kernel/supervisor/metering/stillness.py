"""Tells when a sample could show nothing new: a process that has not run has not forked, grown or exited."""

import time

from .source import sampling

# A list of processes can lag by a second, so the last sample must come that long after they stopped.
_SETTLING_SECONDS = 1.0
# Swapping and sharing change a sleeper's memory.
_TRUSTED_SECONDS = 10.0


class Stillness:
    def __init__(self) -> None:
        self._clocks: tuple[dict[int, int], float] = ({}, 0.0)
        self._since = self._sampled_at = 0.0

    def holds(self, pids: list[int], counted_time: float) -> bool:
        """If this is false, the caller must take a sample.

        `pids` are the last one's. `counted_time` is CPU time that may come from processes which it missed.
        """
        now, run_times = time.monotonic(), sampling.run_times(pids)
        if not run_times or (run_times, counted_time) != self._clocks:
            self._clocks, self._since = (run_times, counted_time), now
        elif self._since + _SETTLING_SECONDS < self._sampled_at and now < self._sampled_at + _TRUSTED_SECONDS:
            return True
        self._sampled_at = now
        return False
