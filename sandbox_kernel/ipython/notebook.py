"""The notebook's own sandbox, and what the user has asked of it."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import msgspec

from .._imports import trusted_imports
from ..api.arguments import read_command
from ..api.sandbox import Sandbox
from ..api.setup import build_setup
from ..policy.display import visible
from ..policy.errors import SandboxError, SandboxUnavailableError
from ..policy.model import Limits, Policy
from ..supervisor.messages import Command, Setup
from ..supervisor.place import HERE
from .origin import kernel_folder

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from .visit import Asked, Visit

SANDBOX_ID = "notebook"


def current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise SandboxUnavailableError(
            f"The current folder, {visible(kernel_folder(), one_line=True)}, has been removed, "
            "so nothing was run. Move to another with %cd."
        ) from None


class Notebook:
    """`policy`, `limits` and `backend` hold only what was asked for; the rest comes from the settings."""

    def __init__(self, shell: "InteractiveShell", workspace: str) -> None:
        self.shell = shell
        self.workspace = workspace
        self.policy = Policy()
        self.limits = Limits()
        self.backend: str | None = None
        self.backend_options: dict[str, str] | None = None
        self.accept_gaps: list[str] | None = None
        self.on_setup: Callable[[Setup], None] = lambda setup: None
        self._sandbox: Sandbox | None = None
        self._lock = threading.RLock()
        self._visit: Visit | None = None
        self._thread_at_home: int | None = None
        # The settings changed while another sandbox was in use.
        self._is_behind = False

    @property
    def visit(self) -> "Visit | None":
        """The sandbox that `%sandbox use` has named, if any."""
        return None if self._thread_at_home == threading.get_ident() else self._visit

    @property
    def where(self) -> str:
        return self._visit.where if self._visit else HERE

    @property
    def _asked(self) -> "Asked":
        return self.policy, self.limits, self.backend, self.backend_options

    def go(self, visit: "Visit | None") -> None:
        self._visit = visit
        with suppress(SandboxError):
            self.on_setup(self.next_setup())

    @contextmanager
    def at_home(self) -> Iterator[None]:
        self._thread_at_home = threading.get_ident()
        try:
            yield
        finally:
            self._thread_at_home = None

    def sandbox(self) -> Sandbox:
        """Made on first use, and again after it was closed. Raises `SandboxError` if the config is broken."""
        with self._lock:
            if visit := self.visit:
                return visit.sandbox(self._asked)
            if self._is_behind:
                self.change()
            if self._sandbox is None or self._sandbox.status == "closed":
                setup = self.next_setup()
                self._sandbox = Sandbox._from_setup(SANDBOX_ID, setup)
                self.on_setup(setup)
            return self._sandbox

    def next_setup(self) -> Setup:
        """What a sandbox made now would get."""
        return self._setup(*self._asked)

    def change(
        self,
        *,
        policy: Policy | None = None,
        limits: Limits | None = None,
        backend: str | None = None,
        backend_options: dict[str, str] | None = None,
    ) -> None:
        """Replaces those given, for later commands. If it raises, nothing has changed."""
        with self._lock:
            options = self.backend_options if backend_options is None else backend_options
            asked = (policy or self.policy, limits or self.limits, backend or self.backend, options)
            if visit := self.visit:
                setup = visit.configure(self._asked, asked)
                self._is_behind |= asked != self._asked
                self.policy, self.limits, self.backend, self.backend_options = asked
                self.on_setup(setup)
                return
            setup = self._setup(*asked)
            sandbox = self._sandbox
            if sandbox is None or sandbox.status == "closed":
                sandbox = Sandbox._from_setup(SANDBOX_ID, setup)
            setup = msgspec.structs.replace(setup, mounts=sandbox._handle.setup.mounts)
            sandbox._handle.configure(setup)
            self._sandbox, self._is_behind = sandbox, False
            self.policy, self.limits, self.backend, self.backend_options = asked
            self.on_setup(setup)

    def command(self, text: str | list[str], **fields: Any) -> Command:
        """With the kernel's variables and current folder, unless `fields` has others."""
        if visit := self.visit:
            return Command(command=read_command(text), **visit.command_fields(fields))
        given: dict[str, Any] = {"cwd": current_folder()} | fields
        if "env" not in given:
            given["env"] = dict(os.environ)
        return Command(command=read_command(text), **given)

    def close(self) -> None:
        with self._lock:
            if self._sandbox:
                self._sandbox.close()

    def _setup(
        self, policy: Policy, limits: Limits, backend: str | None, options: dict[str, str] | None
    ) -> Setup:
        if not os.path.isdir(self.workspace):
            raise SandboxUnavailableError(
                f"The workspace, {visible(self.workspace, one_line=True)}, has been removed. "
                "Move to another folder with %cd, then run %reload_ext sandbox_kernel."
            )
        with trusted_imports():
            return build_setup(
                self.workspace,
                policy,
                limits,
                backend=backend,
                backend_options=options,
                notebook=True,
                accept_gaps=self.accept_gaps,
            )
