import datetime
import json

import ipywidgets
import pytest
from ipywidgets.widgets.widget import _registry, _remove_buffers

from sandbox_kernel.ipython.locked.cleaning import OutputFilter
from sandbox_kernel.widgets import sources
from support.outputs import NOTE, VIEW, dangers, message

HOSTILE = '<img src="x" onerror="mark()">'


class Page:
    """Holds the models that a front end would have, after what the filter passes on."""

    def __init__(self):
        self.filter, self.models, self.notes = OutputFilter(False), {}, []

    def send(self, kind, content, buffers=(), channel="iopub"):
        sent = self.filter.clean(channel, json.loads(json.dumps(message(kind, content))), list(buffers))
        for one, buffers in sent:
            content = one["content"]
            if one["header"]["msg_type"] == "stream":
                self.notes.append(content["text"])
            elif "state" in (data := content.get("data", {})):
                paths = {name: buffer for (name,), buffer in zip(data["buffer_paths"], buffers, strict=True)}
                self.models.setdefault(content["comm_id"], {}).update(data["state"] | paths)
        return [one for one, _ in sent]

    def open_state(self, comm, state):
        state, paths, buffers = _remove_buffers(state)
        data = {"state": state, "buffer_paths": paths}
        self.send("comm_open", {"comm_id": comm, "target_name": "jupyter.widget", "data": data}, buffers)
        return self.models.get(comm)

    def open(self, widget):
        for part in (getattr(widget, name, None) for name in ("layout", "style")):
            if part:
                self.open(part)
        return self.open_state(widget.model_id, widget.get_state())

    def update(self, widget, state, paths=(), buffers=(), method="update"):
        comm = getattr(widget, "model_id", widget)
        data = {"method": method, "state": state, "buffer_paths": list(paths)}
        self.send("comm_msg", {"comm_id": comm, "data": data}, buffers)
        return self.models[comm]


@pytest.fixture
def page():
    page = Page()
    page.filter.note_from_client("shell", message("execute_request", {}))
    yield page
    ipywidgets.Widget.close_all()


def own_view(name, **state):
    return {"_model_module": "anywidget", "_view_name": "AnyView", "_esm": sources.read(name)[0], **state}


def test_every_stock_widget_passes_unchanged(page):
    kinds = {kind for _, kind in _registry.items() if kind.__module__.startswith("ipywidgets.")}
    kinds -= {ipywidgets.widgets.widget_link.Link, ipywidgets.widgets.widget_link.DirectionalLink}
    kinds = {kind for kind in kinds if kind._model_name.default_value != "DOMWidgetModel"}
    assert len(kinds) > 60
    widgets = [kind(**{"options": ["<a>", "b"]} if hasattr(kind, "options") else {}) for kind in kinds]
    widgets += [
        ipywidgets.Text(HOSTILE, description=HOSTILE, layout={"width": "calc(50% - 2px)"}),
        ipywidgets.DatePicker(value=datetime.date(2020, 1, 2)),
        ipywidgets.Button(icon="gear spin", style={"button_color": "#0f0"}),
        ipywidgets.Image(value=b"bytes", width=30),
    ]
    for widget in widgets:
        expected = widget.get_state()
        if "description" in expected:
            expected.setdefault("description_allow_html", False)
        assert page.open(widget) == json.loads(json.dumps(_remove_buffers(expected)[0])) | {
            name: value for name, value in expected.items() if isinstance(value, memoryview | bytes)
        }
    assert page.notes == []


@pytest.mark.parametrize("kind", [ipywidgets.HTML, ipywidgets.HTMLMath])
@pytest.mark.parametrize("method", ["update", "echo_update"])
def test_html_is_cleaned_at_first_and_in_each_update(page, kind, method):
    widget = kind(f"<b>a</b>{HOSTILE}")
    for value in (
        page.open(widget)["value"],
        page.update(widget, {"value": HOSTILE}, method=method)["value"],
    ):
        assert not dangers(value)
        assert NOTE in value


def test_a_description_is_cleaned_as_soon_as_it_counts_as_html(page):
    widget = ipywidgets.IntSlider(description=f"<b>a</b>{HOSTILE}")
    assert HOSTILE in page.open(widget)["description"]
    assert page.update(widget, {"description_allow_html": True})["description"] == '<b>a</b><img src="x">'
    formula = '<span title="$">" onclick=mark() $</span>'
    assert page.update(widget, {"description": formula})["description"] == '<span>" onclick=mark() $</span>'
    assert page.notes


def test_a_model_keeps_its_kind_for_good(page):
    label, html = ipywidgets.Label(HOSTILE), ipywidgets.HTML()
    before = dict(page.open(label))
    assert page.update(label, {"_view_name": "HTMLView", "_model_name": "HTMLModel"}) == before
    assert "a change to a widget's code" in page.notes[0]
    page.open(html)
    page.send("comm_close", {"comm_id": html.model_id})
    page.open_state(html.model_id, label.get_state())
    assert not dangers(page.update(html, {"value": HOSTILE})["value"])
    assert (
        page.open_state("mixed", label.get_state() | {"_view_name": "HTMLView"})["_view_name"] == "LabelView"
    )


@pytest.mark.parametrize(
    "state",
    [
        {"readout_format": HOSTILE},
        {"icon": HOSTILE},
        {"value": HOSTILE},
        {"layout": HOSTILE},
        {"layout": "IPY_MODEL_from-the-file"},
        {"_view_module_version": HOSTILE},
        {"_dom_classes": ["jp-Dialog"]},
    ],
)
def test_text_that_an_error_could_quote_is_refused(page, state):
    widget = ipywidgets.IntSlider()
    before = dict(page.open(widget))
    assert page.update(widget, state) == before
    assert NOTE in page.notes[0]


def test_a_formula_in_a_label_or_a_description_loads_nothing(page):
    formula = r"$x^2 \style{cursor:url(https://a.test/x),auto}{x}$"
    model = page.open(ipywidgets.Label(formula, description=formula))
    assert model["value"] == model["description"] == formula.replace("style", " style")
    assert "the TeX macro style" in page.notes[0]


@pytest.mark.parametrize("kind", [ipywidgets.Audio, ipywidgets.Video])
def test_a_player_gets_no_playlist(page, kind):
    assert page.open(kind(value=b"sound"))["value"] == b"sound"
    assert page.open(kind(value=b"#EXTM3U\nhttps://a.test/x"))["value"] == b""
    assert page.open(kind.from_url("a.mp4"))["value"] == b""


def test_a_style_loads_nothing(page):
    style = ipywidgets.HTML().style
    page.open(style)
    assert page.update(style, {"background": "url(https://a.test/x)"})["background"] is None


def test_buffers_reach_only_the_value_of_a_medium(page):
    html, image = ipywidgets.HTML("a"), ipywidgets.Image()
    paths = [["__proto__", "a"], ["_esm"], ["format"], ["value"]]
    for widget, changes in ((html, {}), (image, {"value": b"3"})):
        before = dict(page.open(widget))
        assert page.update(widget, {}, paths, [b"0", b"1", b"2", b"3"]) == before | changes


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("svg+xml", b'<svg onload="mark()"><g/></svg>', b"<g />"),
        ("url", b"data:image/png;base64,AAAA", b"AAAA"),
        ("url", b"https://a.test/x", None),
        ("png,text/html", HOSTILE.encode(), None),
    ],
)
def test_an_image_is_judged_with_its_format_whichever_comes_first(page, kind, value, expected):
    first, second = ipywidgets.Image(format=kind), ipywidgets.Image(value=value)
    page.open(first), page.open(second)
    assert page.update(second, {"format": kind})["value"] == b""
    model = page.update(first, {}, [["value"]], [value])
    assert b"mark" not in model["value"]
    assert expected in model["value"] if expected else (model["format"], model["value"]) == ("png", b"")


def test_an_output_widget_is_cleaned_like_a_cell(page):
    widget = ipywidgets.Output()
    page.open(widget)
    text = {"output_type": "stream", "name": "stdout", "text": HOSTILE}
    rich = {
        "output_type": "display_data",
        "data": {"text/html": [HOSTILE], "application/javascript": "mark()"},
    }
    outputs = page.update(widget, {"outputs": [text, rich, {"output_type": "other"}]})["outputs"]
    assert outputs[0] == text
    assert "mark()" not in json.dumps(outputs[1:])
    assert NOTE in outputs[1]["data"]["text/html"]


@pytest.mark.parametrize(
    ("link", "source", "target", "passes"),
    [
        ("jslink", "IntSlider.value", "IntText.value", True),
        ("jslink", "Text.value", "Textarea.value", True),
        ("jsdlink", "IntSlider.value", "Label.value", True),
        ("jsdlink", "Text.value", "Label.value", False),
        ("jsdlink", "Checkbox.value", "Button.disabled", True),
        ("jsdlink", "IntSlider.value", "HTML.value", True),
        ("jsdlink", "Text.value", "HTML.value", False),
        ("jslink", "HTMLMath.value", "Text.value", False),
        ("jslink", "IntSlider.value", "Text.value", False),
        ("jsdlink", "Text.value", "Label._view_name", False),
        ("jsdlink", "Text.value", "Label.description", False),
        ("jsdlink", "Checkbox.value", "Label.description_allow_html", False),
        ("jsdlink", "Text.value", "Image.format", False),
        ("jsdlink", "Image.value", "Image.value", False),
        ("jsdlink", "TagsInput.value", "Output.outputs", False),
    ],
)
def test_a_link_joins_only_values_of_one_kind(page, link, source, target, passes):
    ends = [
        (getattr(ipywidgets, kind)(), name) for kind, name in (end.split(".") for end in (source, target))
    ]
    for widget, _ in ends:
        page.open(widget)
    model = page.open(getattr(ipywidgets, link)(*ends))
    assert (model["target"] is not None, not page.notes) == (passes, passes)


def test_a_link_cannot_be_turned_later(page):
    text, area, html = ipywidgets.Text(HOSTILE), ipywidgets.Textarea(), ipywidgets.HTML()
    link = ipywidgets.jsdlink((text, "value"), (area, "value"))
    for widget in (text, area, html, link):
        page.open(widget)
    assert page.notes == []
    assert page.update(link, {"target": [f"IPY_MODEL_{html.model_id}", "value"]})["target"] is None


def test_widgets_from_before_the_first_cell_cannot_be_linked(page):
    early, text, area = Page(), ipywidgets.Text(), ipywidgets.Textarea()
    early.open(text), early.open(area)
    assert early.open(ipywidgets.jsdlink((text, "value"), (area, "value")))["target"] is None


@pytest.mark.parametrize(
    "state",
    [
        own_view("top", _esm="mark()"),
        own_view("top", _esm=sources.read("top")[0] + "mark()"),
        own_view("approval"),
        own_view("block"),
        own_view("input_box"),
        {"_model_module": "bqplot", "_model_name": "FigureModel", "_view_name": "Figure"},
        {"_model_module": HOSTILE, "_model_name": [], "_view_name": HOSTILE},
    ],
)
def test_another_widget_becomes_a_note_in_its_place(page, state):
    model = dict(page.open_state("other", state))
    assert model["_view_name"] == "HTMLView"
    assert NOTE in model["value"]
    assert "mark()" not in json.dumps(model)
    assert page.update("other", {"value": HOSTILE, "_esm": "mark()"}) == model
    view = {VIEW: {"model_id": "other"}}
    assert page.send("display_data", {"data": view})[0]["content"]["data"] == view


@pytest.mark.parametrize("name", ["top", "strip"])
def test_our_own_views_pass_with_our_own_code(page, name):
    hostile = {"_css": "body { display: none }", "_anywidget_id": "theme"}
    page.open_state("own", own_view(name, **hostile))
    model = page.update("own", hostile | {"_esm": "mark()"})
    assert (model["_esm"], model["_css"]) == sources.read(name)
    assert model["_anywidget_id"] == f"sandbox_kernel.{name}"


def test_the_table_shows_no_request(page):
    page.open_state("own", own_view("top"))
    frame = {"rows": {}, "request": {"id": "r1", "command": "ls"}}
    (sent,) = page.send("comm_msg", {"comm_id": "own", "data": {"method": "custom", "content": frame}})
    assert sent["content"]["data"]["content"] == {"rows": {}, "request": None}


def test_other_comms_are_dropped_with_one_note_a_cell(page):
    for comm in ("a", "b"):
        page.send("comm_open", {"comm_id": comm, "target_name": "bokeh", "data": {}})
        assert page.send("comm_msg", {"comm_id": comm, "data": {"method": "update", "state": {}}}) == []
    (note,) = page.notes
    assert "the extension bokeh" in note


def test_a_reloaded_page_gets_each_state_by_itself(page):
    widget = ipywidgets.HTML()
    page.open(widget)
    states = {"method": "update_states", "states": {widget.model_id: {"state": {"value": HOSTILE}}}}
    (sent,) = page.send("comm_msg", {"comm_id": "control", "data": states})
    assert (sent["header"]["msg_type"], sent["content"]) == ("comm_close", {"comm_id": "control", "data": {}})
    known = {widget.model_id: {"target_name": "jupyter.widget"}}
    (reply,) = page.send("comm_info_reply", {"comms": known | {"unseen": {}}}, channel="shell")
    assert reply["content"]["comms"] == known
