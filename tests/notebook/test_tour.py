import re
import subprocess
import sys
from pathlib import Path

import nbformat

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def demo(world, *arguments):
    command = [sys.executable, NOTEBOOKS / "demo.py", *arguments]
    return subprocess.run(command, cwd=world.workspace, env=world.env, capture_output=True, text=True)


def test_the_tour_runs_headless_and_leaves_nothing_behind(world):
    done = demo(world)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(re.findall(r"^ran  ", done.stdout, re.MULTILINE)) == 2
    assert len(re.findall(r"^blocked  ", done.stdout, re.MULTILINE)) == 5
    assert not Path(re.search(r"/[\w/]*/sandbox-tour-\w+", done.stdout)[0]).exists()
    assert [*world.workspace.iterdir(), *world.home.rglob("sandbox-kernel/*")] == []


def test_the_demo_fails_if_the_sandbox_lets_things_through(world):
    tour = nbformat.read(NOTEBOOKS / "tour.ipynb", as_version=4)
    (load,) = (cell for cell in tour.cells if "load" in cell.metadata.get("tags", ()))
    load.source += "\n%sandbox set mode=danger-full-access network=allow-all"
    nbformat.write(tour, world.workspace / "opened.ipynb")
    done = demo(world, "opened.ipynb")
    assert done.returncode == 1
    assert re.findall(r"^NOT BLOCKED +(.*)", done.stdout, re.MULTILINE) == [
        "read the private key",
        "write outside the workspace",
        "connect to the server",
    ]


def test_the_tour_is_kept_without_outputs():
    tour = nbformat.read(NOTEBOOKS / "tour.ipynb", as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in tour.cells)
