"""The slim line under a running command: time, CPU, memory and Stop."""

from contextlib import suppress
from typing import Any

import msgspec

from ..api.job import Job
from ..policy.errors import SandboxError
from ..supervisor import messages as m
from . import overview, sources
from .live_view import LiveView


class StripView(LiveView):
    _esm, _css = sources.read("strip")

    def __init__(self, job: Job) -> None:
        self._job = job
        super().__init__()

    def frame(self, unfolded: set[str], fresh: bool) -> dict[str, Any]:
        with suppress(SandboxError, TimeoutError):
            value, _ = self._job.send(m.Inspect()).result(overview.PATIENCE)
            return {"row": overview.row(msgspec.convert(value, m.ProcessInfo))}
        return {"row": None}

    def act(self, content: dict[str, Any]) -> None:
        if content.get("type") == "stop":
            self._job.send(m.Cancel())
