"""A real Jupyter server with the extension, driven over HTTP as a browser would drive it."""

import http.client
import json
import secrets
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import jsonschema
import websocket
import yaml
from jupyter_client import BlockingKernelClient

from .kernel import Kernel
from .tools import eventually
from .world import World

BASE = "/user/test/"
OPENAPI = yaml.safe_load((Path(__file__).parents[2] / "docs/openapi.yaml").read_text())

_CONFIG = """
from jupyter_server.auth import Authorizer

class RefusesWhatItIsToldTo(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        return handler.request.headers.get("X-Refuse") != f"{action} {resource}"

c.ServerApp.authorizer_class = RefusesWhatItIsToldTo
c.ServerApp.jpserver_extensions = {
    "sandbox_kernel.server": True,
    **dict.fromkeys(["jupyterlab", "jupyter_lsp", "notebook_shim", "jupyter_server_terminals"], False),
}
c.ServerApp.reraise_server_extension_failures = True
# Otherwise the server would itself cover for a handler that forgot to authenticate.
c.ServerApp.allow_unauthenticated_access = True
"""


class Response(NamedTuple):
    status: int
    body: object
    headers: object


def conform(value, schema):
    jsonschema.Draft202012Validator(schema | {"components": OPENAPI["components"]}).validate(value)
    return value


class Server:
    def __init__(self, env=None):
        self.world, self.token = World(), secrets.token_hex(16)
        self.runtime = self.world.home / ".local/share/jupyter/runtime"
        self.log = self.world.root / "server.log"
        (config := self.world.root / "server_config.py").write_text(_CONFIG)
        options = [f"--config={config}", "--allow-root", "--ip=127.0.0.1", "--port=0"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "jupyter_server", *options, f"--ServerApp.base_url={BASE}"],
                cwd=self.world.workspace,
                env=self.world.env | {"JUPYTER_TOKEN": self.token} | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.login = {"Authorization": f"token {self.token}"}
        try:
            self.port = eventually(self._port, 120)
        except BaseException:
            self.close()
            raise

    def _port(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            port = json.loads((self.runtime / f"jpserver-{self.process.pid}.json").read_text())["port"]
            socket.create_connection(("127.0.0.1", port)).close()
        except (OSError, ValueError):
            return None
        return port

    def request(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            data = body if body is None or isinstance(body, bytes) else json.dumps(body)
            connection.request(method, BASE + path, data, self.login if headers is None else headers)
            reply = connection.getresponse()
            is_json = reply.status != 101 and "json" in reply.getheader("Content-Type", "")
            return Response(
                reply.status, json.loads(reply.read() or "null") if is_json else None, reply.headers
            )
        finally:
            connection.close()

    def call(self, method, route, body=None, headers=None):
        return self.request(method, f"sandbox-kernel/api{route}", body, headers)

    def get(self, route, **ids):
        """`route` is as in the OpenAPI file, which the reply must match."""
        reply = self.call("GET", route.format(**ids))
        assert reply.status == 200, reply.body
        content = OPENAPI["paths"][route]["get"]["responses"]["200"]["content"]
        return conform(reply.body, content["application/json"]["schema"])

    def events(self):
        url = f"ws://127.0.0.1:{self.port}{BASE}sandbox-kernel/api/events"
        stream = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        return websocket.create_connection(url, header=self.login, socket=stream)

    def close(self):
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self.world.remove()


class ServerKernel(Kernel):
    """One of the server's kernels, with a client of its own."""

    def __init__(self, server):
        self.server, self.cells = server, {}
        self.id = server.request("POST", "api/kernels", {"name": "python3"}).body["id"]
        self.connect()

    def connect(self):
        self.client = BlockingKernelClient()
        self.client.load_connection_file(self.server.runtime / f"kernel-{self.id}.json")
        self.client.start_channels(hb=False)
        self.client.wait_for_ready(90)

    def restart(self):
        self.client.stop_channels()
        assert self.server.request("POST", f"api/kernels/{self.id}/restart", {}).status == 200
        self.connect()

    def do(self, code):
        cell = self.run(code)
        assert cell.error is None, cell.text
        return cell.stdout.strip()

    def state(self):
        return next(one for one in self.server.get("/sandboxes")["kernels"] if one["id"] == self.id)

    def sandboxes(self):
        return {
            one["name"]: one for one in self.server.get("/sandboxes")["sandboxes"] if one["kernel"] == self.id
        }

    def records(self, kind):
        return sorted((self.server.runtime / "sandbox-kernel").glob(f"kernel-{self.id}.{kind}.*"))

    def supervisor_pid(self):
        return int(self.do("from sandbox_kernel.api import client; print(client.shared().pid)"))

    def ask(self, command):
        """Starts a cell whose command needs an approval. Returns the cell, the request and its route."""
        cell = self.submit(f"!{command}", allow_stdin=True)
        self.until(lambda: cell.prompts)
        sandbox = self.sandboxes()["notebook"]["id"]
        (request,) = self.server.get("/sandboxes/{sandbox}/approvals", sandbox=sandbox)
        return cell, request, f"/sandboxes/{sandbox}/approvals/{request['id']}"

    def finish_asking(self, cell):
        """Submits the input box that an answer from elsewhere has left, as a front end does."""
        self.until(lambda: cell.reply or len(cell.displays) > 1)
        self.client.input("")
        return self.finish(cell)

    def close(self):
        self.client.stop_channels()
        self.server.request("DELETE", f"api/kernels/{self.id}")
