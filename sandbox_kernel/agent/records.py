"""What each tool call leaves behind: two events, two audit records, and a line in the notebook's cell."""

import copy
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from ..api.events import ToolEvent
from ..api.sandbox import Sandbox
from ..policy.units import format_duration
from ..supervisor.messages import RecordTool
from . import wording
from .calls import Call, Reply
from .wording import one_line

_AUDITED = 8000


def _ending(result: Reply) -> str:
    if "error" in result:
        return f"error: {one_line(str(result['error']), 160)}"
    if result.get("outcome") == "failure":
        return f"exit code {result.get('exit_code')}"
    return one_line(str(result.get("outcome") or result.get("status") or "done"), 40)


def _show(text: str) -> Callable[[Reply, float], None]:
    """Returns the function that completes the line, given the result and the seconds taken."""
    ipython = sys.modules.get("IPython")
    if getattr(ipython and ipython.get_ipython(), "kernel", None) is None:
        return lambda result, seconds: None
    head = f"[tool] {one_line(text, 100)}"
    line = sys.modules["IPython.display"].display({"text/plain": f"{head} …"}, raw=True, display_id=True)

    def finish(result: Reply, seconds: float) -> None:
        line.update({"text/plain": f"{head} → {_ending(result)} ({format_duration(seconds)})"}, raw=True)

    return finish


class Record:
    def __init__(self, sandbox: Sandbox, name: str, arguments: dict[str, Any]) -> None:
        self._handle, self.name, self.arguments = sandbox._handle, name, arguments
        self._id, self._began = os.urandom(6).hex(), time.monotonic()
        self._finish_line = _show(wording.call_text(name, arguments, 60))
        self._announce(None)

    def _announce(self, result: Reply | None) -> None:
        process = str((result or {}).get("process_id") or (result or {}).get("shell_id") or "")
        for listener in self._handle.listeners:
            facts = (self._id, self.name, dict(self.arguments), copy.copy(result))
            listener.post(ToolEvent(time.time(), self._handle.id, process, *facts))

    async def open(self, call: Call) -> None:
        """Nothing is done for a call that could not be logged."""
        handle = self._handle
        if handle.status != "running" or not handle.connected:
            await call.blocking(handle.start)
        logged = {
            key[:100]: value if isinstance(value, int | float) else wording.both_ends(str(value), _AUDITED)
            for key, value in list(self.arguments.items())[:20]
        }
        # Waiting here, for a moment, keeps calls that were made together in the order of their making.
        handle.ask(RecordTool(self._id, self.name, logged), type(None))

    def close(self, result: Reply) -> None:
        if self._handle.connected and self._handle.status != "closed" and (link := self._handle._client):
            error = str(result["error"]) if "error" in result else None
            link.send(RecordTool(self._id, self.name, None, error, sandbox=self._handle.id))
        self._announce(result)
        self._finish_line(result, time.monotonic() - self._began)
