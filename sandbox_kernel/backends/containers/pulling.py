"""Pulls an image, and tells how far that has come."""

import asyncio
import os
import re
import termios
import time

from ..base import BackendError, Placement
from .calls import Call, Invocation, last_complaint

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_BAR = re.compile(r"\[[-=>]*\] *")
_LAYER = re.compile(r"Copying (?:blob|config) (?:sha256:)?[0-9a-f]+")
_SECONDS_BETWEEN = 2


class _Teller:
    """Podman redraws a bar for each layer. Each is passed on when it has changed, but not too often."""

    def __init__(self, placement: Placement) -> None:
        self._tell, self._rest = placement.progress, ""
        self._told: dict[str, tuple[str, float]] = {}
        self.lines: list[str] = []

    def feed(self, data: bytes) -> None:
        *lines, self._rest = re.split(r"[\r\n]", self._rest + data.decode(errors="replace"))
        for raw in lines:
            line = " ".join(_BAR.sub("", _ESCAPE.sub("", raw)).split())
            if not (layer := _LAYER.match(line)):
                self.lines = [*self.lines[-20:], line]
                continue
            last, when = self._told.get(layer[0], ("", -_SECONDS_BETWEEN))
            if line != last and ("/" not in line or time.monotonic() - when >= _SECONDS_BETWEEN):
                self._told[layer[0]] = (line, time.monotonic())
                self._tell(line)


async def pull(invocation: Invocation, placement: Placement) -> None:
    image, loop, teller = invocation.argv[-1], asyncio.get_running_loop(), _Teller(placement)
    placement.progress(f"Pulling {image}")
    # Only a terminal is told the number of bytes.
    ours, theirs = os.openpty()

    def read() -> bool:
        try:
            teller.feed(data := os.read(ours, 65536))
        except OSError:
            return False
        return bool(data)

    try:
        termios.tcsetwinsize(theirs, (50, 160))
        os.set_blocking(ours, False)
        loop.add_reader(ours, read)
        with open(os.devnull, "r+b") as null:
            call = Call(invocation, [null.fileno(), null.fileno(), theirs], placement.spare_folder)
        pulled = await call.finish()
        while read():
            pass
    finally:
        loop.remove_reader(ours)
        os.close(ours)
        os.close(theirs)
    if not pulled:
        raise BackendError(f"{image} could not be pulled: {last_complaint(teller.lines)}. Check its name.")
    placement.progress(f"Pulled {image}")
