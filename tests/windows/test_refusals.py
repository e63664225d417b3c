import importlib
import json
import pkgutil
import re
import subprocess
import sys

import pytest

import sandbox_kernel
from sandbox_kernel import Controller, Mount, Policy, PolicyError, SandboxUnavailableError

OPEN = Policy(mode="danger-full-access", network="allow-all")
# The first two need extras.
NOT_FOR_WINDOWS = re.compile(r"mcp_server|cluster|\.locked\.")


def gap_names(sandbox):
    return [gap.partition(":")[0] for gap in sandbox.info().gaps]


def command_line(*words):
    return subprocess.run([sys.executable, "-m", "sandbox_kernel", *words], capture_output=True, text=True)


@pytest.fixture
def configure(world):
    path = world.home / ".jupyter" / "sandbox_kernel_config.json"
    path.parent.mkdir(exist_ok=True)
    yield lambda **sections: path.write_text(json.dumps(sections))
    path.unlink(missing_ok=True)


@pytest.mark.parametrize("package", ["agent", "api", "ipython", "policy", "server", "settings", "widgets"])
def test_all_that_an_owner_uses_imports(package):
    top = importlib.import_module(f"sandbox_kernel.{package}")
    names = [module.name for module in pkgutil.walk_packages(top.__path__, f"{top.__name__}.")]
    assert [importlib.import_module(name) for name in names if not NOT_FOR_WINDOWS.search(name)]
    assert all(hasattr(sandbox_kernel, name) for name in sandbox_kernel.__all__)


@pytest.mark.parametrize(
    ("options", "missing"),
    [
        ({"accept_gaps": []}, "files and network"),
        ({"accept_gaps": ["files"]}, "network"),
        ({"accept_gaps": ["network"]}, "files"),
        ({"accept_gaps": [], "policy": Policy(mode="danger-full-access")}, "network"),
        ({"accept_gaps": [], "policy": Policy(network="allow-all")}, "files"),
    ],
)
def test_nothing_runs_until_each_gap_is_accepted(open_sandbox, world, options, missing):
    with pytest.raises(SandboxUnavailableError, match=f"confine their {missing},.*WSL2.*Podman.*accept_gaps"):
        open_sandbox(**options).run("echo > ran")
    assert not (world.workspace / "ran").exists()


def test_accepted_gaps_are_still_listed_and_are_real(sandbox, world):
    assert gap_names(sandbox)[:2] == ["files", "network"]
    assert sandbox.run(f'type "{world.key}"').stdout == "made-up-secret"
    assert "operating system enforces" not in sandbox.instructions()


def test_a_policy_that_confines_nothing_needs_no_acceptance_but_a_narrowing_does(open_sandbox, world):
    sandbox = open_sandbox(policy=OPEN, accept_gaps=[])
    assert sandbox.run("echo hi").ok
    assert not {"files", "network"} & set(gap_names(sandbox))
    for narrower in (Policy(mode="read-only"), Policy(paths={"a": "deny"}), Policy(allow_hosts=["a.test"])):
        result = sandbox.run("echo > ran", policy=narrower)
        assert (result.outcome, "WSL2" in result.stderr) == ("runner-failure", True)
        with pytest.raises(SandboxUnavailableError, match="WSL2"):
            sandbox.child(policy=narrower).run("echo > ran")
    assert not (world.workspace / "ran").exists()


def test_require_full_needs_the_other_gaps_too(open_sandbox):
    with pytest.raises(SandboxUnavailableError, match="own-state"):
        open_sandbox(require_full=True).start()


def test_accepting_gaps_does_not_lift_a_ceiling(open_sandbox, world, monkeypatch):
    (world.outside / "sandbox_kernel_config.json").write_text('{"Ceiling": {"network": "loopback"}}')
    monkeypatch.setattr("jupyter_core.paths.SYSTEM_CONFIG_PATH", [str(world.outside)])
    with pytest.raises(SandboxUnavailableError, match="ceiling needs confinement"):
        open_sandbox().start()


def test_doctor_says_what_to_accept_and_then_that_it_works(configure):
    refused = command_line("doctor")
    assert (refused.returncode, refused.stderr) == (1, "")
    assert "accept_gaps=['files', 'network']" in refused.stdout
    configure(Sandbox={"accept_gaps": ["files", "network"]})
    accepted = command_line("doctor")
    assert (accepted.returncode, accepted.stderr) == (0, "")
    assert "windows: works; limits by Job Objects" in accepted.stdout
    assert "gap files:" in accepted.stdout


@pytest.mark.parametrize("words", [["install-kernel"], ["run", "a.ipynb"], ["doctor", "--check"]])
def test_a_command_that_needs_posix_says_so_in_a_line(words):
    done = command_line(*words)
    assert (done.returncode, done.stderr.count("\n"), done.stderr[:15]) == (1, 1, "sandbox-kernel:")


def test_enable_and_disable_change_the_users_config(world):
    assert command_line("enable").returncode == 0
    config = world.home / ".ipython" / "profile_default" / "ipython_config.py"
    assert "sandbox_kernel" in config.read_text()
    assert command_line("disable").returncode == 0
    assert not config.exists()


@pytest.mark.parametrize(
    "attempt",
    [
        lambda sandbox: sandbox.run("echo hi", pty=True),
        lambda sandbox: sandbox.run("echo hi", preview=True),
        lambda sandbox: sandbox.checkpoint(),
        lambda sandbox: sandbox.mount("data", Mount(sandbox.workspace.parent)),
        lambda sandbox: Controller(),
    ],
)
def test_what_windows_lacks_is_refused_by_name(sandbox, attempt):
    with pytest.raises(SandboxUnavailableError, match=r"on Windows.*WSL2"):
        attempt(sandbox)


def test_an_agent_has_the_file_tools_and_is_told_why_not_the_others(sandbox):
    tools = sandbox.tools()
    tools.call("write_file", {"path": "note.txt", "content": "kept"})
    assert "kept" in str(tools.call("read_file", {"path": "note.txt"}))
    assert "WSL2" in str(tools.call("run_command", {"command": "echo hi"}))


@pytest.mark.parametrize("backend", ["landlock", "podman"])
def test_a_linux_backend_says_so(open_sandbox, backend):
    with pytest.raises(SandboxUnavailableError, match=f"{backend} backend cannot be used on Windows"):
        open_sandbox(backend=backend).start()


def test_an_unknown_shell_lists_the_known_ones(open_sandbox):
    with pytest.raises(PolicyError, match="cmd, powershell, pwsh"):
        open_sandbox(backend_options={"shell": "fish"}).start()
