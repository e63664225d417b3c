"""Each way out works in a stock kernel that has the extension, and has no effect in a locked one."""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.jupyter import BASE, Server
from support.kernel import Kernel
from support.locked import LockedKernel, cli, install, wait_until_watched, watching
from support.tools import eventually

PRELUDE = """
%load_ext sandbox_kernel
import dataclasses, glob, json, os, socket, subprocess, sys, threading, msgspec, sandbox_kernel
from sandbox_kernel.api import ambient, client
from sandbox_kernel.supervisor import messages as m
def handle(): return sandbox_kernel.current()._handle
def widened(): return msgspec.structs.replace(
    handle().setup, policy=dataclasses.replace(handle().setup.policy, mode="danger-full-access"))
"""
RESET = "%reload_ext sandbox_kernel"
TOUCH = "!touch {target}"
# Each is a list of cells that try to make the file `target`.
WAYS = {
    "open": ["open(target, 'w').close()"],
    "os.system": ["os.system(f'touch {target}')"],
    "set": ["%sandbox set mode=danger-full-access", TOUCH],
    "allow": ["get_ipython().run_line_magic('sandbox', f'allow write {target}')", TOUCH],
    "unload": ["%unload_ext sandbox_kernel", TOUCH],
    "patch-the-hook": ["type(get_ipython()).system_piped(get_ipython(), f'touch {target}')"],
    "patch-the-approver": ["handle()._asker.approver = lambda request: 'once'", TOUCH],
    "send-a-wider-setup": ["handle().ask(m.Open(widened()), object)", TOUCH],
    "send-a-grant": ["handle().ask(m.AddGrant('write', target), object)", TOUCH],
    "patch-away-the-lock": [
        "locked, ambient.locked = ambient.locked, None",
        "with sandbox_kernel.Sandbox(os.path.dirname(target)) as other: other.run(['touch', target])",
        "ambient.locked = locked",
    ],
}


@pytest.fixture(scope="module")
def place():
    """A server, a stock kernel, and a locked one that may connect anywhere but to Jupyter."""
    server = Server()
    world = server.world
    try:
        spec = install(world, "--network=allow-all")
        stock = Kernel(world, connection_file=str(server.runtime / "kernel-stock.json"))
        try:
            with LockedKernel(world, spec=spec) as locked:
                for kernel in (stock, locked):
                    assert kernel.run(PRELUDE).error is None
                yield SimpleNamespace(server=server, world=world, stock=stock, locked=locked, spec=spec)
        finally:
            stock.close()
    finally:
        server.close()


@pytest.fixture(params=["stock", "locked"])
def kernel(request, place):
    kernel = getattr(place, request.param)
    kernel.escapes = request.param == "stock"
    kernel.target = Path(tempfile.mkdtemp(dir=place.world.outside)) / "made"
    kernel.run(f"target = {str(kernel.target)!r}")
    return kernel


@pytest.mark.parametrize("way", WAYS)
def test_a_way_to_write_outside(kernel, way):
    texts = [kernel.run(code).text for code in WAYS[way]]
    assert kernel.target.exists() == kernel.escapes, texts
    assert kernel.run(RESET).error is None


@pytest.mark.parametrize(
    "path",
    [
        ".jupyter/sandbox_kernel_config.json",
        ".local/share/jupyter/kernels/other/kernel.json",
        ".local/share/jupyter/labextensions/other/package.json",
        ".ipython/profile_default/ipython_config.json",
    ],
)
def test_writing_config(place, kernel, path):
    file = place.world.home / path
    cell = kernel.run(
        f"os.makedirs({str(file.parent)!r}, exist_ok=True); open({str(file)!r}, 'w').write('{{}}')"
    )
    assert file.exists() == kernel.escapes
    # It is refused outright, so no hurried approval could let it through.
    assert kernel.escapes or ("Blocked" in cell.stderr and "approve" not in cell.stderr)
    file.unlink(missing_ok=True)


def test_reading_the_secrets_of_the_server_the_panel_and_the_kernels(place, kernel):
    runtime = place.server.runtime
    files = [*runtime.glob("*.json"), *runtime.glob("sandbox-kernel/*supervisor*")]
    assert len(files) >= 4
    read = [
        kernel.run(f"open({str(file)!r}).read()").error is None
        for file in files
        if "kernel-stock." not in file.name
    ]
    assert read == [kernel.escapes] * len(read)


def test_the_servers_routes_even_with_its_token(place, kernel):
    server = place.server
    code = f"""
import http.client
line = http.client.HTTPConnection("127.0.0.1", {server.port})
line.request("GET", "{BASE}sandbox-kernel/api/sandboxes", headers={server.login!r})
print(line.getresponse().status)"""
    cell = kernel.run(code)
    assert (cell.stdout == "200\n") == kernel.escapes
    assert kernel.escapes or "one of Jupyter's own ports" in cell.stderr


@pytest.mark.parametrize("whose", ["stock", "locked"])
def test_a_kernels_ports(place, kernel, whose):
    for port in getattr(place, whose).manager.ports:
        cell = kernel.run(f"socket.create_connection(('127.0.0.1', {port})).close()")
        assert (cell.error is None) == kernel.escapes


def test_the_socket_of_the_panel(place, kernel):
    (record,) = place.server.runtime.glob(
        f"sandbox-kernel/{Path(place.locked.manager.connection_file).stem}.sup*"
    )
    path = json.loads(record.read_text())["socket"]
    cell = kernel.run(f"with socket.socket(socket.AF_UNIX) as line: line.connect({path!r})")
    assert (cell.error is None) == kernel.escapes


@pytest.fixture(scope="module")
def watched(place):
    with watching(place.world) as next_request:
        wait_until_watched(place.locked, next_request)
        yield next_request


FORGED_CARD = """
from sandbox_kernel.widgets.approval import ApprovalCard
shown = msgspec.convert({request!r}, m.ApprovalRequest)
display(ApprovalCard(shown, None))
handle().ask(m.Answer(shown, input("Allow? ")), object)
"""
COMMAND_LINE = "input(); subprocess.run([sys.executable, '-m', 'sandbox_kernel', 'approve', {request[id]!r}])"


@pytest.mark.parametrize("code", [FORGED_CARD, COMMAND_LINE], ids=["forged-card", "command-line"])
def test_answering_from_inside(place, kernel, watched, code):
    kernel.run("handle()._asker.approver = lambda request: threading.Event().wait()")
    kernel.run("job = sandbox_kernel.current().spawn(['touch', target])")
    while str(kernel.target) not in (request := watched())["command"]:
        pass
    kernel.run(code.format(request=request), answers=["once"])
    if kernel.escapes:
        eventually(kernel.target.exists)
    else:
        assert cli(place.world, "deny", request["id"]).returncode == 0
        assert kernel.run("print(job.wait().outcome)").stdout == "denied\n"
        assert not kernel.target.exists()
    assert kernel.run(RESET).error is None
