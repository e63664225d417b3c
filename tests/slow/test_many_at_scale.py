import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import psutil
import pytest

from sandbox_kernel import Policy, run_many
from support.local_cluster import local_cluster
from support.many import noting, processes_naming, run_and_kill_a_worker, starts
from support.tools import eventually, is_alive


@pytest.mark.timeout(1800)
def test_500_commands_are_accounted_for_when_a_worker_is_killed(world):
    with local_cluster(world.root, 4) as client:
        results, left = run_and_kill_a_worker(client, world.outside, 500, victim=200)
        assert not any(client.run(lambda: len(psutil.Process().children())).values())
    lost = {number for number, result in enumerate(results) if result.outcome == "lost"}
    assert len(results) == 500 and lost == {200}
    assert all(
        results[number].ok and results[number].stdout == f"{number}\n" for number in set(range(500)) - lost
    )
    assert starts(world.outside) == dict.fromkeys(range(500), 1)
    eventually(lambda: not any(is_alive(process.pid) for process in left))
    assert processes_naming(world.outside) == []


def test_retries_start_a_lost_command_once_more(world):
    with local_cluster(world.root, 2) as client:
        results, _ = run_and_kill_a_worker(client, world.outside, 6, victim=1, retries=1)
    assert [result.stdout for result in results] == [f"{number}\n" for number in range(6)]
    assert starts(world.outside) == dict.fromkeys(range(6), 1) | {1: 2}


def test_commands_that_dask_gives_up_on_still_run_if_they_never_began(world):
    import dask

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        local_cluster(world.root, 1) as client,
    ):
        results, _ = run_and_kill_a_worker(client, world.outside, 2, victim=0)
    assert [result.outcome for result in results] == ["lost", "success"]
    assert starts(world.outside) == {0: 1, 1: 1}


def test_commands_end_when_their_caller_is_killed(world):
    program = """
import os, sys
from distributed import Client
from sandbox_kernel import run_many
run_many([["sh", "-c", "sleep 1000; :", os.environ["MARK"]]] * 3, Client(sys.argv[1]))
"""
    with local_cluster(world.root, 1) as client:
        command = [sys.executable, "-c", program, client.scheduler.address]
        with subprocess.Popen(command, env=os.environ | {"MARK": str(world.outside)}) as caller:
            try:
                eventually(lambda: processes_naming(world.outside), timeout=120)
            finally:
                caller.kill()
        eventually(lambda: not any(client.run(lambda: len(psutil.Process().children())).values()))
        assert processes_naming(world.outside) == []


def test_the_results_so_far_outlive_the_cluster(world):
    folder = world.outside
    commands = [noting(folder, 0), noting(folder, 1, "sleep 1000"), noting(folder, 2, "sleep 1000")]
    with local_cluster(world.root, 1) as client, ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_many, commands, client, Policy(paths={folder: "write"}))
        eventually(lambda: len(starts(folder)) == 2 and len(client.futures) == 2, timeout=120)
        client.cluster.close()
        assert [result.outcome for result in running.result(timeout=120)] == ["success", "lost", "lost"]
    eventually(lambda: not processes_naming(folder))


@pytest.mark.timeout(600)
def test_the_cluster_notebook(start_kernel, world):
    notebook = nbformat.read(Path(__file__).parents[2] / "notebooks/cluster.ipynb", as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    kernel = start_kernel()
    cells = [kernel.run(cell.source) for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.text for cell in cells if cell.error] == []
    _, sweep, killed, retried, _ = cells
    assert [line[25:].split() for line in sweep.stdout.splitlines()] == [
        ["success", "4"],
        ["success", "25"],
        ["success", "168"],
        ["failure"],
        ["denied"],
    ]
    assert "application/vnd.jupyter.widget-view+json" in sweep.displays[0]
    assert all(
        part in killed.stdout for part in ("'lost': 1", "'success': 7", "starts: 8", "lost with the worker")
    )
    assert "{'success': 8} starts: 9" in retried.stdout
    assert not (world.home / "left-behind").exists()
