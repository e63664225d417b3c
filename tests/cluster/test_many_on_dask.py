"""`run_many` on a cluster of two worker processes, which the tests share."""

import json
import os
import signal
import sys
import threading

import psutil
import pytest
from jupyter_core import paths

from sandbox_kernel import Limits, Policy, PolicyError, run_many
from sandbox_kernel.settings import locations
from support.hosts import shim_argv
from support.local_cluster import local_cluster
from support.many import noting, processes_naming, run_and_kill_a_worker, starts
from support.tools import eventually, is_alive
from support.world import World


@pytest.fixture(scope="module")
def cluster():
    world = World()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(world.home))
        with local_cluster(world.root, 2) as client:
            yield client
    world.remove()


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2, timeout=90)
    yield cluster
    assert not any(cluster.run(lambda: len(psutil.Process().children())).values())


def test_commands_run_confined_on_the_workers_under_the_callers_ceiling(client, world, monkeypatch):
    commands = ["cat seed", f"cat {world.outside}/file", f"touch {world.outside}/new"]
    results = run_many(commands, client, files={"seed": "sown"})
    assert [(r.outcome, r.stdout) for r in results] == [
        ("success", "sown"),
        ("success", "original\n"),
        ("denied", ""),
    ]

    (folder := world.root / "etc").mkdir()
    monkeypatch.setattr(paths, "SYSTEM_CONFIG_PATH", [str(folder)])
    monkeypatch.setattr(locations, "_ALWAYS_SYSTEM", ())
    ceiling = {"hidden": [str(world.outside)], "memory": "1G"}
    (folder / "sandbox_kernel_config.json").write_text(json.dumps({"Ceiling": ceiling}))
    (result,) = run_many(commands[1:2], client)
    assert (result.outcome, result.stdout) == ("failure", "")
    (result,) = run_many(commands[2:], client, Policy(paths={world.outside: "write"}))
    assert result.outcome == "runner-failure" and "operator's ceiling" in result.stderr
    with pytest.raises(PolicyError, match="operator's ceiling"):
        run_many(commands, client, limits=Limits(memory="2G"))
    assert os.listdir(world.outside) == ["file"]


@pytest.mark.parametrize("lack", ["confinement", "package"])
def test_a_worker_that_cannot_confine_refuses(client, world, lack):
    argv, undo = shim_argv("nothing"), "undo_for_the_test"

    def spoil(dask_worker):
        from sandbox_kernel.drivers import local

        patch, real = pytest.MonkeyPatch(), local.supervisor_argv
        if lack == "package":
            patch.setitem(sys.modules, "sandbox_kernel.api.cluster", None)
        else:
            patch.setattr(local, "supervisor_argv", lambda *given: [*argv, *real(*given)[-2:]])
        setattr(dask_worker, undo, patch.undo)

    client.run(spoil)
    try:
        (result,) = run_many([noting(world.outside, 0)], client, Policy(paths={world.outside: "write"}))
    finally:
        client.run(lambda dask_worker: getattr(dask_worker, undo)())
    assert result.outcome == "runner-failure" and not starts(world.outside)
    assert ("Install" if lack == "package" else "No backend can confine") in result.stderr


def test_an_interrupt_cancels_the_rest(client, world):
    folder = world.outside

    def interrupt():
        eventually(lambda: len(starts(folder)) == 2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        run_many(
            [noting(folder, n, "sleep 1000") for n in range(20)], client, Policy(paths={folder: "write"})
        )
    assert [result.outcome for result in caught.value.results] == ["cancelled"] * 20
    assert processes_naming(folder) == []
    assert run_many(["true"], client)[0].ok and len(starts(folder)) == 2


def test_a_lost_command_is_reported_and_not_started_again(client, world):
    results, left = run_and_kill_a_worker(client, world.outside, 8, victim=1)
    assert [(r.outcome, r.stdout) for r in results] == [
        ("lost", "") if number == 1 else ("success", f"{number}\n") for number in range(8)
    ]
    assert starts(world.outside) == dict.fromkeys(range(8), 1)
    eventually(lambda: not any(is_alive(process.pid) for process in left))
