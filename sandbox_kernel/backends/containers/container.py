"""One command's container, as the supervisor sees it."""

import asyncio
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import psutil

from ..base import Access, Launch, LaunchError
from . import scripts
from .calls import Call, Invocation, new_name, succeeds
from .view import Bind

_START_SECONDS = 120
# How long output may be on its way through a runtime after the command has exited.
_RELAY_SECONDS = 0.2


SHARED_SOCKETS = {
    "shared-sockets": "a Unix socket or named pipe in a folder that the container sees can be used"
}


@dataclass(frozen=True)
class Order:
    """What a runtime is asked for. It may keep files in `folder`, and writes a process id to `pid_file`."""

    name: str
    folder: str
    binds: list[Bind]
    launch: Launch
    networked: bool
    argv: list[str]
    # The container whose network this one joins.
    beside: "Container | None"

    @property
    def pid_file(self) -> str:
        return f"{self.folder}/pid"


class Engine(Protocol):
    @property
    def shows_host(self) -> bool:
        """Whether the container's root is the host's."""

    @property
    def passes_streams(self) -> bool:
        """Whether a command gets the supervisor's own descriptors, with no runtime copying between."""

    @property
    def shows_processes(self) -> bool:
        """Whether the container's processes are this machine's."""

    @property
    def shares_loopback(self) -> bool: ...

    @property
    def leaves_cgroup_to_us(self) -> bool: ...

    async def prepare(self, access: Access) -> None: ...

    def gaps(self, *, networked: bool) -> dict[str, str]: ...

    def run(self, order: Order) -> Invocation: ...

    def execute(self, order: Order, argv: list[str]) -> Invocation: ...


class Container:
    """A `Tree`. Its first process is the shell that waits for the others."""

    def __init__(self, engine: Engine, launch: Launch, spare_folder: str) -> None:
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[int] = loop.create_future()
        self.ended: asyncio.Future[None] = loop.create_future()
        self.pid = self.reaped_peak_memory = 0
        self.reaped_cpu_time = 0.0
        self.name = new_name()
        self.folder = tempfile.mkdtemp(prefix="container-", dir=spare_folder)
        self._engine, self._launch, self._spare_folder = engine, launch, spare_folder
        self._shared = f"{self.folder}/shared"
        self._call: Call | None = None
        self._first: psutil.Process | None = None
        self._following: asyncio.Task[None] | None = None
        self._sent: set[int] = set()
        self._signalling: set[asyncio.Task[bool]] = set()

    @property
    def is_running(self) -> bool:
        """This knows sooner than `ended`, which waits for the clearing up."""
        return bool(
            self._call and self._call.is_running and (self._first is None or self._first.is_running())
        )

    def _write(self, name: str, text: str) -> None:
        with open(unfinished := f"{self.folder}/{name}", "wb") as file:
            file.write(os.fsencode(text))
        os.rename(unfinished, f"{self._shared}/{name}")

    def _report(self) -> scripts.Report:
        with suppress(OSError), open(f"{self._shared}/{scripts.REPORT}", "rb") as file:
            return scripts.Report(file.read(4096).decode(errors="replace"))
        return scripts.Report("")

    async def _await(self, condition: Callable[[scripts.Report], object], seconds: float) -> scripts.Report:
        """The report, once it meets the condition or the container has gone."""
        assert self._call is not None
        began = time.monotonic()
        while not (self._call.succeeded.done() or condition(self._report())):
            if (waited := time.monotonic() - began) > seconds:
                raise LaunchError(f"The container did not start within {seconds} seconds")
            await asyncio.wait([self._call.succeeded], timeout=min(0.003 + waited / 100, 0.1))
        return self._report()

    async def create(self, binds: list[Bind], *, networked: bool, beside: "Container | None" = None) -> None:
        """Returns when all is mounted. Nothing of the command's has run yet."""
        engine, launch = self._engine, self._launch
        os.mkdir(self._shared)
        self._write(scripts.REPORT, "")
        self._write(
            scripts.FIRST, scripts.first_script(passed=engine.passes_streams, terminal=launch.terminal)
        )
        binds = [
            *binds,
            Bind(scripts.FOLDER, self._shared),
            Bind(f"{scripts.FOLDER}/{scripts.REPORT}", f"{self._shared}/{scripts.REPORT}", writable=True),
        ]
        argv = ["/bin/sh", f"{scripts.FOLDER}/{scripts.FIRST}"]
        self._order = Order(self.name, self.folder, binds, launch, networked, argv, beside)
        with open(os.devnull, "r+b") as null:
            unused = [null.fileno(), null.fileno(), None] if engine.passes_streams else []
            self._call = call = Call(engine.run(self._order), [*unused, *launch.stdio], self._spare_folder)
        report = await self._await(lambda report: report.says("ready") and self._find_first(), _START_SECONDS)
        if call.succeeded.done() or not report.says("ready"):
            raise LaunchError(f"The container did not start: {call.complaint}")
        self.pid = self._first.pid if self._first else call.pid
        if launch.cgroup is not None and self._first and engine.leaves_cgroup_to_us:
            # If this fails, the meter finds the processes outside their cgroup, and samples them.
            with suppress(OSError):
                os.write(launch.cgroup, b"%d" % self.pid)

    def _find_first(self) -> bool:
        if self._engine.shows_processes:
            try:
                with open(self._order.pid_file) as file:
                    self._first = psutil.Process(int(file.read()))
            except (OSError, ValueError, psutil.Error):
                return False
        return True

    async def start(self, script: str) -> None:
        assert self._call is not None
        if self.ended.done():
            raise LaunchError("The sandbox was stopped before the command could start")
        self._write(scripts.COMMAND, script)
        report = await self._await(lambda r: r.says("started") or r.failure(self._launch), _START_SECONDS)
        if not report.says("started"):
            said = report.text.removeprefix("ready\n").strip() or self._call.complaint
            raise report.failure(self._launch) or LaunchError(f"The container stopped at once: {said}")
        self._following = asyncio.create_task(self._follow())

    async def _follow(self) -> None:
        assert self._call is not None
        report = await self._await(lambda report: report.exit_code(self._sent) is not None, float("inf"))
        code = report.exit_code(self._sent)
        if code is not None and report.has_survivors:
            if not self._engine.passes_streams:
                await asyncio.wait([self._call.succeeded], timeout=_RELAY_SECONDS)
            self.exited.set_result(code)
        await asyncio.shield(self._call.succeeded)
        self.reaped_cpu_time = self._report().cpu_time
        await self._clear_away()
        if not self.exited.done():
            self.exited.set_result(-signal.SIGKILL if code is None else code)
        self._end()

    def _end(self) -> None:
        if not self.ended.done():
            self.ended.set_result(None)

    async def discard(self) -> None:
        if self._following:
            await self.kill()
        else:
            await self._clear_away()
            self._end()

    async def _clear_away(self) -> None:
        if self._call:
            await self._call.stop()
        await asyncio.gather(*self._signalling)
        await asyncio.to_thread(shutil.rmtree, self.folder, ignore_errors=True)

    def pids(self) -> list[int]:
        if self._first is None or not self._first.is_running():
            return []
        from ..linux import procfs

        return procfs.with_descendants([self.pid])

    def signal(self, number: int) -> None:
        if self._call and not self._call.succeeded.done():
            self._sent.add(number)
            invocation = self._engine.execute(self._order, ["/bin/sh", "-c", _kill_line(number)])
            self._signalling.add(task := asyncio.create_task(succeeds(invocation, self._spare_folder)))
            task.add_done_callback(self._signalling.discard)

    async def kill(self) -> None:
        assert self._call is not None
        if self._first:
            # The kernel then ends the rest, sooner than a runtime would.
            with suppress(psutil.Error):
                self._first.kill()
        await self._call.stop()
        await asyncio.shield(self.ended)


def _kill_line(number: int) -> str:
    """By name, since numbers differ between macOS and Linux."""
    with suppress(ValueError):
        return f"kill -{signal.Signals(number).name.removeprefix('SIG')} -1"
    return f"kill -{number} -1"
