"""Calls of a container runtime, each under a keeper."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ..._boot import helper_argv
from ..base import BackendError

if sys.platform == "linux":
    from ..linux.cell import spared
else:
    spared: set[int] = set()


def new_name() -> str:
    return f"sandbox-kernel-{os.urandom(8).hex()}"


@dataclass(frozen=True)
class Invocation:
    """`removal` is run if it fails or is cut short."""

    argv: list[str]
    env: Mapping[str, str]
    removal: list[str] = field(default_factory=list)
    holds_terminal: bool = False


class Call:
    def __init__(self, invocation: Invocation, descriptors: Sequence[int | None], folder: str) -> None:
        """The runtime gets `descriptors` as its 0, 1, 2 and so on. None for the third keeps it in the log."""
        self._invocation, self._folder = invocation, folder
        self._log = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.complaint = ""
        self._line, theirs = socket.socketpair()
        orders = {
            "argv": invocation.argv,
            "removal": invocation.removal,
            "holds_terminal": invocation.holds_terminal,
            "descriptors": list(descriptors),
        }
        with theirs:
            try:
                self._keeper = subprocess.Popen(
                    helper_argv("backends.containers.keeper", [], json.dumps(orders)),
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=self._log,
                    env=invocation.env,
                    pass_fds=[descriptor for descriptor in descriptors if descriptor is not None],
                    start_new_session=True,
                )
            except OSError as error:
                self._line.close()
                self._log.close()
                raise BackendError(f"Its helper process could not start: {error}.") from error
        self.pid = self._keeper.pid
        spared.add(self.pid)
        self.succeeded = asyncio.create_task(self._wait())

    @property
    def is_running(self) -> bool:
        return self._keeper.poll() is None

    async def _wait(self) -> bool:
        self._line.setblocking(False)
        with self._line, self._log:
            with suppress(OSError):
                await asyncio.get_running_loop().sock_recv(self._line, 1)
            while (code := self._keeper.poll()) is None:
                await asyncio.sleep(0.001)
            spared.discard(self.pid)
            said = os.pread(self._log.fileno(), 2**16, 0).decode(errors="replace").splitlines()
        self.complaint = last_complaint(said)
        if code < 0:
            await self._clear_up_for_keeper()
        return code == 0

    async def _clear_up_for_keeper(self) -> None:
        if self._invocation.removal:
            await succeeds(Invocation(self._invocation.removal, self._invocation.env), self._folder)
        if sys.platform == "linux":
            from ..linux import procfs

            procfs.kill_children(spared=spared)

    async def stop(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)
        await asyncio.shield(self.succeeded)

    async def finish(self) -> bool:
        """Stops the runtime if the wait is cancelled."""
        try:
            return await asyncio.shield(self.succeeded)
        finally:
            await self.stop()


def last_complaint(lines: list[str]) -> str:
    lines = [line.strip() for line in lines if line.strip() and "level=warning" not in line]
    last = next((line for line in reversed(lines) if line.startswith("Error: ")), lines[-1] if lines else "")
    if "level=error msg=" in last:
        last = last.partition("level=error msg=")[2].strip('"').replace('\\"', '"')
    return last.removeprefix("Error: ").rstrip(".")[:600] or "it gave no reason"


async def output_of(invocation: Invocation, folder: str) -> str:
    """Raises `BackendError` with the runtime's own words."""
    with open(os.devnull, "rb") as null, tempfile.TemporaryFile(dir=folder) as output:
        call = Call(invocation, [null.fileno(), output.fileno(), None], folder)
        if not await call.finish():
            raise BackendError(call.complaint)
        output.seek(0)
        return output.read().decode(errors="replace")


async def succeeds(invocation: Invocation, folder: str) -> bool:
    try:
        await output_of(invocation, folder)
    except BackendError:
        return False
    return True
