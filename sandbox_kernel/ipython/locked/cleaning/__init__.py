"""Removes from a kernel's messages whatever would run script in the browser."""

from typing import Any

Message = dict[str, Any]

_PLAIN_TYPES = ("text/plain", "image/png", "image/jpeg")
_NOTE = "[Removed: output that could run script. The setting allow_output_scripts lets it through.]"


class OutputFilter:
    def __init__(self, allow_scripts: bool) -> None:
        self._allow_scripts = allow_scripts

    def note_from_client(self, channel: str, message: Message) -> None:
        """To be called with each message on its way to the kernel."""

    def clean(
        self, channel: str, message: Message, buffers: list[bytes]
    ) -> list[tuple[Message, list[bytes]]]:
        """The messages to send on in place of this one, which may have any shape."""
        if self._allow_scripts:
            return [(message, buffers)]
        header, content = message.get("header"), message.get("content")
        if not isinstance(header, dict) or not isinstance(content, dict):
            return []
        if str(header.get("msg_type")).startswith("comm_") and channel == "iopub":
            return []
        content = {key: value for key, value in content.items() if key != "help_links"}
        for key, empty in (("payload", list), ("user_expressions", dict)):
            if key in content:
                content[key] = empty()
        if "data" in content:
            data = content["data"] if isinstance(content["data"], dict) else {}
            kept = {kind: data[kind] for kind in _PLAIN_TYPES if isinstance(data.get(kind), str)}
            if len(kept) < len(data):
                kept["text/plain"] = f"{kept.get('text/plain', '')}\n{_NOTE}"
            content |= {"data": kept, "metadata": {}}
        return [({**message, "content": content, "metadata": {}}, [])]
