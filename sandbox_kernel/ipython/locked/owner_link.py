"""The launcher's line to its supervisor. It has no thread, so events keep their order with output."""

import itertools
import select
import subprocess
from collections import deque
from contextlib import suppress
from typing import TypeVar

import msgspec

from ...drivers import local
from ...policy.errors import SandboxUnavailableError
from ...supervisor import framing
from ...supervisor import messages as m

T = TypeVar("T")


class OwnerLink:
    def __init__(self, sandbox: str) -> None:
        self._link, self._sandbox = local.start_supervisor(), sandbox
        self._tickets = itertools.count(1)
        self._events: deque[tuple[m.Event, bytes]] = deque()

    def fileno(self) -> int:
        return self._link.stream.fileno()

    def tell(self, request: m.Request) -> None:
        request.ticket, request.sandbox = next(self._tickets), self._sandbox
        with suppress(OSError):
            self._link.stream.sendall(framing.pack(request))

    def ask(self, request: m.Request, kind: type[T]) -> T:
        self.tell(request)
        while (reply := self._receive()) is None or reply.ticket != request.ticket:
            pass
        if reply.failure:
            raise framing.from_failure(reply.failure)
        return msgspec.convert(reply.value, kind)

    def next_event(self) -> tuple[m.Event, bytes] | None:
        """None if there is none yet."""
        while not self._events and select.select([self], [], [], 0)[0]:
            self._receive()
        return self._events.popleft() if self._events else None

    def _receive(self) -> m.Reply | None:
        size, data_size = framing.sizes(self._take(framing.HEADER.size))
        message, data = framing.unpack(self._take(size), m.Notices), self._take(data_size)
        if isinstance(message, m.Reply):
            return message
        self._events.append((message, data))
        return None

    def _take(self, size: int) -> bytes:
        taken = b""
        with suppress(OSError):
            while len(taken) < size and (part := self._link.stream.recv(size - len(taken))):
                taken += part
        if len(taken) < size:
            raise SandboxUnavailableError("The supervisor stopped, and the kernel with it.")
        return taken

    def close(self) -> None:
        """Returns when the kernel and its commands are gone."""
        self._link.stream.close()
        with suppress(subprocess.TimeoutExpired):
            self._link.process.wait(10)
