"""Tells a command's processes by their sandbox, which no fork, exec or `setsid` leaves."""

import ctypes

from ..portable.family import Mark

_GLOBAL_NAME, _NO_REPORT = 2, 0x40000000


def confined_as(tag: str) -> Mark:
    """Raises `OSError` or `AttributeError` on a system without the call, which Apple does not document."""
    check = ctypes.CDLL("/usr/lib/libSystem.B.dylib").sandbox_check
    # The name is variadic. On arm64 it is passed differently, which ctypes does for what is not listed here.
    check.argtypes = [ctypes.c_int, ctypes.c_char_p, ctypes.c_int]

    def verdict(pid: int, name: str) -> int:
        return int(check(pid, b"mach-lookup", _GLOBAL_NAME | _NO_REPORT, name.encode()))

    # Any other may look up both names or neither. The third look rules out one that has just been confined.
    return lambda pid: verdict(pid, tag) == 0 and verdict(pid, f"{tag}.not") == 1 and verdict(pid, tag) == 0


def unmarked(tag: str) -> Mark:
    return lambda pid: False
