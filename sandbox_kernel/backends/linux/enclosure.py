"""Runs one sandbox's commands on Linux, with bubblewrap's namespaces or without."""

import asyncio
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

from ...policy.paths import WRITE
from ..base import Access, Backend, BackendError, Launch, Placement, Tree, Watcher
from ..wire import pack_rules
from . import apparmor, bubblewrap, landlock, spares
from .binds import PRIVILEGE, are_in_place, binder_argv, plan_binds
from .cell import Cell
from .features import probe
from .filters import build_filter
from .floor import Floor
from .plan import FloorPlan, Host, find_gaps, plan_filter, plan_floor
from .tree import ProcessTree

_KEPT_PLANS = 4


class _Watched(NamedTuple):
    watcher: Watcher
    floor: Floor | None


@dataclass
class _Prepared:
    """What was worked out for one access, kept because the next command most likely has the same."""

    access: Access
    plan: FloorPlan
    rules: bytes
    read_only: list[str]
    floor: Floor | None = None
    cell: Cell | None = None


class LinuxEnclosure:
    _remedy = bubblewrap.REMEDY

    def __init__(self, name: str, placement: Placement) -> None:
        self.name = name
        self._thorough, self._spare_folder = placement.thorough, placement.spare_folder
        self.made_in_temp: dict[str, int] = {}
        self._cells: dict[tuple[object, ...], Cell] = {}
        self._prepared: list[_Prepared] = []
        self._watched: dict[int, _Watched] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._starting = asyncio.Lock()
        self._swapping = asyncio.Lock()

    @cached_property
    def _host(self) -> Host:
        features = probe()
        if self.name == "landlock" and not features.landlock_abi:
            raise BackendError(features.no_landlock_reason)
        return Host(features, namespaces=self.name != "landlock", thorough=self._thorough)

    @property
    def has_proxy(self) -> bool:
        return self._host.features.broker

    @property
    def can_mount(self) -> bool:
        return self.name == "bubblewrap"

    def gaps(self, access: Access) -> list[str]:
        return find_gaps(access, self._host)

    def note_made(self, entries: dict[str, int]) -> None:
        for cell in self._cells.values() if entries and self._host.features.broker else ():
            cell.tell_broker("made", entries)

    def _wrapper(self, access: Access, view: list[str]) -> list[str]:
        """The command line that gives a fork server its namespaces. `view` is in bwrap's words."""
        privilege = PRIVILEGE if access.mounts else ()
        return bubblewrap.command_line(bubblewrap.find_bwrap(access.files), [*view, *privilege])

    async def _cell_for(self, access: Access, profile: str) -> Cell:
        """One cell serves all commands, unless the policy is in its mounts, or they have other mounts."""
        if profile and (mode := apparmor.loaded_profiles().get(profile, "enforce")) != "enforce":
            raise BackendError(
                f"The AppArmor profile {profile} has been put in {mode} mode. Enforce it again, or restart "
                "the sandbox to go on without it"
            )
        host, view = self._host, []
        if host.mounts_guard_files:
            package = __file__.rsplit("/", 3)[0]
            helpers = [os.path.realpath(path) for path in (sys.prefix, sys.base_prefix, package)]
            view = bubblewrap.mounts(access.files, helpers)
        binds = plan_binds(access.files, cover=not view)
        wanted = (*view, *binds, profile)
        async with self._starting:
            if (cell := self._cells.get(wanted)) and cell.alive:
                # Unloading a profile frees all that it held.
                held = not profile or apparmor.confines(cell.server_pid, profile)
                if held and are_in_place(binds, access.files, cell.proc):
                    return cell
                # It may still hold commands.
                self._cells[(cell,)] = self._cells.pop(wanted)
            for key in [key for key, old in self._cells.items() if old.idle]:
                await self._cells.pop(key).close()
            wrapper = self._wrapper(access, view or bubblewrap.masks(access.files)) if host.namespaces else []
            wrapper += binder_argv(binds) if binds else []
            cell = Cell(self._on_question if host.features.broker else None)
            try:
                await cell.start(
                    wrapper, "scoped" if host.abi >= landlock.ABI_SCOPES else "unscoped", profile
                )
            except BackendError as error:
                raise BackendError(
                    f"{error} {self._remedy}" if wrapper and not (binds or profile) else str(error)
                ) from None
            if host.features.broker:
                cell.tell_broker("host", cell.server_pid, host.namespaces, host.abi)
                cell.tell_broker("made", dict(self.made_in_temp))
            self._cells[wanted] = cell
            return cell

    def _prepare(self, access: Access, cell: Cell) -> _Prepared:
        prepared = next((entry for entry in self._prepared if entry.access == access), None)
        if prepared is None:
            plan = plan_floor(access, self._host)
            files, reading = access.files, plan.regions[0]
            fixed = (
                point for point in files.points - reading.split - reading.skipped if os.path.isdir(point)
            )
            read_only = [f"{p}/" for p in fixed if p != "/proc" and not files.check(p, WRITE).allowed]
            prepared = _Prepared(access, plan, pack_rules(files), read_only)
            self._prepared = [prepared, *self._prepared[: _KEPT_PLANS - 1]]
        floor = prepared.floor
        if self._host.abi and not (floor and prepared.cell is cell and floor.is_current()):
            blanks = floor.spares if floor else []
            if prepared.plan.trap_reads:
                blanks = spares.for_programs(blanks, prepared.plan.growing, self._spare_folder)
            elif self._host.features.broker:
                blanks = spares.for_entries(blanks, self._spare_folder)
            prepared.floor, prepared.cell = Floor(prepared.plan, cell.proc, blanks), cell
        return prepared

    async def launch(self, launch: Launch, watcher: Watcher) -> Tree:
        access = launch.access
        cell = await self._cell_for(access, launch.apparmor)
        prepared = self._prepare(access, cell)
        floor, trap_reads = prepared.floor, prepared.plan.trap_reads
        plan = plan_filter(access, self._host, trap_reads=trap_reads, server_pid=cell.inner_server_pid)

        def watch(tree: ProcessTree, listener: int) -> None:
            marker = tree.marker
            self._watched[marker] = _Watched(watcher, floor)
            tree.ended.add_done_callback(lambda _: self._watched.pop(marker))
            tree.regrant = partial(cell.tell_broker, "regrant", marker)
            settled = (*floor.settled, *prepared.read_only) if floor and trap_reads else None
            terminal = os.ttyname(launch.stdio[0]) if launch.terminal else None
            split = prepared.plan.regions[0].split if floor and not trap_reads else frozenset()
            details = (prepared.rules, access.network.mode, launch.proxy_port, terminal, settled, split)
            cell.tell_broker("watch", marker, *details, descriptors=[listener])

        return await cell.spawn(
            launch,
            ruleset=floor.ruleset if floor else None,
            program=build_filter(plan),
            filter_flags=self._host.features.listener_flags,
            on_listener=watch,
        )

    def _on_question(self, cell: Cell, message: tuple[Any, ...]) -> None:
        topic, marker, ticket, *details = message
        watched = self._watched.get(marker)
        if ticket is None:
            if topic == "made":
                path, inode = details
                self.made_in_temp[path] = inode
                if inode is None:
                    self.made_in_temp.pop(path, None)
            elif watched:
                getattr(watched.watcher, topic)(*details)
            return

        async def answer() -> None:
            verdict = None
            try:
                verdict = await self._judge(watched, topic, details) if watched else None
            finally:
                cell.tell_broker("verdict", ticket, verdict)

        task = asyncio.create_task(answer())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _judge(self, watched: _Watched, topic: str, details: list[Any]) -> object:
        if topic == "write":
            return await watched.watcher.may_write(*details)
        if topic == "socket":
            return await watched.watcher.may_use_socket(*details)
        if topic == "route":
            host, port, ask, record = details
            return await watched.watcher.route(host, port, ask=ask, record=record)
        if topic == "spare":
            return self._spare_for(watched, *details)
        async with self._swapping:
            for path in details:
                await self._make_runnable(watched, path)
        return True

    @staticmethod
    def _spare_for(watched: _Watched, path: str, is_folder: bool) -> str:
        with suppress(OSError):
            if watched.floor and (spare := spares.take(watched.floor.spares, path, is_folder=is_folder)):
                return spare.give_away() or ""
        watched.watcher.note(f"{path} is too new for this command to read. A later command can read it.")
        return ""

    @staticmethod
    async def _make_runnable(watched: _Watched, path: str) -> None:
        if watched.floor is None or watched.floor.covers(path):
            return
        with suppress(OSError):
            if spare := spares.take(watched.floor.spares, path):
                await asyncio.to_thread(spare.replace, path)
                return
        watched.watcher.note(f"{path} is too new for this command to run. A later command can run it.")

    async def close(self) -> None:
        while self._cells:
            await self._cells.popitem()[1].close()
        for task in self._tasks:
            task.cancel()
        for prepared in self._prepared:
            for spare in prepared.floor.spares if prepared.floor else ():
                spare.close()
        self._prepared.clear()


BUBBLEWRAP = Backend(1, partial(LinuxEnclosure, "bubblewrap"))
LANDLOCK = Backend(1, partial(LinuxEnclosure, "landlock"))


class Outside:
    """Runs the commands that were approved to leave the sandbox. They are tracked, and nothing more."""

    def __init__(self) -> None:
        self._cell = Cell()
        self._starting = asyncio.Lock()

    async def launch(self, launch: Launch) -> Tree:
        async with self._starting:
            if not self._cell.alive:
                self._cell = Cell()
                await self._cell.start([], "none")
        return await self._cell.spawn(launch)

    async def close(self) -> None:
        await self._cell.close()
