"""Approvals and grants where the one who asks must not be the one who answers."""

import asyncio
import time
from collections.abc import Callable

from msgspec.structs import replace

from ...policy.grants import Grant
from .. import messages as m
from ..approvals import Approvals, Ruling
from ..grants import Grants
from .greeting import KERNEL

# A watcher looks again within a moment of its last look, and a server finds a new kernel within a second.
_BETWEEN_LOOKS = 3.0
# A request that is open outlasts a reload of the page.
_ABSENCE = 10.0


class GuestApprovals(Approvals):
    """`unwatched_for` gives the seconds since someone who could answer last looked; None if nobody has."""

    def __init__(self, emit: Callable[[m.Event], None], unwatched_for: Callable[[], float | None]) -> None:
        super().__init__(emit)
        self._unwatched_for, self._began = unwatched_for, time.monotonic()

    def _was_watched_within(self, seconds: float) -> bool:
        return (absent := self._unwatched_for()) is not None and absent < seconds

    async def ask(self, request: m.ApprovalRequest, bound_to: str, timeout: float | None) -> Ruling:
        request = replace(
            request,
            # The kernel's own account of the cell's code could be false, so none is shown.
            command="Python cell" if request.process_id == KERNEL else request.command,
            answers=tuple(answer for answer in request.answers if not (bound_to and answer == "always")),
        )
        while self._unwatched_for() is None and time.monotonic() - self._began < _BETWEEN_LOOKS:
            await asyncio.sleep(0.05)
        if not self._was_watched_within(_BETWEEN_LOOKS):
            self._emit(m.Answered(request, "unwatched", process=request.process_id))
            return Ruling("deny")
        minding = asyncio.create_task(self._expire_when_left())
        try:
            return await super().ask(request, bound_to, timeout)
        finally:
            minding.cancel()

    async def _expire_when_left(self) -> None:
        while self._was_watched_within(_ABSENCE):
            await asyncio.sleep(1)
        for entry in list(self._open.values()):
            self._close(entry, Ruling("expired"))


class GuestGrants(Grants):
    def current(self) -> list[Grant]:
        """A saved grant of a secret was given to one kind of command, which a guest could pose as."""
        return [grant for grant in super().current() if not (grant.bound_to and grant.scope == "always")]
