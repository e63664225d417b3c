"""This server's kernels, and what they and their supervisors have published."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from jupyter_core.paths import jupyter_runtime_dir

from ..policy.errors import SandboxError
from ..supervisor import discovery
from ..supervisor.framing import UnknownIdError
from ..supervisor.panel import messages as panel
from .supervisors import Supervisor

# What each supervisor last said, or why it did not.
Views = dict[Supervisor, panel.View | SandboxError]


@dataclass
class Kernel:
    """A process that a kernel forks has a supervisor of its own, so there can be several."""

    id: str
    extension: dict[str, Any] | None = None
    supervisors: list[Supervisor] = field(default_factory=list)


class Kernels:
    def __init__(self, manager: Any) -> None:
        self._manager = manager
        self._scanning = asyncio.Lock()

    async def find(self) -> list[Kernel]:
        # The folder may be on a network file system that has stalled, which must not take every thread.
        async with self._scanning:
            records = await asyncio.to_thread(discovery.scan, jupyter_runtime_dir())
        kernels = {}
        for id in self._manager.list_kernel_ids():
            if connection_file := getattr(self._manager.get_kernel(id), "connection_file", ""):
                kernels[discovery.kernel_key(connection_file)] = Kernel(id)
        for record in records:
            if kernel := kernels.get(record.kernel):
                if record.kind == "extension":
                    kernel.extension = record.content
                elif record.kind == "supervisor":
                    kernel.supervisors.append(Supervisor(kernel.id, record.serial, record.content))
        return list(kernels.values())

    async def survey(self) -> tuple[list[Kernel], Views]:
        kernels = await self.find()
        supervisors = [supervisor for kernel in kernels for supervisor in kernel.supervisors]
        views = await asyncio.gather(*(try_look(supervisor, panel.Look()) for supervisor in supervisors))
        return kernels, dict(zip(supervisors, views, strict=True))

    async def sandbox(self, id: str, *, processes: bool = False) -> tuple[Supervisor, panel.SandboxView]:
        for kernel in await self.find():
            for supervisor in kernel.supervisors:
                if id.startswith(f"{supervisor.tag}-"):
                    for view in (await supervisor.look(panel.Look(processes=processes))).sandboxes:
                        if supervisor.sandbox_id(view.name) == id:
                            return supervisor, view
        raise UnknownIdError(f"There is no open sandbox {id[:80]!r}. GET sandboxes lists them.")


async def try_look(supervisor: Supervisor, request: panel.Look) -> panel.View | SandboxError:
    try:
        return await supervisor.look(request)
    except SandboxError as error:
        return error
