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

    def _is_watched(self, patience: float) -> bool:
        absent = self._unwatched_for()
        return time.monotonic() - self._began < _BETWEEN_LOOKS if absent is None else absent < patience

    async def ask(self, request: m.ApprovalRequest, bound_to: str, timeout: float | None) -> Ruling:
        while self._unwatched_for() is None and self._is_watched(0):
            await asyncio.sleep(0.05)
        if not self._is_watched(_BETWEEN_LOOKS):
            self._emit(m.Answered(request, "unwatched", process=request.process_id))
            return Ruling("deny")
        answers = [answer for answer in request.answers if not (bound_to and answer == "always")]
        if request.process_id == KERNEL:
            # What the kernel is given, it keeps until it ends, so no answer may promise less.
            answers = ["session", *(answer for answer in answers if answer in ("always", "deny"))]
        asking = asyncio.create_task(super().ask(replace(request, answers=tuple(answers)), bound_to, timeout))
        try:
            while not (await asyncio.wait([asking], timeout=1))[0]:
                for entry in [] if self._is_watched(_ABSENCE) else list(self._open.values()):
                    self._close(entry, Ruling("expired"))
        finally:
            asking.cancel()
        ruling = asking.result()
        # A secret serves only the one who asked, and must not become a grant to every command.
        return Ruling("once") if ruling.answer == "session" and "session" not in request.answers else ruling


class GuestGrants(Grants):
    def current(self) -> list[Grant]:
        """A saved grant of a secret was given to one kind of command, which a guest could pose as."""
        return [grant for grant in super().current() if not (grant.bound_to and grant.scope == "always")]
