"""Chooses a backend by a real trial run."""

import asyncio
import os
import sys
from dataclasses import replace
from typing import NamedTuple

from .._plugins import PluginError
from ..policy.errors import SandboxUnavailableError
from .base import Access, Backend, BackendError, Enclosure, Launch, LaunchError, Placement, Preparing
from .registry import AUTOMATIC, BACKENDS

NO_MOUNTS = (
    "It cannot mount folders. Use bubblewrap, oci or podman, or open the folder where it is, "
    "with Policy(paths=...)."
)


class Trial(NamedTuple):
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
    async def denied(self, operation: str, target: str) -> None: ...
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


def _load(name: str) -> Backend:
    if sys.platform == "linux" and name in AUTOMATIC:
        # These are entry points too, but reading those of every package would slow each start.
        from .linux.enclosure import BUBBLEWRAP, LANDLOCK

        return BUBBLEWRAP if name == "bubblewrap" else LANDLOCK
    if name in ("bubblewrap", "landlock"):
        raise BackendError("It needs Linux. Use backend='auto'.")
    try:
        backend: Backend = BACKENDS.load(name)
    except PluginError as error:
        raise BackendError(str(error)) from error
    return backend


async def _open(name: str, placement: Placement, trial: Trial) -> Enclosure:
    backend = _load(name)
    if unknown := sorted(placement.options.keys() - set(backend.options)):
        takes = f"It takes: {', '.join(backend.options)}" if backend.options else "It takes none"
        raise BackendError(f"It has no option {unknown[0]!r}. {takes}. Change backend_options or backend.")
    enclosure = backend.open(placement)
    try:
        if trial.access.mounts and not enclosure.can_mount:
            raise BackendError(NO_MOUNTS)
        if isinstance(enclosure, Preparing):
            await enclosure.prepare(trial.access)
        if sys.platform == "win32" and name == "windows":
            from .windows.enclosure import try_jobs

            await try_jobs(trial.access)
        else:
            unmounted = replace(trial.access, files=replace(trial.access.files, mounts={}))
            await _try(enclosure, trial._replace(access=unmounted))
    except BaseException:
        await enclosure.close()
        raise
    return enclosure


async def open_enclosure(backend: str, placement: Placement, trial: Trial) -> Enclosure:
    tried = {}
    for name in AUTOMATIC if backend == "auto" else [backend]:
        try:
            return await _open(name, placement, trial)
        except BackendError as error:
            tried[name] = str(error)
    reasons = "".join(f"\n  {name}: {reason}" for name, reason in tried.items())
    raise SandboxUnavailableError(
        f"No backend can confine commands here, so none will run.{reasons}", tried=tried
    )
