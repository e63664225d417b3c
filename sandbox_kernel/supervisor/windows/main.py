"""The supervisor's entry point on Windows. It lives until its owner closes the stream or dies."""

import sys

assert sys.platform == "win32"

import asyncio
import os
import socket
import traceback

import msgspec

from ..._posix import require_posix
from ...backends.system import take_charge
from ...backends.windows.command_line import chosen_shell
from ...policy.errors import SandboxError
from .. import messages as m
from ..links import real_path
from ..main import Connection
from ..service import Served, Service

_POSIX_BACKENDS = ("bubblewrap", "landlock", "oci", "podman", "seatbelt")


def _adapt(request: m.Request) -> None:
    match request:
        case m.Open(setup=setup) if setup.mounts:
            require_posix("Mounts")
        case m.Open(setup=setup) if setup.backend in _POSIX_BACKENDS:
            require_posix(f"The {setup.backend} backend")
        case m.Open(setup=setup):
            if setup.backend in ("auto", "windows"):
                chosen_shell(setup.backend_options)
            workspace, cwd = real_path(setup.workspace), setup.cwd and real_path(setup.cwd)
            request.setup = msgspec.structs.replace(setup, workspace=workspace, cwd=cwd)
        case m.SnapshotRequest():
            require_posix("Checkpoints and previews")
        case m.GetEnvironment():
            require_posix("The tools with which an agent runs commands")
        case m.Start(command=m.Command(output="pty")):
            require_posix("A terminal (pty=True)")


async def _supervise(stream: socket.socket, owner: int) -> None:
    connection = Connection(*await asyncio.open_connection(sock=stream))
    service = Service(connection.send, owner)

    async def serve(request: m.Request, data: bytes) -> Served:
        _adapt(request)
        return await service.serve(request, data)

    broken = False
    try:
        # Nothing forks here, so the stream ends when the owner does.
        await connection.listen(serve)
    except SandboxError as error:
        connection.refuse(0, error)
        broken = True
    await service.close(keep_workspaces=broken)


def main(owner: str) -> None:
    try:
        stream = socket.fromshare(sys.stdin.buffer.read())
        stream.set_inheritable(False)
        take_charge()
        # The default loop cannot watch a socket for readiness.
        asyncio.SelectorEventLoop().run_until_complete(_supervise(stream, int(owner)))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)
