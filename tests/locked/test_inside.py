"""Ordinary work, approvals and hostile bytes, in one locked kernel."""

import json
import tempfile
from pathlib import Path
from typing import get_args

import pytest

from sandbox_kernel.supervisor import messages as m
from support.locked import LockedKernel, cli, wait_until_watched, watching
from support.servers import WebServer
from support.tools import eventually
from support.world import SECRET, World


@pytest.fixture(scope="module")
def kernel():
    world = World()
    try:
        with LockedKernel(world, "--wall-time=10m", env={"JUPYTERHUB_API_TOKEN": SECRET}) as kernel:
            kernel.do("import os, sys, sandbox_kernel\nfrom sandbox_kernel.supervisor import messages as m")
            yield kernel
    finally:
        world.remove()


@pytest.fixture
def folder(kernel):
    return Path(tempfile.mkdtemp(dir=kernel.world.outside))


def write(folder, name="file"):
    return f"open({str(folder / name)!r}, 'w').close()"


def test_with_nobody_watching_each_cell_is_denied_and_told_how_to_be_asked(kernel, folder):
    for _ in range(2):
        cell = kernel.run(write(folder))
        assert cell.error["ename"] == "PermissionError"
        assert f"Blocked an attempt to create {folder}/file" in cell.stderr
        assert "sandbox-kernel requests --watch" in cell.stderr
        assert cell.displays == []
    assert "requests --watch" in kernel.run(f"!touch {folder}/file").stderr
    assert list(folder.iterdir()) == []


def test_shell_commands_have_records_and_time_limits_and_the_kernel_has_no_time_limit(kernel):
    assert kernel.do("!echo $((6 * 7))") == "42"
    listing = "sandbox_kernel.current()._handle.ask(m.ListProcesses(), list[m.ProcessInfo])"
    limits = eval(kernel.do(f"print({{one.command: one.limits.wall_time for one in {listing}}})"))
    assert (limits["Python kernel"], limits["echo $((6 * 7))"]) == (None, 600)
    assert "Python cells and shell commands are confined" in kernel.run("%sandbox").text


def test_one_command_can_narrow_but_not_widen(kernel):
    assert kernel.run("%%sandbox mode=read-only\ntouch narrowed").error
    assert not (kernel.world.workspace / "narrowed").exists()
    assert "wider than the sandbox allows" in kernel.run("%%sandbox network=allow-all\ntrue").text
    assert "not available in a locked kernel" in kernel.run("sandbox_kernel.Sandbox.temporary()").text


def test_input_completion_and_the_output_of_forked_children(kernel):
    assert kernel.run("print(input('Name? ').upper())", answers=["ada"]).stdout == "ADA\n"
    reply = kernel.client.complete("os.path.realp", reply=True, timeout=90)
    assert reply["content"]["matches"] == ["realpath"]
    code = "import multiprocessing\nwith multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1, -2]))"
    assert kernel.do(code) == "[1, 2]"
    cell = kernel.run(
        "child = multiprocessing.Process(target=print, args=['forked']); child.start(); child.join()"
    )
    kernel.until(lambda: "forked" in cell.stdout)


@pytest.mark.parametrize("waiting", ["import time; time.sleep(600)", "get_ipython().system('sleep 600')"])
@pytest.mark.parametrize("by_message", [False, True])
def test_an_interrupt_ends_the_cell(kernel, waiting, by_message):
    cell = kernel.submit(f"print('begun', flush=True); {waiting}")
    kernel.until(lambda: cell.stdout)
    kernel.control("interrupt_request") if by_message else kernel.manager.interrupt_kernel()
    assert kernel.finish(cell).error["ename"] == "KeyboardInterrupt"


def test_the_kernel_has_neither_the_real_key_nor_the_hubs_token(kernel):
    known = kernel.do(
        "print(sandbox_kernel.api.ambient.locked, os.environ, get_ipython().kernel.session.key)"
    )
    assert "Greeting(" in known
    assert SECRET not in known
    assert kernel.manager.session.key.decode() not in known


def test_the_relay_drops_malformed_messages_and_goes_on(kernel):
    code = """
inner = get_ipython().kernel
def signed(*parts, route=(b"topic",)):
    return [*route, b"<IDS|MSG>", inner.session.sign(list(parts)), *parts]
header = b'{"msg_id": "1", "msg_type": "stream"}'
parent = inner.session.pack(inner.get_parent()["header"])
def stream(text): return b'{"name": "stdout", "text": "%s"}' % text
for frames in [
    [b""], [b"<IDS|MSG>"], [b"<IDS|MSG>", b"wrong", header, parent, b"{}", stream(b"unsigned")],
    signed(header, parent), signed(b"[]", parent, b"{}", stream(b"list")),
    signed(b"{}", parent, b"{}", stream(b"untyped")), signed(header, parent, b"[" * 200000, stream(b"deep")),
    signed(header, parent, b'{"a": NaN}', stream(b"nan")),
    signed(header, parent, b"\\x80\\x04N.", stream(b"pickle")),
    signed(header, parent, b"{}", stream(b"route"), route=[b"x" * 300]),
    signed(header, parent, b"{}", stream(b"sound")),
]:
    inner.iopub_socket.send_multipart(frames)
"""
    assert kernel.do(code) == "sound"


def test_a_guest_is_refused_every_request_that_is_not_on_its_list(kernel):
    allowed = {"GetInfo", "ListGrants", "ListProcesses", "Explain", "Start", "Stop", "Close", "BeginCell"}
    allowed |= {"Inspect", "Snapshot", "Spill", "Tail", "Read", "Write", "Resize", "Signal", "Cancel"}
    others = sorted({kind.__name__ for kind in get_args(m.Requests)} - allowed)
    code = f"""
import msgspec
from sandbox_kernel.api import ambient, client
def example(kind):
    match kind:
        case msgspec.inspect.StructType(cls=m.Setup):
            return msgspec.structs.replace(ambient.locked.setup, workspace="/")
        case msgspec.inspect.StructType() | msgspec.inspect.DataclassType():
            return kind.cls(**{{field.name: example(field.type) for field in kind.fields if field.required}})
        case msgspec.inspect.LiteralType():
            return kind.values[0]
        case msgspec.inspect.UnionType():
            return example(kind.types[0])
    return {{"Str": "x", "Int": 1, "Dict": {{}}}}.get(type(kind).__name__.removesuffix("Type"), [])
requests = [example(msgspec.inspect.type_info(getattr(m, name))) for name in {others}]
requests += [m.Cancel(process="0"), m.Signal(process="0", number=9), m.Write(process="0")]
requests += [m.Tail(process="0")]
requests += [m.Start(process="900", command=m.Command(command="true", env={{}}, preview="x"))]
print(*(getattr(client.shared().send(request).exception(), "code", "served") for request in requests))"""
    assert kernel.do(code).split() == ["denied"] * (len(others) + 5)


def test_too_much_input_is_refused_and_the_connection_lives(kernel):
    code = "sandbox_kernel.api.client.shared().send(m.Write(process='1'), bytes(65 << 20)).result()"
    assert "under way at once" in kernel.run(code).text
    assert kernel.do("!echo alive") == "alive"


def test_a_guests_home_does_not_lead_the_supervisor_to_a_hidden_file(kernel):
    hidden = kernel.world.key.with_name("index")
    hidden.write_text("index-url = https://private-mirror.invalid/simple")
    (kernel.world.workspace / ".pip").mkdir()
    (kernel.world.workspace / ".pip/pip.conf").symlink_to(hidden)
    command = "m.Command(command='pip install madeup', env={'HOME': os.getcwd()})"
    needs = kernel.do(
        f"print(sandbox_kernel.current()._handle.ask(m.Explain({command}), m.Explanation).needs)"
    )
    assert needs == "[Need(kind='host', target='*')]"


class TestWhileWatched:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def next_request(kernel):
        with watching(kernel.world) as next_request:
            wait_until_watched(kernel, next_request)
            yield next_request

    def test_a_write_waits_and_once_lasts_for_that_cell(self, kernel, folder, next_request):
        cell, id = kernel.ask(f"{write(folder)}; {write(folder, 'second')}")
        request = next_request()
        assert (request["id"], request["needs"]) == (id, [{"kind": "write", "target": str(folder)}])
        assert list(folder.iterdir()) == []
        assert "has no folder 9" in cli(kernel.world, "approve", id, "once", 9).stderr
        assert "Allowed once" in cli(kernel.world, "approve", id).stdout
        assert kernel.finish(cell).error is None
        assert "Allowed once" in cell.displays[-1]["text/plain"]

        cell, id = kernel.ask(write(folder, "third"))
        assert cli(kernel.world, "deny", id).returncode == 0
        assert kernel.finish(cell).error["ename"] == "PermissionError"
        assert sorted(path.name for path in folder.iterdir()) == ["file", "second"]
        assert "No open request" in cli(kernel.world, "approve", id).stderr

    def test_once_ends_with_the_cell_even_if_the_kernel_does_not_say_so(self, kernel, folder):
        kernel.do("events = get_ipython().events.callbacks['pre_execute']; kept = events[:]")
        cell, id = kernel.ask(f"{write(folder)}; events.clear()")
        cli(kernel.world, "approve", id)
        kernel.finish(cell)
        kernel.do("import time; time.sleep(0.5)")
        cell = kernel.submit(f"events[:] = kept; {write(folder, 'later')}")
        listed = eventually(lambda: cli(kernel.world, "requests", "--json").stdout or cell.reply)
        cli(kernel.world, "deny", json.loads(listed)["id"])
        assert kernel.finish(cell).error
        assert not (folder / "later").exists()

    def test_a_connection_waits_and_a_lasting_answer_serves_later_cells(self, kernel, folder):
        (folder / "page").write_text("served")
        with WebServer(folder) as server:
            url = f"http://127.0.0.1:{server.port}/page"
            fetch = f"import urllib.request; print(urllib.request.urlopen({url!r}).read().decode())"
            cell, id = kernel.ask(fetch)
            assert server.requests == []
            assert cli(kernel.world, "approve", id, "session").returncode == 0
            assert kernel.finish(cell).stdout == "served\n"
            assert kernel.do(fetch) == "served"

    def test_an_interrupt_ends_a_wait(self, kernel, folder):
        cell, _ = kernel.ask(write(folder))
        kernel.manager.interrupt_kernel()
        assert kernel.finish(cell).error["ename"] == "KeyboardInterrupt"
        assert list(folder.iterdir()) == []
