"""Who may use the routes, and the supervisor's socket behind them."""

import json
import re
import socket
import stat
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from jupyter_server.base.handlers import APIHandler
from tornado.web import RequestHandler

import sandbox_kernel.server
from sandbox_kernel.supervisor import framing
from sandbox_kernel.supervisor import messages as m
from sandbox_kernel.supervisor.panel import messages as panel
from support.jupyter import BASE, OPENAPI
from support.tools import eventually

UPGRADE = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
}
OTHER_SITE = {"Origin": "http://other.example"}


def registered():
    """Every method of every handler that the extension adds, with `{}` for each id."""
    routes = []
    web_app = SimpleNamespace(add_handlers=lambda host, added: routes.extend(added))
    contents = SimpleNamespace(mark_trusted_cells=None)
    app = SimpleNamespace(kernel_manager=None, contents_manager=contents, base_url="/", web_app=web_app)
    sandbox_kernel.server._load_jupyter_server_extension(app)
    return [
        (method, pattern.removeprefix("/sandbox-kernel/api").replace("([^/]+)", "{}"))
        for pattern, handler, _ in routes
        for method in handler.SUPPORTED_METHODS
        # Jupyter Server's answer to a CORS preflight is open by design, and holds no data.
        if getattr(handler, method.lower()) not in (RequestHandler._unimplemented_method, APIHandler.options)
    ]


ACTIONS = {
    (method.upper(), re.sub(r"\{\w+\}", "{}", path)): operation["x-action"]
    for path, item in OPENAPI["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}
every_route = pytest.mark.parametrize(("method", "route"), registered())


def status(server, method, route, headers):
    """`reached` if the request got past the guards, to the handler's own answer."""
    headers = headers | UPGRADE if route == "/events" else headers
    body = {"answer": "deny", "digest": "0"} if method == "POST" else None
    reply = server.call(method, route.replace("{}", "x"), body, headers)
    return "reached" if reply.status in (101, 200) or "no open sandbox" in str(reply.body) else reply.status


@pytest.fixture(scope="module")
def cookie(server):
    login = server.request("GET", "api/status").headers["Set-Cookie"].partition(";")[0]
    return {"Cookie": f"{login}; _xsrf=abcd"}


def test_the_openapi_file_has_exactly_the_routes():
    assert sorted(ACTIONS) == sorted(registered())


@every_route
def test_a_route_needs_a_login(server, method, route):
    forged = {"Cookie": "_xsrf=abcd", "X-XSRFToken": "abcd"}
    assert status(server, method, route, forged) == 403
    assert status(server, method, route, forged | {"Authorization": "token wrong"}) == 403
    assert status(server, method, route, server.login) == "reached"


@every_route
def test_a_route_asks_the_authorizer_about_its_documented_action(server, method, route):
    for action in ("read", "write", "execute"):
        got = status(server, method, route, server.login | {"X-Refuse": f"{action} sandbox-kernel"})
        assert got == (403 if action == ACTIONS[method, route] else "reached")


@every_route
def test_another_site_cannot_ride_on_the_login_cookie(server, cookie, method, route):
    own_page = cookie | {"X-XSRFToken": "abcd", "Origin": f"http://127.0.0.1:{server.port}"}
    assert status(server, method, route, own_page) == "reached"
    assert status(server, method, route, own_page | OTHER_SITE) in (403, 404)
    if method != "GET":
        assert status(server, method, route, cookie) == 403


def endpoint(kernel):
    (path,) = kernel.records("supervisor")
    return path, json.loads(path.read_text())


def connect(record):
    stream = socket.socket(socket.AF_UNIX)
    stream.settimeout(30)
    stream.connect(record["socket"])
    return stream


def exchange(record, data):
    """The supervisor's reply, or None if it hung up."""
    received = b""
    with connect(record) as stream, suppress(ConnectionError):
        stream.sendall(data)
        while part := stream.recv(65536):
            received += part
    return framing.unpack(received[framing.HEADER.size :], m.Reply) if received else None


def test_the_socket_and_its_secret_are_private_and_go_with_the_supervisor(kernel):
    path, record = endpoint(kernel)
    folder = Path(record["socket"]).parent
    assert [stat.S_IMODE(one.stat().st_mode) for one in (path, path.parent, folder)] == [0o600, 0o700, 0o700]
    kernel.do("%unload_ext sandbox_kernel")
    assert not path.exists() and not folder.exists()


def test_the_socket_hangs_up_on_a_wrong_slow_or_oversized_caller(kernel):
    _, record = endpoint(kernel)
    secret, look = record["secret"].encode(), framing.pack(panel.Look())
    assert exchange(record, secret + look).value["sandboxes"][0]["name"] == "notebook"
    assert exchange(record, secret[::-1] + look) is None
    assert exchange(record, secret + framing.pack(panel.Inspect("notebook", "1" * 20_000))) is None
    assert exchange(record, secret[:-1]) is None


def test_the_secret_cannot_start_commands_or_widen_the_policy(kernel):
    _, record = endpoint(kernel)
    start = m.Start(sandbox="notebook", process="9999", command=m.Command(command="true", env={}))
    for request in (start, m.AddGrant("write", "/opt", sandbox="notebook"), m.Close(sandbox="notebook")):
        assert exchange(record, record["secret"].encode() + framing.pack(request)).failure.code == "protocol"
    assert kernel.do("print(len(box.processes()))") == "1"


def test_callers_that_never_read_are_capped_and_hold_up_no_command(kernel):
    _, record = endpoint(kernel)
    secret = record["secret"].encode()
    look = secret + framing.pack(panel.Look())
    wait = secret + framing.pack(panel.Look(exchange(record, look).value["revision"], patience=60))
    streams = []
    try:
        while exchange(record, look):
            assert len(streams) < 40
            streams.append(connect(record))
            streams[-1].sendall(wait)
    finally:
        for stream in streams:
            stream.close()
    assert eventually(lambda: exchange(record, look))
    assert kernel.do("!echo fine") == "fine"


SELF_APPROVAL = """
import http.client, json, socket, sys
given = json.loads(sys.argv[1])

def over_http():
    connection = http.client.HTTPConnection("127.0.0.1", given["port"], timeout=30)
    connection.request("POST", given["route"], given["body"], given["login"])
    assert connection.getresponse().status == 204

def over_the_socket():
    stream = socket.socket(socket.AF_UNIX)
    stream.connect(given["socket"])
    stream.sendall(bytes.fromhex(given["frame"]))
    assert stream.recv(1)

ways = {
    "read the secret": lambda: open(given["record"]).read(),
    "forge a record": lambda: open(given["record"] + "0", "w"),
    "http": over_http,
    "socket": over_the_socket,
}
for name, way in ways.items():
    try:
        way()
    except OSError:
        print("refused:", name)
"""


@pytest.mark.parametrize("settings", ["network=loopback", "mode=danger-full-access network=allow-all"])
def test_a_command_cannot_approve_even_if_it_is_handed_every_secret(server, kernel, backend, settings):
    kernel.do(f"%sandbox set backend={backend} {settings}")
    kernel.do("""
import threading
from concurrent.futures import ThreadPoolExecutor
from sandbox_kernel import Policy, Sandbox
released, policy = threading.Event(), Policy(rules={"echo": "ask"})
asker = Sandbox.temporary(id="asker", policy=policy, approver=lambda _: released.wait())
job = ThreadPoolExecutor().submit(asker.run, "echo approved")""")
    try:
        (request,) = eventually(lambda: kernel.sandboxes().get("asker", {}).get("approvals"))
        path, record = endpoint(kernel)
        answer = panel.Answer("asker", request["id"], request["digest"], "once")
        route = f"/sandboxes/{kernel.sandboxes()['asker']['id']}/approvals/{request['id']}"
        body = {"answer": "once", "digest": request["digest"]}
        given = {
            "record": str(path),
            "socket": record["socket"],
            "frame": (record["secret"].encode() + framing.pack(answer)).hex(),
            "port": server.port,
            "route": f"{BASE}sandbox-kernel/api{route}",
            "body": json.dumps(body),
            "login": server.login,
        }
        argv = [sys.executable, "-c", SELF_APPROVAL, json.dumps(given)]
        assert kernel.do(f"print(box.run({argv!r}).stdout)").splitlines() == [
            f"refused: {name}" for name in ("read the secret", "forge a record", "http", "socket")
        ]
        # The request is still open, and this very answer counts when it comes from outside.
        assert server.call("POST", route, body).status == 204
        assert kernel.do("print(job.result().stdout)") == "approved"
    finally:
        kernel.do("released.set(); asker.close()")
