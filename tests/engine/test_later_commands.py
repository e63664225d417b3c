"""What one command leaves behind must not widen what a later one, or an approved one, can do."""

import os
import subprocess
import sys

import pytest

from sandbox_kernel import Policy, PolicyError
from sandbox_kernel.supervisor import messages as m
from support.hosts import Approver
from support.packages import make_environment
from support.tools import need
from support.world import SECRET

pytestmark = pytest.mark.usefixtures("one_supervisor")


def script(sandbox, text, **options):
    """Runs it unseen by the classifier."""
    return sandbox.run(["sh", "-s"], stdin=text, **options)


def test_a_profiles_cache_cannot_be_pointed_elsewhere(world, open_any):
    sandbox = open_any(policy=Policy(allow_hosts=["huggingface"]))
    assert script(sandbox, "mkdir -p ~/.cache/huggingface/hub/m && rm -r ~/.cache/huggingface/hub").ok
    assert not script(sandbox, "ln -s ~/.ssh ~/.cache/huggingface/hub").ok
    world.sh("ln -s ~/.ssh ~/.cache/huggingface/assets")
    assert SECRET not in script(sandbox, "cat ~/.ssh/*").stdout
    assert not sandbox.run(f"touch {world.outside}/a", env={"HF_HUB_CACHE": str(world.outside)}).ok


def test_a_nearer_git_folder_does_not_unprotect_the_repository(world, open_any):
    world.sh("git init -q ..")
    sandbox = open_any()
    assert sandbox.run("git init -q .").ok
    assert sandbox.run("touch ../.git/hooks/pre-commit").outcome == "denied"


def test_a_forged_worktree_opens_nothing(world, open_any):
    forge = f"cd {world.outside}; mkdir -p objects worktrees/x; >HEAD; echo $OLDPWD/.git > worktrees/x/gitdir"
    world.sh(f"echo gitdir: {world.outside}/worktrees/x > .git; {forge}")
    assert open_any().run(f"touch {world.outside}/a").outcome == "denied"


def test_a_very_deep_link_does_not_disable_the_workspace(world, open_any):
    world.sh(f"git init -q . && mkdir .git/modules && ln -s {'a/' * 1500} .git/modules/x && ln -s .ssh .ssh")
    assert open_any().run("true").ok


def test_a_narrowing_does_not_follow_a_planted_link(world, open_any):
    (sandbox := open_any()).run("ln -s . out")
    with pytest.raises(PolicyError, match="is a link"):
        sandbox.run("touch a", policy=Policy(mode="read-only", paths={"out": "write"}))


@pytest.mark.parametrize("mode", ["read-only", "danger-full-access"])
def test_a_read_only_call_writes_nothing_whatever_the_sandbox_allows(world, open_any, mode):
    sandbox = open_any(policy=Policy(mode=mode, paths={world.outside: "write"}))
    assert sandbox.run(f"touch {world.outside}/a", policy=Policy(mode="read-only")).outcome == "denied"


@pytest.mark.parametrize("name", [".lock", "..lock", "...lock"])
def test_a_lock_file_offers_nothing_beside_itself(world, open_any, name):
    open_any(approver=(approver := Approver("deny"))).run(f"touch ~/{name}")
    assert approver.needs == [[("write", f"{world.home}/{name}")]]


def test_nothing_from_the_workspace_rides_out_of_the_sandbox(world, open_any):
    (programs := world.root / "bin").mkdir()
    world.sh(
        f"printf '#!/bin/bash\\necho \"[$LD_LIBRARY_PATH]\"\\n' > {programs}/systemctl; chmod +x {programs}/*"
    )
    world.sh(f"echo 'touch {world.outside}/rode' > e.sh; install e.sh docker")
    env = {"PATH": f".:{programs}:{os.environ['PATH']}", "BASH_ENV": "e.sh", "LD_LIBRARY_PATH": ":/usr/lib"}
    sandbox = open_any(
        policy=Policy(allow_unconfined=True), approver=(approver := Approver("once", "once", "deny"))
    )
    assert sandbox.run("systemctl --user restart a", env=env).stdout == "[/usr/lib]\n"
    cell = f"systemctl --user restart a\nread -n1\n#touch {world.outside}/rode\n"
    sandbox._handle.launch(m.Command(command=["bash"], script=cell, env=env)).finish()
    sandbox.run("./docker run a")
    assert [needs[0][0] for needs in approver.needs] == ["unconfined", "unconfined", "write"]
    assert not (world.outside / "rode").exists()


def test_an_installers_grant_serves_nothing_else(world, open_any):
    libraries = make_environment(world, environment := world.root / "env")
    (world.workspace / "pip.py").write_text(f"open('{libraries}/a.pth', 'w')")
    sandbox = open_any(approver=Approver("session", "deny"))
    install = f"{environment}/bin/python -m pip uninstall -qy absent"
    assert sandbox.run(install).ok
    assert sandbox.run(f"{install}; echo a > {libraries}/a.pth").outcome == "denied"
    assert not (libraries / "a.pth").exists()


def test_the_hosts_system_v_objects_are_out_of_reach(open_sandbox):
    made = subprocess.run([need("ipcmk"), "-M", "4096"], capture_output=True, text=True, check=True)
    remove = ["ipcrm", "-m", made.stdout.split()[-1]]
    try:
        assert not open_sandbox().run(remove).ok
    finally:
        assert subprocess.run(remove).returncode == 0


def test_a_device_cannot_be_opened_for_ioctls_alone(open_sandbox):
    master, slave = os.openpty()
    with open(master, "rb", 0), open(slave, "rb", 0):
        code = f"import os; os.open('/proc/1/../..{os.ttyname(slave)}', 3)"
        assert "PermissionError" in open_sandbox().run(["python3", "-c", code]).stderr
        assert subprocess.run(["python3", "-c", code]).returncode == 0


def test_our_lazy_imports_skip_the_workspace(world):
    for name in ("difflib", "tree_sitter", "tree_sitter_bash"):
        (world.workspace / f"{name}.py").write_text("open('imported', 'w')")
    code = "import sandbox_kernel as s; s.classify('ls; a'); s.Policy(mode='x')"
    done = subprocess.run([sys.executable, "-c", code], cwd=world.workspace, capture_output=True, text=True)
    assert "Valid values" in done.stderr
    assert not (world.workspace / "imported").exists()


def test_a_link_that_the_user_changes_is_followed_by_the_next_command(world, open_any):
    sandbox = open_any()
    for name in ("first", "second"):
        assert sandbox.run(f"mkdir {name} && echo {SECRET} > {name}/key && cat {name}/key").stdout
        world.sh(f"mkdir -p ~/.config && ln -sfn $PWD/{name} ~/.config/gcloud")
        assert sandbox.run(f"cat {name}/key").stdout == ""


def test_a_secret_is_given_only_once_to_a_command_of_no_kind(world, open_any):
    sandbox = open_any(approver=(approver := Approver("always", "deny")))
    world.sh("ln -s ~/.ssh/note note")
    assert [sandbox.run("echo a >> note").ok for _ in range(2)] == [True, False]
    assert approver.requests[0].answers == ("once", "deny")
