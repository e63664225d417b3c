"""Serves a Jupyter server's requests, and keeps the little history that only the panel needs."""

import asyncio
import dataclasses
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Generic, Protocol, TypeVar
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from ...policy.errors import PolicyError, one_of
from .. import messages as m
from ..approvals import Approvals
from ..framing import UnknownIdError
from ..grants import Grants
from ..metering.source import listening_ports
from ..place import HERE
from ..sandbox import Box
from . import messages as panel

_KEPT_BLOCKS = 20
_LONGEST_WAIT = 60.0
# Lets what follows from an event, such as the grant after an answer, into the same view.
_GATHERING_SECONDS = 0.05
_LISTED_COMMAND = 400
_INSPECTED_COMMAND = 8000
_LISTED_VIOLATION = 1000


class Listed(Protocol):
    id: str
    approvals: Approvals
    grants: Grants

    def try_audit(self, event: str, **facts: object) -> None: ...


B = TypeVar("B", bound=Listed)


class BaseDesk(ABC, Generic[B]):
    """What is the same whether the commands run here or on another host."""

    def __init__(self, boxes: Mapping[str, B]) -> None:
        self._boxes = boxes
        self._blocks: WeakKeyDictionary[B, deque[panel.Block]] = WeakKeyDictionary()
        self._revision = 0
        self._changed = asyncio.Event()
        self._watchers = 0
        self._watched_until: float | None = None

    @abstractmethod
    def _origin(self, box: B, process: str) -> tuple[str, str | None] | None: ...

    @abstractmethod
    async def _inspect(self, box: B, process: str) -> m.ProcessInfo: ...

    @abstractmethod
    async def _tail(self, box: B, process: str) -> bytes: ...

    @abstractmethod
    def _stop(self, box: B, process: str) -> None: ...

    @abstractmethod
    async def _views(self, with_processes: bool) -> list[panel.SandboxView]: ...

    @property
    def unwatched_for(self) -> float | None:
        """Seconds since anyone last waited for a change, as an open panel does. None if nobody has."""
        if self._watchers:
            return 0
        return None if self._watched_until is None else time.monotonic() - self._watched_until

    def note(self, happened: m.Event | m.Request) -> None:
        if isinstance(happened, m.Violated) and (box := self._boxes.get(happened.sandbox)):
            self._keep_block(box, happened)
        if isinstance(happened, m.Event | m.Open | m.Close | m.Stop | m.AddGrant | m.Revoke):
            self._change()

    def _change(self) -> None:
        self._revision += 1
        self._changed.set()
        self._changed.clear()

    def _keep_block(self, box: B, event: m.Violated) -> None:
        if origin := self._origin(box, event.process):
            command, cell = origin
            whole = event.violation
            violation = dataclasses.replace(
                whole, target=_clipped(whole.target), reason=_clipped(whole.reason)
            )
            block = panel.Block(violation, event.process, command[:_LISTED_COMMAND], cell, event.time)
            self._blocks.setdefault(box, deque(maxlen=_KEPT_BLOCKS)).appendleft(block)

    async def serve(self, request: panel.Requests) -> tuple[object, bytes]:
        if isinstance(request, panel.Look):
            self._watchers += (watching := request.patience > 0)
            try:
                return await self._look(request), b""
            finally:
                self._watchers -= watching
                self._watched_until = time.monotonic() if watching else self._watched_until
        if (box := self._boxes.get(request.sandbox)) is None:
            raise UnknownIdError(f"The sandbox {request.sandbox!r} has closed.")
        match request:
            case panel.Inspect(process=process):
                record = await self._inspect(box, process)
                return replace(record, command=record.command[:_INSPECTED_COMMAND]), b""
            case panel.Tail(process=process):
                return None, await self._tail(box, process)
            case panel.Stop(process=process):
                self._stop(box, process)
            case panel.Answer():
                box.approvals.answer(_checked(request, box.approvals.pending()))
            case panel.Revoke(grant=grant):
                box.grants.revoke(grant)
                box.try_audit("revoke", grant=grant)
                self._change()
        return None, b""

    async def _look(self, request: panel.Look) -> panel.View:
        if request.since == self._revision:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(request.patience, _LONGEST_WAIT)):
                    await self._changed.wait()
                    await asyncio.sleep(_GATHERING_SECONDS)
        return panel.View(self._revision, await self._views(request.processes))


class Desk(BaseDesk[Box]):
    def __init__(self, boxes: Mapping[str, Box]) -> None:
        super().__init__(boxes)
        self._stopping: dict[tuple[str, str], asyncio.Task[None]] = {}

    def _origin(self, box: Box, process: str) -> tuple[str, str | None] | None:
        return run.origin if (run := box.runs.get(process)) else None

    async def _inspect(self, box: Box, process: str) -> m.ProcessInfo:
        return box.run(process).describe(listening_ports())

    async def _tail(self, box: Box, process: str) -> bytes:
        return box.run(process).output.latest

    def _stop(self, box: Box, process: str) -> None:
        run, key = box.run(process), (box.id, process)
        if key not in self._stopping:
            self._stopping[key] = asyncio.create_task(run.cancel(now=False))
            self._stopping[key].add_done_callback(lambda _: self._stopping.pop(key))

    async def _views(self, with_processes: bool) -> list[panel.SandboxView]:
        boxes = list(self._boxes.values())
        ports = listening_ports() if with_processes and any(box.running_count for box in boxes) else {}
        return [self._view(box, with_processes, ports) for box in boxes]

    def _view(self, box: Box, with_processes: bool, ports: dict[str, int]) -> panel.SandboxView:
        records = (run.describe(ports, brief=True) for run in box.runs.values() if with_processes)
        parent = self._boxes.get(box.rulebook.setup.parent or "")
        inherited = parent.grants.current() if parent else []
        return panel.SandboxView(
            name=box.id,
            workspace=box.rulebook.setup.workspace,
            where=origin.place.where if (origin := box.rulebook.setup.origin) else HERE,
            backend=box.backend_name,
            mode=box.rulebook.policy.mode,
            network=box.rulebook.policy.network,
            running=box.running_count,
            approvals=box.approvals.pending(),
            grants=[grant for grant in box.grants.current() if grant not in inherited],
            blocks=list(self._blocks.get(box, ())),
            processes=list(map(listed, records)),
        )


def listed(record: m.ProcessInfo) -> m.ProcessInfo:
    return replace(record, command=record.command[:_LISTED_COMMAND], children=[])


def _clipped(text: str) -> str:
    return text if len(text) <= _LISTED_VIOLATION else f"{text[:_LISTED_VIOLATION]}…"


def _checked(given: panel.Answer, pending: list[m.ApprovalRequest]) -> m.Answer:
    """A mistake leaves the request open, where from the owner it would count as a denial."""
    request = next((request for request in pending if request.id == given.approval), None)
    if request is None:
        raise UnknownIdError("No such request is open. It has been answered, has expired, or was never made.")
    if given.digest != panel.digest(request):
        raise PolicyError("That digest is not this request's. Fetch the request again.", field="digest")
    answer = one_of("answer", given.answer, request.answers)
    if given.folder is None:
        return m.Answer(request, answer)
    if given.folder not in range(len(request.folders)) or answer not in ("once", "session", "always"):
        message = "folder must be an index into the request's folders, and goes with once, session or always."
        raise PolicyError(message, field="folder")
    return m.Answer(request, answer, request.folders[given.folder])
