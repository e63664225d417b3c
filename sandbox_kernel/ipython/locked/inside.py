"""The extension as it is in a locked kernel: a guest of the launcher's supervisor.

The refusals here are for clarity. Those that count are the supervisor's.
"""

import socket
from contextlib import suppress
from typing import Any, cast

from ...api import ambient, client
from ...api.sandbox import Sandbox
from ...drivers.local import Link
from ...policy.errors import SandboxError
from ...supervisor import messages as m
from ...supervisor.guest.greeting import Greeting
from ..cell_display import current_origin
from ..notebook import Notebook
from ..origin import cell_id


class _LaunchersSupervisor:
    """In place of a child process. It outlives this one, and only the stream tells of its end."""

    pid = 0

    def poll(self) -> None: ...

    def wait(self, timeout: float | None = None) -> None: ...


class _Anchor:
    """Keeps the connection open while the extension is unloaded, since there can be no second one."""

    def receive(self, event: m.Event, data: bytes) -> None: ...

    def lost(self) -> None: ...


def connect(stream: socket.socket, greeting: Greeting) -> None:
    ambient.locked = greeting
    link = Link(stream, cast(Any, _LaunchersSupervisor()))
    client.join("", _Anchor(), start=lambda: client.Client(link))


class LockedNotebook(Notebook):
    def __init__(self, shell: Any, greeting: Greeting) -> None:
        super().__init__(shell, greeting.setup.workspace)
        self._greeting = greeting

    def sandbox(self) -> Sandbox:
        with self._lock:
            if self._sandbox is None or self._sandbox.status == "closed":
                self._sandbox = Sandbox._from_setup(self._greeting.sandbox, self._greeting.setup)
            return self._sandbox

    def next_setup(self) -> m.Setup:
        return self._greeting.setup

    def change(self, **asked: object) -> None:
        raise ambient.refusal("Changing the policy")


def begin_cell(shell: Any) -> None:
    """Waits for the reply, so that what the cell is refused is shown in this cell."""
    if (origin := current_origin(shell)) and (link := client.shared()):
        with suppress(SandboxError):
            link.send(m.BeginCell(cell_id(shell), origin["header"]["msg_id"])).result()
