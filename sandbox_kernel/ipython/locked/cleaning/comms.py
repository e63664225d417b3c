"""Follows the kernel's comms, and passes on only those of known widgets."""

from functools import lru_cache
from typing import Any

from . import own_views
from .models import MODELS, Model
from .notes import Removed, named
from .shapes import Refused, fields, mapping, matching, sequence
from .states import State, States, Widget

Cleaned = tuple[str, dict[str, Any], list[bytes]]

TARGET = "jupyter.widget"
_MOST_WIDGETS = 500_000
_comm_id = matching(r"[A-Za-z0-9][\w-]{0,127}")
_focus = fields({"do": matching("focus|blur")}, "do")


@lru_cache(maxsize=256)
def _stand_in(what: str) -> Model:
    """A note in the place of a widget, so that a box that holds it still shows the rest."""
    html = MODELS["@jupyter-widgets/controls", "HTMLModel"]
    versions = dict.fromkeys(("_model_module_version", "_view_module_version"), "2.0.0")
    return Model({**html.pinned, **versions, "value": Removed([what]).html()}, {}, "stand-in")


def _known(state: State) -> Model | None:
    module, name = state.get("_model_module"), state.get("_model_name")
    if module == "anywidget":
        return own_views.find(state.get("_esm"))
    return MODELS.get((module, name)) if isinstance(module, str) and isinstance(name, str) else None


class Comms:
    def __init__(self) -> None:
        # An id keeps its model even once closed, since a page that missed the closing still has that model.
        self.widgets: dict[str, Widget] = {}
        self._cell_has_run = False

    def note_from_client(self, kind: object, content: dict[str, Any]) -> None:
        if kind == "execute_request":
            self._cell_has_run = True
        elif kind == "comm_open" and content.get("target_name") == TARGET:
            # The page makes the buttons and axes of a game controller.
            model = _known(mapping(mapping(content.get("data")).get("state")))
            if model:
                self.widgets.setdefault(_comm_id(content.get("comm_id")), Widget(model, linkable=True))

    def listed(self, comms: object) -> dict[str, Any]:
        """A page that is reloaded waits for the state of every comm that is listed."""
        known = self.widgets.keys() & comms.keys() if isinstance(comms, dict) else ()
        return {comm: {"target_name": TARGET} for comm in known}

    def clean(self, kind: str, content: dict[str, Any], buffers: list[bytes], removed: Removed) -> Cleaned:
        comm, data = _comm_id(content.get("comm_id")), content.get("data")
        # The control channel writes into whichever model the page has under an id, even one from before a
        # restart. When it closes, the page asks for each state by itself, and skips the models that it has.
        if kind == "comm_close" or (isinstance(data, dict) and data.get("method") == "update_states"):
            return "comm_close", {"comm_id": comm, "data": {}}, []
        if kind == "comm_open":
            if content.get("target_name") != TARGET:
                removed.add(named("messages for the extension", content.get("target_name")))
                raise Refused
            widget = self._open(comm, mapping(mapping(data).get("state")), removed)
            data, buffers = self._state(widget, mapping(data), buffers, removed)
            return kind, {"comm_id": comm, "target_name": TARGET, "data": data}, buffers
        if comm not in self.widgets:
            raise Refused
        widget, method = self.widgets[comm], mapping(data).get("method")
        if method in ("update", "echo_update"):
            data, buffers = self._state(widget, mapping(data), buffers, removed)
        elif method == "custom":
            data, buffers = {"content": self._custom(widget, mapping(data).get("content"))}, []
        else:
            raise Refused
        return kind, {"comm_id": comm, "data": {"method": method, **data}}, buffers

    def _open(self, comm: str, state: State, removed: Removed) -> Widget:
        if comm in self.widgets or len(self.widgets) >= _MOST_WIDGETS:
            removed.add("a widget")
            raise Refused
        if (model := _known(state)) is None:
            model = _stand_in(what := named("a widget of", state.get("_model_module")))
            if not state.get("_view_name"):
                removed.add(what)
        # Just after a restart a page may miss this, and keep an earlier kernel's model under the same id.
        widget = self.widgets[comm] = Widget(model, linkable=self._cell_has_run)
        return widget

    def _state(
        self, widget: Widget, data: dict[str, Any], buffers: list[bytes], removed: Removed
    ) -> tuple[dict[str, Any], list[bytes]]:
        state = mapping(data.get("state"))
        if widget.model.role == "stand-in":
            return {"state": dict(widget.model.pinned), "buffer_paths": []}, []
        # A path may lead anywhere, even into a prototype, so only a medium's own bytes are passed on.
        paths = zip(sequence(data.get("buffer_paths", [])), buffers, strict=False)
        value = next((bytes(buffer) for path, buffer in paths if path == ["value"]), None)
        state, value = States(self.widgets, removed).clean(widget, state, value)
        if value is None:
            return {"state": state, "buffer_paths": []}, []
        return {"state": state, "buffer_paths": [["value"]]}, [value]

    def _custom(self, widget: Widget, content: object) -> object:
        if widget.model.role != "own":
            return _focus(content)
        # Buttons in an output answer only to the kernel, so a request shown there could only mislead.
        return mapping(content) | {"request": None}
