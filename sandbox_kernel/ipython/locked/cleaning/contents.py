"""The messages that a kernel may send, other than those of comms, and the fields of each."""

from collections.abc import Container
from typing import Any

from . import bundles
from .notes import Removed, named
from .shapes import (
    Check,
    Refused,
    each,
    either,
    fields,
    flag,
    mapping,
    matching,
    number,
    optional,
    text,
    word,
)

_ERROR = {"ename": text, "evalue": text, "traceback": each(text)}
_REPLY = {"status": word, **_ERROR}
_COUNT = {"execution_count": optional(number)}
_name = matching(r"[\w+#-]{1,64}")
_version = matching(r"[\w.+-]{1,64}")
# JupyterLab opens these in a frame.
_help_page = matching(
    r"https://(docs\.(python|scipy|sympy)\.org|(ipython|matplotlib|numpy|pandas\.pydata)\.org)/[\w./-]*"
)
# This is saved in the notebook, where exporters act on it.
_language = fields(
    {
        **dict.fromkeys(("name", "pygments_lexer", "nbconvert_exporter"), _name),
        "version": _version,
        "mimetype": matching(r"text/[\w.+-]+"),
        "file_extension": matching(r"\.\w+"),
        "codemirror_mode": either(_name, fields({"name": _name, "version": number})),
    }
)
_completion = fields({"start": number, "end": number, "text": text, "type": word, "signature": text}, "text")
_set_next_input = fields({"source": text, "text": text, "replace": flag}, "text")
_transient = fields({"transient": fields({"display_id": text})})
_count = fields(_COUNT)
_DEBUG = {"seq": number, "type": word, "body": mapping}

_BROADCASTS: dict[str, Check] = {
    "stream": fields({"name": matching("stdout|stderr"), "text": bundles.joined}, "name", "text"),
    "error": fields(_ERROR, *_ERROR),
    "status": fields({"execution_state": matching("starting|busy|idle")}, "execution_state"),
    "execute_input": fields({"code": text, **_COUNT}),
    "clear_output": fields({"wait": flag}),
    "shutdown_reply": fields({**_REPLY, "restart": flag}),
    "iopub_welcome": fields({"subscription": text}),
    "debug_event": fields({**_DEBUG, "event": word}),
}
# JupyterLab takes a reply of any type for the answer to its request, so no type may have a field that is
# cleaned in another.
_REPLIES: dict[str, Check] = {
    "execute_reply": fields({**_REPLY, **_COUNT}),
    "inspect_reply": fields({**_REPLY, "found": flag}),
    "complete_reply": fields(
        {
            **_REPLY,
            "matches": each(text),
            "cursor_start": number,
            "cursor_end": number,
            "metadata": fields({"_jupyter_types_experimental": each(_completion)}),
        }
    ),
    "kernel_info_reply": fields(
        {
            **_REPLY,
            "protocol_version": matching(r"5\.[\d.]+"),
            "implementation": _name,
            "implementation_version": _version,
            "language_info": _language,
            "banner": text,
            "help_links": each(fields({"text": text, "url": _help_page}, "text", "url")),
            "debugger": flag,
            "supported_features": each(text),
        }
    ),
    "history_reply": fields({**_REPLY, "history": each(each(lambda item: item))}),
    "is_complete_reply": fields({**_REPLY, "indent": text}),
    "comm_info_reply": fields(_REPLY),
    "interrupt_reply": fields(_REPLY),
    "shutdown_reply": _BROADCASTS["shutdown_reply"],
    "create_subshell_reply": fields({**_REPLY, "subshell_id": word}),
    "delete_subshell_reply": fields(_REPLY),
    "list_subshell_reply": fields({**_REPLY, "subshell_id": each(word)}),
    "debug_reply": fields(
        {**_REPLY, **_DEBUG, "request_seq": number, "success": flag, "command": word, "message": text}
    ),
}
_CHANNELS = {
    "iopub": _BROADCASTS,
    "shell": _REPLIES,
    "control": _REPLIES,
    "stdin": {"input_request": fields({"prompt": text, "password": flag})},
}


class Contents:
    """Cleans the content of one message. `models` holds the ids of the widgets that may be shown."""

    def __init__(self, models: Container[str], removed: Removed) -> None:
        self._models, self._removed = models, removed

    def clean(self, channel: str, kind: str, content: dict[str, Any]) -> dict[str, Any]:
        if channel == "iopub" and kind in ("display_data", "update_display_data", "execute_result"):
            return {**self._display(kind, content), **_transient(content)}
        if kind not in _CHANNELS.get(channel, ()):
            raise Refused
        kept: dict[str, Any] = _CHANNELS[channel][kind](content)
        if kind == "execute_reply":
            extras = {"payload": each(self._payload), "user_expressions": self._expressions}
            return {**kept, **fields(extras)(content)}
        if kind == "inspect_reply":
            return kept | self._bundle(content)
        if kind == "debug_reply" and "data" in (body := kept.get("body", {})):
            # The debugger's rich view of a variable.
            return kept | {"body": self._bundle(body)}
        return kept

    def saved_output(self, output: object) -> dict[str, Any]:
        """An output as a notebook or an Output widget keeps it."""
        kind = mapping(output).get("output_type")
        if kind in ("stream", "error"):
            return {"output_type": kind, **_BROADCASTS[kind](output)}
        if kind in ("display_data", "execute_result"):
            return {"output_type": kind, **self._display(kind, output)}
        raise Refused

    def _bundle(self, output: object) -> dict[str, Any]:
        return bundles.clean(output, self._models, self._removed)

    def _display(self, kind: str, output: object) -> dict[str, Any]:
        count = {"execution_count": None, **_count(output)} if kind == "execute_result" else {}
        return self._bundle(output) | count

    def _payload(self, payload: object) -> object:
        match mapping(payload).get("source"):
            case "page":
                return {"source": "page", "data": self._bundle(payload)["data"], "start": 0}
            case "set_next_input":
                return _set_next_input(payload)
            case "ask_exit":
                return fields({"source": text, "keepkernel": flag})(payload)
            case source:
                self._removed.add(named("the request", source))
                raise Refused

    def _expressions(self, results: object) -> dict[str, Any]:
        return {
            name: fields(_REPLY)(result) | (self._bundle(result) if "data" in result else {})
            for name, result in mapping(results).items()
            if isinstance(result, dict)
        }
