"""Shows remote sandboxes to the panel."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from ...policy.errors import SandboxError, SandboxUnavailableError
from .. import messages as m
from ..framing import UnknownIdError
from ..panel import messages as panel
from ..panel.desk import BaseDesk, listed
from .far_end import FarEnd, Response
from .host import Host
from .twin import Twin

# Less than a server waits, so that a slow host does not hide the approvals and grants, which are here.
_PATIENCE = 2.0
_TAIL_BYTES = 2**16


class RelayDesk(BaseDesk[Twin]):
    def __init__(self, twins: Mapping[str, Twin], host: Host, far: FarEnd) -> None:
        super().__init__(twins)
        self._host, self._far = host, far
        self._records: dict[str, list[m.ProcessInfo]] = {}

    async def serve(self, request: panel.Requests) -> tuple[object, bytes]:
        served = await super().serve(request)
        for twin in self._boxes.values() if isinstance(request, panel.Revoke) else ():
            twin.share_grants()
        return served

    async def _ask(self, request: m.Request) -> Response:
        try:
            return await asyncio.wait_for(self._far.ask(request), _PATIENCE)
        except TimeoutError:
            raise SandboxUnavailableError(f"{self._host.where} is not answering.") from None

    def _origin(self, box: Twin, process: str) -> tuple[str, str | None] | None:
        return box.origins.get(process)

    async def _inspect(self, box: Twin, process: str) -> m.ProcessInfo:
        return self._host.record(box.id, (await self._ask(m.Inspect(sandbox=box.id, process=process)))[0])

    async def _tail(self, box: Twin, process: str) -> bytes:
        return (await self._ask(m.Tail(sandbox=box.id, process=process, size=_TAIL_BYTES)))[1][-_TAIL_BYTES:]

    def _stop(self, box: Twin, process: str) -> None:
        if process not in box.origins:
            raise UnknownIdError(f"There is no command {process!r}.")
        self._far.tell(m.Cancel(sandbox=box.id, process=process))

    async def _list(self, twin: Twin) -> list[m.ProcessInfo]:
        with suppress(SandboxError):
            values = self._host.read((await self._ask(m.ListProcesses(sandbox=twin.id)))[0], list)
            records = (self._host.record(twin.id, value) for value in values)
            return [listed(record) for record in records if record.id in twin.origins]
        return self._records.get(twin.id, [])

    async def _views(self, with_processes: bool) -> list[panel.SandboxView]:
        twins = list(self._boxes.values())
        if with_processes:
            lists = await asyncio.gather(*map(self._list, twins))
            self._records = {twin.id: records for twin, records in zip(twins, lists, strict=True)}
        return [self._view(twin, self._records[twin.id] if with_processes else []) for twin in twins]

    def _view(self, twin: Twin, records: list[m.ProcessInfo]) -> panel.SandboxView:
        inherited = twin.parent.grants.current() if twin.parent else []
        policy = twin.info.policy if twin.info else twin.setup.policy
        return panel.SandboxView(
            name=twin.id,
            workspace=twin.setup.workspace,
            backend=twin.info.backend if twin.info else "",
            mode=policy.mode,
            network=policy.network,
            running=len(twin.running),
            approvals=twin.approvals.pending(),
            grants=[grant for grant in twin.grants.current() if grant not in inherited],
            blocks=list(self._blocks.get(twin, ())),
            processes=records,
            where=self._host.where,
        )
