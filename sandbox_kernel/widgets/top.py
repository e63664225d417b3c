"""The live table of `%sandbox top`."""

import time
from typing import Any

from ..api.gauges import Gauges
from ..policy.errors import SandboxError
from ..supervisor.messages import ProcessInfo
from . import overview, sources
from .live_view import LiveView


class TopView(LiveView):
    """A frame holds only the rows that changed, so that a long list of ended commands costs little."""

    _esm, _css = sources.read("top")

    def __init__(self, gauges: Gauges) -> None:
        self._gauges = gauges
        self._records: dict[str, ProcessInfo] = {}
        self._rows: dict[str, overview.Data] = {}
        super().__init__()

    def frame(self, unfolded: set[str], fresh: bool) -> dict[str, Any]:
        problem, details, before = "", {}, self._records
        try:
            self._records = overview.list_commands()
            details = {key: overview.details(self._records[key]) for key in unfolded & self._records.keys()}
        except TimeoutError:
            problem = overview.NO_ANSWER
        except SandboxError as error:
            problem = str(error)
        sent = {} if fresh else self._rows
        self._rows = {
            key: sent[key] if key in sent and record.ended and record == before[key] else overview.row(record)
            for key, record in self._records.items()
        }
        return {
            "time": time.monotonic(),
            "whole": fresh,
            "rows": {key: row for key, row in self._rows.items() if row != sent.get(key)},
            "gone": list(sent.keys() - self._rows.keys()),
            "details": details,
            "gauges": [overview.gauge(reading) for reading in self._gauges.read()],
            "request": overview.first_request(),
            "problem": problem,
        }

    def act(self, content: dict[str, Any]) -> None:
        match content:
            case {"type": "stop", "row": str(key)} if record := self._records.get(key):
                overview.stop(record)
            case {"type": "answer", "request": str(request_id), "answer": str(choice)}:
                overview.answer(request_id, choice)

    def close(self) -> None:
        super().close()
        self._gauges.close()
