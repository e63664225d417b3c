"""What psutil says about a set of processes, where there is no /proc."""

from contextlib import suppress
from typing import NamedTuple

import psutil

from ..messages import Child

METRIC = "resident memory"


class Stat(NamedTuple):
    started: int
    own_time: float
    waited_time: float
    faults: int
    # Only ever compared with itself, so it may be in bytes.
    resident_pages: int


def read_stats(pids: list[int]) -> dict[int, Stat]:
    stats = {}
    for pid in pids:
        with suppress(psutil.Error), (process := psutil.Process(pid)).oneshot():
            times = process.cpu_times()
            stats[pid] = Stat(
                started=int(process.create_time() * 1000),
                own_time=times.user + times.system,
                waited_time=times.children_user + times.children_system,
                faults=0,
                resident_pages=process.memory_info().rss,
            )
    return stats


def run_times(pids: list[int]) -> dict[int, int]:
    """psutil's times are too coarse to prove that a process has not run."""
    return {}


def resident(stats: dict[int, Stat]) -> dict[int, int]:
    return {pid: stat.resident_pages for pid, stat in stats.items()}


def proportional(stats: dict[int, Stat], sizes: dict[int, int]) -> int:
    """Only root may ask which pages are shared, so they count once for each process."""
    return sum(sizes.values())


def listening_ports() -> dict[str, int]:
    """Only root may list every socket, so `describe` asks each process."""
    return {}


def describe(pids: list[int], listening: dict[str, int]) -> tuple[list[Child], list[int]]:
    children, ports = [], set[int]()
    for pid in pids[:500]:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            name = " ".join(process.cmdline())[:400] or f"[{process.name()}]"
            children.append(Child(pid, process.ppid(), pid, name.encode(errors="replace").decode()))
            sockets = process.net_connections("tcp")
            ports.update(each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN)
    return children, sorted(ports)
