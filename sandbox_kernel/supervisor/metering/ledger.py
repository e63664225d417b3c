"""A tree's CPU time, from samples."""

from ...backends.system import is_alive
from .source import sampling


class CpuLedger:
    """Adds up each process's own time. A parent that ignores SIGCHLD is not credited with its children's."""

    def __init__(self) -> None:
        self._seen: dict[tuple[int, int], float] = {}
        self._total = 0.0

    def update(self, stats: dict[int, sampling.Stat]) -> float:
        now = {(pid, stat.started): stat.own_time for pid, stat in stats.items()}
        self._total += sum(seconds - self._seen.get(key, 0) for key, seconds in now.items())
        # A walk misses a process while it is being adopted. It must not come back as a new one.
        missed = (key for key in self._seen.keys() - now.keys() if is_alive(key[0]))
        self._seen = now | {key: self._seen[key] for key in missed}
        return self._total
