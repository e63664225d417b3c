"""The dask driver, against a cluster of worker processes."""

import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from sandbox_kernel import Controller, Policy, PolicyError, SandboxUnavailableError, run_many
from support.local_cluster import local_cluster
from support.tools import eventually, is_alive


@pytest.fixture
def client(world):
    with local_cluster(world.root / "cluster") as client:
        yield client


def worker_pid(client):
    (pid,) = client.run(os.getpid).values()
    return pid


def test_a_lost_worker_ends_the_commands_and_its_successor_has_the_files(client, world):
    controller = Controller()
    record = controller.create("dask", client=client)
    (stored,) = (path for path in world.home.rglob("*.json") if record.id in path.name)
    assert client.scheduler.address in json.dumps(json.loads(stored.read_text()))

    with controller.open(record) as sandbox:
        sandbox.files.write_bytes("large", data := os.urandom(20 * 2**20))
        process, pid = sandbox.spawn("sleep 600"), worker_pid(client)
        family = psutil.Process(pid).children(recursive=True)
        assert process.pid in [one.pid for one in family]
        os.kill(pid, signal.SIGKILL)
        result = process.wait(60)
        assert result.outcome == "cancelled"
        assert "The connection to the Dask worker at 127.0.0.1 was lost" in result.stderr
        eventually(lambda: not any(is_alive(one.pid) for one in family))
        eventually(lambda: set(client.run(os.getpid, on_error="ignore").values()) - {pid}, 120)
        assert sandbox.files.read_bytes("large") == data

    client.close()
    with pytest.raises(SandboxUnavailableError, match="no client of the scheduler"):
        controller.open(record)


def test_commands_cannot_write_where_the_worker_imports_from(client):
    (folder,) = client.run(lambda dask_worker: dask_worker.local_directory).values()
    controller = Controller()
    record = controller.create("dask", client=client)
    with controller.open(record, policy=Policy(mode="danger-full-access")) as sandbox:
        assert sandbox.run(f"touch {folder}/../../beside").ok
        assert not sandbox.run(f"touch {folder}/module.py").ok
    assert not os.path.exists(f"{folder}/module.py")


def test_neither_they_nor_run_manys_can_read_the_workers_folder_or_the_clusters_keys(client, world):
    (folder,) = client.run(lambda dask_worker: dask_worker.local_directory).values()
    keys = {f"tls_{role}_key": str(world.outside / role) for role in ("worker", "client", "scheduler")}
    closed = [f"{folder}/spilled", *keys.values()]
    for path in closed:
        Path(path).write_text("marker")

    def name_keys(dask_worker):
        for name, path in keys.items():
            setattr(dask_worker.security, name, path)

    client.run(name_keys)
    command, controller = ["cat", f"{world.outside}/file", *closed], Controller()
    with controller.open(controller.create("dask", client=client)) as sandbox:
        outputs = [sandbox.run(command).stdout, run_many([command], client, progress=False)[0].stdout]
    assert outputs == ["original\n"] * 2


def test_bad_options_and_a_missing_package_are_explained(client):
    controller = Controller()
    with pytest.raises(PolicyError, match=r"must be a distributed\.Client"):
        controller.create("dask", client=client.scheduler.address)
    with pytest.raises(PolicyError, match="has no worker 'other'"):
        controller.create("dask", client=client, worker="other")
    client.run(lambda: __import__("sys").modules.update({"sandbox_kernel.drivers.dask_worker": None}))
    with pytest.raises(SandboxUnavailableError, match=r"workers' environment.*pip install"):
        controller.create("dask", client=client)
