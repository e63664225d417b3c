"""Outputs that go to one chosen cell, from any thread, and can be replaced later."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

# The `execute_request` message that ran a cell.
Origin = dict[str, Any]


def kernel_of(shell: "InteractiveShell") -> Any:
    """None in a terminal."""
    return getattr(shell, "kernel", None)


def current_origin(shell: "InteractiveShell") -> Origin | None:
    """None in a terminal, and in a widget's callback."""
    kernel = kernel_of(shell)
    parent: Origin = kernel.get_parent("shell") if kernel else {}
    return parent if parent.get("header", {}).get("msg_type") == "execute_request" else None


def is_attended(origin: Origin | None) -> bool:
    """Whether a person can answer there. nbclient and papermill say that nobody can."""
    return bool(origin and origin["content"].get("allow_stdin"))


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, ValueError):
            stream.flush()


class CellDisplay:
    """Bypasses the display publisher, or `%%capture` would swallow a question that the cell waits on."""

    def __init__(
        self, shell: "InteractiveShell", origin: Origin, data: Mapping[str, Any] | None = None
    ) -> None:
        self._kernel, self._origin, self._id = kernel_of(shell), origin, os.urandom(16).hex()
        if data is not None:
            self.show(data)

    def show(self, data: Mapping[str, Any]) -> None:
        flush_streams()
        self._send("display_data", data)

    def update(self, data: Mapping[str, Any]) -> None:
        self._send("update_display_data", data)

    def _send(self, kind: str, data: Mapping[str, Any]) -> None:
        content = {"data": dict(data), "metadata": {}, "transient": {"display_id": self._id}}
        self._kernel.session.send(self._kernel.iopub_socket, kind, content, self._origin, ident=kind.encode())
