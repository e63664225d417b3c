"""What /proc says about a set of processes."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass

from ...backends.linux import procfs

METRIC = "PSS without file cache"
_TICKS = os.sysconf("SC_CLK_TCK")
_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", re.MULTILINE)
_PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s*(\d+)", re.MULTILINE)


@dataclass(frozen=True)
class Sample:
    cpu_time: float = 0.0
    memory: int = 0
    processes: int = 0


def _memory(pid: int, *, shared: bool) -> int:
    """Dividing shared pages among their users is slow, so it is done only where there can be any."""
    if shared:
        with suppress(PermissionError):
            return 1024 * sum(map(int, _PROPORTIONAL.findall(procfs.read_file(f"/proc/{pid}/smaps_rollup"))))
    return 1024 * sum(map(int, _RESIDENT.findall(procfs.read_file(f"/proc/{pid}/status"))))


def sample(pids: list[int]) -> Sample:
    ticks = memory = processes = 0
    for pid in pids:
        with suppress(OSError):
            # Its own user and system time, and those of the children that it has waited for.
            ticks += sum(map(int, procfs.stat_fields(pid)[11:15]))
            processes += 1
            memory += _memory(pid, shared=len(pids) > 1)
    return Sample(ticks / _TICKS, memory, processes)
