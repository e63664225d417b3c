"""The ssh driver, against a real sshd."""

import json
import os
import shlex
import socket
import sys

import psutil
import pytest

from sandbox_kernel import Limits, Policy, PolicyError, SandboxUnavailableError
from sandbox_kernel.drivers.openssh import plan_call
from sandbox_kernel.policy.grants import Grant
from sandbox_kernel.supervisor import messages as m
from sandbox_kernel.widgets import overview, table
from support.hosts import Approver
from support.tools import eventually, is_alive
from support.world import SECRET


def ssh_client():
    (process,) = [child for child in psutil.Process().children() if child.name() == "ssh"]
    return process


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_an_agent_repairs_a_file_that_only_the_other_host_can_see(controller, open_sandbox, sshd):
    record = controller.create("ssh", workspace=sshd.unshared / "project", **sshd.options)
    sandbox = open_sandbox(record)
    sandbox.files.write_text("maths.py", "def add(a, b):\n    return a - b\n")
    tools, check = sandbox.tools(), "import maths; assert maths.add(2, 3) == 5; print('fixed')"
    assert "AssertionError" in tools.run_python(check)["stderr"]
    assert "maths.py" in json.dumps(tools.search_files("a - b"))
    tools.edit_file("maths.py", "a - b", "(a + b)")
    assert tools.run_python(check)["stdout"] == "fixed\n"
    assert "(a + b)" in json.dumps(tools.read_file("maths.py"))
    assert str(sshd.unshared / "project") in sandbox.instructions()

    long = sandbox.run("head -c 3000000 /dev/zero")
    assert long.truncated and sandbox.files.stat(long.output_path).size == 3_000_000
    assert list(sshd.unshared.iterdir()) == []


def test_the_host_confines_and_this_machine_approves_remembers_and_records(
    controller, open_sandbox, sshd, world, monkeypatch
):
    monkeypatch.setenv("MADE_UP_TOKEN", SECRET)
    config = sshd.client_config("sending", SendEnv="MADE_UP_*")
    there, seen = sshd.world, sshd.world.root / "login-variables"
    python = script(
        there.root / "noisy", f'env >{seen}; umask 027; printf "hello\\0"; exec {sys.executable} "$@"'
    )
    record = controller.register(
        "ssh", workspace="project", **sshd.options | {"config": config, "python": python}
    )
    sandbox = open_sandbox(
        record, approver=(approver := Approver("deny", "deny", "always")), saved_grants=True
    )

    assert sandbox.run("echo $HOME $PWD; umask").stdout.split() == [
        str(there.home),
        str(there.workspace),
        "0027",
    ]
    assert SECRET not in seen.read_text()
    assert SECRET not in sandbox.run("cat ~/.ssh/id*").stdout + sandbox.run("env").stdout
    assert sandbox.run("sleep 600", timeout=0.1).limit == "wall_time"
    write = f"echo changed >{there.outside}/file"
    assert sandbox.run(write).outcome == "denied" and (there.outside / "file").read_text() == "original\n"
    assert sandbox.run(write).ok and sandbox.run(write).ok and len(approver.requests) == 3
    assert approver.requests[0].reason.startswith("On build1: ")
    assert "build1" in table.process_table(list(overview.list_commands().values()))

    (saved,) = (world.home / ".local/state/sandbox-kernel/grants").glob("*.json")
    assert f"@127.0.0.1:{sshd.port}{there.workspace}" in json.loads(saved.read_text())["workspace"]
    assert not list(there.home.glob(".local/state/sandbox-kernel/grants/*.json"))
    events = {one["event"] for one in sandbox._handle.ask(m.ReadAudit(), list[dict])}
    assert events == {"policy", "command", "decision", "approval", "violation", "outcome"}

    # A dropped connection takes the commands with it, and the saved grant serves the next one.
    process = sandbox.spawn("sleep 600")
    ssh_client().kill()
    assert "The connection to build1 was lost." in process.wait(30).stderr
    eventually(lambda: not is_alive(process.pid))
    assert sandbox.run(write).ok and len(approver.requests) == 3
    sandbox._handle.ask(m.Revoke(sandbox._handle.ask(m.ListGrants(), list[Grant])[0].id), object)
    approver.answers = ["deny"]
    assert sandbox.run(write).outcome == "denied"


def test_the_ceilings_of_both_operators_hold(controller, open_sandbox, sshd, world, monkeypatch):
    monkeypatch.setattr("jupyter_core.paths.SYSTEM_CONFIG_PATH", [str(world.outside)])
    name, secret = "sandbox_kernel_config.json", sshd.world.home / "notes"
    secret.write_text(SECRET)
    (world.outside / name).write_text(json.dumps({"Ceiling": {"hidden": ["~/notes"]}}))
    (theirs := sshd.system_config / name).write_text(
        json.dumps({"Ceiling": {"network": "deny", "wall_time": 500}})
    )
    try:
        record = controller.create("ssh", **sshd.options)
        with pytest.raises(PolicyError, match="On build1: network=allow-all is above the operator's ceiling"):
            open_sandbox(record, policy=Policy(network="allow-all")).start()
        sandbox = open_sandbox(record, limits=Limits(memory="1G"))
        info = sandbox.info()
        assert (info.policy.network, info.limits.wall_time, info.limits.memory) == ("deny", 500, 2**30)
        assert "Permission denied" in sandbox.run(f"cat {secret}", timeout=1000).stderr
    finally:
        theirs.unlink()


@pytest.mark.parametrize("known", ["", "stranger.pub"])
def test_a_host_key_that_is_unknown_or_changed_is_refused_whatever_the_config_says(controller, sshd, known):
    line = f"[127.0.0.1]:{sshd.port} {(sshd.folder / known).read_text()}" if known else ""
    (hosts := sshd.folder / "other_hosts").write_text(line)
    lax = {
        "StrictHostKeyChecking": "no",
        "NoHostAuthenticationForLocalhost": "yes",
        "UserKnownHostsFile": hosts,
    }
    config = sshd.client_config("lax", **lax)
    with pytest.raises(
        SandboxUnavailableError, match=r"host key is unknown, or has changed. Check it in a terminal"
    ):
        controller.create("ssh", **sshd.options | {"config": config})
    assert hosts.read_text() == line
    assert sshd.world.sh(f"ssh -F {config} build1 echo in") == "in\n"


def test_a_password_is_never_asked_for(controller, sshd, world, monkeypatch):
    asked = world.root / "asked"
    monkeypatch.setenv("SSH_ASKPASS", str(script(world.root / "askpass", f"touch {asked}; exit 1")))
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    config = sshd.client_config("keyless", IdentityFile=sshd.folder / "stranger", BatchMode="no")
    with pytest.raises(SandboxUnavailableError, match=r"Permission denied.*Log in with a key"):
        controller.create("ssh", **sshd.options | {"config": config})
    assert not asked.exists()


def test_nothing_is_forwarded_or_shared_whatever_the_config_says(sshd, world):
    wide = {
        "ForwardAgent": "yes",
        "ForwardX11": "yes",
        "RemoteForward": "1 127.0.0.1:1",
        "ControlPath": "~/shared",
        "VerifyHostKeyDNS": "yes",
    }
    argv = plan_call("build1", str(sshd.client_config("wide", **wide)), 30).argv
    settled = world.sh(shlex.join([argv[0], "-G", *argv[1:]])).splitlines()
    assert {"forwardagent no", "forwardx11 no", "verifyhostkeydns false"} <= set(settled)
    assert not [line for line in settled if line.startswith(("remoteforward", "controlpath"))]


def test_no_client_or_config_comes_from_a_folder_that_commands_can_write(
    controller, sshd, world, monkeypatch
):
    monkeypatch.chdir(world.workspace)
    for folder in (world.workspace, world.outside):
        (folder / "bin").mkdir()
        script(folder / "bin/ssh", 'exec /usr/bin/ssh "$@"')
    (world.workspace / "link").symlink_to(world.outside / "bin")
    path = f"bin:{world.workspace}/bin:{world.workspace}/link:{world.outside}/bin:{os.environ['PATH']}"
    monkeypatch.setenv("PATH", path)
    call = plan_call("build1", str(sshd.config), 30)
    assert call.argv[0] == f"{world.outside}/bin/ssh" and call.env["PATH"].startswith(f"{world.outside}/bin:")
    (world.workspace / "config").write_text(sshd.config.read_text())
    with pytest.raises(PolicyError, match="which commands can write"):
        controller.create("ssh", **sshd.options | {"config": "config"})


def test_a_proxy_command_gets_no_variable_that_leads_to_such_a_folder(sshd, world, monkeypatch):
    monkeypatch.chdir(world.workspace)
    kept = {"AWS_CONFIG_FILE": f"{world.home}/.aws/config", "KRB5CCNAME": "FILE:/tmp/krb5cc_made_up"}
    dropped = {"PYTHONPATH": f"/usr/lib:{world.workspace}", "OPENSSL_CONF": f"{world.workspace}/openssl.cnf"}
    for name, value in (kept | dropped).items():
        monkeypatch.setenv(name, value)
    env = plan_call("build1", str(sshd.config), 30).env
    assert {name: env[name] for name in kept | dropped if name in env} == kept


def test_the_default_config_may_not_be_a_link_into_such_a_folder(world, monkeypatch):
    monkeypatch.chdir(world.workspace)
    monkeypatch.setattr("sandbox_kernel.drivers.openssh.account", lambda: ("me", str(world.home)))
    monkeypatch.setattr("sandbox_kernel.drivers.openssh._resolved", lambda *_: pytest.fail("ssh was run"))
    (world.home / ".ssh/config").symlink_to(world.workspace / "dotfiles/config")
    with pytest.raises(PolicyError, match="which commands can write"):
        plan_call("build1", None, 30)


@pytest.mark.parametrize("host", ["-V", "user@-V", "", "a b", "a;b", "$(a)", "a\n", "ssh://-V", None])
def test_a_host_name_is_only_a_name(controller, sshd, host):
    with pytest.raises(PolicyError, match="host cannot be"):
        controller.create("ssh", **sshd.options | {"host": host})
    assert controller.list() == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('exec PYTHON -S "$@"', "No module named 'sandbox_kernel'"),
        (
            r"printf '\0sandbox-kernel 0.0.1+older\n'; cat",
            r"has sandbox-kernel 0.0.1\+older, which cannot work",
        ),
    ],
)
def test_a_missing_or_other_release_is_told_how_to_install_this_one(controller, sshd, body, cause):
    python = script(sshd.world.root / "other-python", body.replace("PYTHON", sys.executable))
    with pytest.raises(
        SandboxUnavailableError, match=f"{cause}.*ssh -F .* build1 '.*{python} -m pip install"
    ):
        controller.create("ssh", **sshd.options | {"python": python})


def test_a_later_failure_to_connect_shows_no_secret(controller, open_sandbox, sshd):
    python = script(sshd.world.root / "changing", f'exec {sys.executable} "$@"')
    sandbox = open_sandbox(controller.create("ssh", **sshd.options | {"python": python}))
    script(python, f"echo cannot log in to https://me:{SECRET}@example.com >&2; exit 1")
    with pytest.raises(SandboxUnavailableError, match=r"cannot log in to https://me:\[redacted\]@"):
        sandbox.run("true")


def test_a_server_that_says_nothing_is_given_up(controller, sshd):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        config = sshd.client_config("mute", Port=mute.getsockname()[1])
        with pytest.raises(SandboxUnavailableError, match=r"did not answer in 1|timed out"):
            controller.create("ssh", timeout=1, **sshd.options | {"config": config})
