"""This process's connections: one to its supervisor and one to each remote place, while in use."""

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
from ..supervisor.messages import Event, Notices, Reply, Request, Setup
from ..supervisor.place import HERE
from . import ambient
from .waiting import Promise

T = TypeVar("T")
Response = tuple[Any, bytes]


class SupervisorLostError(SandboxUnavailableError):
    def __init__(
        self,
        message: str = "The supervisor stopped, and its commands with it. The next command starts a new one.",
    ) -> None:
        super().__init__(message)


class Member(Protocol):
    """Both methods are called on the reading thread, so they must not wait for a reply."""

    def receive(self, event: Event, data: bytes) -> None: ...
    def lost(self) -> None: ...


class Client:
    where = HERE

    def __init__(self, link: local.Link | None = None) -> None:
        if link is None and ambient.locked:
            raise SandboxUnavailableError(
                "This process is a fork of the locked kernel, or has lost its connection to the supervisor. "
                "Use subprocess, which is confined too. Restart the kernel if this is its main process."
            )
        self._link = link or local.start_supervisor()
        self._tickets = itertools.count(1)
        self._waiting: dict[int, Future[Response]] = {}
        # Reentrant, because a file that is collected as garbage sends its last request from anywhere.
        self._lock = threading.RLock()
        # A thread does the sending, so that an interrupt cannot leave half a frame behind.
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._writer = start_thread("writer", self._write)
        self.members: dict[str, Member] = {}
        self.alive = True
        self._accepting = True
        self._loss: tuple[str, ...] = ()
        self._reader = start_thread("reader", self._read)

    @property
    def pid(self) -> int:
        return self._link.process.pid

    @property
    def search_path(self) -> str:
        """`PATH` where the commands run."""
        return os.environ.get("PATH", os.defpath)

    def settled(self, setup: Setup, reply: object) -> Setup:
        """What is in force after this reply to an `Open`."""
        return setup

    def loss(self) -> SupervisorLostError:
        return SupervisorLostError(*self._loss)

    def _account(self, problem: str) -> tuple[str, ...]:
        """Called once, when the process at the other end has gone."""
        return (f"The supervisor was stopped. {problem}",) if problem else ()

    def is_running(self) -> bool:
        """Unlike `alive`, this does not wait for the reading thread to notice."""
        return self.alive and self._link.process.poll() is None

    def send(self, request: Request, data: bytes = b"") -> Future[Response]:
        request.ticket = next(self._tickets)
        frame = framing.pack(request, data)
        reply: Future[Response] = Promise()
        with self._lock:
            if self._accepting:
                self._waiting[request.ticket] = reply
                self._outbox.put(frame)
                return reply
        reply.set_exception(self.loss())
        return reply

    def ask(self, request: Request, kind: type[T], data: bytes = b"") -> T:
        return msgspec.convert(self.send(request, data).result()[0], kind)

    def _write(self) -> None:
        with suppress(OSError):
            while (frame := self._outbox.get()) is not None:
                self._link.stream.sendall(frame, getattr(socket, "MSG_NOSIGNAL", 0))

    def _read(self) -> None:
        problem = ""
        try:
            with suppress(OSError):
                while True:
                    message_size, data_size = framing.sizes(self._take(framing.HEADER.size))
                    message = framing.unpack(self._take(message_size), Notices)
                    self._deliver(message, self._take(data_size))
        except framing.ProtocolError as error:
            problem = str(error)
        finally:
            self._finish(problem)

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
        elif (reply := self._waiting.pop(message.ticket, None)) is None:
            raise framing.ProtocolError(message.failure.message if message.failure else "It replied unasked.")
        elif message.failure:
            reply.set_exception(framing.from_failure(message.failure))
        else:
            reply.set_result((message.value, data))

    def _finish(self, problem: str) -> None:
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
        self._loss = self._account(problem)
        # Requests fail only now, so that whoever learns of the loss from one finds every command ended.
        try:
            for member in list(self.members.values()):
                member.lost()
        finally:
            with self._lock:
                self._accepting = False
            while self._waiting:
                self._waiting.popitem()[1].set_exception(self.loss())

    def close(self) -> None:
        """Returns when the supervisor has gone and all members know."""
        with suppress(OSError):
            self._link.stream.shutdown(socket.SHUT_WR)
        self._reader.join()

    def disown(self) -> None:
        """In a forked child: let go of the stream, or the supervisor would not see its owner die."""
        self._lock = threading.RLock()
        self.alive = self._accepting = False
        self._loss = ("This command belongs to the process that started it, and this one is a fork.",)
        self._link.stream.close()
        # Popen takes a child that is not ours for ended, and then has nothing to warn of.
        self._link.process.poll()


def start_thread(name: str, work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, name=f"sandbox-kernel {name}", daemon=True)
    thread.start()
    return thread


# By place, where "" is this machine. Each has its own lock, as connecting can take long.
_shared: dict[str, Client] = {}
_locks: dict[str, threading.Lock] = {}


def shared() -> Client | None:
    """This machine's client, if its supervisor is running."""
    client = _shared.get("")
    return client if client and client.alive else None


def everywhere() -> list[Client]:
    return [client for client in list(_shared.values()) if client.alive]


def join(
    sandbox_id: str, member: Member, place: str = "", start: Callable[[], Client] = Client
) -> tuple[Client, Member]:
    """The place's client, started if need be, and the member that has this id: perhaps another."""
    with _locks.setdefault(place, threading.Lock()):
        if (client := _shared.get(place)) is None or not client.is_running():
            client = _shared[place] = start()
        return client, client.members.setdefault(sandbox_id, member)


def leave(client: Client, sandbox_id: str, place: str = "") -> None:
    with _locks.setdefault(place, threading.Lock()):
        client.members.pop(sandbox_id, None)
        if client.members or client is not _shared.get(place):
            return
        del _shared[place]
    client.close()


def _after_fork() -> None:
    while _shared:
        _shared.popitem()[1].disown()
    _locks.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
