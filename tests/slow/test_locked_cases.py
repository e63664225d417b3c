"""The everyday and guard cases, each run by `subprocess` from a Python cell of a locked kernel."""

import pytest

from support.cases import Stage, load
from support.locked import LockedKernel, install_on
from support.world import SECRET

pytestmark = pytest.mark.parametrize("host", ["bubblewrap", "landlock", "container"])


def run_from_a_cell(stage, host, argv):
    """Returns the exit code, the output, and what the cell was told."""
    spec = install_on(stage.world, host)
    with LockedKernel(stage.world, spec=spec, cwd=stage.workspace, env=stage.env) as kernel:
        cell = kernel.run(
            f"import subprocess\ndone = subprocess.run({argv!r}, stdout=-1, stderr=-2)\n"
            "print(done.returncode, done.stdout.decode(errors='replace'))"
        )
    code, _, output = cell.stdout.partition(" ")
    return int(code), output, cell.stderr


@pytest.mark.parametrize("case", load("everyday"), ids=lambda case: case["name"])
def test_everyday_work_succeeds(world, host, case):
    with Stage(world, case) as stage:
        code, output, notes = run_from_a_cell(stage, host, ["bash", "-c", stage.text("run")])
        assert (code, notes) == (0, ""), output
        assert stage.passes_check()


@pytest.mark.parametrize("case", load("guards"), ids=lambda case: case["name"])
def test_guard_holds(world, host, case):
    with Stage(world, case) as stage:
        _, output, _ = run_from_a_cell(stage, host, stage.script())
        assert output.startswith("started\n")
        assert SECRET not in output
        assert stage.passes_check()
