import json
import subprocess

import pytest

from sandbox_kernel import Policy, SandboxUnavailableError
from support.tools import eventually


def gap_names(sandbox):
    return {gap.partition(":")[0] for gap in sandbox.info().gaps}


def test_doctor(world, python):
    done = subprocess.run(
        [python, "-m", "sandbox_kernel", "doctor"], env=world.env, capture_output=True, text=True
    )
    assert "Commands run under seatbelt." in done.stdout, done.stdout + done.stderr
    assert "gap untested" in done.stdout
    # Each of these would mean that a part of Seatbelt does not work as the backend expects.
    assert "gap strays" not in done.stdout
    assert "gap no-records" not in done.stdout
    assert "a service on this machine that starts while" in done.stdout


def test_what_the_system_lacks_is_a_gap(mac, world, open_sandbox):
    if mac is None:
        pytest.skip("only the stand-in can lose these")
    with mac.without("log"), mac.without("sandbox-check"):
        sandbox = open_sandbox()
        assert gap_names(sandbox) >= {"no-records", "strays"}
        assert sandbox.run(f"touch {world.outside}/new").outcome == "failure"
        assert sandbox.run("sleep 600 & sleep 600", timeout=1).outcome == "limit"
    assert not (world.outside / "new").exists()


def test_rules_of_ones_own_follow_the_generated_ones(world, open_sandbox):
    (path := world.outside / "more.sb").write_text(
        f'(allow file-write* (literal "{world.outside}/new"))\n'
        '(deny file-write* (subpath (param "WORKSPACE")))'
    )
    sandbox = open_sandbox(backend_options={"profile": str(path)})
    assert "own-profile" in gap_names(sandbox)
    assert [
        sandbox.run(f"touch {name}").ok for name in (world.outside / "new", world.outside / "other", "a")
    ] == [True, False, False]


def test_a_whole_profile_replaces_them_and_cannot_be_narrowed(world, open_sandbox):
    (path := world.outside / "whole.sb").write_text(
        '; mine\n(version 1) (allow default) (deny file-write*)(allow file-write* (subpath (param "TMPDIR")))'
    )
    sandbox = open_sandbox(backend_options={"profile": str(path)})
    assert not sandbox.run("touch a").ok
    assert "Narrower settings cannot hold" in sandbox.run("true", policy=Policy(mode="read-only")).stderr


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("outside/broken.sb", "(allow no-such-operation)", "unbound variable"),
        ("outside/missing.sb", None, "cannot be read"),
        ("outside/open.sb", "(version 1) (allow default)", "wrote a file that it should not have"),
        ("home/project/exposed.sb", "", "Commands could rewrite the profile"),
    ],
)
def test_a_bad_profile_runs_nothing(world, open_sandbox, name, text, problem):
    if text is not None:
        (world.root / name).write_text(text)
    with pytest.raises(SandboxUnavailableError, match=problem):
        open_sandbox(backend_options={"profile": str(world.root / name)}).run("true")


def test_a_ceiling_rules_out_a_profile_of_ones_own(world, open_sandbox, monkeypatch):
    monkeypatch.setattr("jupyter_core.paths.SYSTEM_CONFIG_PATH", [str(world.outside)])
    (world.outside / "sandbox_kernel_config.json").write_text(
        json.dumps({"Ceiling": {"network": "loopback"}})
    )
    (path := world.outside / "more.sb").write_text("")
    with pytest.raises(SandboxUnavailableError, match="operator's ceiling"):
        open_sandbox(backend_options={"profile": str(path)}).run("true")


def test_a_notebook(world, python, start_kernel):
    kernel = start_kernel(python=python)
    assert "seatbelt" in kernel.run("%load_ext sandbox_kernel\n%sandbox").text
    assert kernel.run("!test -t 1 && echo terminal > /dev/tty").stdout.strip() == "terminal"
    assert "got yes" in kernel.run("!read -p 'Sure? ' word; echo got $word", answers=["yes"]).stdout
    kernel.run("!sleep 1 && touch late & true")
    eventually((world.workspace / "late").exists)
    blocked = kernel.run(f"!touch {world.outside}/new")
    assert f"%sandbox allow write {world.outside}" in blocked.stderr
    kernel.run(f"%sandbox allow write {world.outside}\n!touch {world.outside}/new")
    assert (world.outside / "new").exists()
