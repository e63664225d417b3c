"""A widget that takes readings only while someone can see it."""

import threading
import time
from typing import Any

import anywidget

from ..api.client import start_thread
from . import clicks

INTERVAL = 1.0
# A page that is closed cannot say so. Views in sight say so again every ten seconds.
LEASE = 30.0


class LiveView(anywidget.AnyWidget):
    """Sends a `frame` to its views once a second, from a thread that lives only while one is in sight.

    Views send `{type: "watch", view, open, fresh}`, `{type: "away", view}`, and clicks, which go to `act`.
    """

    def __init__(self, **traits: object) -> None:
        super().__init__(**traits)
        self._changed = threading.Condition()
        self._watchers: dict[str, tuple[float, list[str]]] = {}
        self._feeding = self._due = self._fresh = False
        clicks.on_message(self, self._receive)

    def frame(self, unfolded: set[str], fresh: bool) -> dict[str, Any]:
        """With `fresh`, a view has seen none of the frames before this one."""
        raise NotImplementedError

    def act(self, content: dict[str, Any]) -> None:
        raise NotImplementedError

    def output(self) -> dict[str, Any]:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        return {"application/vnd.jupyter.widget-view+json": view}

    def _receive(self, content: object) -> None:
        if not isinstance(content, dict):
            return
        if content.get("type") not in ("watch", "away"):
            self.act(content)
        with self._changed:
            match content:
                case {"type": "watch", "view": str(view), "open": list(unfolded)}:
                    self._watchers[view] = (time.monotonic(), [str(key) for key in unfolded])
                    self._fresh |= bool(content.get("fresh"))
                case {"type": "away", "view": str(view)}:
                    self._watchers.pop(view, None)
            self._due = True
            self._changed.notify()
            if self._watchers and not self._feeding:
                self._feeding = self._fresh = True
                start_thread("view", self._feed)

    def _next(self) -> tuple[set[str], bool] | None:
        """Waits until a frame is due. Gives the unfolded rows, and whether a view starts from nothing."""
        with self._changed:
            self._changed.wait_for(lambda: self._due, INTERVAL)
            if clicks.heard_while_busy():
                oldest = time.monotonic() - LEASE
                self._watchers = {view: seen for view, seen in self._watchers.items() if seen[0] > oldest}
            if not self._watchers or self.comm is None:
                self._feeding = False
                return None
            fresh, self._fresh, self._due = self._fresh, False, False
            return {key for _, unfolded in self._watchers.values() for key in unfolded}, fresh

    def _feed(self) -> None:
        try:
            while wanted := self._next():
                self.send(self.frame(*wanted))
        except BaseException:
            self._feeding = False
            raise

    def close(self) -> None:
        if self.comm is not None:
            super().close()
            self.layout.close()
