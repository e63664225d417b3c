"""Reads what Seatbelt has denied from the system's log, where each denial bears its command's tag."""

import asyncio
import json
import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from ..base import Access, Launch, LaunchError
from ..portable.launcher import Keepers, new_tag
from . import tools
from .language import Text, allow, deny, render, tagged
from .marks import unmarked
from .profile import VERSION

_DENIAL = re.compile(r"\(\d+\) deny\(\d+\) (\S+) ?(.*)\n(\S+)\s*\Z", re.DOTALL)
_START_ATTEMPTS, _START_SECONDS = 6, 0.5
_LONGEST_LAG = 1.0


class Denial(NamedTuple):
    operation: str
    target: str
    tag: str


def parse(line: bytes) -> Denial | None:
    with suppress(ValueError, TypeError, KeyError):
        entry = json.loads(line)
        # Any program can write to the log, but only the kernel as process 0.
        if entry["processID"] == 0 and (found := _DENIAL.search(entry["eventMessage"])):
            return Denial(*found.groups())
    return None


class DenialLog:
    def __init__(self, keepers: Keepers) -> None:
        self._keepers, self._prefix = keepers, f"sandbox-kernel.{new_tag()}."
        self.listeners: dict[str, Callable[[Denial], Awaitable[None]]] = {}
        self._reading: asyncio.Task[None] | None = None
        self._telling: set[asyncio.Future[None]] = set()
        self._heard = False

    def new_tag(self) -> str:
        return self._prefix + new_tag()

    @property
    def works(self) -> bool:
        return self._heard and self._reading is not None and not self._reading.done()

    async def start(self, access: Access) -> None:
        """Only an administrator may follow the log. It runs under a keeper, so that it ends when we do."""
        wanted = f'processID == 0 AND eventMessage CONTAINS "{self._prefix}"'
        argv = [tools.LOG, "stream", "--style", "ndjson", "--predicate", wanted]
        ours, theirs = os.pipe()
        with open(theirs, "wb") as output, open(os.devnull, "r+b") as null:
            stdio = (null.fileno(), output.fileno(), null.fileno())
            with suppress(LaunchError):
                await self._keepers.start(Launch(argv, {}, "/", stdio, access), unmarked, "")
        self._reading = asyncio.create_task(self._read(ours))
        for _ in range(_START_ATTEMPTS):
            if not (self._heard or self._reading.done()):
                self._heard = await self._sound(_START_SECONDS)

    async def _read(self, descriptor: int) -> None:
        lines, loop = asyncio.StreamReader(limit=2**20), asyncio.get_running_loop()
        with open(descriptor, "rb", 0) as pipe:
            transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), pipe)
            try:
                async for line in lines:
                    if (denial := parse(line)) and (listener := self.listeners.get(denial.tag)):
                        # One may wait for an answer about its command's proxy request.
                        self._telling.add(task := asyncio.ensure_future(listener(denial)))
                        task.add_done_callback(self._telling.discard)
            finally:
                transport.close()

    async def _sound(self, seconds: float) -> bool:
        """Has a harmless write denied, and waits to read of it."""
        tag, heard = self.new_tag(), asyncio.Event()

        async def hear(_: Denial) -> None:
            heard.set()

        rules = [VERSION, allow("default"), deny("file-write*", ("literal", Text(os.devnull)))]
        self.listeners[tag] = hear
        await tools.run(
            tools.SANDBOX_EXEC, *render(tagged(rules, tag)).arguments(), "/bin/sh", "-c", f": > {os.devnull}"
        )
        with suppress(TimeoutError):
            await asyncio.wait_for(heard.wait(), seconds)
        del self.listeners[tag]
        return heard.is_set()

    async def catch_up(self) -> None:
        """The log lags, but keeps its order: once a denial of our own has come, so have those before it."""
        if self.works:
            await self._sound(_LONGEST_LAG)

    def close(self) -> None:
        if self._reading:
            self._reading.cancel()
