"""Requests for approval. Each is minted here, is bound to what was shown, and can be answered once."""

import asyncio
import os
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from ..policy.grants import Need
from .framing import UnknownIdError
from .messages import Answer, Answered, ApprovalRequest, Asked, Event


class Ruling(NamedTuple):
    answer: str
    folder: str | None = None


@dataclass(frozen=True)
class _Open:
    request: ApprovalRequest
    bound_to: str
    ruling: asyncio.Future[Ruling]


class Approvals:
    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._open: dict[str, _Open] = {}

    def pending(self) -> list[ApprovalRequest]:
        return [entry.request for entry in self._open.values()]

    async def ask(self, request: ApprovalRequest, bound_to: str, timeout: float | None) -> Ruling:
        expires = None if timeout is None else time.time() + timeout
        request = msgspec.structs.replace(request, id=os.urandom(6).hex(), expires=expires)
        entry = self._open[request.id] = _Open(request, bound_to, asyncio.get_running_loop().create_future())
        self._emit(Asked(request, bound_to, process=request.process_id))
        try:
            await asyncio.wait([entry.ruling], timeout=timeout)
            self._close(entry, Ruling("expired"))
            return entry.ruling.result()
        finally:
            self._close(entry, Ruling("withdrawn"))

    def _close(self, entry: _Open, ruling: Ruling) -> None:
        if self._open.pop(entry.request.id, None):
            entry.ruling.set_result(ruling)
            self._emit(Answered(entry.request, ruling.answer, process=entry.request.process_id))

    def answer(self, answer: Answer) -> None:
        entry = self._open.get(answer.shown.id)
        if (
            entry is None
            or entry.request != answer.shown
            or time.time() > (entry.request.expires or float("inf"))
        ):
            raise UnknownIdError(
                "No such request is open. It has been answered, has expired, or was never made."
            )
        request, given = entry.request, answer.answer
        if given in ("session", "always") and given not in request.answers:
            given = "once"
        valid = given in request.answers and answer.folder in (None, *request.folders)
        self._close(entry, Ruling(given, answer.folder) if valid else Ruling("deny"))

    def cover(self, granted: Collection[Need], bound_to: str) -> None:
        """Closes the requests that a new grant has made needless."""
        for entry in list(self._open.values()):
            if bound_to in ("", entry.bound_to) and all(need in granted for need in entry.request.needs):
                self._close(entry, Ruling("covered"))

    def withdraw(self, process_id: str) -> None:
        for entry in list(self._open.values()):
            if entry.request.process_id == process_id:
                self._close(entry, Ruling("withdrawn"))
