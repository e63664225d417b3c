"""Runs one sandbox's commands on macOS, each under a profile of its own."""

import asyncio
import os
from dataclasses import replace

from ..base import Access, BackendError, Launch, LaunchError, Placement, Tree, Watcher
from ..portable.launcher import Keepers, KeptTree
from . import own_profile, ports, preparation, tools
from .denials import DenialLog
from .features import Features, probe
from .gaps import find_gaps
from .language import Form, render
from .marks import confined_as, unmarked
from .profile import for_command, for_launch, plan
from .reports import Reporter


class SeatbeltEnclosure:
    name = "seatbelt"
    has_proxy = True
    can_mount = False

    def __init__(self, placement: Placement) -> None:
        self._workspace, self._temp = preparation.on_disk(placement.workspace), placement.temp
        self._own = own_profile.load(placement)
        self.made_in_temp: dict[str, int] = {}
        self._keepers = Keepers()
        self._log = DenialLog(self._keepers)
        self._features: Features | None = None
        self._planned: tuple[Access, list[Form]] | None = None
        self._running: dict[KeptTree, Watcher] = {}

    def note_made(self, entries: dict[str, int]) -> None:
        self.made_in_temp |= entries

    def gaps(self, access: Access) -> list[str]:
        assert self._features is not None
        own = self._own.path if self._own else None
        return find_gaps(access, self._workspace, self._features, reports=self._log.works, own=own)

    def identify(self, client_port: int, proxy_port: int) -> None:
        for tree, watcher in self._running.items():
            if ports.is_connected(tree.pids(), client_port, proxy_port):
                watcher.using_proxy(client_port)
                return

    async def _closed_ports(self, launch: Launch) -> set[int]:
        """Seatbelt cannot tell whose a port is, so those that are taken now are closed by number."""
        network = launch.access.network
        assert self._features is not None
        if network.mode == "deny" or not self._features.closes_ports:
            return set()
        if (taken := await ports.on_machine()) is None:
            raise LaunchError(f"{tools.NETSTAT} failed, so this machine's services could not be closed off")
        own = ports.held_by(pid for tree in self._running for pid in tree.pids())
        others = {port for _, port in taken - own} - {launch.proxy_port}

        def is_allowed(port: int) -> bool:
            return any(network.check(host, port).allowed for host in ("localhost", "127.0.0.1"))

        return {
            port
            for _, port in taken
            if (port in others and not is_allowed(port)) or port in launch.closed_ports
        }

    async def _first_launch(self, access: Access) -> Features:
        features, _ = await asyncio.gather(probe(access, self._workspace), self._log.start(access))
        if self._own:
            profile = self._own.applied_to(plan(access, self._workspace), self._log.new_tag())
            if (
                trial := await tools.run(tools.SANDBOX_EXEC, *profile.arguments(), "/bin/sh", "-c", ":")
            ).returncode:
                said = trial.stderr.strip()[:500] or f"status {trial.returncode}"
                raise BackendError(f"A shell did not start under the profile {self._own.path}: {said}")
        return features

    async def launch(self, launch: Launch, watcher: Watcher) -> Tree:
        if self._own:
            self._own.check(launch.access)
        preparation.require_program(launch)
        preparation.make_ways(launch.access.files)
        launch = replace(launch, access=(access := preparation.as_on_disk(launch.access)))
        self._features = self._features or await self._first_launch(access)
        closed, tag = await self._closed_ports(launch), self._log.new_tag()
        if self._planned is None or self._planned[0] != access:
            self._planned = access, plan(access, self._workspace)
        rules = for_launch(self._planned[1], os.ttyname(launch.stdio[0]) if launch.terminal else None, closed)
        profile = self._own.applied_to(rules, tag) if self._own else render(for_command(rules, tag))
        argv, env = preparation.command_line(launch, self._workspace, self._temp)
        wrapped = replace(launch, argv=[tools.SANDBOX_EXEC, *profile.arguments(), *argv], env=env)
        self._log.listeners[tag] = Reporter(access, watcher, closed)
        try:
            marking = confined_as if self._features.marks else unmarked
            tree = await self._keepers.start(wrapped, marking, tag, self._log.catch_up)
        except BaseException:
            del self._log.listeners[tag]
            raise
        self._running[tree] = watcher
        tree.ended.add_done_callback(lambda _: (self._running.pop(tree), self._log.listeners.pop(tag)))
        return tree

    async def close(self) -> None:
        await self._keepers.close()
        self._log.close()
