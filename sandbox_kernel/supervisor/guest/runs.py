"""The kernel as one more confined command, and the commands that it starts."""

import socket
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from msgspec import structs

from ...backends.base import Launch
from ...policy.decide import Decision
from ...policy.errors import SandboxError
from ...policy.grants import Need
from ...policy.model import Limits, Policy
from .. import messages as m
from ..admission import Admission, admit
from ..command import Run
from ..mediator import Mediator
from .greeting import KERNEL

if TYPE_CHECKING:
    from ..sandbox import Box

HOW_TO_ALLOW = "open the Sandbox panel or run `sandbox-kernel requests --watch`, and try again"


class _Mediator(Mediator):
    """The usual hints name a magic or an argument, and neither can widen anything here."""

    def record(
        self, operation: str, target: str, reason: str, needs: list[Need], hint: str | None = None
    ) -> None:
        super().record(operation, target, reason, [], HOW_TO_ALLOW if needs else "")

    def begin_cell(self, cell: str | None) -> None:
        """To the user each cell is a command: it asks anew, and has violations of its own."""
        self._command = structs.replace(self._command, cell=cell)
        self._denied.clear()
        self.violations.clear()


class GuestRun(Run):
    mediator: _Mediator

    def __init__(
        self, box: "Box", start: m.Start, admission: Admission, limits: Limits, stdin: bytes | None
    ) -> None:
        admission = replace(admission, hint=HOW_TO_ALLOW if admission.decision.action == "ask" else "")
        super().__init__(box, start, admission, limits, stdin)
        self.mediator = _Mediator(box, self.id, start.command, admission)


class KernelRun(GuestRun):
    """Its stdin is `stream`, its end of the guest connection."""

    def __init__(self, box: "Box", command: m.Command, stream: socket.socket) -> None:
        self._stream = stream
        admission = replace(
            # What the kernel will run is not known, so there is nothing to classify or to bind a grant to.
            admit(structs.replace(command, command=":"), box.rulebook, box.grants),
            text="Python kernel",
            argv=list(command.command),
            decision=Decision("run", "it is the locked kernel"),
        )
        limits = replace(box.rulebook.setup.limits, wall_time=None, cpu_time=None)
        super().__init__(box, m.Start(process=KERNEL, command=command), admission, limits, None)
        self._ungranted = box.rulebook.access({}, Policy())
        self.task.add_done_callback(lambda _: stream.close())

    def _amended(self, launch: Launch) -> Launch:
        stdio = (self._stream.fileno(), *launch.stdio[1:])
        return replace(launch, stdio=stdio, access=replace(launch.access, lasting=True))

    def renew_access(self) -> None:
        """Between cells it loses what it was given once, and what has been revoked."""
        granted = []
        # A store of grants that cannot be read grants nothing.
        with suppress(SandboxError):
            granted = [Need(grant.kind, grant.target) for grant in self._box.grants.unbound()]
        access = self._rulebook.extend(self._ungranted, granted, self._rulebook.setup.owner.environ)
        if access != self.mediator.access:
            self.mediator.access = access
            if regrant := getattr(self._tree, "regrant", None):
                regrant(access.files.grants)

    def begin_cell(self, cell: str | None, request: str) -> None:
        self._command = structs.replace(self._command, cell=cell)
        self.renew_access()
        self.mediator.begin_cell(cell)
        self._box.emit(m.CellBegan(request, process=KERNEL))
