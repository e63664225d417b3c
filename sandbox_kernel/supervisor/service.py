"""Serves the owner's requests."""

import asyncio
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..policy.errors import SandboxUnavailableError
from . import messages as m
from .audit import read_audit
from .framing import ProtocolError, UnknownIdError
from .metering import Accounting
from .metering.source import listening_ports
from .sandbox import Box

if TYPE_CHECKING:
    from .command import Run
    from .guest.host import Host
    from .panel.endpoint import Endpoint

# A reply's value, and its data.
Served = tuple[object, bytes]


class Service:
    def __init__(self, send: Callable[[m.Event, bytes], None], owner: int) -> None:
        self._send = send
        self._owner = owner
        self._accounting: Accounting | None = None
        self._boxes: dict[str, Box] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._panel: Endpoint | None = None
        self._guest: Host | None = None

    def _emit(self, event: m.Event, data: bytes) -> None:
        (self._guest.route if self._guest else self._send)(event, data)
        if self._panel:
            self._panel.desk.note(event)

    def _open_panel(self, owner: m.Owner) -> None:
        if self._panel is None and owner.connection_file and sys.platform != "win32":
            from .panel.desk import Desk
            from .panel.endpoint import open_endpoint

            self._panel = open_endpoint(owner, Desk(self._boxes))

    async def serve(self, request: m.Request, data: bytes) -> Served:
        try:
            return await self._serve(request, data)
        finally:
            if self._panel:
                self._panel.desk.note(request)

    async def _serve(self, request: m.Request, data: bytes) -> Served:
        if isinstance(request, m.Open):
            return await self._open(request), b""
        if (box := self._boxes.get(request.sandbox)) is None:
            raise UnknownIdError(f"There is no open sandbox {request.sandbox!r}.")
        if isinstance(request, m.Start):
            return box.start(request, data), b""  # type: ignore[func-returns-value]
        if isinstance(request, m.StartGuest):
            from .guest.host import Host

            self._guest = Host(box, self._send, self._panel.desk if self._panel else None)
            return await self._guest.start(request.command, self.serve), b""
        if isinstance(request, m.SnapshotRequest):
            return await box.snapshots.serve(request)
        if isinstance(request, m.FileCall):
            from .files import calls

            return await calls.serve(box, request, data)
        if isinstance(request, m.ProcessRequest):
            return await self._serve_process(box.run(request.process), request, data)
        return await self._serve_sandbox(box, request), b""

    async def _open(self, request: m.Open) -> object:
        if request.sandbox not in self._boxes:
            # A supervisor that is never used leaves the cgroups alone.
            self._accounting = self._accounting or Accounting(self._owner)
            try:
                self._boxes[request.sandbox] = Box(
                    request.sandbox, request.setup, self._accounting, self._emit, self._boxes.get
                )
            except OSError as error:
                raise SandboxUnavailableError(
                    f"The sandbox's own folders cannot be made ({error}). "
                    "Set state_dir and cache_dir to writable ones."
                ) from error
        self._open_panel(request.setup.owner)
        await self._boxes[request.sandbox].configure(request.setup)
        return None

    async def _serve_sandbox(self, box: Box, request: m.Request) -> object:
        match request:
            case m.Close(keep_workspace=keep_workspace):
                box.closed_by_owner = True
                await self._close(box, keep_workspace)
            case m.EndCell() if self._guest:
                self._guest.end_cell()
            case m.Stop():
                await box.stop()
            case m.GiveUp():
                box.give_up()
            case m.GetEnvironment():
                return box.own_environment()
            case m.GetAppArmorProfile():
                from .apparmor import Layering

                return Layering.of(box.rulebook).profile.text
            case m.GetInfo():
                return await box.info()
            case m.ListProcesses(everywhere=everywhere):
                boxes = list(self._boxes.values()) if everywhere else [box]
                listening = listening_ports() if any(each.running_count for each in boxes) else {}
                return [run.describe(listening) for each in boxes for run in each.runs.values()]
            case m.ListGrants():
                return box.grants.current()
            case m.AddGrant():
                return box.allow(request)
            case m.Revoke(grant=grant):
                box.grants.revoke(grant)
                box.try_audit("revoke", grant=grant)
            case m.SetGrants(grants=grants):
                box.grants.replace(grants)
            case m.Explain(command=command):
                from .admission import admit, explain

                return explain(admit(command, box.rulebook, box.grants), box.rulebook)
            case m.ReadAudit(last=last):
                setup = box.rulebook.setup
                return await asyncio.to_thread(
                    read_audit, setup.storage.state_dir, last=last, workspace=setup.workspace
                )
            case m.EndFileCall(call=call):
                if task := box.file_calls.get(call):
                    task.cancel()
            case m.RecordTool(call=call, tool=tool, arguments=None):
                box.try_audit("tool-result", call=call, tool=tool, error=request.error)
            case m.RecordTool(call=call, tool=tool):
                box.audit("tool", call=call, tool=tool, arguments=request.arguments)
            case m.ListApprovals():
                return box.approvals.pending()
            case m.Answer():
                box.approvals.answer(request)
            case _:
                raise ProtocolError(f"{type(request).__name__} cannot be asked of a sandbox.")
        return None

    async def _serve_process(self, run: "Run", request: m.ProcessRequest, data: bytes) -> Served:
        match request:
            case m.Read():
                return await run.read(request)
            case m.Snapshot():
                return run.snapshot()
            case m.Inspect():
                return run.describe(listening_ports()), b""
            case m.Tail(size=size):
                return None, run.output.latest[-max(1, size) :]
            case m.Spill(stream=stream):
                return run.spill(stream), b""
            case m.Write(close=close):
                await run.write(data, close=close)
            case m.Resize(size=size):
                run.resize(size)
            case m.Signal(number=number):
                await run.signal(number)
            case m.Cancel(now=now):
                await run.cancel(now=now)
        return None, b""

    def _close(self, box: Box, keep_workspace: bool) -> asyncio.Task[None]:
        task = asyncio.create_task(self._boxes.pop(box.id).close(keep_workspace=keep_workspace))
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
        return task

    async def close(self, *, keep_workspaces: bool) -> None:
        # Requests that came just before the end have not begun yet, and may open or close a sandbox.
        await asyncio.sleep(0)
        if self._panel:
            self._panel.close()
        for box in list(self._boxes.values()):
            self._close(box, keep_workspaces)
        await asyncio.gather(*self._closing, return_exceptions=True)
        if self._guest:
            self._guest.close()
        if self._accounting:
            self._accounting.close()
