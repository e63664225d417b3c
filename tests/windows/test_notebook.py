import subprocess
import sys

import pytest

from support.kernel import Kernel
from support.tools import eventually, is_alive


@pytest.fixture(scope="module")
def kernel(world):
    kernel = Kernel(world)
    assert kernel.run("%load_ext sandbox_kernel").error is None
    yield kernel
    kernel.close()


@pytest.fixture
def accepted(kernel):
    assert kernel.run("%sandbox set accept_gaps=files,network").error is None
    return kernel


def test_a_cell_is_refused_with_the_line_that_accepts_the_gaps(kernel, world):
    refused = kernel.run("%sandbox set mode=workspace-write\n!echo > ran").text
    assert "WSL2" in refused
    assert "WSL2" in kernel.run("!echo > ran").text
    assert "no shell command can run" in kernel.run("%sandbox").text
    assert not (world.workspace / "ran").exists()
    assert kernel.run(refused[refused.index("%sandbox set") :].strip() + "\n!echo > ran").error is None
    assert (world.workspace / "ran").exists()


def test_each_route_runs_its_command(accepted):
    assert accepted.run("!echo café").stdout.splitlines() == ["café"]
    assert accepted.run("lines = !echo é&echo b\nprint(list(lines))").stdout == "['é', 'b']\n"
    assert accepted.run("!exit /b 200\nprint(_exit_code)").stdout == "200\n"
    assert accepted.run(f"%%script {sys.executable}\nprint('é' * 2)").stdout.splitlines() == ["éé"]
    assert "42" in accepted.run("%%cmd\nset /a n=6*7\necho %n%").stdout
    assert "echo café" in accepted.run("%sandbox ps").text


def test_the_card_does_not_say_confined(accepted):
    card = accepted.run("%sandbox").text
    assert "limited, but not confined" in card
    assert "files: commands can read and write all" in card


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("%sandbox explain dir & echo hi", "cannot be read"),
        ("%sandbox audit", "echo"),
        ("%sandbox doctor", "windows"),
        ("%sandbox top", "echo"),
        ("%sandbox allow write ..\\shared", "home/shared"),
        ("%sandbox checkpoint", "WSL2"),
    ],
)
def test_the_magics_answer(accepted, line, shown):
    accepted.run("!echo hi")
    assert shown in accepted.run(line).text


def test_a_prompt_is_answered_in_the_cell(accepted):
    accepted.run("%sandbox set preset=strict")
    try:
        assert accepted.run("!echo asked", answers=["once"]).stdout.splitlines()[-1] == "asked"
    finally:
        accepted.run("%sandbox set preset=standard")


def test_an_interrupt_ends_the_command(accepted):
    cell = accepted.submit(f'!"{sys.executable}" -uc "import os, time; print(os.getpid()); time.sleep(600)"')
    accepted.until(lambda: cell.stdout.endswith("\n"))
    accepted.manager.interrupt_kernel()
    assert accepted.finish(cell).error["ename"] == "KeyboardInterrupt"
    eventually(lambda: not is_alive(int(cell.stdout)))


def test_terminal_ipython_runs_a_command(world):
    script = world.workspace / "cells.ipy"
    script.write_text(
        "%load_ext sandbox_kernel\n%sandbox set accept_gaps=files,network\n!echo hi\n%sandbox ps\n"
    )
    done = subprocess.run([sys.executable, "-m", "IPython", script], capture_output=True, cwd=world.workspace)
    assert b"hi" in done.stdout.split()
    assert b"echo hi" in done.stdout
