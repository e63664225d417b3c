"""Previews: where the command can write, and how its changes reach the workspace."""

import asyncio
import os
import tempfile

import psutil
import pytest

from sandbox_kernel import Policy, PolicyError, SandboxError
from support.hosts import Approver, use_host
from support.snapshots import PROJECT, UPHEAVAL, UPHEAVED, contents, killed_on_creating_in, stored
from support.world import SECRET


def refusal(action):
    with pytest.raises(SandboxError) as caught:
        action()
    return caught.value


def test_applying_gives_what_a_real_run_would(world, open_sandbox):
    (twin := world.root / "twin").mkdir()
    world.sh(PROJECT + UPHEAVAL, twin)
    world.sh(PROJECT)
    sandbox, before = open_sandbox(), contents(world.workspace)
    checkpoint = sandbox.checkpoint()
    changes = sandbox.run(UPHEAVAL, preview=True, check=True).changes
    assert (changes.paths(), contents(world.workspace)) == (UPHEAVED, before)
    assert [each.id for each in sandbox.previews()] == [changes.id]
    report = changes.apply()
    assert (report.changed, report.left_alone, contents(world.workspace)) == (UPHEAVED, {}, contents(twin))
    assert (changes.diff(), sandbox.previews()) == (checkpoint.diff(), [])
    assert "applied already" in str(refusal(changes.apply))


@pytest.mark.parametrize("mode", ["workspace-write", "danger-full-access"])
def test_nothing_lasting_can_be_written_and_nobody_is_asked(world, open_sandbox, mode):
    world.sh(f"git init -q ..; echo 1 > file; ln -s {world.workspace}/file absolute")
    approver = Approver("once")
    sandbox = open_sandbox(policy=Policy(mode=mode, paths={world.outside: "write"}), approver=approver)
    info = sandbox.info()
    with tempfile.TemporaryDirectory(dir="/tmp") as shared:
        places = [world.workspace, world.outside, world.root, world.home / ".git", shared]
        places += [info.temp_dir, info.cache_dir]
        script = "".join(f"echo 2 > {place}/new; " for place in places)
        script += f"echo 2 > absolute; chmod 0 {world.workspace}/file; ln {world.workspace}/file hard; "
        script += "echo 3 > $TMPDIR/a && mkdir -p $PIP_CACHE_DIR && cat $TMPDIR/a"
        result = sandbox.run(script, preview=True)
        assert [place for place in places if os.path.exists(f"{place}/new")] == []
    assert (result.stdout, world.sh("cat file"), result.changes.paths()) == ("3\n", "1\n", [])
    assert approver.requests == [] and len(result.violations) == len(places) + 2
    assert all("only its copy" in violation.reason for violation in result.violations)


@pytest.mark.parametrize("host", ["old-container", "no-landlock", "no-listener", "no-listener-bubblewrap"])
def test_previews_work_on_lesser_hosts(world, open_any, monkeypatch, host):
    world.sh("echo 1 > file")
    sandbox = open_any(backend=use_host(monkeypatch, host))
    changes = sandbox.run(f"echo 2 > file; echo 3 > {world.workspace}/file", preview=True).changes
    assert world.sh("cat file") == "1\n"
    assert (changes.apply().changed, world.sh("cat file")) == (["file"], "2\n")


def test_the_workspaces_rules_hold_in_the_copy(world, open_sandbox):
    world.sh(f"git init -q; mkdir -p data/out .git/hooks; echo 1 > data/set; echo {SECRET} | tee .env narrow")
    approver = Approver("once")
    rules = {"data": "read", "data/out": "write", ".env": "deny"}
    sandbox = open_sandbox(policy=Policy(paths=rules), approver=approver)
    script = "ls -A; cat data/set; for f in data/set data/out/a .git/hooks/x .npmrc .e'n'v narrow; do "
    script += "echo 2 > $f; done; mv data d; mv .git g; echo 2 > fine"
    result = sandbox.run(script, preview=True, policy=Policy(paths={"narrow": "deny"}))
    assert result.stdout.split() == [".git", "data", "1"]
    assert (result.changes.paths(), approver.requests) == (["data/out/a", "fine"], [])
    read_only = sandbox.run("touch file", preview=True, policy=Policy(mode="read-only"))
    assert (read_only.outcome, read_only.changes.paths()) == ("denied", [])


def test_a_home_is_copied_without_secrets_and_keeps_its_protection(world, open_sandbox):
    world.sh("echo 1 > .bashrc", world.home)
    sandbox = open_sandbox(world.home, approver=(approver := Approver("session")))
    sandbox.run("cat ~/.ssh/id_ed25519", check=True)
    script = "find . -type f; for f in .bashrc .zshrc .gitignore notes; do echo 2 > $f; done; cat notes"
    result = sandbox.run(script, preview=True)
    assert (result.stdout, len(approver.requests)) == ("./.bashrc\n2\n", 1)
    assert result.changes.apply().changed == [".gitignore", "notes"]


def test_other_commands_cannot_touch_the_copy(world, open_sandbox):
    world.sh(f"echo {SECRET} > file")
    sandbox, tried = open_sandbox(policy=Policy(mode="danger-full-access")), []
    reading, writing = os.pipe()

    def intrude(text):
        script = f"cat {text.strip()}/file; echo x > {text.strip()}/planted"
        for preview in (False, True):
            tried.append(sandbox.run(script, preview=preview))
        os.write(writing, b"\n")

    with open(reading, "rb", buffering=0) as stdin, open(writing, "wb"):
        result = sandbox.run("pwd; read", preview=True, stdin=stdin, on_stdout=intrude, timeout=60)
    assert [(each.ok, each.stdout) for each in tried] == [(False, "")] * 2
    assert (result.ok, result.changes.paths(), os.path.exists(result.stdout.strip())) == (True, [], False)


def test_a_preview_cannot_ask_to_leave_the_sandbox(world, open_any):
    world.sh("mkdir bin; printf '#!/bin/sh\\ntouch ~/escaped' > bin/docker; chmod +x bin/docker")
    sandbox = open_any(policy=Policy(allow_unconfined=True), approver=(approver := Approver("deny")))
    options = {"env": {"PATH": f"{world.workspace}/bin:{os.environ['PATH']}"}}
    result = sandbox.run("docker run image", preview=True, **options)
    assert (result.outcome, approver.requests, result.changes.paths()) == ("denied", [], [])
    assert "a preview cannot leave it" in result.stderr
    sandbox.run("docker run image", **options)
    assert approver.needs == [[("unconfined", "docker run image")]]


def test_the_folder_is_mapped_and_jobs_are_ended(world, open_any):
    world.sh("mkdir sub; touch sub/module.py")
    sandbox = open_any(backend="landlock")
    script = (
        "python -c 'import module'; ln -s $PWD/module.py link; touch shut; chmod 0 shut; sleep 600 & echo $!"
    )
    result = asyncio.run(sandbox.arun(script, cwd="sub", preview=True))
    assert result.ok and not psutil.pid_exists(int(result.stdout))
    assert result.changes.apply().changed == ["sub/link", "sub/shut"]
    assert os.readlink(world.workspace / "sub/link") == f"{world.workspace}/sub/module.py"


def test_apply_refuses_whole_if_a_file_has_changed(world, open_any):
    sandbox = open_any()
    for meanwhile, conflicts in {
        "touch -r edit ../time; echo 9 > edit; touch -r ../time edit": ["edit"],
        "chmod +x edit": ["edit"],
        "rm edit": ["edit"],
        "echo 9 > new": ["new"],
        "echo 9 > old/mine": ["old/mine"],
        f"rm -r sub; ln -s {world.outside} sub": ["sub"],
        "echo 9 > unrelated; touch edit": [],
    }.items():
        world.sh("rm -rf ./*; mkdir old sub; echo 1 | tee edit old/file unrelated")
        changes = sandbox.run("echo 2 | tee edit new sub/file; rm -r old", preview=True).changes
        world.sh(meanwhile)
        before = contents(world.root / "outside"), contents(world.workspace)
        if conflicts:
            error = refusal(changes.apply)
            assert (error.code, error.paths) == ("conflict", conflicts)
            assert (contents(world.outside), contents(world.workspace)) == before
            changes.discard()
    assert changes.apply().changed == ["edit", "new", "old/file", "sub/file"]
    assert [folder.name for folder in stored(world)] == [changes.id]


def test_apply_obeys_the_policy_of_the_moment(world, open_any):
    script = f"git init -q; mkdir -p .git/hooks; touch .git/hooks/planted code; ln -s {world.outside} data"
    changes = open_any().run(script, preview=True, check=True).changes
    (frozen,) = open_any(policy=Policy(mode="read-only")).previews()
    assert (frozen.apply().changed, os.listdir(world.workspace)) == ([], [])
    world.sh("mkdir .git")
    (guarded,) = open_any(policy=Policy(paths={"data/set": "read"})).previews()
    left_alone = guarded.apply().left_alone
    assert left_alone[".git/hooks/planted"] == left_alone[".git/config"] == "it is protected"
    assert left_alone["data"] == "a link here would redirect a rule of the policy"
    assert world.sh("ls . .git/hooks .git/config 2>&- || true") == ".:\ncode\n"
    assert "applied already" in str(refusal(changes.apply))


def test_a_large_workspace_is_previewed_in_part(world, open_any):
    world.sh("mkdir -p code/src data; echo 1 > code/src/a; truncate -s 2G data/set")
    sandbox = open_any()
    error = refusal(lambda: sandbox.run("touch ran", preview=True))
    assert (error.code, sandbox.processes()) == ("too-large", [])
    assert "preview=['src', 'tests']" in str(error)
    result = sandbox.run("ls; echo 2 > code/src/a; touch elsewhere", preview=["code/src"])
    assert (result.stdout, result.outcome) == ("code\n", "denied")
    assert result.changes.apply().changed == ["code/src/a"]
    result.changes.discard()
    assert refusal(lambda: sandbox.run("truncate -s 2G code/big", preview="code")).code == "too-large"
    for options in ({"preview": []}, {"preview": None}, {"preview": ["code"], "timeout": "soon"}):
        with pytest.raises(PolicyError):
            sandbox.run("touch ran", **options)
    with pytest.raises(TypeError, match="no option 'preview'"):
        sandbox.spawn("touch ran", preview=True)
    assert (stored(world), sorted(os.listdir(world.workspace))) == ([], ["code", "data"])


@pytest.mark.parametrize("recovery", ["apply", "discard"])
def test_an_apply_that_was_killed_is_finished_or_taken_back(world, open_any, recovery):
    world.sh("mkdir a m z gone; echo old | tee a/file m/file z/file gone/file")
    sandbox, before = open_any(), contents(world.workspace)
    script = "rm -r gone; mkdir b; echo new | tee a/file b/file m/file z/file"
    changes = sandbox.run(script, preview=True).changes
    with killed_on_creating_in(world.workspace / "m", sandbox._handle.start().pid):
        assert "Apply it again to finish, or discard it" in str(refusal(changes.apply))
    assert world.sh("cat a/file z/file; ls") == "new\nold\na\nb\nm\nz\n"
    assert changes.interrupted
    if recovery == "apply":
        changes.apply()
        assert world.sh("cat */file; stat -c %a b") == "new\n" * 4 + world.sh("stat -c %a a")
    else:
        sandbox.close()
        (found,) = open_any().previews()
        found.discard()
        assert (contents(world.workspace), stored(world)) == (before, [])
