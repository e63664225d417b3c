"""What the launcher writes into a cell: where to answer, what was refused, and why the kernel ended."""

from hashlib import sha256
from typing import Any

from ...policy import advice
from ...supervisor import messages as m
from ...supervisor.guest.greeting import KERNEL
from ...widgets import phrases
from .front import Front

_REMEMBERED_REQUESTS = 2000
_MOST_IN_A_CELL = 10
_UNWATCHED = "To be asked, open the Sandbox panel or run `sandbox-kernel requests --watch`"


def _wants(request: m.ApprovalRequest) -> str:
    return phrases.clip(", ".join(phrases.need_text(need, request.command) for need in request.needs), 500)


class Notes:
    def __init__(self, front: Front) -> None:
        self._front = front
        self._headers: dict[str, dict[str, Any]] = {}
        self._cell: dict[str, Any] = {}
        self._count = 0

    def remember(self, header: dict[str, Any]) -> None:
        """Takes the header of a cell that is on its way to the kernel."""
        self._headers[header["msg_id"]] = header
        if len(self._headers) > _REMEMBERED_REQUESTS:
            del self._headers[next(iter(self._headers))]

    def show(self, event: m.Event) -> None:
        match event:
            case m.CellBegan(request=id) if id in self._headers:
                self._cell, self._count = self._headers.pop(id), 0
            case m.Asked(request=request):
                text = (
                    f"[sandbox] Waiting for your approval to {_wants(request)}.\n"
                    "Answer in the Sandbox panel, or in a terminal, beginning with: sandbox-kernel requests"
                )
                self._display("display_data", request, text)
            case m.Answered(request=request, answer="unwatched"):
                # A shell command has a note of its own.
                if request.process_id == KERNEL:
                    self._say_briefly(f"Nobody is there to approve: {_wants(request)}. {_UNWATCHED}")
            case m.Answered(request=request, answer=answer):
                self._display("update_display_data", request, phrases.record_text(request, answer))
            case m.Violated(violation=blocked):
                target = phrases.clip(blocked.target, 1000)
                self._say_briefly(
                    f"Blocked an attempt to {advice.verb(blocked.operation)} {target}: {blocked.reason}"
                )

    def _say_briefly(self, text: str) -> None:
        self._count += 1
        if self._count <= _MOST_IN_A_CELL:
            more = ". Any more of this cell's are in the audit log" * (self._count == _MOST_IN_A_CELL)
            self.say(advice.sandbox_line(text + more))

    def say(self, text: str) -> None:
        self._front.publish("stream", {"name": "stderr", "text": text}, self._cell)

    def _display(self, kind: str, request: m.ApprovalRequest, text: str) -> None:
        """Without the id: a cell can read its outputs, and would put the id in a false notice."""
        transient = {"display_id": sha256(request.id.encode()).hexdigest()}
        content = {"data": {"text/plain": text}, "metadata": {}, "transient": transient}
        self._front.publish(kind, content, self._cell)
