"""A controller's sandbox, while `%sandbox use` sends the notebook's commands there."""

import os
import posixpath
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from .._imports import trusted_imports
from ..api.controller import Controller
from ..api.sandbox import Sandbox
from ..api.setup import build_setup
from ..api.tenancy import Tenancy, find_folder
from ..drivers.errors import SandboxStateError
from ..drivers.records import Record
from ..policy.display import visible
from ..policy.model import Limits, Policy
from ..supervisor.messages import Setup

Asked = tuple[Policy, Limits, str | None, dict[str, str] | None]
# A kernel sets these to suit a cell, which cannot send the keys that a pager waits for.
_OF_THE_CELL = ("PAGER", "GIT_PAGER", "TERM")


class Visit:
    """It has the notebook's policy and limits, and a current folder of its own."""

    def __init__(self, controller: Controller, record: Record) -> None:
        self.controller, self.record = controller, record
        self.is_remote = record.kind == "remote"
        where = f"{record.where or 'an unknown machine'}, in the sandbox {record.id} ({record.driver})"
        self.where = visible(where.removesuffix(" ()"), one_line=True)
        self.workspace = self.folder = self._folder_before = record.workspace or "."
        # Another machine gets no others: a cell may load secrets into this process's at any time.
        self._variables: tuple[str, ...] = ()
        self._open: tuple[Tenancy, Sandbox] | None = None

    def is_of(self, record: Record) -> bool:
        mine = self.record
        return (record.id, record.created, record.workspace) == (mine.id, mine.created, mine.workspace)

    def _setup(self, tenancy: Tenancy, asked: Asked) -> Setup:
        policy, limits, backend, options = asked
        with trusted_imports():
            return build_setup(
                self.workspace,
                policy,
                limits,
                backend=backend,
                backend_options=options,
                origin=tenancy.origin,
                notebook=True,
            )

    def _tenancy(self, asked: Asked) -> tuple[Tenancy, Sandbox]:
        if self._open is None or self._open[1].status == "closed":
            id = self.record.id
            if not self.is_of(now := self.controller.get(id)):
                message = f"The sandbox {id} has been made anew. To go on in the new one: %sandbox use {id}"
                raise SandboxStateError(message, id=id, status=now.status)
            tenancy = self.controller._rent(id)
            sandbox = tenancy.move_in(lambda: Sandbox._from_setup(tenancy.name, self._setup(tenancy, asked)))
            self._open = tenancy, sandbox
            self.pass_on()
        return self._open

    def sandbox(self, asked: Asked) -> Sandbox:
        """Opened again if it was closed, or could not be opened before."""
        return self._tenancy(asked)[1]

    def pass_on(self, *variables: str) -> None:
        self._variables += variables
        if self._open and self.is_remote:
            self._open[1]._inherit_env = self._variables

    def configure(self, before: Asked, asked: Asked) -> Setup:
        tenancy, sandbox = self._tenancy(before)
        setup = replace(tenancy.settle(self._setup(tenancy, asked)), mounts=sandbox._handle.setup.mounts)
        sandbox._handle.configure(setup)
        return setup

    def command_fields(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        given = {"env": dict(os.environ), "cwd": self.folder, **fields}
        if not self.is_remote:
            return given
        # This machine's variables and shell mean nothing there, and its secrets should stay here.
        meant = {
            name: value
            for name, value in given["env"].items()
            if name in (*self._variables, *_OF_THE_CELL) or os.environ.get(name) != value
        }
        return given | {"env": meant, "shell": "bash"}

    def path(self, text: str) -> str:
        """Left for the sandbox's own machine to resolve."""
        paths = posixpath if self.is_remote else os.path
        return text if text.startswith("~") else str(paths.normpath(paths.join(self.folder, text)))

    def move(self, sandbox: Sandbox, text: str) -> None:
        folder = find_folder(
            sandbox, {"": self.workspace, "-": self._folder_before}.get(text, self.path(text))
        )
        self._folder_before, self.folder = self.folder, folder

    def running(self) -> int:
        sandbox = self._open and self._open[1]
        return len(sandbox._handle._running) if sandbox else 0

    def close(self) -> None:
        if self._open:
            self._open[1].close()
