"""One command's processes, as the supervisor sees them."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress

from . import procfs


class ProcessTree:
    def __init__(self, marker: int, roots: Callable[[bool], list[int]], doom: Callable[[], None]) -> None:
        """`roots(fresh)` gives the fork server's children with this marker; `doom` has it kill them."""
        loop = asyncio.get_running_loop()
        self.marker = marker
        self.pid = 0
        self.terminal_holder: int | None = None
        self.exited: asyncio.Future[int] = loop.create_future()
        self.ended: asyncio.Future[None] = loop.create_future()
        self.reaped_cpu_time = 0.0
        self.reaped_peak_memory = 0
        # Whether it was ended because a helper went away.
        self.lost = False
        # Replaces the path grants that the broker holds for it, and has it ask anew about the rest.
        self.regrant: Callable[[dict[str, int]], None] | None = None
        self._roots, self._doom = roots, doom

    def reaped(self, code: int | None, cpu_time: float, peak_memory: int) -> None:
        self.reaped_cpu_time += cpu_time
        self.reaped_peak_memory = max(self.reaped_peak_memory, peak_memory)
        if code is not None and not self.exited.done():
            self.exited.set_result(code)

    def end(self, *, lost: bool = False) -> None:
        self.lost = lost
        self.reaped(-signal.SIGKILL, 0, 0)
        if not self.ended.done():
            self.ended.set_result(None)

    def pids(self, *, fresh: bool = False) -> list[int]:
        found = [] if self.ended.done() else procfs.with_descendants(self._roots(fresh))
        return [pid for pid in found if pid != self.terminal_holder]

    def signal(self, number: int) -> None:
        for pid in self.pids(fresh=True):
            procfs.signal_marked(pid, self.marker, number)

    async def kill(self) -> None:
        """Returns when the tree is gone, or has had ten seconds: a process can be stuck in the kernel."""
        for _ in range(40):
            if self.ended.done():
                return
            self._doom()
            self.signal(signal.SIGKILL)
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(self.ended), 0.25)
