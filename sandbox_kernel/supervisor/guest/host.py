"""Starts a guest in a sandbox, and stands between it and the owner's service."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ...policy.errors import SandboxUnavailableError
from ...policy.model import Policy
from ...policy.paths import WRITE, lineage
from .. import framing
from .. import messages as m
from ..scratch import Scratch
from .connection import GuestConnection, Serve
from .consent import GuestApprovals, GuestGrants
from .greeting import CHANNELS, KERNEL, Addresses, Greeting
from .role import Role
from .runs import KernelRun

if TYPE_CHECKING:
    from ..panel.desk import BaseDesk
    from ..sandbox import Box


class Host:
    def __init__(
        self, box: "Box", tell_owner: Callable[[m.Event, bytes], None], desk: "BaseDesk[Any] | None"
    ) -> None:
        self._box, self._tell_owner, self._desk = box, tell_owner, desk
        self._connection: GuestConnection | None = None
        self._kernel: KernelRun | None = None
        self._scratch = Scratch()

    async def start(self, command: m.Command, serve_as_owner: Serve) -> Addresses:
        box, setup = self._box, self._box.rulebook.setup
        self._require_sealing((await box.info()).gaps)
        box.approvals = GuestApprovals(box.emit, lambda: self._desk.unwatched_for if self._desk else None)
        box.grants = GuestGrants(setup, lambda: None)
        shown = replace(setup, owner=replace(setup.owner, environ={}, secrets=[], connection_file=None))
        addresses = Addresses(
            {name: f"{self._scratch.path}/{name}" for name in CHANNELS}, os.urandom(32).hex()
        )
        ours, theirs = socket.socketpair()
        with ExitStack() as stack:
            # The kernel binds nothing itself, so it cannot put another socket behind one of these paths.
            listeners = [
                stack.enter_context(socket.create_server(path, family=socket.AF_UNIX)).fileno()
                for path in addresses.paths.values()
            ]
            socket.send_fds(ours, [b"\0"], listeners)
        reader, writer = await asyncio.open_unix_connection(sock=ours)
        writer.write(framing.pack(Greeting(box.id, shown, addresses.key, self._own_folder())))
        kernel = self._kernel = box.runs[KERNEL] = KernelRun(box, command, theirs)
        self._connection = GuestConnection(reader, writer, Role(box, kernel, shown, serve_as_owner).serve)
        return addresses

    def _require_sealing(self, gaps: list[str]) -> None:
        """With some gaps, a kernel could rewrite the settings or the code of the next one."""
        setup, files = self._box.rulebook.setup, self._box.rulebook.access({}, Policy()).files
        names = {gap.partition(":")[0] for gap in gaps}.difference(setup.accept_gaps)
        for gap in names & {"carve-outs", "missing-paths"}:
            for path in (*setup.owner.config_files, *setup.owner.secrets):
                steps = [*lineage(os.path.abspath(path)), *lineage(os.path.realpath(path))]
                if gap == "missing-paths":
                    steps = [os.path.dirname(s) for s in steps if os.path.islink(s) or not os.path.exists(s)]
                if holder := next((step for step in steps if files.check(step, WRITE).allowed), None):
                    raise SandboxUnavailableError(
                        f"This host has the gap {gap}, so a kernel that writes {holder} could change {path} "
                        f"and unlock the next one. Move the notebook to a folder of its own, use read-only "
                        f"mode, or set accept_gaps={[gap]!r}."
                    )

    def _own_folder(self) -> str:
        rulebook = self._box.rulebook
        lasting = rulebook.access({}, Policy()).files.check(rulebook.folders.cache, WRITE).allowed
        return f"{rulebook.folders.cache if lasting else rulebook.folders.temp}/locked-kernel"

    def end_cell(self) -> None:
        if self._kernel:
            self._kernel.renew_access()

    def route(self, event: m.Event, data: bytes) -> None:
        """The guest hears of its own commands, and never of a request, which is not its to answer."""
        if event.process == KERNEL or isinstance(event, m.Asked | m.Answered):
            self._tell_owner(event, data)
        elif self._connection:
            self._connection.send(event, data)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._scratch.remove()
