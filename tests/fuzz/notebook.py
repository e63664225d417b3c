"""What passes through a notebook: magics' arguments, terminal text, and a locked kernel's output."""

import json
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from xml.etree import ElementTree

from sandbox_kernel.api.process import signal_number
from sandbox_kernel.api.terminal_text import drawn_lines
from sandbox_kernel.ipython import excerpt
from sandbox_kernel.ipython.locked.cleaning import OutputFilter
from sandbox_kernel.ipython.magics import access, settings, words
from sandbox_kernel.policy.display import visible
from sandbox_kernel.policy.errors import PolicyError
from support.mutation import ODD_VALUES
from support.outputs import VIEW, dangers, message

from .target import as_text, target, variant


@target(
    "mode=read-only memory='1.5 GiB' # why", "write '~/a b' --save", "socket @a", "run git push", "SIGKILL"
)
def magic_arguments(data):
    try:
        found = words.split_words(as_text(data))
    except PolicyError:
        return
    read_need = partial(access._read_need, SimpleNamespace(visit=None))
    for read in (settings.cell_settings, read_need, lambda found: list(map(signal_number, found))):
        with suppress(PolicyError):
            read(found)


@target(
    "10%\r20%\r\x1b[2K\x1b[1;32mdone\x1b[0m\n\x1b[1A\x1b[5G\b\x1b]0;title\x07", "a\u202e\u0301\u0301 \t\n"
)
def terminal_text(data):
    text = as_text(data)
    assert all(len(line) <= 80 and "\x1b" not in line for line in drawn_lines(text, 80))
    assert visible(text, one_line=True).isprintable()
    if text.replace("\r", "").replace("\n", "").isprintable():
        assert drawn_lines(excerpt.drop_overdrawn(text)) == drawn_lines(text)
    cutter = excerpt.Excerpt(64)
    shown = "".join(cutter.take(text[at : at + 7]) for at in range(0, len(text), 7))
    cutter.peek(3)
    rest = cutter.release()
    assert rest.cut or "\r" in text or shown + rest.text == text


_HOSTILE = '<img src="x" onerror="mark()">'
_SVG = '<svg xmlns:l="http://www.w3.org/1999/xlink" onload="a">{}</svg>'
_MARKUP = (
    '<div style="position:fixed;background:url(\'http://a.test\')" onclick="a"><a href="javascript:a">',
    "<style>@media all{#a>b,:root{color:rgb(1,2,3);content:'\\3c';fill:url(#a)}}@import 'a';</style>",
    f"<math><mtext><table><mglyph><style>{_HOSTILE}</style><input form=a>",
    "<table><tr><td><noscript><p title='</noscript>'>",
    _SVG.format(
        '<style>*{fill:url(//a)}</style><use l:href="#a"/><a l:href="javascript:a"><title>&lt;</title></a>'
    ),
    "# a\n[b](javascript:a) ![c](//a) $a<b$\n\n|a|\n|-|\n\n```html\n<b>\n```\n\\begin{align}a\\end{align}",
)


@target(*_MARKUP)
def output_markup(data):
    for kind in ("text/html", "text/markdown", "image/svg+xml"):
        sent = message("display_data", {"data": {kind: as_text(data)}})
        kept = OutputFilter(False).clean("iopub", sent, [])[0][0]["content"]["data"]
        assert not dangers(kept.get("text/html", ""))
        if drawing := kept.get("image/svg+xml"):
            ElementTree.fromstring(drawing)
            assert not dangers(drawing)


def _opening(comm, name, module="controls", **state):
    state |= {"_model_module": f"@jupyter-widgets/{module}", "_model_name": f"{name}Model", "_view_name": "A"}
    data = {"state": state, "buffer_paths": [["value"]]}
    return message("comm_open", {"comm_id": comm, "target_name": "jupyter.widget", "data": data})


_BUNDLE = {"data": {"text/html": _HOSTILE, VIEW: {"model_id": "a"}}, "metadata": {"image/png": {"width": 1}}}
_SENT = [
    _opening(
        "b", "HTML", value=_HOSTILE, description=_HOSTILE, description_allow_html=True, layout="IPY_MODEL_a"
    ),
    _opening("b", "Image", format="svg+xml", _dom_classes=["a"], width="1"),
    _opening("b", "Link", source=["IPY_MODEL_a", "value"], target=["IPY_MODEL_a", "value"]),
    _opening("b", "Output", "output", outputs=[{"output_type": "execute_result", **_BUNDLE}]),
    message("comm_msg", {"comm_id": "a", "data": {"method": "update", "state": {"value": _HOSTILE}}}),
    message("comm_msg", {"comm_id": "a", "data": {"method": "custom", "content": {"do": "focus"}}}),
    message("execute_result", {**_BUNDLE, "execution_count": 1, "transient": {"display_id": "a"}}),
    message(
        "execute_reply", {"payload": [{"source": "page", **_BUNDLE}], "user_expressions": {"a": _BUNDLE}}
    ),
    message("kernel_info_reply", {"help_links": [{"text": "a", "url": "b"}], "language_info": {"name": "a"}}),
    message("comm_info_reply", {"comms": {"a": {}}}),
    message("debug_reply", {"body": _BUNDLE}),
]


@target(b"\0" * 32)
def output_messages(data):
    output_filter = OutputFilter(False)
    output_filter.note_from_client("shell", message("execute_request", {}))
    output_filter.clean("iopub", _opening("a", "HTML"), [])
    sent = variant(data, _SENT, (*ODD_VALUES, "IPY_MODEL_a", "url", "update_states"))
    output_filter.note_from_client("iopub" if len(data) % 2 else "shell", sent)
    for channel in ("iopub", "shell"):
        for kept, buffers in output_filter.clean(channel, sent, [_SVG.encode()]):
            state = kept["content"].get("data", {}).get("state", {})
            if state.get("description_allow_html") is False:
                del state["description"]
            assert b"onload" not in b"".join(buffers) or state["format"] == "png"
            assert "mark()" not in json.dumps(kept) or b"mark()" in data
