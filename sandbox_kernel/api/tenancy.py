"""A `Sandbox` that a controller has opened, and its share in the lease."""

import gc
import itertools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from ..drivers import leases
from ..drivers.base import Driver
from ..drivers.changes import refused
from ..drivers.errors import SandboxBusyError
from ..drivers.records import Stored
from ..policy.errors import PolicyError
from ..policy.model import path_text
from ..supervisor.messages import Setup
from ..supervisor.place import Origin
from .handle import Handle
from .sandbox import Sandbox

_tenancies: "weakref.WeakValueDictionary[str, Tenancy]" = weakref.WeakValueDictionary()
_naming = threading.RLock()


class OpenedSandbox(Sandbox):
    def __init__(self, origin: Origin, /, **options: Any) -> None:
        self._origin = origin
        super().__init__(origin.place.workspace, **options)

    @property
    def id(self) -> str:
        setup = self._handle.setup
        return setup.origin.id if setup.origin and not setup.parent else self._handle.id


class Tenancy:
    """`name` is the id that the supervisor knows: the record's, or `ID~2` and so on for further opens."""

    def __init__(
        self, origin: Origin, driver: Driver, lease: leases.Lease, read: Callable[[], Stored]
    ) -> None:
        self.origin, self._driver, self._lease, self._read = origin, driver, lease, read
        self.handle: Handle | None = None
        names = itertools.chain([origin.id], (f"{origin.id}~{number}" for number in itertools.count(2)))
        with _naming:
            self.name = next(name for name in names if name not in _tenancies)
            _tenancies[self.name] = self
        lease.user = self

    def settle(self, setup: Setup) -> Setup:
        if self._driver.spill_folder and not setup.storage.spill_dir and self.origin.kind != "remote":
            setup = replace(setup, storage=replace(setup.storage, spill_dir=self._driver.spill_folder))
        return self._driver._prepare(self.origin.place, setup)

    def move_in(self, make: Callable[[], Sandbox]) -> Sandbox:
        """From here on, closing the sandbox ends the tenancy. So does a failure to make it."""
        try:
            sandbox = make()
            handle = self.handle = sandbox._handle
            handle.setup = self.settle(handle.setup)
        except BaseException:
            self.end()
            raise
        handle.check_lease, handle.end_lease = self._check, self.end
        return sandbox

    def open(self, cwd: object, options: dict[str, Any]) -> Sandbox:
        sandbox = self.move_in(lambda: OpenedSandbox(self.origin, id=self.name, **options))
        if cwd is not None:
            try:
                folder = find_folder(sandbox, path_text("cwd", cwd))
                sandbox._handle.configure(replace(sandbox._handle.setup, cwd=folder))
            except BaseException:
                sandbox.close()
                raise
        return sandbox

    def _check(self) -> None:
        id = self.origin.id
        if not self._lease.is_held:
            raise SandboxBusyError(
                f"The sandbox {id} belongs to the process that opened it, and this one is a fork. "
                "Close it there, then open it here.",
                id=id,
                status="ready",
                holder="the parent process",
            )
        if (stored := self._read()).status != "ready":
            raise refused("use", stored)

    def end(self) -> None:
        with _naming:
            if _tenancies.get(self.name) is self:
                del _tenancies[self.name]
        self._lease.release()


def find_folder(sandbox: Sandbox, path: str) -> str:
    """The real path, as the sandbox's own machine has it."""
    try:
        real = sandbox.files.realpath(path)
        problem = None if sandbox.files.stat(real).kind == "folder" else "it is not a folder"
    except OSError as error:
        problem = error.strerror
    if problem:
        raise PolicyError(
            f"Commands of the sandbox {sandbox.id} cannot run in {path}: {problem}. "
            "Make that folder first, or name another.",
            field="cwd",
        )
    return str(real)


def _handles(lease_path: str) -> list[Handle]:
    users = (lease.user for lease in leases.shares(lease_path))
    return [user.handle for user in users if isinstance(user, Tenancy) and user.handle]


def stop_tenants(lease_path: str) -> None:
    for handle in _handles(lease_path):
        handle.stop()


def close_dropped(lease_path: str) -> None:
    """A `Sandbox` that nothing refers to closes by itself, but only a moment later."""
    if leases.shares(lease_path):
        gc.collect()
    for handle in _handles(lease_path):
        if handle._abandoned:
            handle.close()


def _after_fork() -> None:
    global _naming
    _naming = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
