"""What the server says of a kernel as it and its supervisor come, go and hang."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from sandbox_kernel.supervisor.discovery import Beacon
from support.jupyter import ServerKernel
from support.tools import eventually

OFF = (False, None, None)


def state(kernel):
    found = kernel.state()
    return found["sandboxed"], found["mode"], found["problem"] and found["problem"]["code"]


def test_the_state_follows_loading_settings_unloading_and_a_killed_kernel(server):
    config = server.world.home / ".jupyter/sandbox_kernel_config.json"
    config.parent.mkdir(exist_ok=True)
    with closing(ServerKernel(server)) as kernel:
        assert state(kernel) == OFF
        try:
            config.write_text('{"Sandbox": {"mode": "read-only"}}')
            pid = int(kernel.do("%load_ext sandbox_kernel\nimport os; print(os.getpid())"))
            assert state(kernel) == (True, "read-only", None)
            assert not kernel.records("supervisor")
            config.write_text('{"Sandbox": {"mode": "red"}}')
            kernel.do("%reload_ext sandbox_kernel")
            assert state(kernel) == (True, None, "invalid-settings")
        finally:
            config.unlink()
        kernel.do("!true")
        assert state(kernel) == (True, "workspace-write", None)
        kernel.do("%sandbox set mode=danger-full-access")
        assert state(kernel) == (True, "danger-full-access", None)
        kernel.do("%unload_ext sandbox_kernel")
        assert (state(kernel), kernel.sandboxes(), kernel.records("*")) == (OFF, {}, [])

        kernel.do("%load_ext sandbox_kernel\n!true")
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: state(kernel) == OFF and not kernel.records("*"))


def test_a_dead_supervisor_is_swept_and_its_ids_mean_nothing_to_the_next(server, kernel, sandbox):
    os.kill(kernel.supervisor_pid(), signal.SIGKILL)
    eventually(lambda: not kernel.sandboxes() and not kernel.records("supervisor"))
    assert state(kernel) == (True, "workspace-write", None)
    kernel.do("!true")
    assert kernel.sandboxes()["notebook"]["id"] != sandbox
    assert server.call("GET", f"/sandboxes/{sandbox}/processes").status == 404


def test_a_hung_supervisor_is_reported_and_holds_up_nothing_else(server, kernel, sandbox):
    pid = kernel.supervisor_pid()
    os.kill(pid, signal.SIGSTOP)
    try:
        with ThreadPoolExecutor() as pool, closing(server.events()) as events:
            stuck = pool.submit(server.call, "GET", f"/sandboxes/{sandbox}/processes")
            listed = pool.submit(state, kernel)
            # Each of these would outlast the stuck request, if the server were waiting on it.
            for _ in range(3):
                assert server.request("GET", "api/status").status == 200
            assert not stuck.done()
            assert (stuck.result().status, "not answering" in stuck.result().body["message"]) == (504, True)
            assert listed.result() == (True, "workspace-write", "unreachable")
            while "unreachable" not in events.recv():
                pass
    finally:
        os.kill(pid, signal.SIGCONT)
    eventually(lambda: state(kernel) == (True, "workspace-write", None))


def test_another_version_is_reported(server, kernel):
    for kind in ("supervisor", "extension"):
        beacon = Beacon(str(server.runtime), f"kernel-{kernel.id}.json", kind)
        beacon.publish(version=999)
        try:
            problem = kernel.state()["problem"]
        finally:
            beacon.withdraw()
        assert (problem["code"], "Install the same" in problem["message"]) == ("version-mismatch", True)
    assert kernel.state()["problem"] is None


def test_the_kernels_of_other_servers_are_left_out(server, kernel):
    beacon = Beacon(str(server.runtime), "kernel-of-another-server.json", "supervisor")
    beacon.publish(**json.loads(kernel.records("supervisor")[0].read_text()))
    try:
        listing = server.get("/sandboxes")
    finally:
        beacon.withdraw()
    assert [one["kernel"] for one in listing["sandboxes"]] == [kernel.id]
