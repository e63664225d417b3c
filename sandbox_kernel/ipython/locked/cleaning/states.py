"""Cleans the state of one widget.

The server drops messages when they come too fast, so no update may be safe only because of an earlier one.
Attributes that decide how another is read always travel with it.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from . import markup, models, svg, tex, urls
from .contents import Contents
from .models import Model
from .notes import Removed, named
from .shapes import Check, Refused, each, optional, sequence, text

State = dict[str, Any]

_REFERENCE = "IPY_MODEL_"
_LONGEST_DESCRIPTION = 10_000
_MEDIA = {
    *("avif", "bmp", "gif", "jpeg", "jpg", "png", "webp", "x-icon"),
    *("aac", "flac", "mp3", "mp4", "mpeg", "ogg", "quicktime", "wav", "webm", "x-wav"),
}
# A player that finds this, whatever the format, fetches the addresses that follow.
_PLAYLIST = b"#EXTM3U"
_CODE = {"_model_module", "_model_name", "_view_module", "_view_name", "_esm", "_css"}
_LINKABLE = (models.amount, models.plain, models.style, models.choice)


@dataclass(slots=True)
class Widget:
    model: Model
    linkable: bool
    description: str = ""
    description_is_html: bool = False
    media_format: object = "png"


class States:
    """Cleans the state in one message."""

    def __init__(self, widgets: Mapping[str, Widget], removed: Removed) -> None:
        self._widgets, self._removed = widgets, removed
        one, many = optional(self._reference), each(self._reference)
        self._references = {"layout": one, "style": one, "children": many, "buttons": many, "axes": many}

    def clean(self, widget: Widget, state: State, value: bytes | None) -> tuple[State, bytes | None]:
        """`value` is the attribute of that name, if it came as a buffer."""
        model = widget.model
        checks: dict[str, Check] = {**model.checks, **self._references}
        if model.role == "html":
            checks["value"] = self._html
        elif model.role == "label":
            checks["value"] = optional(lambda value: tex.clean(text(value), self._removed))
        elif model.role == "output":
            checks["outputs"] = self._outputs
        elif model.role == "media":
            del checks["value"]
        kept = self._pinned(model, state) | self._description(widget, state)
        for name in filter(checks.__contains__, state):
            try:
                kept[name] = checks[name](state[name])
            except Refused:
                self._removed.add(f"a widget's {name}")
        if kept.get("_dom_classes", []) != state.get("_dom_classes", []):
            self._removed.add("a widget's CSS classes")
        if model.role == "link":
            kept |= self._link(model, state)
        if model.role == "media" and (value is not None or "format" in state):
            widget.media_format = state.get("format", widget.media_format)
            kept["format"], value = self._media(widget, value)
            return kept, value
        return kept, None

    def _pinned(self, model: Model, state: State) -> State:
        if any(
            state.get(name, model.pinned[name]) != model.pinned[name] for name in _CODE & model.pinned.keys()
        ):
            self._removed.add("a change to a widget's code")
        return dict(model.pinned) if model.pinned.keys() & state.keys() else {}

    def _widget(self, reference: object) -> Widget:
        name = text(reference)
        if not name.startswith(_REFERENCE) or name.removeprefix(_REFERENCE) not in self._widgets:
            raise Refused
        return self._widgets[name.removeprefix(_REFERENCE)]

    def _reference(self, reference: object) -> object:
        self._widget(reference)
        return reference

    def _html(self, value: object) -> str:
        removed = Removed()
        kept = markup.clean(text(value), removed)
        return removed.html() + kept

    def _outputs(self, outputs: object) -> list[object]:
        removed = Removed()
        kept: list[object] = each(Contents(self._widgets, removed).saved_output)(outputs)
        return [*kept, {"output_type": "stream", **removed.stream()}] if removed else kept

    def _description(self, widget: Widget, state: State) -> State:
        if "description" not in state and "description_allow_html" not in state:
            return {}
        with suppress(Refused):
            widget.description = text(state.get("description"))[:_LONGEST_DESCRIPTION]
        widget.description_is_html = state.get("description_allow_html", widget.description_is_html) is True
        clean = markup.clean_label if widget.description_is_html else tex.clean
        shown = clean(widget.description, self._removed)
        return {"description": shown, "description_allow_html": widget.description_is_html}

    def _media(self, widget: Widget, value: bytes | None) -> tuple[str, bytes | None]:
        kind, is_image = widget.media_format, widget.model.pinned["_model_name"] == "ImageModel"
        if value and _PLAYLIST in value:
            self._removed.add("a playlist")
            return "png", b""
        if isinstance(kind, str) and kind.lower() in _MEDIA:
            return kind, value
        source = (value or b"").decode(errors="replace")
        with suppress(Refused):
            if kind == "svg+xml":
                return "svg+xml", svg.clean(source, self._removed).encode() if source else b""
            if kind == "url" and (not source or urls.source(source, is_image)):
                return "url", source.encode()
        self._removed.add("content from another address" if kind == "url" else named("media of type", kind))
        return "png", b""

    def _link(self, model: Model, state: State) -> State:
        """A link copies a value inside the page, where nothing cleans it."""
        if "source" not in state and "target" not in state:
            return {}
        with suppress(Refused):
            source, target = self._end(state.get("source")), self._end(state.get("target"))
            one_way = model.pinned["_model_name"] == "DirectionalLinkModel"
            if source == target or (one_way and source is models.amount):
                return {"source": state["source"], "target": state["target"]}
        self._removed.add("a link between widgets")
        return {"source": None, "target": None}

    def _end(self, end: object) -> object:
        """What stands for the kind of value at one end of a link."""
        if len(pair := sequence(end)) != 2:
            raise Refused
        widget, name = self._widget(pair[0]), text(pair[1])
        role, check = widget.model.role, widget.model.checks.get(name)
        if not widget.linkable or check not in _LINKABLE or (role, name) == ("media", "value"):
            raise Refused
        return role if name == "value" and role in ("html", "label") else check
