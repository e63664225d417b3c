"""Job Objects, which end, limit and count a command's processes. They confine neither files nor network."""

import sys

from ..base import Backend, BackendError, Enclosure, Placement


def _open(placement: Placement) -> Enclosure:
    if sys.platform == "win32":
        from .enclosure import WindowsEnclosure

        return WindowsEnclosure()
    raise BackendError("It runs only on Windows. Use backend='auto'.")


BACKEND = Backend(1, _open, ("shell",))
