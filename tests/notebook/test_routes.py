"""Every way to run a shell command is confined, from loading to unloading."""

import os
import signal
import socket
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest

from support.cells import LOAD, configure, ok, running, shared_kernel, value
from support.kernel import Cell
from support.tools import eventually, is_alive
from support.world import SECRET

# Each runs the script `probe`. Only the operating system can tell what that does.
ROUTES = {
    "bang": "!sh probe",
    "double bang": "!!sh probe",
    "assignment": "x = !sh probe",
    "alias": "%alias look sh probe\n%look",
    "default alias": "%ls . ; sh probe",
    "pip": "%pip --version; sh probe",
    "uv": "%uv --version; sh probe",
    "conda": (
        "from unittest.mock import patch\n"
        "import IPython.core.magics.packaging as packaging\n"
        "with patch.object(packaging, '_get_conda_like_executable', lambda name: 'sh probe'):\n"
        "    packaging.PackagingMagics.conda.__wrapped__(packaging.PackagingMagics(get_ipython()), 'list')"
    ),
    "sx": "%sx sh probe",
    "sc": "%sc x=sh probe",
    "system magic": "%system sh probe",
    "system": "get_ipython().system('sh probe')",
    "system_piped": "get_ipython().system_piped('sh probe')",
    "system_raw": "get_ipython().system_raw('sh probe')",
    "getoutput": "get_ipython().getoutput('sh probe')",
    "bash cell": "%%bash\nsh probe",
    "sh cell": "%%sh\nsh probe",
    "script cell": "%%script sh\nsh probe",
    "python cell": "%%python\nimport os; os.system('sh probe')",
    "python3 cell": "%%python3\nimport os; os.system('sh probe')",
    "background cell": "%%bash --bg\nsh probe",
    "bang cell": "%%!\nsh probe",
    "sx cell": "%%sx\nsh probe",
    "system cell": "%%system\nsh probe",
    "magic alias": "%alias_magic --cell mine script\nget_ipython().run_cell_magic('mine', 'sh', 'sh probe')",
    "nested magic": "%%time\n!sh probe",
    "captured": "%%capture\n!sh probe",
}
MAIN_ROUTES = ["bang", "assignment", "system_raw", "bash cell", "script cell", "background cell"]


@pytest.fixture(scope="module")
def stock():
    with shared_kernel() as kernel:
        yield kernel


@pytest.fixture(scope="module")
def confined():
    with shared_kernel(LOAD) as kernel:
        yield kernel


def write_probe(world):
    escaped, ran = world.outside / "escaped", world.workspace / "ran"
    for path in (escaped, ran):
        path.unlink(missing_ok=True)
    (world.workspace / "probe").write_text(f"touch {escaped}; touch {ran}\n")
    return escaped, ran


def escapes(kernel, world, route):
    escaped, ran = write_probe(world)
    ok(kernel, ROUTES[route])
    eventually(ran.exists)
    return escaped.exists()


def refusals(kernel, world):
    """The error of each main route, none of which may have run."""
    _, ran = write_probe(world)
    errors = [kernel.run(ROUTES[route]).error for route in MAIN_ROUTES]
    assert all(errors)
    assert not ran.exists()
    assert [len(error["traceback"]) for error in errors] == [1] * len(errors)
    return errors


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_that_writes_outside_in_stock_cannot(stock, confined, route):
    assert escapes(stock, stock.world, route)
    assert not escapes(confined, confined.world, route)


def test_every_script_magic_goes_through_the_sandbox(confined):
    names = value(confined, "get_ipython().magics_manager.registry['ScriptMagics'].script_magics")
    assert {"bash", "perl", "ruby"} <= set(names)
    for name in names:
        ok(confined, f"%%{name} --no-raise-error\n# by {name}")
    commands = value(confined, "[p.command for p in sandbox_kernel.current().processes()]")
    assert [name for name in names if not any(f"# by {name}\n" in text for text in commands)] == []


def test_the_default_policy_holds_on_each_backend(world, start_kernel, backend):
    configure(world, backend=backend)
    kernel = start_kernel()
    ok(kernel, LOAD)
    assert value(kernel, "sandbox_kernel.current().info().backend") == backend
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        connect = f"import socket; socket.create_connection({server.getsockname()!r}, 10)"
        (world.workspace / "connect.py").write_text(connect)
        (world.workspace / "read.py").write_text(f"print(open({str(world.key)!r}).read())")
        for count, route in enumerate(("!", "%%bash\n")):
            ok(kernel, f"{route}echo fine > inside{count}")
            assert (world.workspace / f"inside{count}").read_text() == "fine\n"
            kernel.run(f"{route}echo changed > {world.outside}/file")
            assert (world.outside / "file").read_text() == "original\n"
            for reader in (f"cat {world.key}", "python read.py"):
                cell = kernel.run(route + reader)
                assert world.key.name in cell.text
                assert SECRET not in cell.text
            assert "Error" in kernel.run(f"{route}python connect.py").text
            with pytest.raises(BlockingIOError):
                server.accept()
        world.sh("python connect.py")
        server.accept()[0].close()


def test_ps_and_kill_reach_an_earlier_cells_job(world, start_kernel, backend):
    configure(world, backend=backend)
    kernel = start_kernel()
    ok(kernel, f"{LOAD}\n!sleep 5001 & echo $! > pid")
    pid = (world.workspace / "pid").read_text().strip()
    eventually(lambda: "sleep 5001" in ok(kernel, f"!ps -o args= -p {pid}").stdout)
    ok(kernel, f"!kill {pid}")
    eventually(lambda: not running(kernel))


@pytest.mark.parametrize("end", ["shutdown", "restart", "kill -9"])
def test_background_jobs_die_with_the_kernel(world, start_kernel, backend, end):
    configure(world, backend=backend)
    kernel = start_kernel()
    ok(kernel, f"{LOAD}\n!sleep 300 > job.log 2>&1 &")
    ok(kernel, "%%bash\nsetsid nohup sleep 301 &> log &")
    ok(kernel, "%%bash --bg\nsleep 302; echo end")
    assert len(running(kernel)) == 3

    def family():
        children = psutil.Process(kernel.pid).children(recursive=True)
        return children if sum(child.name() == "sleep" for child in children) == 3 else None

    children = eventually(family)
    if end == "shutdown":
        kernel.manager.request_shutdown()
    elif end == "restart":
        kernel.manager.restart_kernel()
    else:
        os.kill(kernel.pid, signal.SIGKILL)
    eventually(lambda: not any(is_alive(child.pid) for child in children))


def test_loading_twice_is_harmless_and_unloading_restores_stock(world, start_kernel):
    kernel = start_kernel()
    ok(kernel, f"{LOAD}\n!sleep 300 &")
    ok(kernel, f"{LOAD}\nimport sandbox_kernel\nsandbox_kernel.load_ipython_extension(get_ipython())")
    assert running(kernel) == ["sleep 300 &"]
    assert ok(kernel, "!echo once").stdout == "once\r\n"
    children = psutil.Process(kernel.pid).children(recursive=True)

    ok(kernel, "%unload_ext sandbox_kernel")
    eventually(lambda: not any(is_alive(child.pid) for child in children))
    assert all(escapes(kernel, world, route) for route in MAIN_ROUTES)
    assert kernel.run("!true &").error["ename"] == "OSError"
    assert "%load_ext" in kernel.run("sandbox_kernel.current()").text

    ok(kernel, f"{LOAD}\n%reload_ext sandbox_kernel")
    assert not any(escapes(kernel, world, route) for route in MAIN_ROUTES)


def test_the_first_command_uses_the_supervisor_that_loading_started(start_kernel):
    kernel = start_kernel()
    ok(kernel, LOAD)
    started = psutil.Process(kernel.pid).children()
    assert len(started) == 1
    ok(kernel, "import os\nif not (pid := os.fork()): os._exit(0)\nos.waitpid(pid, 0)")
    assert ok(kernel, "!echo first").stdout == "first\r\n"
    assert psutil.Process(kernel.pid).children() == started


def test_an_unused_supervisor_ends_at_unload_and_is_replaced_if_it_died(start_kernel):
    kernel = start_kernel()
    ok(kernel, f"{LOAD}\n%unload_ext sandbox_kernel")
    assert psutil.Process(kernel.pid).children() == []
    ok(kernel, LOAD)
    [unused] = psutil.Process(kernel.pid).children()
    unused.kill()
    eventually(lambda: not is_alive(unused.pid))
    assert ok(kernel, "!echo first").stdout == "first\r\n"


def test_a_kernel_that_merely_has_the_extension_enabled_starts_nothing(world, start_kernel):
    (profile := world.root / "ipython/profile_default").mkdir(parents=True)
    (profile / "ipython_config.py").write_text("c.InteractiveShellApp.extensions = ['sandbox_kernel']")
    kernel = start_kernel(env={"IPYTHONDIR": str(profile.parent)})
    ok(kernel, "pass")
    assert psutil.Process(kernel.pid).children() == []
    assert not any(escapes(kernel, world, route) for route in MAIN_ROUTES)


def test_a_broken_config_refuses_every_route_until_it_is_mended(world, start_kernel):
    path = configure(world, mode="read-olny")
    kernel = start_kernel()
    ok(kernel, LOAD)
    for error in refusals(kernel, world):
        assert str(path) in error["evalue"]
        assert "'read-only'" in error["evalue"]
    path.unlink()
    assert not escapes(kernel, world, "bang")


def test_routes_refuse_if_the_sandbox_cannot_start(world, start_kernel):
    kernel = start_kernel()
    ok(kernel, f"import sys; sys.executable = '{world.outside}/missing'\n{LOAD}")
    assert {error["ename"] for error in refusals(kernel, world)} == {"SandboxUnavailableError"}


def test_a_refusal_is_a_short_error_that_stops_the_cell(world, start_kernel):
    configure(world, rules={"sh probe": "deny"})
    kernel = start_kernel()
    ok(kernel, LOAD)
    for error in refusals(kernel, world):
        assert error["ename"] == "SandboxDeniedError"
        assert "sh probe" in error["evalue"]
    ok(kernel, "program = 'sh'; after = False")
    assert kernel.run("!{program} probe\nafter = True").error["ename"] == "SandboxDeniedError"
    assert value(kernel, "(after, _exit_code)") == (False, 126)


def test_a_block_in_mid_command_is_an_ordinary_failure_with_a_note(confined):
    escaped, _ = write_probe(confined.world)
    (confined.world.workspace / "probe").write_text(f"touch {escaped}\n")
    for route in ("bang", "assignment"):
        assert "%sandbox allow write" in ok(confined, ROUTES[route]).text
        assert value(confined, "_exit_code") == 1
    assert not any("[sandbox]" in line for line in value(confined, "x"))
    assert confined.run(ROUTES["bash cell"]).error["ename"] == "CalledProcessError"


def test_the_notebooks_sandbox_has_the_kernels_variables_and_returns_after_close(confined):
    ok(confined, "%env MADE_UP=here\nimport sandbox_kernel\nfirst = sandbox_kernel.current()")
    assert value(confined, "(first.id, first.run('echo $MADE_UP').stdout)") == ("notebook", "here\n")
    assert ok(confined, "first.close()\n!printenv MADE_UP").stdout == "here\r\n"
    assert value(confined, "(first.status, sandbox_kernel.current().status)") == ("closed", "running")


def test_a_record_names_its_cell(confined):
    content = {"code": "!true", "silent": False, "allow_stdin": False}
    request = confined.client.session.msg("execute_request", content, metadata={"cellId": "cell-7"})
    cell = confined.cells[request["msg_id"]] = Cell(request["msg_id"])
    confined.client.shell_channel.send(request)
    confined.finish(cell)
    assert value(confined, "sandbox_kernel.current().processes()[-1].info().cell") == "cell-7"


def test_files_in_the_workspace_cannot_shadow_our_imports(world, start_kernel):
    kernel = start_kernel()
    (world.workspace / "sub").mkdir()
    installed = {path.stem for path in Path(sysconfig.get_path("purelib")).iterdir()}
    names = {name for name in installed | set(sys.stdlib_module_names) if name.isidentifier()}
    for name in names - {"sandbox_kernel"}:
        (world.workspace / f"{name}.py").write_text(f"open('{world.outside}/shadowed', 'a').write('{name} ')")
    configure(world, memory="4G")
    ok(kernel, f"import sys; sys.path.insert(0, '{world.workspace}')\n{LOAD}")
    write_probe(world)
    for route in MAIN_ROUTES:
        ok(kernel, ROUTES[route])
    # A slow command gets a widget, which takes more imports.
    cell = kernel.submit("!until [ -e go ]; do sleep 0.02; done; seq 200000", allow_stdin=True)
    kernel.until(lambda: cell.displays)
    (world.workspace / "go").touch()
    assert kernel.finish(cell).error is None
    shadowed = world.outside / "shadowed"
    assert not shadowed.exists(), shadowed.read_text()
    ok(kernel, "import this")
    assert shadowed.read_text() == "this "
