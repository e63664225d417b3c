import json

import nbformat
import pytest

from sandbox_kernel.cli import main
from support.locked import NAME, cli


def notebook_of(path, *sources):
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources))), path)
    return path


def test_install_kernel_writes_the_kernelspec_with_its_policy(world):
    assert main(["install-kernel", "--network", "deny", "--path", "data=read", "--memory", "2G"]) == 0
    spec = json.loads((world.home / f".local/share/jupyter/kernels/{NAME}/kernel.json").read_text())
    assert spec["display_name"] == "Python 3 (sandboxed)"
    assert spec["argv"][-3:] == ["--network=deny", "--memory=2G", "--path=data=read"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["install-kernel", "--memory=lots"], "memory cannot be"),
        (["install-kernel", "--path=data"], "PATH=ACCESS"),
        (["install-kernel", "--path=data=rw"], "deny, read, write"),
        (["install-kernel", "--backend=bublewrap"], "bubblewrap"),
        (["install-kernel", "--name=../up"], "--name cannot be"),
        (["run", "missing.ipynb"], "cannot be read"),
        (["run", "text.ipynb"], "is not a notebook"),
        (["run", "list.ipynb"], "is not a notebook"),
        (["run", "sound.ipynb", "-o", "missing/out.ipynb"], "cannot be written"),
        (["run", "sound.ipynb", "--timeout=soon"], "--timeout"),
        (["approve", "abc"], "No open request"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(world, monkeypatch, capsys, words, complaint):
    monkeypatch.chdir(world.workspace)
    (world.workspace / "text.ipynb").write_text("text")
    (world.workspace / "list.ipynb").write_text("[]")
    notebook_of(world.workspace / "sound.ipynb")
    before = sorted(world.home.rglob("*"))
    assert main(words) == 1
    assert complaint in capsys.readouterr().err
    assert sorted(world.home.rglob("*")) == before


def test_run_reports_what_happened_fails_on_a_failed_cell_and_spares_the_input(world):
    (world.workspace / "old").touch()
    victim = world.outside / "file"
    source = notebook_of(
        world.workspace / "in.ipynb",
        f"import os; os.remove('old'); os.symlink({str(victim)!r}, 'in.executed.ipynb'); 6 * 7",
        "!echo made > result.txt",
        "try: open('in.ipynb', 'w')\nexcept PermissionError: pass",
        f"open({str(victim)!r}, 'w')",
        "'never reached'",
    )
    original = source.read_text()
    done = cli(world, "run", source)
    assert done.returncode == 1
    assert "Cell 4 failed: PermissionError" in done.stderr
    assert done.stdout.splitlines() == [
        "Ran:",
        "  4 of 5 code cells",
        "  $ echo made > result.txt (success)",
        "Wrote in the workspace:",
        "  new in.executed.ipynb",
        "  deleted old",
        "  new result.txt",
        "Refused:",
        f"  write to {source}: the rule for {source} forbids it",
        f"  write to {victim}: it is outside the folders that commands may write",
        f"Saved {world.workspace}/in.executed.ipynb",
    ]
    assert (source.read_text(), victim.read_text()) == (original, "original\n")
    cells = nbformat.read(world.workspace / "in.executed.ipynb", 4).cells
    assert cells[0].outputs[0].data == {"text/plain": "42"}
    assert "Blocked an attempt" in "".join(output.get("text", "") for output in cells[3].outputs)
