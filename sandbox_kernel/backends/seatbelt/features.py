"""Finds out, by trying, what this Mac does with the parts of Seatbelt that Apple does not document."""

import asyncio
import socket
import subprocess
from dataclasses import dataclass, replace

import psutil

from ...policy.network import NetworkRules
from ..base import Access, BackendError
from ..portable.launcher import new_tag
from . import ports, tools
from .language import Form, render
from .marks import confined_as
from .profile import for_command, for_launch, plan


@dataclass(frozen=True)
class Features:
    marks: bool
    closes_ports: bool


def _marks_work(rules: list[Form]) -> bool:
    """Whatever bears a command's mark is killed with it, so no stranger may seem to."""
    tag = f"sandbox-kernel.{new_tag()}"
    argv = [
        tools.SANDBOX_EXEC,
        *render(for_command(rules, tag)).arguments(),
        "/bin/sh",
        "-c",
        "echo; read end",
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, env={}) as process:
        assert process.stdout and process.stderr
        if not process.stdout.readline():
            said = process.stderr.read().decode(errors="replace").strip()[-500:] or f"status {process.wait()}"
            raise BackendError(
                f"A shell did not start under its profile ({said}). A process that is itself in a sandbox "
                "cannot start another. If this one is not, use the podman backend."
            )
        try:
            bears = confined_as(tag)
        except (OSError, AttributeError):
            return False
        return list(filter(bears, psutil.pids())) == [process.pid]


async def _reaches(rules: list[Form], port: int) -> bool:
    script = f"exec 3<> /dev/tcp/127.0.0.1/{port}"
    return not (
        await tools.run(tools.SANDBOX_EXEC, *render(rules).arguments(), "/bin/bash", "-c", script)
    ).returncode


async def _ports_close(access: Access, workspace: str) -> bool:
    local = plan(replace(access, network=NetworkRules("loopback")), workspace)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        listed, when_open, when_closed = await asyncio.gather(
            ports.on_machine(),
            *(_reaches(for_launch(local, None, closed), port) for closed in ([], [port])),
        )
    return bool(isinstance(listed, dict) and ("tcp", port) in listed and when_open and not when_closed)


async def probe(access: Access, workspace: str) -> Features:
    try:
        marks = await asyncio.to_thread(_marks_work, plan(access, workspace))
    except OSError as error:
        raise BackendError(
            f"{tools.SANDBOX_EXEC} could not start: {error.strerror}. Use the podman backend."
        ) from error
    return Features(marks, await _ports_close(access, workspace))
