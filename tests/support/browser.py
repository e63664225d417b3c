"""A real JupyterLab, and its notebooks in Chromium."""

import itertools
import json
import secrets
import socket
import subprocess
import sys
import urllib.request

import nbformat
from playwright.sync_api import expect

from .tools import eventually, need
from .world import World

TIMEOUT_MS = 60_000
expect.set_options(timeout=TIMEOUT_MS)

_CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
_LAB_SETTINGS = {
    "apputils-extension/notification": {"checkForUpdates": False, "fetchNews": "false"},
    "docmanager-extension/plugin": {"autosave": False},
    # Keeps the cells that are scrolled away in the page, where a locator can find them.
    "notebook-extension/tracker": {"windowingMode": "none"},
}
_PANEL = "window.jupyterapp.shell.currentWidget"


def launch_chromium(playwright):
    program = need("chromium", "chromium-browser", "google-chrome")
    return playwright.chromium.launch(executable_path=program, args=_CHROMIUM_FLAGS)


class Lab:
    """A server on 127.0.0.1 whose root is the workspace of its own `world`."""

    def __init__(self, browser, *, base_url="/", env=None):
        self.browser, self.world, self.token = browser, World(), secrets.token_hex(16)
        self.log = self.world.root / "lab.log"
        self._names = itertools.count(1)
        for name, values in _LAB_SETTINGS.items():
            path = self.world.home / f".jupyter/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))
        options = [
            "--no-browser",
            "--allow-root",
            "--ServerApp.ip=127.0.0.1",
            "--ServerApp.port=0",
            f"--ServerApp.base_url={base_url}",
            "--ServerApp.jpserver_extensions=jupyter_lsp=False",
            "--LabApp.expose_app_in_browser=True",
            "--LabApp.extension_manager=readonly",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.news_url=None",
        ]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "jupyterlab", *options],
                cwd=self.world.workspace,
                env=self.world.env | {"JUPYTER_TOKEN": self.token} | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            self.url = f"http://127.0.0.1:{eventually(self._port, 120)}{base_url}"
        except BaseException:
            self.close()
            raise

    def _port(self):
        assert self.process.poll() is None, self.log.read_text()
        record = self.world.home / f".local/share/jupyter/runtime/jpserver-{self.process.pid}.json"
        try:
            port = json.loads(record.read_text())["port"]
            # The server writes its record before it listens.
            socket.create_connection(("127.0.0.1", port)).close()
        except (OSError, ValueError):
            return None
        return port

    def api(self, route, method="GET"):
        headers = {"Authorization": f"token {self.token}"}
        request = urllib.request.Request(f"{self.url}api/{route}", method=method, headers=headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
            return json.loads(reply.read() or "null")

    def open(self, cells, *, name=None, kernel="python3", width=1280, height=900):
        """Makes a notebook of these code cells, and opens it in a new page with a new kernel."""
        number = next(self._names)
        name = name or f"notebook-{number}.ipynb"
        kernel = {"name": kernel, "display_name": "Python 3", "language": "python"}
        document = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(source) for source in cells], metadata={"kernelspec": kernel}
        )
        nbformat.write(document, self.world.workspace / name)
        page = self.browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(TIMEOUT_MS)
        notebook = NotebookPage(self, page, name)
        page.goto(f"{self.url}lab/workspaces/test-{number}/tree/{name}?token={self.token}")
        notebook.wait_until_ready()
        return notebook

    def close(self):
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self.world.remove()


class NotebookPage:
    """Cells are named by their index. `errors` holds the page's uncaught exceptions."""

    def __init__(self, lab, page, name):
        self.lab, self.page, self.name = lab, page, name
        self.path = lab.world.workspace / name
        self.errors = []
        page.on("pageerror", self._note_error)

    def _note_error(self, error):
        # anywidget also says this of a widget that was closed before its script had loaded.
        if error.message != "[anywidget] Failed to initialize model.":
            self.errors.append(error)

    def wait_until_ready(self):
        self.page.wait_for_function(
            """() => {
                const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
                return kernel?.connectionStatus === "connected" && ["idle", "busy"].includes(kernel.status);
            }"""
        )
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")
        self.page.evaluate("window.jupyterapp.shell.collapseLeft()")

    def command(self, name, **arguments):
        """Runs one of JupyterLab's commands to its end."""
        self.page.evaluate(
            "async ([name, args]) => { await window.jupyterapp.commands.execute(name, args); }",
            [name, arguments],
        )

    def cell(self, index):
        return self.page.locator(".jp-NotebookPanel:not(.lm-mod-hidden) .jp-Cell").nth(index)

    def outputs(self, index):
        return self.cell(index).locator(".jp-Cell-outputArea")

    def output(self, index):
        return self.outputs(index).inner_text()

    def add(self, source):
        """Appends a code cell, and returns its index."""
        return self.page.evaluate(
            f"""source => {{
                const model = {_PANEL}.content.model.sharedModel;
                model.addCell({{cell_type: "code", source, metadata: {{trusted: true}}}});
                return model.cells.length - 1;
            }}""",
            source,
        )

    def write(self, index, source):
        cell = f"{_PANEL}.content.model.cells.get(index)"
        self.page.evaluate(f"([index, source]) => {cell}.sharedModel.setSource(source)", [index, source])

    def select(self, index):
        self.page.evaluate(f"index => {{ {_PANEL}.content.activeCellIndex = index; }}", index)

    def start(self, index):
        self.select(index)
        self.page.evaluate(
            """index => {
                const done = (window.cellsDone ??= {});
                done[index] = false;
                window.jupyterapp.commands.execute("notebook:run-cell").finally(() => (done[index] = true));
            }""",
            index,
        )

    def is_busy(self, index):
        return self.page.evaluate("index => window.cellsDone?.[index] === false", index)

    def wait(self, index):
        """Waits for a started cell to end, and returns its output."""
        self.page.wait_for_function("index => window.cellsDone[index]", arg=index)
        return self.output(index)

    def run(self, index):
        self.start(index)
        return self.wait(index)

    def interrupt(self):
        self.command("notebook:interrupt-kernel")

    def save(self):
        """Saves the notebook, and returns what the file holds."""
        self.page.evaluate(f"{_PANEL}.context.save()")
        return nbformat.read(self.path, as_version=4)

    def reload(self):
        self.save()
        self.page.reload()
        self.wait_until_ready()

    def set_theme(self, theme):
        """`theme` is `Light` or `Dark`. The server keeps it for later pages."""
        name = f"JupyterLab {theme}"
        self.command("apputils:change-theme", theme=name)
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", name)
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def screenshot(self, path, index=None):
        (self.page if index is None else self.cell(index)).screenshot(path=path)

    def close(self):
        self.page.context.close()
        for session in self.lab.api("sessions"):
            if session["path"] == self.name:
                self.lab.api(f"sessions/{session['id']}", "DELETE")
