"""The `dask` driver: a folder on the host of a worker. The bytes go through the client and its scheduler."""

import asyncio
import os
import re
import shlex
import socket
import sys
import weakref
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from ..policy.errors import PolicyError, SandboxUnavailableError
from . import dask_worker
from .base import Place, Slot
from .installing import install_line, pip_line
from .remote import TIMEOUT, Address, Channel, RemoteDriver

_MOST_BYTES = 2**20
_PARTING_SECONDS = 2
# The scheduler passes on only the text of an error in unpickling our function.
_OTHER_RELEASE = re.compile("ModuleNotFoundError|ImportError|AttributeError|TypeError")

# A record holds only its scheduler's address.
_clients: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


def _is_usable(client: Any) -> bool:
    return bool(client.status == "running") and not client.asynchronous


def _client_of(scheduler: str) -> Any:
    candidates = [_clients.get(scheduler)]
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            candidates.append(distributed.default_client())
    for client in candidates:
        if client and _is_usable(client) and client.scheduler.address == scheduler:
            return client
    raise SandboxUnavailableError(
        f"This process has no client of the scheduler. Make one first: distributed.Client({scheduler!r})"
    )


def _host(worker: str) -> str:
    return urlsplit(worker).hostname or worker


def _workers(client: Any, timeout: float) -> list[str]:
    return sorted(client.sync(client.scheduler.ncores, workers=None, callback_timeout=timeout))


class _Session:
    """Its coroutines run on the client's own loop."""

    def __init__(self, client: Any, worker: str, timeout: float) -> None:
        self._client, self._worker, self._timeout = client, worker, timeout
        self._id, self._why, self._failed = os.urandom(8).hex(), "", False
        ours, self._theirs = socket.socketpair()
        self._theirs.setblocking(False)
        self._carrying = asyncio.run_coroutine_threadsafe(self._carry(), client.loop.asyncio_loop)
        host = f"dask:{_host(client.scheduler.address)}/{_host(worker)}"
        self.channel = Channel(ours, host, self._close, self._remedy)

    async def _call(self, verb: str, data: bytes = b"") -> bytes:
        message = {"op": dask_worker.OPERATION, "session": self._id, "verb": verb, "data": data}
        reply = await self._client.scheduler.proxy(msg=message, worker=self._worker)
        if not isinstance(reply, bytes):
            raise ConnectionError("it has been restarted")
        return reply

    async def _send(self) -> None:
        loop = asyncio.get_running_loop()
        with suppress(ConnectionResetError):
            while data := await loop.sock_recv(self._theirs, _MOST_BYTES):
                await self._call("write", data)
        await self._call("write", b"")

    async def _receive(self) -> None:
        loop = asyncio.get_running_loop()
        while data := await self._call("read"):
            with suppress(ConnectionError):
                await loop.sock_sendall(self._theirs, data)
        self._why = " ".join((await self._call("last-words")).decode(errors="replace").split())

    async def _carry(self) -> None:
        tasks: list[asyncio.Task[None]] = []
        try:
            await self._client.run(dask_worker.start, self._id, self._timeout, workers=[self._worker])
            tasks = [asyncio.create_task(self._receive()), asyncio.create_task(self._send())]
            for next_done in asyncio.as_completed(tasks):
                await next_done
                if tasks[0].done():
                    tasks[0].result()
                    break
        except Exception as error:
            self._failed = True
            self._why = f"{self._worker} failed: {error!r}"
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._theirs.close()

    def _close(self) -> str:
        with suppress(Exception):
            self._carrying.result(_PARTING_SECONDS)
        with suppress(RuntimeError):
            self._carrying.cancel()
        return self._why

    def _remedy(self, why: str | None) -> str:
        if why and self._failed and not _OTHER_RELEASE.search(why):
            return ""

        def install(source: str) -> str:
            return pip_line("python", shlex.quote(source))

        line = install_line(install, install)
        return f"Install this release in the workers' environment, then restart them: {line}"


class DaskDriver(RemoteDriver):
    def connect(self, address: Address) -> Channel:
        client, timeout = _client_of(address["scheduler"]), float(address["timeout"])
        workers, wanted = _workers(client, timeout), address["worker"]
        # A worker that is restarted gets a new port. The files are on its host.
        near = [wanted] if wanted in workers else [one for one in workers if _host(one) == _host(wanted)]
        if not near:
            raise SandboxUnavailableError(
                f"The cluster has no worker on {_host(wanted)} now. Start one there."
            )
        return _Session(client, near[0], timeout).channel

    def _place(
        self, slot: Slot | None, client: Any, worker: object, workspace: object, timeout: object
    ) -> Place:
        distributed = sys.modules.get("distributed")
        if not (distributed and isinstance(client, distributed.Client) and _is_usable(client)):
            raise PolicyError(
                "client must be a distributed.Client that is open and not asynchronous.", field="client"
            )
        if not (workers := _workers(client, TIMEOUT)):
            raise SandboxUnavailableError(
                "The cluster has no workers. Wait for one: client.wait_for_workers(1)"
            )
        if worker is not None and worker not in workers:
            raise PolicyError(
                f"The cluster has no worker {worker!r}. It has: {', '.join(workers[:10])}.",
                field="worker",
                valid=workers,
            )
        address = {"scheduler": client.scheduler.address, "worker": str(worker or workers[0])}
        _clients[address["scheduler"]] = client
        return self.settle(
            slot, f"the Dask worker at {_host(address['worker'])}", address, workspace, timeout
        )

    def create(
        self,
        slot: Slot,
        *,
        client: Any,
        worker: str | None = None,
        workspace: str | os.PathLike[str] | None = None,
        timeout: float | str = TIMEOUT,
    ) -> Place:
        return self._place(slot, client, worker, workspace, timeout)

    def register(
        self,
        *,
        client: Any,
        workspace: str | os.PathLike[str],
        worker: str | None = None,
        timeout: float | str = TIMEOUT,
    ) -> Place:
        return self._place(None, client, worker, workspace, timeout)
