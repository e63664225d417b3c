"""What needs a locked kernel of its own: its life, its front ends, and other policies."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import nbformat
import psutil
import pytest
import zmq

from sandbox_kernel.server.supervisors import Supervisor
from sandbox_kernel.supervisor import discovery
from sandbox_kernel.supervisor.panel import messages as panel
from support.locked import NAME, LockedKernel, cli, install, install_on, wait_until_watched, watching
from support.packages import make_environment, make_index
from support.servers import WebServer
from support.tools import eventually, is_alive
from support.world import SECRET

hosts = pytest.mark.parametrize("host", ["bubblewrap", "landlock", "container"])
SCIENCE = """
import concurrent.futures, multiprocessing, ipywidgets, matplotlib.pyplot as plt, numpy as np, pandas as pd
pd.DataFrame({"a": np.arange(4)}).to_csv("table.csv")
for method in ("fork", "spawn", "forkserver"):
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        print(sum(pool.map(abs, pd.read_csv("table.csv").a)))
display(ipywidgets.IntSlider(3))
plt.plot([1, 2]);
"""


def family(kernel):
    return [kernel.pid, *(child.pid for child in psutil.Process(kernel.pid).children(recursive=True))]


def all_end(pids):
    eventually(lambda: not any(map(is_alive, pids)), 60)


@hosts
def test_science_works_and_a_restart_and_a_shutdown_leave_nothing(world, host):
    with LockedKernel(world, spec=install_on(world, host)) as kernel:
        cell = kernel.run(SCIENCE)
        assert (cell.error, cell.stdout.split()) == (None, ["6"] * 3), cell.text
        assert "[sandbox]" not in cell.stderr
        kinds = {kind for data in cell.displays for kind in data}
        assert {"image/png", "application/vnd.jupyter.widget-view+json"} <= kinds
        kernel.do("!setsid sleep 600 &")
        before = family(kernel)
        kernel.manager.restart_kernel()
        kernel.client.wait_for_ready(90)
        all_end(before)
        assert kernel.run("np").error["ename"] == "NameError"
        assert kernel.client.hb_channel.is_beating()
        launcher, after = kernel.manager.provisioner.process, family(kernel)
    assert launcher.returncode == 0
    all_end(after)
    assert list(world.home.glob(".local/share/jupyter/runtime/sandbox-kernel/*")) == []


@pytest.mark.parametrize("victim", ["launcher", "supervisor", "kernel"])
def test_all_end_when_one_is_killed(world, victim):
    with LockedKernel(world) as kernel:
        kernel.do("!setsid sleep 600 &")
        pids, launcher = family(kernel), psutil.Process(kernel.pid)
        python = next(one for one in launcher.children(recursive=True) if "guest" in " ".join(one.cmdline()))
        {"launcher": launcher, "supervisor": launcher.children()[0], "kernel": python}[victim].kill()
        all_end(pids)


def test_the_launcher_ends_with_whoever_started_it(world):
    install(world)
    code = f"""
import jupyter_client.manager, time
manager, client = jupyter_client.manager.start_new_kernel(kernel_name={NAME!r})
print(manager.provisioner.pid, manager.connection_file, flush=True); time.sleep(600)"""
    with subprocess.Popen([sys.executable, "-c", code], cwd=world.workspace, stdout=-1, text=True) as parent:
        pid, connection_file = parent.stdout.readline().split()
        parent.kill()
    all_end([int(pid)])
    os.unlink(connection_file)


@hosts
def test_the_debugger_stops_at_a_breakpoint(world, host):
    def debug(command, **arguments):
        reply = kernel.control("debug_request", type="request", seq=1, command=command, arguments=arguments)
        assert reply["success"], reply
        return reply.get("body")

    code = "def double(x):\n    return 2 * x\nprint(double(21))"
    with LockedKernel(world, spec=install_on(world, host)) as kernel:
        debug("initialize", clientID="test", adapterID="", pathFormat="path", linesStartAt1=True)
        debug("attach")
        source = {"path": debug("dumpCell", code=code)["sourcePath"]}
        debug("setBreakpoints", source=source, breakpoints=[{"line": 2}], sourceModified=False)
        debug("configurationDone")
        cell = kernel.submit(code)
        eventually(lambda: debug("debugInfo")["stoppedThreads"], 90)
        (thread,) = (one["id"] for one in debug("threads")["threads"] if one["name"] == "MainThread")
        frame = debug("stackTrace", threadId=thread)["stackFrames"][0]
        assert debug("evaluate", expression="x", frameId=frame["id"], context="repl")["result"] == "21"
        debug("continue", threadId=thread)
        assert kernel.finish(cell).stdout == "42\n"


def test_a_subshell_answers_while_the_main_shell_is_busy(world):
    pytest.importorskip("ipykernel", "7")
    with LockedKernel(world) as kernel:
        subshell = kernel.control("create_subshell_request")["subshell_id"]
        kernel.do("import threading; released = threading.Event()")
        busy = kernel.submit("print('begun', flush=True); print(released.wait(60))")
        kernel.until(lambda: busy.stdout)
        message = kernel.client.session.msg("execute_request", {"code": "released.set()", "silent": False})
        message["header"]["subshell_id"] = subshell
        kernel.client.shell_channel.send(message)
        assert kernel.finish(busy).stdout.split() == ["begun", "True"]


@hosts
@pytest.mark.parametrize(
    "program", [["papermill", "in.ipynb", "out.ipynb", "-k"], ["nbclient"]], ids=lambda p: p[0]
)
def test_headless_front_ends(world, host, program):
    install_on(world, host)
    sources = ["6 * 7", f"try: open({str(world.outside / 'new')!r}, 'w')\nexcept OSError: print('refused')"]
    cells = list(map(nbformat.v4.new_code_cell, sources))
    nbformat.write(nbformat.v4.new_notebook(cells=cells), world.workspace / "in.ipynb")
    if program == ["nbclient"]:
        program = ["jupyter", "execute", "in.ipynb", "--output=out.ipynb", "--kernel_name"]
    world.sh(" ".join([*program, NAME, "-l python" * (program[0] == "papermill")]))
    first, second = nbformat.read(world.workspace / "out.ipynb", 4).cells
    assert first.outputs[0].data["text/plain"] == "42"
    assert "refused" in "".join(output.text for output in second.outputs)


@hosts
@pytest.mark.parametrize("mode", ["workspace-write", "read-only"])
def test_an_upload_to_a_home_workspace_is_readable_and_secrets_are_not(world, host, mode):
    with LockedKernel(world, spec=install_on(world, host, f"--mode={mode}"), cwd=world.home) as kernel:
        (world.home / "upload.csv").write_text("file")
        (world.home / "data").mkdir()
        (world.home / "data/upload.csv").write_text("folder")
        assert kernel.do("print(open('upload.csv').read(), open('data/upload.csv').read())") == "file folder"
        cell = kernel.run(f"print(open({str(world.key)!r}).read())")
        assert cell.error["ename"] == "PermissionError"
        assert SECRET not in cell.text
        assert bool(kernel.run("open('new', 'w')").error) == (mode == "read-only")


def test_pip_installs_where_only_the_locked_kernel_imports(world, start_kernel):
    make_index(world.outside)
    with WebServer(world.outside) as server:
        env = {"PIP_INDEX_URL": f"http://127.0.0.1:{server.port}/simple"}
        with LockedKernel(world, f"--allow-host=127.0.0.1:{server.port}", env=env) as kernel:
            assert kernel.run("import madeup").error
            cell = kernel.run("%pip install -q madeup")
            assert kernel.do("import madeup; print(madeup.VALUE)") == "42", cell.text
            assert kernel.do("!madeup; echo $?") == "6"
    with LockedKernel(world) as kernel:
        assert kernel.do("import madeup; print(madeup.VALUE)") == "42"
    assert start_kernel().run("import madeup").error["ename"] == "ModuleNotFoundError"


def test_the_memory_limit_ends_the_kernel_and_the_time_limit_only_a_command(world):
    with LockedKernel(world, "--memory=400M", "--wall-time=1") as kernel:
        assert "wall_time limit" in kernel.run("!sleep 600").stderr
        kernel.do("import time; time.sleep(1.5)")
        cell = kernel.submit("hog = b'x' * (600 << 20); time.sleep(600)")
        kernel.until(lambda: "Stopped at the memory limit" in cell.stderr)
        eventually(lambda: not kernel.manager.is_alive())


def test_the_process_limit_covers_what_python_starts(world):
    with LockedKernel(world, "--processes=5") as kernel:
        cell = kernel.submit(
            "import subprocess; [subprocess.Popen(['sleep', '600']) for _ in range(8)][0].wait()"
        )
        kernel.until(lambda: "Stopped at the processes limit" in cell.stderr)


def test_with_the_network_off_forked_children_still_print(world):
    with LockedKernel(world, "--network=deny") as kernel:
        cell = kernel.run(
            "import multiprocessing as m; (p := m.Process(target=print, args=[42])).start(); p.join()"
        )
        kernel.until(lambda: "42" in cell.stdout)


def test_broken_settings_show_in_each_cell_and_nothing_runs(world):
    spec = install(world)
    (world.home / ".jupyter").mkdir()
    (world.home / ".jupyter/sandbox_kernel_config.json").write_text('{"Sandbox": {"mode": "wide"}}')
    with LockedKernel(world, spec=spec) as kernel:
        assert "mode cannot be 'wide'" in kernel.run("open('made', 'w')").text
    assert list(world.workspace.iterdir()) == []


def test_settings_cannot_give_it_full_access_or_a_way_outside(world, start_kernel):
    (world.home / ".jupyter").mkdir()
    settings = {"Sandbox": {"mode": "danger-full-access", "allow_unconfined": True}}
    (world.home / ".jupyter/sandbox_kernel_config.json").write_text(json.dumps(settings))
    (world.outside / "docker").touch(0o755)
    env, explain = {"PATH": f"{world.outside}:{world.env['PATH']}"}, "%sandbox explain docker run image"
    with LockedKernel(world, env=env) as kernel:
        assert kernel.run(f"open({str(world.outside / 'new')!r}, 'w')").error
        assert "is refused" in kernel.do(explain)
    assert "asks first" in start_kernel(env=env).run(f"%load_ext sandbox_kernel\n{explain}").stdout


def test_a_saved_grant_of_a_secret_does_not_serve_it(world, start_kernel):
    stock = start_kernel()
    stock.run("%load_ext sandbox_kernel")
    assert SECRET in stock.run(f"!cat {world.key}", answers=["always"]).stdout
    assert SECRET in stock.run(f"!cat {world.key}").stdout
    with LockedKernel(world) as kernel:
        assert SECRET not in kernel.run(f"!cat {world.key}").text


@hosts
def test_requests_waits_for_an_answer_directly_and_through_the_proxy(world, host):
    with (
        WebServer(world.outside) as server,
        LockedKernel(world, spec=install_on(world, host)) as kernel,
        watching(world) as next_request,
    ):
        wait_until_watched(kernel, next_request)
        kernel.do("import os, requests")
        for proxies in ("None", "{'http': os.environ['http_proxy']}"):
            url = f"http://localhost:{server.port}/file"
            cell, id = kernel.ask(f"print(requests.get({url!r}, proxies={proxies}).text, end='')")
            assert cli(world, "approve", id).returncode == 0
            assert kernel.finish(cell).stdout == "original\n", cell.text
        assert len(server.requests) == 2


def test_a_grant_that_is_revoked_in_the_panel_is_lost_with_the_next_cell(world):
    write = f"open({str(world.outside / 'new')!r}, 'w').close()"
    with LockedKernel(world) as kernel, watching(world) as next_request:
        wait_until_watched(kernel, next_request)
        cell, id = kernel.ask(write)
        cli(world, "approve", id, "always")
        assert kernel.finish(cell).error is None
        kernel.do(write)
        (record,) = (
            one
            for one in discovery.scan(f"{world.home}/.local/share/jupyter/runtime")
            if one.kind == "supervisor"
        )
        supervisor = Supervisor("", "", record.content)
        (grant,) = asyncio.run(supervisor.look(panel.Look())).sandboxes[0].grants
        asyncio.run(supervisor.call(panel.Revoke("notebook", grant.id), object))
        cell, id = kernel.ask(write)
        cli(world, "deny", id)
        assert kernel.finish(cell).error


def test_a_request_ends_when_the_last_watcher_has_gone(world):
    with LockedKernel(world) as kernel:
        with watching(world) as next_request:
            wait_until_watched(kernel, next_request)
            cell, _ = kernel.ask(f"open({str(world.outside / 'new')!r}, 'w')")
        assert kernel.finish(cell).error["ename"] == "PermissionError"
        assert "nobody answered" in cell.text


def test_what_it_can_write_does_not_reach_the_next_launcher(world):
    """The workspace is on the environment's import path, as after `pip install -e .`."""
    libraries = make_environment(world, world.workspace / "env")
    (libraries / "project.pth").write_text(f"{world.workspace}\n")
    borrowed = ":".join(path for path in sys.path if path.endswith("-packages"))
    world.sh(f"PYTHONPATH={borrowed} env/bin/python -P -m sandbox_kernel install-kernel")
    spec, marker = world.home / f".local/share/jupyter/kernels/{NAME}", world.outside / "ran"
    planted = f"import os; os.system('touch {marker}')"
    env = {"PYTHONPATH": str(world.workspace), "LD_LIBRARY_PATH": ":/opt/none"}
    with LockedKernel(world, spec=spec, env=env) as kernel:
        assert kernel.do("import os; print(os.environ['LD_LIBRARY_PATH'])") == ":/opt/none"
        for path in (libraries / "planted.pth", world.workspace / "env/pyvenv.cfg", spec / "kernel.json"):
            assert "Blocked" in kernel.run(f"open({str(path)!r}, 'a')").stderr
        kernel.do(f"open('sitecustomize.py', 'w').write({planted!r})")
    with LockedKernel(world, spec=spec, env=env) as kernel:
        assert kernel.do("print(1)") == "1"
        assert psutil.Process(kernel.pid).environ()["LD_LIBRARY_PATH"] == ""
    assert not marker.exists()
    world.sh("PYTHONPATH=. env/bin/python -c pass")
    assert marker.exists()


def test_the_users_profile_is_read(world):
    (startup := world.home / ".ipython/profile_default/startup").mkdir(parents=True)
    (startup / "first.py").write_text("started = True")
    (startup.parent / "ipython_config.py").write_text("c.InteractiveShell.cache_size = 77")
    with LockedKernel(world) as kernel:
        assert kernel.do("print(started, get_ipython().cache_size)") == "True 77"


def test_unix_sockets_as_the_front_ends_transport(world):
    with LockedKernel(world, transport="ipc", ip=str(world.outside / "k")) as kernel:
        path = f"{world.outside}/k-{kernel.manager.shell_port}"
        cell = kernel.run(f"import socket; socket.socket(socket.AF_UNIX).connect({path!r})")
        assert "Jupyter's secrets" in cell.stderr


def test_an_encrypted_transport(world):
    pytest.importorskip("jupyter_client", "8.10")
    with LockedKernel(world, transport_encryption="required") as kernel:
        assert kernel.manager.curve_secretkey
        assert kernel.do("print(6 * 7)") == "42"


def test_garbage_on_the_guests_connection_ends_only_that(world):
    with LockedKernel(world) as kernel:
        kernel.do(
            "from sandbox_kernel.api import client; (link := client.shared())._link.stream.send(b'x' * 99)"
        )
        kernel.do("link._reader.join()")
        assert "Restart the kernel" in kernel.run("!true").text
        assert kernel.run(f"open({str(world.outside / 'new')!r}, 'w')").error["ename"] == "PermissionError"


def test_a_message_under_another_key_is_not_run(world):
    with LockedKernel(world) as kernel, zmq.Context() as context, context.socket(zmq.DEALER) as line:
        line.connect(f"tcp://127.0.0.1:{kernel.manager.shell_port}")
        session = kernel.client.session.clone()
        for name, key in (("forged", b"another"), ("signed", session.key)):
            session.key = key
            session.send(line, "execute_request", {"code": f"open({name!r}, 'w')", "silent": False})
        eventually((world.workspace / "signed").exists)
        assert not (world.workspace / "forged").exists()


def test_a_flood_of_output_arrives_whole(world):
    with LockedKernel(world) as kernel:
        cell = kernel.run("for number in range(3000): display(number)")
        assert [data["text/plain"] for data in cell.displays] == list(map(str, range(3000)))


def test_an_output_that_is_too_large_leaves_a_note_and_later_ones_arrive(world):
    with LockedKernel(world) as kernel:
        cell = kernel.run("display({'text/plain': 'x' * (257 << 20)}, raw=True); display(42)")
        assert "Dropped a message of 257 MiB" in cell.stderr
        assert cell.displays == [{"text/plain": "42"}]


def test_run_succeeds_stops_at_its_time_out_and_overwrites_only_when_asked(world):
    source = world.workspace / "in.ipynb"
    for code, words, status in (("import time; time.sleep(600)", ["--timeout=2"], 1), ("6 * 7", [], 0)):
        nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), source)
        done = cli(world, "run", source, "-o", source, *words)
        assert (done.returncode, "time-out" in done.stderr) == (status, bool(status)), done.stderr
    assert nbformat.read(source, 4).cells[0].outputs[0].data == {"text/plain": "42"}
    assert list(world.workspace.iterdir()) == [source]


def test_ctrl_c_ends_a_run_and_keeps_what_it_has(world):
    source = world.workspace / "in.ipynb"
    cells = map(nbformat.v4.new_code_cell, ["6 * 7", "import time; open('begun', 'w'); time.sleep(600)"])
    nbformat.write(nbformat.v4.new_notebook(cells=list(cells)), source)
    argv = [sys.executable, "-P", "-m", "sandbox_kernel", "run", source]
    with subprocess.Popen(argv, stdout=-1, stderr=-1, text=True) as runner:
        eventually((world.workspace / "begun").exists, 90)
        pids = [child.pid for child in psutil.Process(runner.pid).children(recursive=True)]
        runner.send_signal(signal.SIGINT)
        _, complaint = runner.communicate(timeout=90)
    assert (runner.returncode, complaint) == (1, "sandbox-kernel: Cell 2 was interrupted.\n")
    all_end(pids)
    assert nbformat.read(world.workspace / "in.executed.ipynb", 4).cells[0].outputs
