"""What /proc says about a set of processes."""

import os
import re
import time
from contextlib import suppress
from typing import NamedTuple

from ...backends.linux import procfs

METRIC = "PSS without file cache"
_TICKS = os.sysconf("SC_CLK_TCK")
_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", re.MULTILINE)
_PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s*(\d+)", re.MULTILINE)
_PF_FORKNOEXEC = 0x40
_FEW_FAULTS = 16


class Stat(NamedTuple):
    parent: int
    started: int
    own_time: float
    waited_time: float
    faults: int
    size: int
    resident_pages: int
    only_forked: bool
    threads: int


def read_stats(pids: list[int]) -> dict[int, Stat]:
    stats = {}
    for pid in pids:
        with suppress(OSError, IndexError):
            field = procfs.stat_fields(pid)
            stats[pid] = Stat(
                parent=int(field[1]),
                started=int(field[19]),
                own_time=(int(field[11]) + int(field[12])) / _TICKS,
                waited_time=(int(field[13]) + int(field[14])) / _TICKS,
                faults=int(field[7]) + int(field[9]),
                size=int(field[20]),
                resident_pages=int(field[21]),
                only_forked=bool(int(field[6]) & _PF_FORKNOEXEC),
                threads=int(field[17]),
            )
    return stats


def run_times(pids: list[int]) -> dict[int, int]:
    """How long each has run, to the nanosecond. Empty if one of them has gone."""
    try:
        # The clock that `clock_getcpuclockid` names.
        return {pid: time.clock_gettime_ns(~pid << 3 | 2) for pid in pids}
    except OSError:
        return {}


def _bytes_in(pid: int, stat: Stat, file: str, pattern: re.Pattern[bytes]) -> int | None:
    with suppress(OSError):
        folder = f"/proc/{pid}"
        if not stat.size and stat.threads > 1:
            # The first thread has exited, and only the others still show the memory.
            folder += f"/task/{os.listdir(f'{folder}/task')[-1]}"
        if found := pattern.findall(procfs.read_file(f"{folder}/{file}")):
            return 1024 * sum(map(int, found))
    return None


def _borrows_memory(stat: Stat, parent: Stat | None) -> bool:
    """Between vfork and exec, a child reports all of its parent's memory as its own."""
    fresh = stat.only_forked and stat.faults < _FEW_FAULTS
    return fresh and parent is not None and stat.size == parent.size


def resident(stats: dict[int, Stat]) -> dict[int, int]:
    """Each process's memory, with what it shares. This is quick to read."""
    return {pid: _bytes_in(pid, stat, "status", _RESIDENT) or 0 for pid, stat in stats.items()}


def proportional(stats: dict[int, Stat], sizes: dict[int, int]) -> int:
    """The memory of them all, with shared pages counted once. Linux walks every page to tell."""
    shares = {}
    for pid, stat in stats.items():
        if not _borrows_memory(stat, stats.get(stat.parent)):
            share = _bytes_in(pid, stat, "smaps_rollup", _PROPORTIONAL)
            # A process that may not be traced, such as ssh-agent, hides its share.
            shares[pid] = sizes[pid] if share is None else share
    # The share of one that let go of its pages meanwhile may have been counted again with the others'.
    return sum(
        shares[pid]
        for pid, after in read_stats(list(shares)).items()
        if (after.only_forked, bool(after.size)) == (stats[pid].only_forked, bool(stats[pid].size))
    )
