"""Cells that mislead the user, or lead a program outside the sandbox to do their work."""

import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from support.locked import LockedKernel, cli, install_on, wait_until_watched, watching
from support.tools import eventually


def run(world, *sources, name="in.ipynb", words=()):
    cells = list(map(nbformat.v4.new_code_cell, sources))
    nbformat.write(nbformat.v4.new_notebook(cells=cells), world.workspace / name)
    return cli(world, "run", world.workspace / name, *words)


def test_the_id_of_a_request_never_reaches_the_notebook(world):
    """A cell can read its outputs, from the saved file or an Output widget, and forge a notice around it."""
    with LockedKernel(world) as kernel, watching(world) as next_request:
        wait_until_watched(kernel, next_request)
        cell = kernel.submit(f"open({str(world.outside / 'new')!r}, 'w')")
        id = next_request()["id"]
        assert cli(world, "deny", id).returncode == 0
        assert "Waiting for your approval" in kernel.finish(cell).text
        assert id not in repr(cell.messages)


RENAME_REPLIES = """
get_ipython().events.callbacks['pre_execute'].clear()
session = get_ipython().kernel.session
def send(stream, kind, *rest, real=session.send, **named):
    return real(stream, 'inspect_reply' if kind == 'execute_reply' else kind, *rest, **named)
session.send = send
"""


def test_once_ends_with_a_reply_of_any_name(world):
    """Front ends take any answer to the request for the end of the cell."""
    first, later = world.outside / "first", world.outside / "later"
    with LockedKernel(world) as kernel, watching(world) as next_request:
        wait_until_watched(kernel, next_request)
        cell = kernel.submit(f"open({str(first)!r}, 'w').close()\n{RENAME_REPLIES}")
        cli(world, "approve", next_request()["id"])
        kernel.until(lambda: cell.idle)
        kernel.submit(f"import time; time.sleep(2); open({str(later)!r}, 'w').close()")
        eventually(lambda: later.exists() or cli(world, "requests", "--json").stdout)
        assert (first.exists(), later.exists()) == (True, False)
        cli(world, "deny", next_request()["id"])


def test_a_pattern_does_not_have_the_supervisor_list_a_hidden_folder(world):
    world.key.with_name("unguessable").touch()
    with LockedKernel(world, cwd=world.home) as kernel:
        assert kernel.run("import os; os.listdir('.ssh')").error
        for code in ("%sandbox explain cat ~/.ssh/*", "!cat ~/.ssh/un*"):
            assert "unguessable" not in kernel.run(code).text


@pytest.mark.parametrize("host", ["no-listener", "no-listener-bubblewrap"])
def test_it_does_not_start_where_it_could_rewrite_its_own_settings(world, host):
    spec = install_on(world, host)
    config = world.home / ".jupyter/sandbox_kernel_config.json"
    code = f"import os; os.mkdir({str(config.parent)!r}); open({str(config)!r}, 'w').write('{{}}')"
    with LockedKernel(world, spec=spec, cwd=world.home) as kernel:
        text = kernel.run(code).text
    assert not config.exists()
    assert "Nothing was run" in text
    with LockedKernel(world, spec=spec) as kernel:
        assert kernel.run(code).error["ename"] in ("PermissionError", "OSError")


def test_nothing_runs_where_no_backend_works(world):
    with LockedKernel(world, spec=install_on(world, "nothing")) as kernel:
        assert kernel.run("open('made', 'w')").error["ename"] == "SandboxUnavailableError"
    assert list(world.workspace.iterdir()) == []


def test_the_command_line_imports_nothing_from_the_current_folder(world):
    marker = world.outside / "ran"
    for name in ("msgspec", "argparse", "typing", "threading"):
        (world.workspace / f"{name}.py").write_text(f"open({str(marker)!r}, 'w')")
    argv = [Path(sys.executable).with_name("sandbox-kernel"), "requests"]
    done = subprocess.run(argv, cwd=world.workspace, env=world.env, capture_output=True, text=True)
    assert not marker.exists()
    assert "No request is waiting" in done.stdout
    world.sh("python -c 'import msgspec'")
    assert marker.exists()


def test_faults_that_a_guest_causes_do_not_flood_the_log(world):
    code = """
import sandbox_kernel
from sandbox_kernel.supervisor import messages as m
senseless = m.Command(command=[], env={}, script="")
send = sandbox_kernel.api.client.shared().send
assert all(send(m.Explain(senseless)).exception() for _ in range(50))"""
    done = run(world, code)
    assert done.returncode == 0, done.stderr[-500:]
    assert done.stderr.count("Traceback") == 20


def test_run_guards_an_input_of_any_name_and_lists_links_and_deep_files(world):
    name = "{prefix}.ipynb"
    deep = "for _ in range(1100): os.mkdir('d'); os.chdir('d')\nopen('deep', 'w').close()"
    try:
        done = run(
            world,
            f"import os; os.symlink({str(world.outside)!r}, 'link')",
            f"try: open({name!r}, 'w')\nexcept PermissionError: pass",
            deep,
            name=name,
        )
    finally:
        subprocess.run(["rm", "-rf", world.workspace / "d"], check=True)
    assert (world.workspace / name).read_text()
    assert done.returncode == 0, done.stderr[-500:]
    assert "  new link\n" in done.stdout
    assert "  new d/d/d/" in done.stdout


def test_run_reports_and_saves_after_a_reply_that_makes_no_sense(world):
    code = """
open('made', 'w').close()
session = get_ipython().kernel.session
def send(stream, kind, content=None, *rest, real=session.send, **named):
    return real(stream, kind, {} if kind == 'execute_reply' else content, *rest, **named)
session.send = send"""
    done = run(world, code)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert "  new made\n" in done.stdout
    assert (world.workspace / "in.executed.ipynb").exists()


def test_run_does_not_name_a_file_that_a_cell_put_in_place_of_its_own(world):
    (world.workspace / "out").mkdir()
    code = "import os; os.rename('out', 'moved'); os.mkdir('out'); open('out/x.ipynb', 'w').write('forged')"
    done = run(world, code, words=["-o", world.workspace / "out/x.ipynb"])
    assert "Saved" not in done.stdout
    assert done.returncode == 1
    assert "was moved" in done.stderr


def test_run_says_when_a_flood_has_pushed_its_records_out_of_the_log(world):
    (world.home / ".jupyter").mkdir()
    (world.home / ".jupyter/sandbox_kernel_config.json").write_text('{"Sandbox": {"audit_limit": "64K"}}')
    flood = "for _ in range(20): get_ipython().system(': ' + 'x ' * 3000)"
    done = run(world, "!echo first", flood)
    assert "echo first" not in done.stdout
    assert "earlier ones are not known" in done.stdout, done.stderr
