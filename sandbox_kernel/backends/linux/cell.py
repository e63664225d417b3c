"""A running pair of helpers, the warden and its fork server, as the supervisor talks to them."""

import asyncio
import itertools
import os
import resource
import select
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from ..._boot import helper_argv
from .. import open_files
from ..base import BackendError, Launch, LaunchError, launch_error
from . import procfs
from .channel import Channel
from .tree import ProcessTree

_STALL_SECONDS = 30
_CENSUS_SECONDS = 0.015
# About how long a kernel takes to finish a cell. A fork meanwhile would take its core.
_REPLY_SECONDS = 0.008
# Counting down from a start of our own keeps markers within the hard limit, and unlike any others.
_HARD_LIMIT = resource.getrlimit(procfs.MARKER_LIMIT)[1]
_markers = itertools.count(
    os.getpid() << 36 if _HARD_LIMIT == resource.RLIM_INFINITY else _HARD_LIMIT - 1, -1
)
# The supervisor's own helpers. Any other child of it is an orphan of some command.
spared: set[int] = set()


# A seccomp program, and the flags with which to install it.
Filter = tuple[bytes, int]


class _Blank(NamedTuple):
    """A child that has its filter, and waits on `report` for a command. It exits if that is closed."""

    marker: int
    seccomp: Filter
    report: Channel


def _channel() -> tuple[Channel, socket.socket]:
    ours, theirs = socket.socketpair()
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    ours.settimeout(_STALL_SECONDS)
    return Channel(ours), theirs


async def _receive(channel: Channel) -> tuple[tuple[Any, ...], list[int]]:
    if not channel.events():
        loop, readable, descriptor = asyncio.get_running_loop(), asyncio.Event(), channel.stream.fileno()
        loop.add_reader(descriptor, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(descriptor)
    return channel.receive()


class Cell:
    def __init__(self, on_question: Callable[["Cell", tuple[Any, ...]], None] | None = None) -> None:
        """Without `on_question`, which gets the broker's messages, there is no broker."""
        self.trees: dict[int, ProcessTree] = {}
        self.alive = False
        self.server_pid = self.inner_server_pid = 0
        self.proc = -1
        self._on_question = on_question
        self._census: tuple[float, dict[int | None, list[int]]] = (0, {})
        self._standby: _Blank | None = None
        self._last_filter: Filter | None = None
        self._idle_since = 0.0
        self._back_to_back = False
        self._closing: asyncio.Task[None] | None = None

    @property
    def idle(self) -> bool:
        return not self.trees

    async def start(self, wrapper: list[str], confinement: str, profile: str = "") -> None:
        self._server, server_end = _channel()
        self._warden, warden_end = _channel()
        server = helper_argv(
            "backends.linux.forkserver", [], server_end.fileno(), confinement, open_files.GIVEN, profile
        )
        role = "broker" if self._on_question else "watch"
        ends = (warden_end.fileno(), server_end.fileno())
        complaints, complain = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        with server_end, warden_end, open(complaints, "rb", 0) as said, open(complain, "wb", 0):
            try:
                self._process = subprocess.Popen(
                    helper_argv("backends.linux.warden", [], *ends, complain, role, *wrapper, *server),
                    pass_fds=(*ends, complain),
                    start_new_session=True,
                )
            except OSError as error:
                raise BackendError(f"Its helper process could not start: {error}.") from error
            spared.add(self._process.pid)
            server_end.close()
            self.alive = True
            try:
                (_, self.inner_server_pid), (self.proc,) = await _receive(self._server)
            except BaseException as error:
                await self.close()
                if not isinstance(error, EOFError):
                    raise
                lines = (said.read() or b"").decode(errors="replace").strip().splitlines()
                raise BackendError(f"{lines[-1].rstrip('.') if lines else 'Its helper exited'}.") from None
        self.server_pid = self._server.sender
        loop = asyncio.get_running_loop()
        loop.add_reader(self._server.stream, self._hear, self._server)
        loop.add_reader(self._warden.stream, self._hear, self._warden)

    def _hear(self, channel: Channel) -> None:
        try:
            message, _ = channel.receive()
        except EOFError:
            self._begin_closing()
            return
        if channel is self._warden:
            assert self._on_question
            self._on_question(self, message)
            return
        _, reaped, ended = message
        for marker, *accounts in reaped:
            if tree := self.trees.get(marker):
                tree.reaped(*accounts)
        for marker in ended & self.trees.keys():
            self.trees.pop(marker).end()
            self._census[1].pop(marker, None)
        if ended and self.idle:
            self._idle_since = time.monotonic()
            if self._back_to_back:
                self._stand_by()
            else:
                asyncio.get_running_loop().call_later(_REPLY_SECONDS, self._stand_by)

    def _send(self, channel: Channel, message: tuple[Any, ...], descriptors: list[int]) -> None:
        try:
            channel.send(message, descriptors)
        except OSError:
            self._begin_closing()

    def tell_broker(self, *message: object, descriptors: list[int] | None = None) -> None:
        self._send(self._warden, message, descriptors or [])

    def _roots(self, marker: int, fresh: bool) -> list[int]:
        # Many commands are sampled at once, so they share one look at the fork server's children.
        lasts = min(_CENSUS_SECONDS * max(1, len(self.trees) / 10), 1)
        if fresh or time.monotonic() - self._census[0] > lasts or marker not in self._census[1]:
            groups: dict[int | None, list[int]] = {}
            for pid in procfs.children(self.server_pid):
                groups.setdefault(procfs.marker_of(pid), []).append(pid)
            self._census = (time.monotonic(), groups)
        return self._census[1].get(marker, [])

    def _doom(self, marker: int) -> None:
        self._send(self._server, ("kill", marker), [])
        if self._on_question:
            self.tell_broker("forget", marker)

    def _fork(self, seccomp: Filter) -> _Blank:
        report, theirs = _channel()
        with theirs:
            self._send(self._server, ("fork", marker := next(_markers), *seccomp), [theirs.fileno()])
        return _Blank(marker, seccomp, report)

    def _stand_by(self) -> None:
        """Forks ahead for the next command, but never beside a running one, which could stop the blank."""
        if self.alive and self.idle and self._last_filter and not self._standby:
            with suppress(OSError):
                self._standby = self._fork(self._last_filter)

    def _take_blank(self, seccomp: Filter) -> _Blank:
        blank, self._standby, self._last_filter = self._standby, None, seccomp
        self._back_to_back = time.monotonic() - self._idle_since < 2 * _REPLY_SECONDS
        if blank and blank.seccomp == seccomp and not blank.report.events() & select.POLLHUP:
            return blank
        if blank:
            blank.report.stream.close()
        return self._fork(seccomp)

    async def spawn(
        self,
        launch: Launch,
        *,
        ruleset: int | None = None,
        program: bytes = b"",
        filter_flags: int = 0,
        on_listener: Callable[[ProcessTree, int], None] | None = None,
    ) -> ProcessTree:
        """Returns once the program has been executed. `on_listener` gets the tree and its listener."""
        marker, _, report = self._take_blank((program, filter_flags))
        tree = ProcessTree(marker, lambda fresh: self._roots(marker, fresh), lambda: self._doom(marker))
        spec = {name: getattr(launch, name) for name in ("argv", "env", "cwd", "umask", "terminal")} | {
            "cgroup": launch.cgroup is not None,
            "ruleset": ruleset is not None,
        }
        optional = [descriptor for descriptor in (ruleset, launch.cgroup) if descriptor is not None]
        self.trees[marker] = tree
        try:
            with report.stream:
                # If the child has failed already, its reason is still there to be read.
                with suppress(ConnectionError):
                    report.send((spec,), [*launch.stdio, *optional])
                with suppress(EOFError):
                    while True:
                        await self._follow_start(report, tree, launch, on_listener)
            if not tree.pid:
                raise LaunchError("The sandbox's helper stopped before the command could start")
        except BaseException:
            self._doom(marker)
            self.trees.pop(marker, None)
            tree.end()
            raise
        return tree

    async def _follow_start(
        self,
        report: Channel,
        tree: ProcessTree,
        launch: Launch,
        on_listener: Callable[[ProcessTree, int], None] | None,
    ) -> None:
        (step, *details), descriptors = await _receive(report)
        if step == "failed":
            raise launch_error(launch, *details)
        if step == "holding":
            tree.terminal_holder = report.sender
        elif step == "started":
            tree.pid = report.sender
            # Or each new command's first sample would cost a census of all the others.
            self._census[1][tree.marker] = [tree.terminal_holder or tree.pid]
        for listener in descriptors:
            if on_listener:
                on_listener(tree, listener)
            os.close(listener)

    def _begin_closing(self) -> "asyncio.Task[None]":
        if self._closing is None:
            self.alive = False
            for channel in (self._server, self._warden):
                asyncio.get_running_loop().remove_reader(channel.stream)
                channel.stream.close()
            if self._standby:
                self._standby.report.stream.close()
            self._closing = asyncio.create_task(self._clear_away())
        return self._closing

    async def _clear_away(self) -> None:
        """Each helper ends the commands when its channel closes. What is left then falls to this process."""
        deadline = time.monotonic() + 5
        while self._process.poll() is None:
            if time.monotonic() > deadline:
                self._process.kill()
            await asyncio.sleep(0.002)
        spared.discard(self._process.pid)
        procfs.kill_children(spared=spared)
        if self.proc >= 0:
            os.close(self.proc)
        while self.trees:
            self.trees.popitem()[1].end(lost=True)

    async def close(self) -> None:
        if self.alive or self._closing:
            await asyncio.shield(self._begin_closing())
