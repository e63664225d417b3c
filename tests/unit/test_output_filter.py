import io
import json
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox_kernel.ipython.locked.cleaning import OutputFilter
from sandbox_kernel.widgets.status import StatusCard
from support.outputs import NOTE, VIEW, dangers, message

HOSTILE = '<img src="x" onerror="mark()">'
BUNDLE = {"text/html": HOSTILE, "application/javascript": "mark()", "text/plain": "plain"}


def contents(kind, content, channel="iopub"):
    return [sent["content"] for sent, _ in OutputFilter(False).clean(channel, message(kind, content), [])]


def shown(kind, value):
    return contents("display_data", {"data": {kind: value}, "metadata": {}})[0]["data"]


def drawing(inside):
    return f'<svg xmlns="http://www.w3.org/2000/svg" xmlns:l="http://www.w3.org/1999/xlink">{inside}</svg>'


@pytest.mark.parametrize(
    "html",
    [
        HOSTILE,
        "<script>mark()</script>",
        "<SCRIPT SRC=//a.test/x.js></SCRIPT>",
        '<a href=" javascript:mark()">x</a>',
        '<a href="data:text/html,x">x</a>',
        '<iframe srcdoc="x"></iframe>',
        '<object data="x"></object>',
        '<form action="/api"><button>go</button></form>',
        '<a data-commandlinker-command="terminal:create-new">x</a>',
        '<svg><a xlink:href="javascript:mark()"><text>x</text></a></svg>',
        '<svg><use href="data:image/svg+xml,x#a"/></svg>',
        "<svg><foreignObject><p>x</p></foreignObject></svg>",
        '<svg><set attributeName="href" to="x"/></svg>',
        f"<math><mtext><table><mglyph><style>{HOSTILE}",
        f'<noscript><p title="</noscript>{HOSTILE}">',
        '<img src="https://a.test/?secret">',
        '<img src="//a.test/x">',
        '<img src="/logout">',
        '<link rel="stylesheet" href="a.css">',
        '<p style="position: fixed; inset: 0">x</p>',
        '<p style="background: url(https://a.test/x)">x</p>',
        "<p style=\"background: image-set('https://a.test/x' 1x)\">x</p>",
        "<style>@import 'https://a.test/x';</style>",
        "<style>@media all { p { background: url('https://a.test/x') } }</style>",
    ],
)
def test_active_html_is_removed_with_a_note(html):
    cleaned = shown("text/html", html)["text/html"]
    assert dangers(html)
    assert not dangers(cleaned)
    assert NOTE in cleaned


@pytest.mark.parametrize(
    ("html", "gone"),
    [
        ('<a href="jav&#x09;ascript:mark()">x</a>', "href"),
        ('<img src="a/../../logout">', "logout"),
        ('<img src="%2e%2e/logout">', "logout"),
        (r'<p style="background: u\72l(https://a.test/x)">x</p>', "a.test"),
        ('<p style="--at: fixed; position: var(--at)">x</p>', "position"),
        (r'<style>p { content: "\3c/style>\3cimg src=x onerror=mark()>" }</style>', "mark"),
        ("<style>~ div, + div { display: none }</style>", "display"),
        ('<label for="approve">x</label>', '"approve"'),
        ('<input type="password">', "password"),
        (r"$\href{javascript:mark()}{x}$", r"\href"),
    ],
)
def test_disguises_do_not_help(html, gone):
    assert gone not in shown("text/html", html)["text/html"]


def test_styles_stay_inside_a_box_that_the_output_cannot_close():
    html = '</article></div><style>body, .jp-Cell > a { display: none }</style><p class="jp-Dialog">x</p>'
    assert shown("text/html", html)["text/html"] == (
        '<article class="sk-output" style="contain:paint;overflow:auto"><style>'
        ":where(article.sk-output) body,:where(article.sk-output) .jp-Cell > a{display:none}</style>"
        '<p class="jp-Dialog">x</p></article>'
    )


def test_tables_and_the_status_card_pass_with_no_note_and_can_be_cleaned_twice():
    import pandas

    table = pandas.DataFrame({"a": [1, 2], "b": ["1 < 2", "one = 1"]})
    styler = table.style.set_uuid("t").bar(subset="a").background_gradient(subset="a").set_caption("Title")
    card = StatusCard("sound", "Sandbox", [("Mode", ["read-only"])], "")
    for thing in (table, card, styler):
        cleaned = shown("text/html", thing._repr_html_())
        assert list(cleaned) == ["text/html"]
        assert shown("text/html", cleaned["text/html"]) == cleaned
    for part in ('id="sk-out-T_t_row1_col0"', "#sk-out-T_t_row1_col0{", "linear-gradient(", "<caption>Title"):
        assert part in cleaned["text/html"]


def test_a_plot_keeps_every_shape_and_reference():
    from matplotlib.figure import Figure

    figure, file = Figure(), io.StringIO()
    axes = figure.subplots()
    axes.imshow([[1, 2], [3, 4]])
    axes.bar([0, 1], [1, 1], hatch="/")
    figure.savefig(file, format="svg")
    cleaned = shown("image/svg+xml", file.getvalue())
    assert list(cleaned) == ["image/svg+xml"]

    def shapes(text):
        return [
            (
                element.tag,
                {name: value.replace("sk-out-", "") for name, value in element.items() if name != "style"},
            )
            for element in ElementTree.fromstring(text).iterfind(".//{http://www.w3.org/2000/svg}*")
            if not element.tag.endswith(("metadata", "style"))
        ]

    assert shapes(cleaned["image/svg+xml"]) == shapes(file.getvalue())


@pytest.mark.parametrize(
    "inside",
    [
        "<script>mark()</script>",
        '<g onload="mark()"/>',
        '<a l:href="javascript:mark()"><text>x</text></a>',
        '<image l:href="https://a.test/x"/>',
        '<rect style="fill: url(https://a.test/x)"/>',
        '<foreignObject><img xmlns="http://www.w3.org/1999/xhtml" src="x"/></foreignObject>',
        '<animate attributeName="href" values="javascript:mark()"/>',
    ],
)
def test_active_svg_is_removed_with_a_note_below_the_picture(inside):
    output, note = contents("display_data", {"data": {"image/svg+xml": drawing(inside)}})
    assert dangers(inside)
    assert not dangers(output["data"]["image/svg+xml"])
    assert NOTE in note["text"]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("application/javascript", "mark()"),
        ("text/javascript", "mark()"),
        ("application/pdf", "JVBERg=="),
        ("application/vnd.plotly.v1+json", {}),
        ("text/vnd.mermaid", "graph"),
        ("TEXT/HTML", HOSTILE),
        ("text/html", {"length": 1}),
        ("image/png", '" onerror="mark()'),
        ("image/svg+xml", HOSTILE),
        ("image/svg+xml", '<!DOCTYPE svg [<!ENTITY a "b">]><svg>&a;</svg>'),
        ("image/svg+xml", drawing("<g>" * 2000 + "</g>" * 2000)),
        (VIEW, {"model_id": "from-the-file"}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_other_data_gives_way_to_a_note_that_names_it(kind, value):
    assert shown(kind, value) == {
        "text/plain": f"[sandbox] Removed from this output: data of type {kind}. "
        "The setting allow_output_scripts permits it."
    }


def test_a_note_repeats_no_markup_of_the_kernels():
    assert "mark" not in json.dumps(shown(HOSTILE, ""))


@pytest.mark.parametrize(
    "data",
    [
        {"text/plain": HOSTILE, "image/png": "iVBORw0K\n", "application/json": {"a": [HOSTILE]}},
        {"text/latex": r"$\displaystyle \frac{a<b}{2}$"},
        {"text/markdown": "# Größe\n\n**bold**, `code` and $x^2$"},
        {"text/html": "<b>bold</b> 1 &lt; 2"},
    ],
)
def test_inert_data_is_unchanged(data):
    content = {"data": data, "metadata": {"image/png": {"width": 3}}, "transient": {"display_id": "d"}}
    assert contents("update_display_data", content) == [content]


@pytest.mark.parametrize(
    "text", [HOSTILE, "[x](javascript:mark())", "[x]\n\n[x]: javascript:mark()", "![x](https://a.test/x)"]
)
def test_markdown_is_cleaned_as_html(text):
    cleaned = shown("text/markdown", text)
    assert "text/markdown" not in cleaned
    assert not dangers(cleaned["text/html"])
    assert NOTE in cleaned["text/html"]


@pytest.mark.parametrize("text", ['http://a.test/$"onfocus="mark()$', "```mermaid\ngraph\n```"])
def test_markdown_that_a_front_end_might_read_otherwise_is_not_left_to_it(text):
    assert list(shown("text/markdown", text)) == ["text/html"]


def test_markdown_keeps_its_links_tables_and_formulas():
    html = shown("text/markdown", "[a](https://a.test) $a_1 < b_1 *c*$\n\n|x|\n|-|\n|1|")["text/html"]
    for part in ('<a href="https://a.test"', "$a_1 &lt; b_1 *c*$", "<td>1</td>"):
        assert part in html


def test_tex_makes_no_link():
    output, note = contents("display_data", {"data": {"text/latex": r"$\href{javascript:mark()}{x}$"}})
    assert output["data"]["text/latex"] == r"$\ href{javascript:mark()}{x}$"
    assert NOTE in note["text"]


@pytest.mark.parametrize(
    ("channel", "kind", "content"),
    [
        ("iopub", "display_data", {"data": BUNDLE}),
        ("iopub", "update_display_data", {"data": BUNDLE}),
        ("iopub", "execute_result", {"data": BUNDLE, "execution_count": 1}),
        ("shell", "inspect_reply", {"data": BUNDLE, "found": True}),
        ("shell", "execute_reply", {"payload": [{"source": "page", "data": BUNDLE}]}),
        ("shell", "execute_reply", {"user_expressions": {"x": {"status": "ok", "data": BUNDLE}}}),
        ("control", "debug_reply", {"command": "richInspectVariables", "body": {"data": BUNDLE}}),
    ],
)
def test_every_route_for_a_bundle_is_cleaned(channel, kind, content):
    sent = json.dumps(contents(kind, content, channel))
    assert "mark()" not in sent
    assert NOTE in sent
    assert '"plain' in sent


@pytest.mark.parametrize("channel", ["shell", "control"])
def test_a_debug_reply_cannot_pose_as_another_reply(channel):
    own = {
        "seq": 2,
        "type": "response",
        "request_seq": 1,
        "success": True,
        "command": "a",
        "body": {"b": [1]},
    }
    others = {"payload": [{"source": "page", "data": BUNDLE}], "data": BUNDLE, "help_links": [{"url": "/a"}]}
    assert contents("debug_reply", own | others, channel) == [own]


@pytest.mark.parametrize("html", ['<video src="a.mp4"></video>', '<audio><source src="a.wav"></audio>'])
def test_a_player_gets_no_file_since_it_could_be_a_playlist(html):
    cleaned = shown("text/html", html)["text/html"]
    assert "src=" not in cleaned
    assert NOTE in cleaned


def test_embedded_sound_and_an_image_file_pass():
    from IPython.display import Audio

    html = Audio([0, 1, 0], rate=8000)._repr_html_() + '<img src="plots/a.png">'
    cleaned = shown("text/html", html)["text/html"]
    assert 'src="data:audio/wav;base64,UklGR' in cleaned
    assert 'src="plots/a.png"' in cleaned
    assert NOTE not in cleaned


def test_tex_cannot_give_the_style_macro_another_name():
    assert shown("text/latex", r"$\def\s{\style}$")["text/latex"] == r"$\def\s{\ style}$"


def test_only_payloads_that_are_text_pass():
    load = {"source": "set_next_input", "text": HOSTILE, "replace": True}
    payloads = [load | {"cell_type": "markdown"}, {"source": "edit_magic", "filename": "x"}]
    (reply,) = contents("execute_reply", {"status": "ok", "payload": payloads}, "shell")
    assert reply["payload"][0] == load
    assert "the request edit_magic" in reply["payload"][1]["data"]["text/plain"]


def test_kernel_info_keeps_only_known_help_pages_and_plain_names():
    python = {"text": "Python", "url": "https://docs.python.org/3.11"}
    others = ["javascript:mark()", "/files/page.html", "https://docs.python.org.a.test/"]
    content = {
        "help_links": [python | {"newBrowserTab": True}, *({"text": "x", "url": url} for url in others)],
        "language_info": {"name": "python", "nbconvert_exporter": "module.Class", "file_extension": "/../a"},
    }
    assert contents("kernel_info_reply", content, "shell") == [
        {"help_links": [python], "language_info": {"name": "python"}}
    ]


def test_fields_that_are_not_listed_are_dropped():
    sent = message("stream", {"name": "stdout", "text": "a", "data": BUNDLE}, version="4.1", more=HOSTILE)
    assert OutputFilter(False).clean(
        "iopub", sent | {"metadata": {"a": HOSTILE}, "channel": "shell"}, [b"x"]
    ) == [(message("stream", {"name": "stdout", "text": "a"}), [])]
    metadata = {"isolated": True, "text/html": {"isolated": True}, "image/png": {"width": HOSTILE}}
    assert contents("display_data", {"data": {}, "metadata": metadata})[0]["metadata"] == {"image/png": {}}


@pytest.mark.parametrize(
    ("channel", "kind", "content"),
    [
        ("iopub", "pyout", {"data": BUNDLE}),
        ("shell", "display_data", {"data": BUNDLE}),
        ("iopub", "execute_reply", {}),
        ("iopub", "status", {"execution_state": "restarting"}),
        ("iopub", "stream", {"name": "html", "text": ""}),
        ("iopub", "stream", None),
    ],
)
def test_messages_out_of_place_are_dropped(channel, kind, content):
    assert contents(kind, content, channel) == []


def test_the_setting_lets_all_through():
    sent = message("display_data", {"data": BUNDLE})
    assert OutputFilter(True).clean("iopub", sent, [b"x"]) == [(sent, [b"x"])]


_KEYS = ["data", "metadata", "payload", "source", "text/html", "text/markdown", "user_expressions", "header"]
_JSON = st.recursive(
    st.sampled_from([None, True, 1, 0.5, "", "page", HOSTILE, "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_KEYS), inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=100, deadline=None, database=None, derandomize=True)
@given(_JSON)
def test_a_message_of_any_shape_is_handled(value):
    output_filter = OutputFilter(False)
    for kind in ("display_data", "comm_open", "execute_reply", "inspect_reply"):
        channel = "shell" if kind.endswith("reply") else "iopub"
        for sent in (value, message(kind, value), message(kind, {}) | {"parent_header": value}):
            cleaned = json.dumps(output_filter.clean(channel, sent, []))
            assert "onerror=" not in cleaned
            assert "could not be read" not in cleaned
