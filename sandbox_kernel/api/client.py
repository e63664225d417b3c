"""This process's one connection to its supervisor, which lives while any sandbox is open."""

import itertools
import os
import queue
import socket
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import msgspec

from ..drivers import local
from ..policy.errors import SandboxUnavailableError
from ..supervisor import framing
from ..supervisor.messages import Event, Notices, Reply, Request

T = TypeVar("T")
Response = tuple[Any, bytes]


class SupervisorLostError(SandboxUnavailableError):
    def __init__(self) -> None:
        super().__init__(
            "The supervisor stopped, and its commands with it. The next command starts a new one."
        )


class Member(Protocol):
    """Both methods are called on the reading thread, so they must not wait for a reply."""

    def receive(self, event: Event, data: bytes) -> None: ...
    def lost(self) -> None: ...


class Client:
    def __init__(self) -> None:
        self._link = local.start_supervisor()
        self._tickets = itertools.count(1)
        self._waiting: dict[int, Future[Response]] = {}
        self._lock = threading.Lock()
        # A thread does the sending, so that an interrupt cannot leave half a frame behind.
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._writer = start_thread("writer", self._write)
        self.members: dict[str, Member] = {}
        self.alive = True
        self._reader = start_thread("reader", self._read)

    @property
    def pid(self) -> int:
        return self._link.process.pid

    def send(self, request: Request, data: bytes = b"") -> Future[Response]:
        request.ticket = next(self._tickets)
        frame = framing.pack(request, data)
        reply: Future[Response] = Future()
        reply.set_running_or_notify_cancel()
        with self._lock:
            if self.alive:
                self._waiting[request.ticket] = reply
                self._outbox.put(frame)
                return reply
        reply.set_exception(SupervisorLostError())
        return reply

    def ask(self, request: Request, kind: type[T], data: bytes = b"") -> T:
        return msgspec.convert(self.send(request, data).result()[0], kind)

    def _write(self) -> None:
        with suppress(OSError):
            while (frame := self._outbox.get()) is not None:
                self._link.stream.sendall(frame, socket.MSG_NOSIGNAL)

    def _read(self) -> None:
        try:
            with suppress(OSError, framing.ProtocolError):
                while True:
                    message_size, data_size = framing.sizes(self._take(framing.HEADER.size))
                    message = framing.unpack(self._take(message_size), Notices)
                    self._deliver(message, self._take(data_size))
        finally:
            self._finish()

    def _take(self, size: int) -> bytes:
        parts = []
        while size:
            parts.append(self._link.stream.recv(size, socket.MSG_WAITALL))
            if not parts[-1]:
                raise ConnectionResetError
            size -= len(parts[-1])
        return b"".join(parts)

    def _deliver(self, message: Reply | Event, data: bytes) -> None:
        if isinstance(message, Event):
            if member := self.members.get(message.sandbox):
                member.receive(message, data)
        elif message.failure:
            self._waiting.pop(message.ticket).set_exception(framing.from_failure(message.failure))
        else:
            self._waiting.pop(message.ticket).set_result((message.value, data))

    def _finish(self) -> None:
        with self._lock:
            self.alive = False
        self._outbox.put(None)
        with suppress(OSError):
            self._link.stream.shutdown(socket.SHUT_RDWR)
        self._writer.join()
        self._link.stream.close()
        try:
            self._link.process.wait(10)
        except subprocess.TimeoutExpired:
            self._link.process.kill()
            self._link.process.wait()
        for member in list(self.members.values()):
            member.lost()
        while self._waiting:
            self._waiting.popitem()[1].set_exception(SupervisorLostError())

    def close(self) -> None:
        with suppress(OSError):
            self._link.stream.shutdown(socket.SHUT_WR)
        self._reader.join()

    def disown(self) -> None:
        """In a forked child: let go of the stream, or the supervisor would not see its owner die."""
        self._lock = threading.Lock()
        self.alive = False
        self._link.stream.close()


def start_thread(name: str, work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, name=f"sandbox-kernel {name}", daemon=True)
    thread.start()
    return thread


_shared: Client | None = None
_shared_lock = threading.Lock()


def shared() -> Client | None:
    """The shared client, if its supervisor is running."""
    client = _shared
    return client if client and client.alive else None


def join(sandbox_id: str, member: Member) -> Client | None:
    """The shared client, started if need be; None if another open sandbox has this id."""
    global _shared
    with _shared_lock:
        if _shared is None or not _shared.alive:
            _shared = Client()
        return _shared if _shared.members.setdefault(sandbox_id, member) is member else None


def leave(client: Client, sandbox_id: str) -> None:
    global _shared
    with _shared_lock:
        client.members.pop(sandbox_id, None)
        if client.members or client is not _shared:
            return
        _shared = None
    client.close()


def _after_fork() -> None:
    global _shared, _shared_lock
    if _shared is not None:
        _shared.disown()
    _shared, _shared_lock = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
