"""Keeps Linux's facilities out of what macOS runs. tests/macos has the rest."""

import subprocess

import pytest

from sandbox_kernel import Sandbox, SandboxUnavailableError
from support.mac.machine import stand_in

SCRIPT = """
import sys
from sandbox_kernel import Sandbox

with Sandbox(".") as sandbox:
    sandbox.files.write_text("a", "inside")
    result = sandbox.run(f"cat a && touch {sys.argv[1]}")
    print(result.stdout, result.outcome, result.violations[0].backend)
"""


def test_a_command_runs_and_its_block_is_reported(world):
    (script := world.root / "script.py").write_text(SCRIPT)
    with stand_in() as mac:
        argv = [mac.python, script, world.outside / "new"]
        done = subprocess.run(argv, cwd=world.workspace, env=world.env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("inside denied seatbelt\n", "")


def test_seatbelt_is_refused_elsewhere(world):
    with (
        pytest.raises(SandboxUnavailableError, match="part of macOS"),
        Sandbox(world.workspace, backend="seatbelt") as sandbox,
    ):
        sandbox.run("true")
