"""What the relay knows of the other host, and what it lets that host know."""

import time
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from .. import messages as m
from ..framing import ProtocolError

_NOBODY = m.Owner("", "", {}, [], [], [], [], "", None)
_LARGEST_FIGURE = 1e18


class Host(Struct, frozen=True):
    """`key` names it in grants and the audit log. Its clock is `ahead` of ours by that many seconds."""

    key: str
    where: str
    home: str
    ahead: float
    timeout: float

    def read(self, value: object, kind: Any) -> Any:
        try:
            return msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            raise ProtocolError(f"A reply from {self.where} cannot be read: {error}") from None

    def record(self, sandbox_id: str, value: object) -> m.ProcessInfo:
        """One that cannot pass for another sandbox's, or upset the views that it shares with others."""
        info: m.ProcessInfo = self.read(value, m.ProcessInfo)
        figures = (
            info.started,
            info.ended or 0,
            info.cpu_percent,
            info.cpu_time,
            info.memory,
            abs(self.ahead),
        )
        if not all(0 <= figure < _LARGEST_FIGURE for figure in figures):
            raise ProtocolError(f"A reply from {self.where} has impossible figures.")
        return replace(
            info,
            sandbox_id=sandbox_id,
            where=self.where,
            started=min(info.started - self.ahead, time.time()),
            ended=info.ended and info.ended - self.ahead,
        )


def for_export(request: m.Request) -> m.Request:
    """The request, less all that describes this machine. The other side fills in its own."""
    match request:
        case m.Open(setup=setup):
            assert setup.origin
            return replace(
                request,
                setup=replace(
                    setup,
                    owner=_NOBODY,
                    storage=replace(
                        setup.storage, state_dir="", cache_dir="", spill_dir=None, audit_syslog=None
                    ),
                    origin=replace(setup.origin, place=replace(setup.origin.place, address={})),
                    saved_grants=False,
                    relayed=True,
                ),
            )
        case m.Start(command=command) | m.Explain(command=command):
            return replace(request, command=replace(command, owner_env=None))
        case m.SnapshotRequest():
            return replace(request, env={})
    return request
