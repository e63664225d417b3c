"""What happens before a command starts: prompts, refusals, grants, the ceiling and the record."""

import json
import os
import queue

import msgspec
import pytest
from jupyter_core import paths

from sandbox_kernel import Limits, Policy, PolicyError
from sandbox_kernel.settings import locations
from sandbox_kernel.supervisor import messages as m
from support.hosts import Approver
from support.packages import make_environment, make_index
from support.servers import WebServer
from support.world import SECRET

pytestmark = pytest.mark.usefixtures("one_supervisor")


@pytest.fixture
def tools(world, monkeypatch):
    """Harmless stand-ins for programs that the classifier knows by name."""
    (folder := world.root / "bin").mkdir()
    scripts = {
        "systemctl": f"touch {world.outside}/restarted",
        "apt-get": "echo not root; exit 100",
        "aws": "cat ~/.aws/credentials ~/.ssh/id_ed25519",
    }
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def test_standard_asks_for_nothing_that_stays_inside(open_any):
    sandbox = open_any(approver=(approver := Approver("deny")))
    assert sandbox.run("mkdir a && rm -r a; ./missing; sleep 9 & kill $!").ok
    assert approver.requests == []


def test_strict_asks_and_says_what_an_answer_covers(world, open_any):
    sandbox = open_any(
        policy=Policy(preset="strict"), approver=(approver := Approver("deny", "once", "session"))
    )
    assert sandbox.run("ls | wc -l && python3 -V").ok
    refused = sandbox.run("touch a")
    assert (refused.outcome, refused.exit_code, os.listdir(world.workspace)) == ("denied", 126, [])
    assert refused.stderr.endswith("To allow it: Policy(rules={'touch': 'allow'})\n")
    assert [sandbox.run(f"touch {name}").ok for name in "abc"] == [True] * 3
    assert approver.needs == [[("run", "touch")]] * 3
    assert approver.requests[0].covers == "running touch, for any command"


def test_a_denying_rule_refuses_the_whole_chain(world, open_any):
    sandbox = open_any(policy=Policy(rules={"git push": "deny"}), approver=(approver := Approver("once")))
    result = sandbox.run("touch a && git -C . push")
    assert (result.exit_code, os.listdir(world.workspace), approver.requests) == (126, [], [])
    assert result.violations[0].target == "git"


def test_a_secret_is_asked_for_by_name_and_bound_to_the_kind_of_command(world, open_sandbox, tools):
    world.sh("mkdir ~/.aws && echo cloud-key > ~/.aws/credentials")
    sandbox = open_sandbox(approver=(approver := Approver("session", "deny")))
    assert [sandbox.run("aws s3 ls | head").stdout for _ in range(2)] == ["cloud-key\n"] * 2
    assert approver.needs == [[("read", f"{world.home}/.aws")]]
    assert sandbox.run("python3 -c 'import os; os.system(\"cat ~/.aws/*\")'").stdout == ""
    assert sandbox.run("aws s3 ls; python3 -V").outcome == "denied"
    assert sandbox.run("cat ~/.aws/credentials").outcome == "denied"


def test_a_secret_that_is_not_hidden_needs_no_prompt(world, open_any):
    world.sh("echo A=1 > .env")
    assert open_any().run("cat .env").stdout == "A=1\n"
    assert open_any(policy=Policy(preset="strict")).run("cat .env").outcome == "denied"
    assert open_any(approver=Approver("once")).run("cat ~/.ssh/id_ed25519").stdout == SECRET


def test_leaving_the_sandbox(world, open_sandbox, tools):
    command, mark = "echo now; systemctl --user restart app", world.outside / "restarted"
    approver = Approver("confined", "deny")
    assert "allow_unconfined=True" in open_sandbox(approver=approver).run(command).stderr
    sandbox = open_sandbox(policy=Policy(allow_unconfined=True), approver=approver)
    assert "Move line 2 (systemctl --user restart app)" in sandbox.run(f"make\n{command}").stderr
    assert sandbox.run(command, policy=Policy(network="deny")).exit_code == 126
    assert approver.requests == []

    assert (sandbox.run(command).stdout, mark.exists()) == ("now\n", False)
    assert approver.needs[0] == [("unconfined", command)]
    assert "outside the sandbox" in approver.requests[0].warning
    approver.answers = ("always", "always", "deny", "deny")
    approver.requests.clear()
    assert (sandbox.run(command).ok, mark.exists()) == (True, True)
    sandbox.run(command)
    assert (sandbox.run(command).outcome, len(approver.requests)) == ("denied", 3)


def test_allow_never_lifts_confinement(world, open_any, tools):
    policy = Policy(allow_unconfined=True, actions={"service-control": "allow"})
    result = open_any(policy=policy).run("systemctl --user restart app")
    assert (result.violations[0].operation, (world.outside / "restarted").exists()) == ("create", False)


def test_what_cannot_succeed_is_not_asked_about(open_any, tools):
    sandbox = open_any(policy=Policy(allow_unconfined=True), approver=(approver := Approver("deny")))
    assert sandbox.run("/no/such/bin/podman run image").exit_code == 127
    assert sandbox.run("apt-get install tool").exit_code == (126 if os.geteuid() == 0 else 100)
    assert len(approver.requests) == (os.geteuid() == 0)


def test_an_install_is_one_prompt_with_an_empty_cache(world, open_sandbox):
    libraries = make_environment(world, environment := world.root / "env")
    make_index(world.outside)
    sandbox = open_sandbox(approver=(approver := Approver("session")))
    with WebServer(world.outside) as index:
        install = f"{environment}/bin/pip install -q -i http://127.0.0.1:{index.port}/simple madeup"
        result = sandbox.run(f"{install} && echo $PIP_CACHE_DIR")
    assert (libraries / "madeup.py").exists(), result.stderr
    assert approver.needs == [
        [("write", str(environment)), ("host", "*"), ("host", f"127.0.0.1:{index.port}")]
    ]
    assert not result.stdout.startswith(sandbox.info().cache_dir)
    assert sandbox.run("echo $PIP_CACHE_DIR").stdout.startswith(sandbox.info().cache_dir)
    approver.answers = ("deny",)
    assert sandbox.run(f"touch {libraries}/a.pth").outcome == "denied"


def test_an_install_that_lacks_nothing_asks_nothing(world, open_any):
    make_environment(world, world.workspace / "env")
    make_index(world.workspace)
    assert open_any().run("env/bin/pip install -q simple/madeup/madeup-1.0-py3-none-any.whl").ok


def test_always_is_saved_for_the_workspace(world, open_any):
    write = f"echo a > {world.outside}/a"
    assert open_any(approver=Approver("always")).run(write).ok
    assert open_any().run(write).outcome == "denied"
    assert open_any(world.home / "other", saved_grants=True).run(write).outcome == "denied"
    assert (
        open_any(saved_grants=True, policy=Policy(paths={world.outside: "read"})).run(write).outcome
        == "denied"
    )
    sandbox = open_any(saved_grants=True)
    assert sandbox.run(write).ok
    (grant,) = sandbox._handle.ask(m.ListGrants(), list[dict])
    sandbox._handle.ask(m.Revoke(grant["id"]), type(None))
    assert sandbox.run(write).outcome == "denied"


def test_forged_replayed_and_expired_approvals_are_refused(world, open_any):
    asked, answers = queue.Queue(), queue.Queue()

    def approver(request):
        asked.put(request)
        return answers.get(timeout=60)

    def answer(sandbox, request, text, folder=None):
        sandbox._handle.ask(m.Answer(request, text, folder), type(None))

    sandbox, write = open_any(approver=approver), f"echo a >> {world.outside}/file"
    process, request = sandbox.spawn(write), asked.get(timeout=60)
    other = msgspec.structs.replace
    for forged in (
        other(request, id="0" * 12),
        other(request, needs=[m.Need("write", "/")]),
        other(request, command="ls"),
    ):
        with pytest.raises(KeyError):
            answer(sandbox, forged, "always")
    answer(sandbox, request, "once")
    assert process.wait(60).ok

    process, second = sandbox.spawn(write), asked.get(timeout=60)
    with pytest.raises(KeyError):
        answer(sandbox, request, "once")
    answer(sandbox, second, "once", "/")
    assert process.wait(60).outcome == "denied"

    hasty = open_any(approver=approver, approval_timeout=0.3)
    assert hasty.run(write).outcome == "denied"
    with pytest.raises(KeyError):
        answer(hasty, asked.get(timeout=60), "once")
    assert (world.outside / "file").read_text() == "original\na\n"
    for _ in range(3):
        answers.put("once")


@pytest.fixture
def ceiling(world, monkeypatch):
    (folder := world.root / "etc").mkdir()
    monkeypatch.setattr(paths, "SYSTEM_CONFIG_PATH", [str(folder)])
    monkeypatch.setattr(locations, "_ALWAYS_SYSTEM", ())

    def write(**values):
        text = json.dumps({"Ceiling": values | {"contact": "Write to the help desk."}}, default=str)
        (folder / "sandbox_kernel_config.json").write_text(text)

    return write


def test_no_argument_or_setting_passes_the_ceiling(world, open_any, ceiling, configure):
    ceiling(mode="workspace-write", allow_hosts=["*.test"], writable=[world.home], memory="1G")
    for options in (
        {"policy": Policy(mode="danger-full-access")},
        {"policy": Policy(network="allow-all")},
        {"policy": Policy(allow_hosts=["files.example"])},
        {"policy": Policy(paths={world.outside: "write"})},
        {"policy": Policy(allow_unconfined=True)},
        {"limits": Limits(memory="2G")},
    ):
        with pytest.raises(PolicyError, match="help desk"):
            open_any(**options).start()
    configure(mode="danger-full-access", network="allow-all", memory="8G")
    info = open_any().info()
    assert (info.policy.mode, info.policy.network, info.limits.memory) == (
        "workspace-write",
        "loopback",
        2**30,
    )


def test_no_grant_or_approval_passes_the_ceiling(world, open_any, ceiling):
    write = f"touch {world.outside}/a"
    assert open_any(approver=Approver("always")).run(write).ok
    ceiling(writable=[world.home], hidden=["~/.ssh"], approvals=["write", "read"])
    sandbox = open_any(saved_grants=True, approver=(approver := Approver("once")))
    assert "help desk" in sandbox.run(write).stderr
    assert sandbox.run("cat ~/.ssh/id_ed25519").stdout == ""
    assert "help desk" in sandbox.run("touch a", policy=Policy(preset="strict")).stderr
    assert approver.requests == []
    with pytest.raises(PolicyError, match="help desk"):
        sandbox._handle.ask(m.AddGrant("write", str(world.outside)), list[dict])
    assert sandbox.run("touch ~/a").ok


def test_everything_is_in_the_audit_log(world, open_any):
    sandbox = open_any(approver=Approver("deny"))
    sandbox.run(f"echo https://me:hunter2@files.test > {world.outside}/a")
    records = sandbox._handle.ask(m.ReadAudit(), list[dict])
    assert [record["event"] for record in records] == [
        *("policy", "command", "decision", "approval", "violation", "outcome")
    ]
    assert "files.test" in records[1]["command"]
    assert "hunter2" not in json.dumps(records)
