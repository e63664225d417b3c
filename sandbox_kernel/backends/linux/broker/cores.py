"""Keeps the broker and a paused caller on one core while a descriptor changes hands.

A call and its answer stay on one core by themselves. A descriptor does not: each side wakes the other on an
idle core, which in a virtual machine costs more than all else that the broker does for a new file.
"""

import ctypes
import os
from collections.abc import Callable

_current_core = ctypes.PyDLL(None).sched_getcpu


def side_by_side(tid: int, work: Callable[[], int]) -> int:
    """`work` must leave the thread paused, so that neither it nor a child of it sees the change."""
    moved = []
    try:
        try:
            here = (_current_core(),)
            for thread in (tid, 0):
                if here[0] not in (cores := os.sched_getaffinity(thread)):
                    break
                os.sched_setaffinity(thread, here)
                moved.append((thread, cores))
        except OSError:
            pass
        return work()
    finally:
        for thread, cores in moved:
            try:
                os.sched_setaffinity(thread, cores)
            except OSError:
                continue
