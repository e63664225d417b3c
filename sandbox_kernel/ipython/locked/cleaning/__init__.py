"""Removes from a kernel's messages whatever would run script in the browser.

Each message is built anew from the fields that are known, so what is not listed in this package is dropped.
"""

import logging
import uuid
from collections import deque
from contextlib import suppress
from typing import Any

from .comms import Cleaned, Comms
from .contents import Contents
from .notes import Removed
from .shapes import Refused, fields, mapping, optional, text, word

Message = dict[str, Any]

_HEADER = dict.fromkeys(("msg_id", "msg_type", "session", "username", "date", "version"), text)
_header = fields(_HEADER | {"subshell_id": optional(text)})
_metadata = fields({"started": text, "status": word})
_PROTOCOL = "5.3"
_WIDGET_PROTOCOL = {"version": "2.1.0"}


class OutputFilter:
    """For one kernel, from one thread at a time."""

    def __init__(self, allow_scripts: bool) -> None:
        self._allow_scripts = allow_scripts
        self._comms = Comms()
        self._noted: deque[tuple[object, str]] = deque(maxlen=64)

    def note_from_client(self, channel: str, message: Message) -> None:
        """To be called with each message on its way to the kernel."""
        if channel == "shell":
            with suppress(Refused):
                kind = mapping(message.get("header")).get("msg_type")
                self._comms.note_from_client(kind, mapping(message.get("content")))

    def clean(
        self, channel: str, message: Message, buffers: list[bytes]
    ) -> list[tuple[Message, list[bytes]]]:
        """The messages to send on the same channel in place of this one, which may have any shape."""
        if self._allow_scripts:
            return [(message, buffers)]
        try:
            header, parent = (
                _header(mapping(message).get("header")),
                _header(message.get("parent_header") or {}),
            )
            kind = text(header.get("msg_type"))
        except Refused:
            return []
        # The server would rewrite a message of an older protocol, after it had been cleaned.
        if not header.get("version", "").startswith("5."):
            header["version"] = _PROTOCOL

        def built(kind: str, content: object, metadata: object, **changes: str) -> Message:
            new_header = header | {"msg_type": kind} | changes
            return {"header": new_header, "parent_header": parent, "metadata": metadata, "content": content}

        sent, removed = [], Removed()
        try:
            kind, content, buffers = self._content(
                channel, kind, mapping(message.get("content")), buffers, removed
            )
            metadata = _WIDGET_PROTOCOL if kind == "comm_open" else _metadata(message.get("metadata") or {})
            sent.append((built(kind, content, dict(metadata)), buffers))
        except Refused:
            pass
        except Exception:
            logging.getLogger(__name__).exception("An output could not be cleaned, and was dropped.")
            removed.add("a message that could not be read")
        if (
            removed
            and channel == "iopub"
            and (note := (parent.get("msg_id"), removed.text())) not in self._noted
        ):
            self._noted.append(note)
            sent.append((built("stream", removed.stream(), {}, msg_id=uuid.uuid4().hex), []))
        return sent

    def _content(
        self, channel: str, kind: str, content: dict[str, Any], buffers: list[bytes], removed: Removed
    ) -> Cleaned:
        if channel == "iopub" and kind in ("comm_open", "comm_msg", "comm_close"):
            return self._comms.clean(kind, content, buffers, removed)
        kept = Contents(self._comms.widgets, removed).clean(channel, kind, content)
        if kind == "comm_info_reply":
            kept["comms"] = self._comms.listed(content.get("comms"))
        elif kind == "execute_reply" and removed:
            # A page is the one output that a reply can carry.
            page = {"source": "page", "data": {"text/plain": removed.text()}, "start": 0}
            kept["payload"] = [*kept.get("payload", ()), page]
        return kind, kept, []
