"""A cheap way to tell that a folder's entries have not changed."""

import os

# Two changes within one tick of the file system's clock can leave the same time stamp.
_TICK_NS = 20_000_000

# The device, the inode and the time of the last change, which no program can set; empty if nothing is there.
Stamp = tuple[int, ...]


def stamp(path: str) -> Stamp:
    try:
        status = os.lstat(path)
    except OSError:
        return ()
    return status.st_dev, status.st_ino, status.st_ctime_ns


def is_settled(stamp: Stamp, at: int) -> bool:
    """Whether any change after that time must give another stamp."""
    return not stamp or stamp[2] < at - _TICK_NS
