"""The requests that a guest may make. Any that is not named here is refused."""

import asyncio
from typing import TYPE_CHECKING

from ...policy.errors import PolicyError, SandboxDeniedError
from .. import messages as m
from .connection import Serve
from .greeting import KERNEL
from .runs import GuestRun, KernelRun

if TYPE_CHECKING:
    from ..sandbox import Box

MOST_RUNNING = 256
_LONGEST_ID = 200
_ABOUT_THE_SANDBOX = (m.GetInfo, m.ListGrants, m.ListProcesses)
_ABOUT_A_COMMAND = (m.Inspect, m.Snapshot, m.Spill, m.Tail, m.Read, m.Write, m.Resize, m.Signal, m.Cancel)
_FROM_OUTSIDE = "Answer in the Sandbox panel, or with `sandbox-kernel requests` in a terminal."
_REFUSALS: dict[type[m.Request], str] = {
    m.Open: "change its sandbox or open another. Its policy is set by `sandbox-kernel install-kernel`.",
    m.Answer: f"answer a request. {_FROM_OUTSIDE}",
    m.AddGrant: f"allow anything. Run the code again, and it will ask. {_FROM_OUTSIDE}",
    m.Revoke: "revoke a grant. Use the Sandbox panel.",
    m.FileCall: "use sandbox.files. Python's own open() is under the same policy.",
    m.ReadAudit: "read the audit log.",
    **dict.fromkeys((m.TakeSnapshot, m.UseSnapshot, m.ListSnapshots), "use checkpoints or previews."),
    **dict.fromkeys((m.RecordTool, m.GetEnvironment), "serve agent tools."),
}


def _refusal(what: str) -> SandboxDeniedError:
    return SandboxDeniedError(f"A locked kernel cannot {what}")


class Role:
    """`setup` is the one that the guest was shown. It reaches only `box`, whatever sandbox it names."""

    def __init__(self, box: "Box", kernel: KernelRun, setup: m.Setup, serve_as_owner: Serve) -> None:
        self._box, self._kernel, self._setup, self._serve_as_owner = box, kernel, setup, serve_as_owner

    async def serve(self, request: m.Request, data: bytes) -> tuple[object, bytes]:
        box, kind = self._box, type(request)
        request.sandbox = box.id
        if isinstance(request, m.ProcessRequest) and request.process == KERNEL:
            raise _refusal("act on its own record. Use Jupyter's interrupt and restart.")
        if kind in _ABOUT_THE_SANDBOX or kind in _ABOUT_A_COMMAND:
            return await self._serve_as_owner(request, data)
        match request:
            case m.Start():
                self._start(request, data)
            case m.Explain(command=command):
                return await self._serve_as_owner(m.Explain(self._rebuilt(command), sandbox=box.id), b"")
            case m.BeginCell(cell=cell, request=parent):
                self._kernel.begin_cell(cell and cell[:_LONGEST_ID], parent[:_LONGEST_ID])
            case m.Stop() | m.Close():
                others = [run for run in box.runs.values() if run is not self._kernel]
                await asyncio.gather(*(run.cancel(now=True) for run in others))
            case m.Open(setup=setup) if setup == self._setup:
                pass
            case _:
                raise _refusal(_REFUSALS.get(kind, f"make the request {kind.__name__}."))
        return None, b""

    def _start(self, request: m.Start, data: bytes) -> None:
        id = request.process
        if not (id.isascii() and id.isdigit() and len(id) < 20):
            raise PolicyError("A command's id must be a number.", field="process")
        if self._box.running_count > MOST_RUNNING:
            raise _refusal(f"run more than {MOST_RUNNING} commands at once. %sandbox ps lists them.")
        start = m.Start(process=id, command=self._rebuilt(request.command), has_input=request.has_input)
        self._box.start(start, data, GuestRun)

    def _rebuilt(self, given: m.Command) -> m.Command:
        """Field by field, so that one which is added later does not pass unexamined."""
        if given.preview or given.wish:
            raise _refusal(_REFUSALS[m.TakeSnapshot if given.preview else m.RecordTool])
        return m.Command(
            command=given.command,
            # The supervisor reads installers' settings beneath HOME, and must not be led to other files.
            env=given.env | {"HOME": self._box.rulebook.setup.owner.home},
            shell=given.shell,
            script=given.script,
            cwd=given.cwd,
            stdin=given.stdin,
            output=given.output,
            terminal_size=given.terminal_size,
            policy=given.policy,
            limits=given.limits,
            cell=given.cell and given.cell[:_LONGEST_ID],
            umask=given.umask & 0o777,
            followed=given.followed,
            from_guest=True,
        )
