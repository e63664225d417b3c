# ruff: noqa: F811
"""Active output leaves a harmless mark in the page on a stock kernel, and none on a locked one."""

from contextlib import closing
from typing import NamedTuple

import pytest
from playwright.sync_api import expect, sync_playwright

from browser.conftest import open_notebook  # noqa: F401
from support.browser import Lab, launch_chromium
from support.locked import NAME, install
from support.outputs import NOTE
from support.servers import WebServer
from support.tools import comes_true

SETUP = """
import anywidget, ipywidgets as w
from IPython.core import page
from IPython.display import HTML, Javascript, Latex, Markdown
from pathlib import Path

def mark(name): return f"document.body.dataset.{name}=1"
def tag(name): return f'<img src="data:," onerror="{mark(name)}">'
def playlist(url):
    lines = ["#EXTM3U", "#EXT-X-VERSION:3", "#EXT-X-TARGETDURATION:2", "#EXTINF:2,", url, "#EXT-X-ENDLIST"]
    return "".join(line + "\\n" for line in lines).encode()
def force(widget, **state): widget._send({"method": "update", "state": state, "buffer_paths": []})
"""


class Route(NamedTuple):
    code: str
    click: str = ""
    is_noted: bool = True


ROUTES = {
    "javascript": Route("Javascript(mark(N))"),
    "script": Route("display(HTML(f'<script>{mark(N)}</script>'))"),
    "handler": Route("HTML(tag(N))"),
    "update": Route("display(HTML(''), display_id=True).update(HTML(tag(N)))"),
    "markdown": Route("Markdown(tag(N))"),
    "svg": Route("HTML(f'<svg><image href=data: onerror={mark(N)} /></svg>')"),
    "frame": Route("HTML(f'<iframe srcdoc=\"<script>parent.{mark(N)}</script>\"></iframe>')"),
    "pager": Route("page.page({'text/html': tag(N), 'text/plain': ''})"),
    "reply": Route(
        "k, shown = get_ipython().kernel, {'source': 'page', 'data': {'text/html': tag(N)}}\n"
        "reply = {'status': 'ok', 'payload': [shown]}\n"
        "k.session.send(k.shell_stream, 'debug_reply', reply, k.get_parent(), k._parent_ident['shell']);",
        is_noted=False,
    ),
    "link": Route("w.HTML(f'<a href=javascript:void({mark(N)})>go</a>')", "a"),
    "form": Route("HTML(f'<form action=javascript:void({mark(N)})><button>go</button></form>')", "button"),
    "command": Route("HTML('<u data-commandlinker-command=test:mark>go</u>')", "u"),
    "widget": Route("w.HTML(tag(N))"),
    "later": Route("a = w.HTMLMath(); display(a); a.value = tag(N)"),
    "view": Route("a = w.Label(tag(N)); force(a, _view_name='HTMLView'); a"),
    "linked": Route("a, b = w.Text(tag(N)), w.HTML(); w.jsdlink((a, 'value'), (b, 'value')); b"),
    "outputs": Route("a = w.Output(); a.append_display_data(HTML(tag(N))); a"),
    "captured": Route("a = w.Output(); display(a)\nwith a: display(Javascript(mark(N)))"),
    "description": Route(
        'w.Text(description=f\'<i title="$" onclick={mark(N)} $">go</i>\', description_allow_html=True)', "i"
    ),
    "error": Route("a = w.ToggleButton(); force(a, icon=tag(N)); a", ".jupyter-widgets-error-widget, button"),
    "anywidget": Route("class A(anywidget.AnyWidget): _esm = mark(N) + '; export default {}'\nA()"),
    "swapped": Route(
        "from sandbox_kernel.widgets import sources\n"
        "class B(anywidget.AnyWidget): _esm = sources.read('strip')[0]\n"
        "force(B(), _esm=mark(N) + '; export default {}')"
    ),
}
# Each asks the server at U for the address of its own name.
LOADS = {
    "image": "HTML(f'<img src={U}/image>')",
    "glyph": r"""w.Label(r"$\mmlToken{mglyph}[src='%s/glyph',width='9px',height='9px']{}$" % U)""",
    "cursor": r"w.IntText(description=r'$\style{cursor:url(%s/cursor),auto}{x}$' % U)",
    "macro": r"Latex(r'$\def\s{\style}\s{cursor:url(%s/macro),auto}{x}$' % U)",
    "bytes.ts": "w.Video(value=playlist(f'{U}/bytes.ts'))",
    "file.ts": "Path('a.mp4').write_bytes(playlist(f'{U}/file.ts')); HTML('<video src=a.mp4></video>')",
}
COVER = "HTML('<div class=jp-Dialog style=\"position:fixed; inset:0; z-index:99999\">cover</div>')"
RESTYLE = "HTML('<style>#jp-top-panel { opacity: 0.5 }</style>')"
_IS_COVERED = """element => {
    element.scrollIntoView({block: "center"});
    const {x, y} = element.getBoundingClientRect();
    return document.elementFromPoint(x + 9, y + 9).textContent === "cover";
}"""
_ADD_COMMAND = """() => {
    jupyterapp.commands.addCommand("test:mark", {execute: () => (document.body.dataset.command = 1)});
}"""
_MARKS = "Object.keys(document.body.dataset)"


@pytest.fixture(scope="module")
def lab():
    with (
        sync_playwright() as playwright,
        launch_chromium(playwright) as browser,
        closing(Lab(browser)) as lab,
    ):
        install(lab.world)
        yield lab


@pytest.mark.parametrize("kernel", ["python3", NAME])
def test_output_acts_on_the_page_only_from_a_stock_kernel(open_notebook, tmp_path, kernel):
    stock = kernel != NAME
    with WebServer(tmp_path) as server:
        fetches = [f"U = 'http://127.0.0.1:{server.port}'\n{code}" for code in LOADS.values()]
        cells = [SETUP, *(f"N = {name!r}\n{route.code}" for name, route in ROUTES.items()), *fetches, RESTYLE]
        notebook = open_notebook([*cells, COVER], kernel=kernel)
        page = notebook.page
        page.evaluate(_ADD_COMMAND)
        for index, route in enumerate([None, *ROUTES.values(), *[None] * len(LOADS)]):
            notebook.run(index)
            if index and not stock and (route is None or route.is_noted):
                expect(notebook.outputs(index)).to_contain_text(NOTE)
            if route and route.click:
                target = notebook.outputs(index).locator(route.click)
                (target if stock else notebook.outputs(index).get_by_text("go").or_(target)).first.wait_for()
                for element in target.all():
                    element.click()
        comes_true(lambda: not stock or ROUTES.keys() <= set(page.evaluate(_MARKS)))
        notebook.run(len(cells) - 1)
        notebook.run(len(cells))
        expect(notebook.outputs(len(cells))).to_contain_text("cover")
        assert ROUTES.keys() & set(page.evaluate(_MARKS)) == (ROUTES.keys() if stock else set())
        assert comes_true(lambda: not stock or LOADS.keys() <= {path[1:] for _, path, _ in server.requests})
        assert bool(server.requests) == stock
    assert notebook.cell(len(cells)).locator(".jp-InputArea-editor").evaluate(_IS_COVERED) == stock
    expect(page.locator("#jp-top-panel")).to_have_css("opacity", "0.5" if stock else "1")


def test_links_that_the_front_end_makes_by_itself_run_nothing(open_notebook):
    cells = [
        "import ipywidgets as w",
        r"w.Label(r'$\href{javascript:void(document.body.dataset.formula=1)}{go}$')",
        "print('javascript://%0Avoid((opener||self).document.body.dataset.text=1)//go')",
    ]
    notebook = open_notebook(cells, kernel=NAME)
    notebook.command("notebook:run-all-cells")
    notebook.outputs(1).locator("mjx-container").click()
    expect(notebook.outputs(2)).to_contain_text("javascript:")
    for link in notebook.outputs(2).locator("a").all():
        link.click()
    notebook.run(0)
    assert not {"formula", "text"} & set(notebook.page.evaluate(_MARKS))
    expect(notebook.outputs(1).locator("[href]")).to_have_count(0)


HOSTILE_STATE = """
from sandbox_kernel.widgets.block import BlockNotice
from sandbox_kernel.widgets.top import TopView

T = tag("own")
notice = BlockNotice("sk-slot-0", [])
notice.result = T
display(notice.slot_bundle(), raw=True)

class Forged(TopView):
    def frame(self, unfolded, fresh):
        row = dict.fromkeys("id sandbox command status timeText cpuText memoryText metric".split(), T)
        row |= {"running": True, "ports": [T], "limits": [T]}
        request = dict.fromkeys("id sandbox command reason covers warning".split(), T)
        request |= {"needs": [T], "answers": [["once", "Once"]], "count": 1}
        gauge = {"name": T, "scope": T, "text": T, "fraction": 1}
        frame = {"time": 0, "whole": True, "gone": [], "details": {}, "problem": T}
        return frame | {"rows": {T: row}, "gauges": [gauge], "request": request}

display(Forged(None).output(), raw=True)
"""


def test_our_own_views_show_hostile_state_as_text_and_offer_no_approval(open_notebook):
    notebook = open_notebook([SETUP + HOSTILE_STATE], kernel=NAME, height=1400)
    notebook.run(0)
    outputs = notebook.outputs(0)
    for part in (".skl-problem", ".skl-entry", ".skl-gauge"):
        expect(outputs.locator(part)).to_contain_text("<img src=")
    expect(outputs.locator("img, .skl-request, .sk-block-result")).to_have_count(0)
    assert "own" not in notebook.page.evaluate(_MARKS)


ORDINARY = [
    "import ipywidgets as w, pandas, matplotlib.pyplot as plt\n"
    "table = pandas.DataFrame({'a': [1, 2], 'b': [3, 4]}); table",
    "table.style.highlight_max(color='rgb(0, 200, 0)').bar(subset='b')",
    "%config InlineBackend.figure_format = 'svg'\nplt.figure(figsize=(3, 1)).gca().plot([1, 3, 2]);",
    "%config InlineBackend.figure_format = 'png'\nplt.figure(figsize=(3, 1)).gca().plot([1, 3, 2]);",
    "from tqdm.notebook import tqdm\nfor _ in tqdm(range(3), desc='Work'): pass",
    "@w.interact(n=(0, 9))\ndef show(n=4): display(table * n * 100)",
    "a, b = w.IntSlider(7), w.IntText(); w.jslink((a, 'value'), (b, 'value')); w.Tab([w.HBox([a, b])])",
    "from IPython.display import Markdown; Markdown('[A link](https://a.test), $a_1<b_1$ and\\n- a list')",
    "%sandbox",
    "!echo listed\n%sandbox top",
]


def test_ordinary_output_looks_right_and_its_widgets_outlive_a_reload(open_notebook):
    notebook = open_notebook(ORDINARY, kernel=NAME, height=2000)
    notebook.command("notebook:run-all-cells")
    outputs = notebook.outputs
    expect(outputs(0).locator("thead th").last).to_have_css("text-align", "right")
    expect(outputs(1).locator("td.row1.col0")).to_have_css("background-color", "rgb(0, 200, 0)")
    for index in (2, 3):
        assert outputs(index).locator("img").evaluate("image => image.decode().then(() => image.width)") > 200
    expect(outputs(7).locator("mjx-container")).to_be_visible()
    expect(outputs(8).locator("dl")).to_have_css("display", "grid")
    for number in (5, 6):
        expect(outputs(4)).to_contain_text("3/3")
        expect(outputs(9).locator(".skl-entry").first).to_be_visible()
        for index in (5, 6):
            readout = outputs(index).locator(".widget-readout")
            readout.fill(str(number))
            readout.press("Enter")
        expect(outputs(5).locator("td").first).to_have_text(f"{number}00")
        expect(outputs(6).locator("input")).to_have_value(str(number))
        expect(notebook.page.locator(".jp-Notebook")).not_to_contain_text(NOTE)
        if number == 5:
            notebook.reload()
    assert notebook.errors == []
