import json
import re
import tempfile
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from sandbox_kernel.policy.units import parse_size
from support.tools import comes_true, eventually

SETUP = "%reload_ext sandbox_kernel\nimport sys, sandbox_kernel\nbox = sandbox_kernel.current()"
STOP = re.compile("^Stop")


@pytest.fixture(scope="module")
def shared(lab):
    notebook = lab.open([SETUP], name="first.ipynb")
    yield notebook
    notebook.close()


@pytest.fixture
def notebook(shared):
    """The module's notebook, with a new sandbox."""
    shared.run(0)
    yield shared
    shared.interrupt()
    assert shared.errors == []


@pytest.fixture
def panel(notebook):
    notebook.command("sandbox-kernel:show-panel")
    return notebook.page.get_by_role("region", name="Sandbox", exact=True)


@pytest.fixture
def folder(lab):
    return Path(tempfile.mkdtemp(dir=lab.world.outside))


def start(notebook, source):
    notebook.start(index := notebook.add(source))
    return index


def run(notebook, source):
    return notebook.wait(start(notebook, source)).strip()


def row(within, text):
    return within.get_by_role("list", name="Commands").get_by_role("listitem").filter(has_text=text)


def status(notebook):
    return notebook.page.locator("#jp-main-statusbar .skp-status")


def test_a_job_appears_shows_its_output_leads_to_its_cell_and_is_stopped_by_keyboard(notebook, panel):
    command = "echo first; until test -e go; do sleep 0.1; done; echo second; sleep 601; true"
    index = start(notebook, f"print(box.run({command!r}).outcome)")
    job = row(panel, "sleep 601")
    expect(job).to_contain_text("running")
    job.get_by_role("button", name="Output of").press("Enter")
    output = job.get_by_role("group", name="Output")
    expect(output).to_have_text("first")
    (notebook.lab.world.workspace / "go").touch()
    expect(output).to_have_text("first\nsecond")
    expect(job.get_by_role("group", name="Processes")).to_contain_text("└ sleep 601")

    notebook.select(0)
    job.get_by_role("button", name="Go to the cell").click()
    expect(notebook.cell(index)).to_have_class(re.compile("jp-mod-active"))

    job.get_by_role("button", name="Go to the cell").press("Tab")
    expect(job.get_by_role("button", name=STOP)).to_be_focused()
    notebook.page.keyboard.press("Enter")
    assert notebook.wait(index).strip() == "cancelled"
    expect(job).to_contain_text("stopped")


def test_it_says_where_commands_run(notebook, panel):
    where = panel.get_by_role("group", name="first.ipynb").get_by_text("Commands run on")
    expect(where).to_have_text("Commands run on this machine")
    run(notebook, "sandbox_kernel.Controller().create('memory', id='ram')\n%sandbox use ram\n!echo there")
    expect(where).to_have_text("Commands run on this machine, in the sandbox ram (memory)")
    expect(status(notebook)).to_contain_text("in the sandbox ram")
    expect(row(panel, "echo there")).to_contain_text("in ram")
    run(notebook, "%sandbox use local")
    expect(where).to_have_text("Commands run on this machine")


def test_the_gauges_follow_a_real_load(notebook, panel):
    def used(gauge):
        return (
            panel.get_by_role("meter", name=gauge, exact=True)
            .get_attribute("aria-valuetext")
            .split(" of ")[0]
        )

    def memory_follows():
        run(
            notebook, """box.spawn([sys.executable, "-c", "held = b'x' * (900 << 20)\\nwhile True: pass"]);"""
        )
        job = row(panel, "held").first
        expect(job).to_contain_text(re.compile(r"[1-9]\d+%\sCPU · 9\d\d(\.\d)?\sMiB"))
        await_reading()
        eventually(lambda: float(used("CPU")) >= 0.4)
        loaded = parse_size("memory", used("Memory"))
        notebook.command("sandbox-kernel:stop-all")
        expect(job).to_contain_text("stopped")
        await_reading()
        # Linux keeps some freed pages per CPU, and does not count them as available at once.
        return comes_true(lambda: loaded - parse_size("memory", used("Memory")) > 200 << 20, timeout=5)

    def await_reading():
        line = panel.locator(".skl-line").last
        expect(line).not_to_have_attribute("d", line.get_attribute("d"))

    # Other programs move the gauge too, and may hide one try.
    assert any(memory_follows() for _ in range(5))


def test_html_stays_text_in_requests_grants_blocks_and_output(notebook, panel, folder):
    markup = "<img src=x onerror=window.marked=1>"
    for name in (f"{markup}1", f"{markup}2"):
        (folder / name).mkdir()
    index = start(notebook, f"!echo '{markup}'; touch '{folder}/{markup}1/a' '{folder}/{markup}2/b'")
    request = panel.get_by_role("group", name="Approval request")
    for number, answer in ((1, "Until restart"), (2, "Deny")):
        expect(request.locator("dd code")).to_contain_text(f"{markup}{number}")
        assert panel.locator("img").count() == 0
        request.get_by_role("button", name=answer).click()
    notebook.wait(index)
    # JupyterLab moves the focus as it removes a box, and with it the cell that would be run.
    expect(notebook.page.locator(".jp-Stdin-input")).to_have_count(0)
    row(panel, "echo").get_by_role("button", name="Output of").click()
    expect(panel.get_by_role("group", name="Output")).to_contain_text(markup)
    for title, number in (("Grants", 1), ("Recent blocks", 2)):
        panel.get_by_text(f"{title} (1)").click()
        expect(panel.get_by_role("list", name=title)).to_contain_text(f"{folder}/{markup}{number}")
    assert panel.locator("img").count() == 0
    assert notebook.page.evaluate("window.marked") is None

    panel.get_by_role("button", name="Revoke").click()
    expect(panel.get_by_text("Grants (")).to_be_hidden()
    assert run(notebook, "%sandbox grants") == "There are no grants."


def test_a_request_notifies_and_is_answered_in_the_panel_after_a_reload(notebook, panel, folder):
    start(notebook, f"!touch {folder}/made\nwent_on = 42")
    expect(notebook.page.locator(".jp-Stdin-input")).to_be_visible()
    notebook.save()
    notebook.page.reload()
    toast = notebook.page.get_by_role("alert").filter(has_text="A command in first.ipynb needs your approval")
    toast.get_by_role("button", name="Review").click()
    request = panel.get_by_role("group", name="Approval request")
    expect(request).to_be_focused()
    expect(request).to_contain_text(f"write to {folder}")
    request.get_by_role("button", name="Once").click()
    expect(request).to_have_count(0)
    eventually((folder / "made").exists)
    notebook.wait_until_ready()
    assert run(notebook, "print(went_on)") == "42"


def test_two_notebooks_stay_apart_and_the_status_bar_follows_the_current_one(lab, notebook, panel):
    run(notebook, "%sandbox set mode=read-only\njob = box.spawn('sleep 602')")
    expect(status(notebook)).to_have_text("Sandbox: read-only")
    document = nbformat.read(notebook.path, as_version=4)
    document.cells = []
    nbformat.write(document, lab.world.workspace / "second.ipynb")
    notebook.command("docmanager:open", path="second.ipynb")
    expect(status(notebook)).to_have_text("Sandbox: off")
    status(notebook).click()
    expect(status(notebook)).to_have_text("Sandbox: workspace-write")
    run(notebook, "import sandbox_kernel; job = sandbox_kernel.current().spawn('sleep 603')")

    first, second = (panel.get_by_role("group", name=name) for name in ("first.ipynb", "second.ipynb"))
    expect(row(first, "")).to_have_text([re.compile("sleep 602")])
    expect(row(second, "")).to_have_text([re.compile("sleep 603")])
    row(second, "").get_by_role("button", name=STOP).click()
    expect(row(second, "")).to_contain_text("stopped")
    expect(row(first, "")).to_contain_text("running")

    notebook.page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(status(notebook)).to_have_text("Sandbox: off")
    expect(second).to_have_count(0)
    notebook.page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    row(first, "").get_by_role("button", name="Go to the cell").click()
    expect(status(notebook)).to_have_text("Sandbox: read-only")


def test_the_filter_finds_the_commands_that_the_setting_leaves_out(notebook, panel):
    run(notebook, "for number in range(12): box.run(f'echo word{number}x')")
    expect(panel).to_contain_text("2 older")
    expect(row(panel, "")).to_have_count(10)
    search = panel.get_by_role("searchbox")
    search.fill("WORD0x")
    expect(row(panel, "")).to_have_text([re.compile("echo word0x")])
    search.fill("no such thing")
    expect(panel).to_contain_text("Nothing matches")
    search.fill("")

    notebook.page.evaluate(
        """async () => {
            const registry = window.jupyterapp.pluginRegistry;
            const id = "@jupyterlab/apputils-extension:settings";
            const settings = await registry.resolveRequiredService(registry._plugins.get(id).provides);
            await settings.set("sandbox-kernel:plugin", "finishedCommands", 11);
        }"""
    )
    expect(row(panel, "")).to_have_count(11)


def test_it_reconnects_and_asks_for_readings_only_while_in_sight(notebook, panel):
    page = notebook.page
    page.evaluate(
        """() => {
            const send = WebSocket.prototype.send;
            WebSocket.prototype.send = function (text) {
                if (this.url.includes("sandbox-kernel/api/events")) window.feed = { socket: this, text };
                send.call(this, text);
            };
        }"""
    )
    expect(panel.get_by_role("meter", name="CPU")).to_be_visible()
    page.evaluate("window.jupyterapp.shell.collapseLeft()")
    assert json.loads(page.wait_for_function("window.feed?.text").json_value()) == {"watch": False}
    while_lost = page.evaluate(
        """() => new Promise((resolve) => {
            const item = document.querySelector("#jp-main-statusbar .skp-status");
            window.old = window.feed.socket;
            window.old.addEventListener("close", () => resolve(item.textContent));
            window.old.close();
        })"""
    )
    assert while_lost == "Sandbox: unknown"
    page.wait_for_function("window.feed.socket !== window.old")
    expect(status(notebook)).to_have_text("Sandbox: workspace-write")
    run(notebook, "box.run('echo again');")
    notebook.command("sandbox-kernel:show-panel")
    expect(row(panel, "echo again")).to_contain_text("done")
