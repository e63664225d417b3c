"""Starts commands under keepers, and follows their processes with psutil."""

import asyncio
import json
import os
import signal
import socket
import subprocess
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

import psutil

from ..._boot import helper_argv
from .. import open_files
from ..base import Launch, LaunchError, Tree, launch_error
from .family import VARIABLE, Family, Mark, in_environment

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.005, 0.25

# What must be done before a failed command counts as exited.
Pause = Callable[[], Awaitable[None]]


def new_tag() -> str:
    return os.urandom(12).hex()


class KeptTree:
    def __init__(self, keeper: "subprocess.Popen[bytes]", mark: Mark) -> None:
        loop = asyncio.get_running_loop()
        self.pid = 0
        self.exited: asyncio.Future[int] = loop.create_future()
        self.ended: asyncio.Future[None] = loop.create_future()
        self.reaped_cpu_time, self.reaped_peak_memory = 0.0, 0
        self.lost = False
        self._family = Family(keeper.pid, mark)
        self._hurry = asyncio.Event()

    def pids(self) -> list[int]:
        return [] if self.ended.done() else self._family.pids()

    def signal(self, number: int) -> None:
        if not self.ended.done():
            self._family.signal(number)
            self._hurry.set()

    async def kill(self) -> None:
        """Returns when the tree is gone, or has had ten seconds: a process can be stuck in the kernel."""
        for _ in range(200):
            if self.ended.done():
                return
            self.signal(signal.SIGKILL)
            await asyncio.wait([self.ended], timeout=0.05)

    async def follow(self, reports: asyncio.StreamReader, on_failure: Pause | None) -> None:
        """Returns when the last process is gone. Nothing tells of an orphan's exit, so it is polled for."""
        line = b""
        with suppress(ConnectionError):
            line = await reports.readline()
        code = -signal.SIGKILL.value
        if line:
            _, code, self.reaped_cpu_time, self.reaped_peak_memory = json.loads(line)
        self.lost = not line
        if code > 0 and on_failure:
            await on_failure()
        self.exited.set_result(code)
        pause = _SHORTEST_PAUSE
        while self._family.signal(signal.SIGKILL) if self.lost else self._family.pids():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), pause)
            pause = _SHORTEST_PAUSE if self._hurry.is_set() else min(2 * pause, _LONGEST_PAUSE)
            self._hurry.clear()
            self.lost |= reports.at_eof()


def _start_keeper(launch: Launch, channel: socket.socket) -> "subprocess.Popen[bytes]":
    libraries = [os.path.dirname(psutil.__path__[0])]
    stdin, stdout, stderr = launch.stdio
    return subprocess.Popen(
        helper_argv("backends.portable.keeper", libraries, channel.fileno()),
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        pass_fds=[channel.fileno()],
        start_new_session=True,
    )


class Keepers:
    def __init__(self) -> None:
        self._following: dict[asyncio.Task[None], KeptTree] = {}

    async def start(
        self, launch: Launch, marking: Callable[[str], Mark], tag: str, on_failure: Pause | None = None
    ) -> KeptTree:
        """`marking(tag)` tells the command's processes. The keeper imports it by name if it is left alone."""
        ours, theirs = socket.socketpair()
        reports, orders = await asyncio.open_unix_connection(sock=ours)
        spec = {name: getattr(launch, name) for name in ("argv", "env", "cwd", "umask", "terminal")}
        spec |= {"open_files": open_files.GIVEN, "mark": (marking.__module__, marking.__name__, tag)}
        try:
            with theirs:
                keeper = _start_keeper(launch, theirs)
            orders.write(json.dumps(spec).encode() + b"\n")
            step, *details = json.loads(await reports.readline() or b'["lost"]')
            if step == "lost":
                raise LaunchError("The sandbox's helper stopped before the command could start")
            if step == "failed":
                raise launch_error(launch, *details)
        except BaseException:
            orders.close()
            raise
        tree = KeptTree(keeper, marking(tag))
        (tree.pid,) = details

        async def follow() -> None:
            try:
                await tree.follow(reports, on_failure)
                orders.write(b"." * (not tree.lost))
            finally:
                orders.close()
                tree.ended.set_result(None)
            while keeper.poll() is None:
                await asyncio.sleep(_SHORTEST_PAUSE)

        task = asyncio.create_task(follow())
        self._following[task] = tree
        task.add_done_callback(self._following.pop)
        return tree

    async def close(self) -> None:
        await asyncio.gather(*(tree.kill() for tree in self._following.values()))
        if self._following:
            await asyncio.wait(self._following, timeout=1)


class Outside(Keepers):
    """Runs the commands that were approved to leave the sandbox. They are tracked, and nothing more."""

    async def launch(self, launch: Launch) -> Tree:
        tag = new_tag()
        return await self.start(replace(launch, env=launch.env | {VARIABLE: tag}), in_environment, tag)
