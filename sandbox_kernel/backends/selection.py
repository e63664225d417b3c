"""Chooses a backend by a real trial run."""

import asyncio
import os
from dataclasses import dataclass

from ..policy.errors import SandboxUnavailableError
from . import AUTOMATIC
from .base import Access, BackendError, Enclosure, Launch, LaunchError
from .linux.enclosure import LinuxEnclosure


@dataclass(frozen=True)
class Trial:
    """Under `access`, a file can be made in `writable`, and none in `forbidden`."""

    access: Access
    writable: str
    forbidden: str


class _Bystander:
    """The trial's watcher, which allows nothing."""

    async def may_write(self, operation: str, path: str) -> None: ...
    async def may_use_socket(self, path: str) -> bool:
        return False

    async def route(self, host: str, port: int, *, ask: bool, record: bool) -> None: ...
    def refused(self, operation: str, target: str, reason: str) -> None: ...
    def looked_up(self, name: str) -> None: ...
    def using_proxy(self, client_port: int) -> None: ...
    def note(self, text: str) -> None: ...


async def _try(enclosure: Enclosure, trial: Trial) -> None:
    allowed, forbidden = f"{trial.writable}/trial", f"{trial.forbidden}/trial"
    argv = ["/bin/sh", "-c", 'echo > "$1"; echo > "$2"; exit 0', "trial", allowed, forbidden]
    with open(os.devnull, "r+b") as null:
        stdio = (null.fileno(),) * 3
        try:
            async with asyncio.timeout(60):
                tree = await enclosure.launch(Launch(argv, {}, "/", stdio, trial.access), _Bystander())
                await tree.ended
        except (LaunchError, TimeoutError) as error:
            raise BackendError(f"Its trial command did not run: {str(error) or 'it timed out'}.") from error
    made = [path for path in (allowed, forbidden) if os.path.exists(path)]
    for path in made:
        os.unlink(path)
    if forbidden in made:
        raise BackendError("Its trial command wrote a file that it should not have.")
    if not made:
        raise BackendError(f"Its trial command could not write to {trial.writable}. Check that disk's space.")


async def open_enclosure(backend: str, trial: Trial, *, thorough: bool, spare_folder: str) -> Enclosure:
    """With `thorough`, gaps that only cost speed to close are closed. No command can see `spare_folder`."""
    tried = {}
    for name in AUTOMATIC if backend == "auto" else [backend]:
        if name not in AUTOMATIC:
            tried[name] = f"This version has no such backend yet. Use one of: auto, {', '.join(AUTOMATIC)}."
            continue
        enclosure = LinuxEnclosure(name, thorough=thorough, spare_folder=spare_folder)
        try:
            await _try(enclosure, trial)
        except BaseException as error:
            await enclosure.close()
            if not isinstance(error, BackendError):
                raise
            tried[name] = str(error)
        else:
            return enclosure
    reasons = "".join(f"\n  {name}: {reason}" for name, reason in tried.items())
    raise SandboxUnavailableError(
        f"No backend can confine commands here, so none will run.{reasons}", tried=tried
    )
