"""The notebook's own sandbox, and what the user has asked of it."""

import os
import threading
from typing import TYPE_CHECKING, Any

from .._imports import trusted_imports
from ..api.arguments import read_command
from ..api.sandbox import Sandbox
from ..api.setup import build_setup
from ..policy.errors import SandboxUnavailableError
from ..policy.model import Limits, Policy
from ..supervisor.messages import Command, Setup

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

SANDBOX_ID = "notebook"


def current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise SandboxUnavailableError(
            "The current folder no longer exists, so nothing was run. Use %cd to move to one that does."
        ) from None


class Notebook:
    """`policy`, `limits` and `backend` hold only what was asked for; the rest comes from the settings."""

    def __init__(self, shell: "InteractiveShell", workspace: str) -> None:
        self.shell = shell
        self.workspace = workspace
        self.policy = Policy()
        self.limits = Limits()
        self.backend: str | None = None
        self._sandbox: Sandbox | None = None
        self._lock = threading.RLock()

    def sandbox(self) -> Sandbox:
        """Made on first use, and again after it was closed. Raises `SandboxError` if the config is broken."""
        with self._lock:
            if self._sandbox is None or self._sandbox.status == "closed":
                self._sandbox = self._make(self._setup(self.policy, self.limits, self.backend))
            return self._sandbox

    def change(
        self, *, policy: Policy | None = None, limits: Limits | None = None, backend: str | None = None
    ) -> None:
        """Replaces those given, for later commands. If it raises, nothing has changed."""
        with self._lock:
            asked = (policy or self.policy, limits or self.limits, backend or self.backend)
            setup = self._setup(*asked)
            sandbox = self._sandbox
            if sandbox is None or sandbox.status == "closed":
                sandbox = self._make(setup)
            sandbox._handle.configure(setup)
            self._sandbox = sandbox
            self.policy, self.limits, self.backend = asked

    def command(self, text: str | list[str], **fields: Any) -> Command:
        """With the kernel's variables and current folder, unless `fields` has others."""
        given: dict[str, Any] = {"env": dict(os.environ), "cwd": current_folder()} | fields
        return Command(command=read_command(text), **given)

    def close(self) -> None:
        with self._lock:
            if self._sandbox:
                self._sandbox.close()

    def _setup(self, policy: Policy, limits: Limits, backend: str | None) -> Setup:
        with trusted_imports():
            return build_setup(self.workspace, policy, limits, backend=backend, notebook=True)

    def _make(self, setup: Setup) -> Sandbox:
        return Sandbox._from_setup(SANDBOX_ID, setup)
