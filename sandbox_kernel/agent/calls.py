"""What one tool call has to work with.

Each tool is written once, as a coroutine. Under `call` its waits block the thread and never suspend, so it
needs no event loop; under `acall` they are real awaits, so cancelling it works.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from ..api.file_calls import FileCall
from ..api.mailbox import Mailbox
from ..api.sandbox import Sandbox
from ..policy.grants import Need
from ..supervisor.files.actions import Action
from ..supervisor.messages import Wish

if TYPE_CHECKING:
    from .shells import Shell

T = TypeVar("T")
Reply = dict[str, Any]

_POLL_SECONDS = 0.05
_KINDS = ("read", "write", "host", "socket")
_MOST_ENTRIES = 20


def read_wish(request_access: Sequence[str], reason: str) -> Wish | None:
    if len(request_access) > _MOST_ENTRIES:
        raise ValueError(
            f"request_access holds at most {_MOST_ENTRIES} entries. Ask for a folder, or for less."
        )
    needs = []
    for entry in request_access:
        kind, _, target = entry.partition(":")
        if kind not in _KINDS or not target.strip():
            raise ValueError(
                f"request_access cannot hold {entry!r}. Give read:PATH, write:PATH, host:NAME or socket:PATH."
            )
        needs.append(Need(kind, target.strip()))
    if needs and not reason.strip():
        raise ValueError("request_access needs a reason: one sentence for the person who decides.")
    return Wish(needs, reason) if needs else None


class Call:
    """`text` is the call in one line, as a person is shown it."""

    def __init__(
        self, sandbox: Sandbox, shells: "dict[str, Shell]", text: str, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        self.sandbox, self.shells, self.text, self._loop = sandbox, shells, text, loop
        self.mailbox = Mailbox(loop)

    async def until(self, done: Callable[[], bool], timeout: float = float("inf")) -> bool:
        """Meanwhile the call's mailbox is served, which is how a notebook's card gets to ask."""
        deadline = time.monotonic() + timeout
        while not done():
            if (pause := min(_POLL_SECONDS, deadline - time.monotonic())) <= 0:
                return False
            if self._loop is None:
                self.mailbox.serve(done, pause)
                continue
            woken = asyncio.Event()
            self.mailbox.after_batch = woken.set
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await woken.wait()
        return True

    async def settled(self, future: "Future[Any]", timeout: float = float("inf")) -> bool:
        future.add_done_callback(lambda _: self.mailbox.wake())
        return await self.until(future.done, timeout)

    async def blocking(self, work: Callable[[], T]) -> T:
        return work() if self._loop is None else await asyncio.to_thread(work)

    async def file(
        self, action: Action, kind: Any = Any, *, data: bytes = b"", wish: Wish | None = None
    ) -> tuple[Any, bytes]:
        mailbox = self.mailbox if wish else None
        sent = FileCall(self.sandbox._handle, action, data, wish=wish, text=self.text, mailbox=mailbox)
        try:
            await self.settled(sent.reply)
        except BaseException:
            sent.end()
            raise
        return sent.result(kind)
