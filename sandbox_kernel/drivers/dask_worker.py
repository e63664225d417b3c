"""The part of the `dask` driver that runs in a worker. It carries bytes to and from a child process."""

import asyncio
import os
import sys
from contextlib import suppress
from itertools import product
from typing import Any

from .remote import SERVE_ARGUMENTS

OPERATION = "sandbox_kernel"
_MOST_BYTES = 2**20
_KEPT_ERRORS = 600
_PARTING_SECONDS = 1


class _Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._stdin, self._stdout, self._errors = process.stdin, process.stdout, b""
        self.ended = asyncio.create_task(self._watch(process, process.stderr))

    async def _watch(self, process: asyncio.subprocess.Process, stderr: asyncio.StreamReader) -> None:
        while part := await stderr.read(_MOST_BYTES):
            self._errors = (self._errors + part)[-_KEPT_ERRORS:]
        await process.wait()

    async def write(self, data: bytes) -> None:
        with suppress(ConnectionError):
            self._stdin.write(data)
            await self._stdin.drain()
        if not data:
            self._stdin.close()

    async def read(self) -> bytes:
        """The child's beats keep this from waiting long."""
        return await self._stdout.read(_MOST_BYTES)

    async def last_words(self) -> bytes:
        await asyncio.wait([self.ended], timeout=_PARTING_SECONDS)
        return self._errors


def private_paths(worker: Any) -> list[str]:
    """Workers import and unpickle from their folders, and any key of the cluster is a way to run any code."""
    folder = os.path.abspath(worker.local_directory)
    shared = os.path.dirname(folder)
    names = product(("worker", "scheduler", "client"), ("key", "cert"))
    keys = (getattr(worker.security, f"tls_{role}_{part}", None) for role, part in names)
    return [
        shared if os.path.basename(shared).startswith("dask-") else folder,
        *(os.path.abspath(key) for key in keys if key and os.path.isfile(key)),
    ]


class _Carrier:
    def __init__(self) -> None:
        self.children: dict[str, _Child] = {}

    async def handle(self, session: str, verb: str, data: bytes = b"") -> bytes:
        if (child := self.children.get(session)) is None:
            return b""
        if verb == "write":
            await child.write(data)
            return b""
        return await (child.read() if verb == "read" else child.last_words())


async def start(session: str, timeout: float, dask_worker: Any) -> None:
    """For `Client.run`, which logs each call, so the bytes go through a handler of their own."""
    carrier = dask_worker.extensions.setdefault(OPERATION, _Carrier())
    dask_worker.handlers[OPERATION] = carrier.handle
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        *SERVE_ARGUMENTS,
        *private_paths(dask_worker),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        cwd="/",
        limit=_MOST_BYTES,
        start_new_session=True,
    )
    child = carrier.children[session] = _Child(process)
    # What it wrote last may not have been fetched yet.
    child.ended.add_done_callback(
        lambda _: asyncio.get_running_loop().call_later(timeout, carrier.children.pop, session)
    )
