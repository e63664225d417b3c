"""Confines commands on macOS with `sandbox-exec`. It has not yet been run on a Mac."""

import sys

from ..base import Backend, BackendError, Enclosure, Placement


def _open(placement: Placement) -> Enclosure:
    if sys.platform == "darwin":
        from .enclosure import SeatbeltEnclosure

        return SeatbeltEnclosure(placement)
    raise BackendError("It is part of macOS. Use backend='auto'.")


SEATBELT = Backend(api_version=1, open=_open, options=("profile",))
