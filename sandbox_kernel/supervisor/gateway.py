"""A sandbox's proxy port. It serves only connections that the backend has vouched for."""

import asyncio
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from .proxy import Gate, serve

_VOUCHER_SECONDS = 30


class Gateway:
    def __init__(self, identify: Callable[[int, int], None]) -> None:
        self._identify = identify
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._listener.setblocking(False)
        if sys.platform == "linux":
            # The system's choice may pace packets, which on the loopback only costs time.
            with suppress(OSError):
                self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
        self.port: int = self._listener.getsockname()[1]
        self._expected: dict[int, tuple[Gate, float]] = {}
        self._vouched = asyncio.Event()
        self._serving: dict[asyncio.Task[None], Gate | None] = {}
        asyncio.get_running_loop().add_reader(self._listener, self._accept)

    def expect(self, client_port: int, gate: Gate) -> None:
        now = time.monotonic()
        self._expected = {port: entry for port, entry in self._expected.items() if entry[1] > now}
        self._expected[client_port] = (gate, now + _VOUCHER_SECONDS)
        self._vouched.set()
        self._vouched.clear()

    def _accept(self) -> None:
        try:
            client, peer = self._listener.accept()
        except OSError:
            return
        client.setblocking(False)
        task = asyncio.create_task(self._serve(client, peer))
        self._serving[task] = None

        def finish(_: object) -> None:
            client.close()
            del self._serving[task]

        task.add_done_callback(finish)

    async def _serve(self, client: socket.socket, peer: tuple[str, int]) -> None:
        if peer[0] != "127.0.0.1":
            return
        if peer[1] not in self._expected:
            self._identify(peer[1], self.port)
        try:
            # The broker's word was sent before the connection was made, but may be read after it.
            async with asyncio.timeout(5):
                while peer[1] not in self._expected:
                    await self._vouched.wait()
        except TimeoutError:
            return
        gate, deadline = self._expected.pop(peer[1])
        if (task := asyncio.current_task()) and deadline > time.monotonic():
            self._serving[task] = gate
            await serve(client, gate)

    def forget(self, gate: Gate) -> None:
        self._expected = {port: entry for port, entry in self._expected.items() if entry[0] is not gate}
        for task, served in self._serving.items():
            if served is gate:
                task.cancel()

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._listener)
        self._listener.close()
        for task in self._serving:
            task.cancel()
