"""Serves the owner's requests for sandboxes on one other host."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from ...policy.model import Ceiling
from .. import messages as m
from ..audit import read_audit
from ..framing import UnknownIdError
from ..panel.endpoint import Endpoint, open_endpoint
from .desk import RelayDesk
from .far_end import FarEnd, Response
from .host import Host, for_export
from .twin import Twin


class RelayService:
    def __init__(self, send: Callable[[m.Event, bytes], None], host: Host, far: FarEnd) -> None:
        self._send, self._host, self._far = send, host, far
        self._twins: dict[str, Twin] = {}
        self._desk = RelayDesk(self._twins, host, far)
        self._panel: Endpoint | None = None

    def _emit(self, event: m.Event, data: bytes) -> None:
        self._send(event, data)
        self._desk.note(event)

    def receive(self, event: m.Event, data: bytes) -> None:
        if twin := self._twins.get(event.sandbox):
            twin.receive(event, data)

    def _share_grants(self) -> None:
        for twin in self._twins.values():
            twin.share_grants()

    async def serve(self, request: m.Request, data: bytes) -> Response:
        """What is passed on leaves before the first wait, and so in the order in which it came."""
        try:
            if isinstance(request, m.Open):
                return await self._open(request), b""
            if (twin := self._twins.get(request.sandbox)) is None:
                raise UnknownIdError(f"There is no open sandbox {request.sandbox!r}.")
            return await self._serve(twin, request, data)
        finally:
            self._desk.note(request)

    def _pass_on(self, request: m.Request, data: bytes = b"") -> asyncio.Future[Response]:
        return self._far.ask(for_export(request), data)

    async def _open(self, request: m.Open) -> Ceiling:
        id, setup = request.sandbox, request.setup
        if id not in self._twins:
            self._twins[id] = Twin(
                id, setup, self._host, self._far, self._emit, self._twins.get, self._share_grants
            )
        twin = self._twins[id]
        self._panel = self._panel or open_endpoint(setup.owner, self._desk)
        # A child's rules are checked against its parent's grants.
        if twin.parent:
            twin.parent.share_grants()
        ceiling: Ceiling = self._host.read((await self._pass_on(request))[0], Ceiling)
        twin.grants.setup = setup
        await self._describe(twin)
        twin.require_log()
        return ceiling

    async def _describe(self, twin: Twin) -> m.SandboxInfo:
        info = self._host.read((await self._far.ask(m.GetInfo(sandbox=twin.id)))[0], m.SandboxInfo)
        ours: m.SandboxInfo = replace(
            info, id=twin.id, workspace=twin.setup.workspace, where=self._host.where
        )
        twin.info = ours
        return ours

    async def _serve(self, twin: Twin, request: m.Request, data: bytes) -> Response:
        if isinstance(request, m.Start | m.FileCall | m.SnapshotRequest | m.Explain | m.GetInfo | m.AddGrant):
            # Another kernel, or the panel, may have changed them.
            self._share_grants()
        match request:
            case m.Start():
                twin.starting(request)
                try:
                    return await self._pass_on(request, data)
                except BaseException:
                    twin.running.discard(request.process)
                    raise
            case m.FileCall() | m.SnapshotRequest():
                twin.require_log()
            case m.Close():
                try:
                    return await self._pass_on(request)
                finally:
                    if self._twins.get(twin.id) is twin:
                        self._twins.pop(twin.id).close()
            case m.GetInfo():
                return await self._describe(twin), b""
            case m.Inspect():
                return self._host.record(twin.id, (await self._pass_on(request))[0]), b""
            case m.ListProcesses(everywhere=everywhere):
                twins = list(self._twins.values()) if everywhere else [twin]
                lists = await asyncio.gather(*map(self._list, twins))
                return [record for records in lists for record in records], b""
            case m.RecordTool(call=call, tool=tool, arguments=None):
                twin.try_audit("tool-result", call=call, tool=tool, error=request.error)
            case m.RecordTool(call=call, tool=tool):
                twin.audit("tool", call=call, tool=tool, arguments=request.arguments)
            case m.ListGrants() | m.AddGrant() | m.Revoke() | m.ListApprovals() | m.Answer() | m.ReadAudit():
                return await self._serve_here(twin, request), b""
        return await self._pass_on(request, data)

    async def _serve_here(self, twin: Twin, request: m.Request) -> object:
        match request:
            case m.ListGrants():
                return twin.grants.current()
            case m.AddGrant():
                return await twin.allow(request)
            case m.Revoke(grant=grant):
                twin.grants.revoke(grant)
                twin.try_audit("revoke", grant=grant)
                self._share_grants()
            case m.ListApprovals():
                return twin.approvals.pending()
            case m.Answer():
                twin.approvals.answer(request)
            case m.ReadAudit(last=last):
                state_dir, workspace = twin.setup.storage.state_dir, twin.setup.workspace
                return await asyncio.to_thread(
                    read_audit, state_dir, last=last, workspace=workspace, host=self._host.key
                )
        return None

    async def _list(self, twin: Twin) -> list[m.ProcessInfo]:
        values = self._host.read((await self._far.ask(m.ListProcesses(sandbox=twin.id)))[0], list)
        records = (self._host.record(twin.id, value) for value in values)
        return [record for record in records if record.id in twin.origins]

    def note_loss(self, why: str) -> None:
        for twin in self._twins.values():
            twin.try_audit("connection-lost", reason=why or "it closed", processes=sorted(twin.running))

    def close(self) -> None:
        if self._panel:
            self._panel.close()
        for twin in self._twins.values():
            twin.close()
