"""Path rules, violations and approval in mid-command."""

import os
import shutil
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from sandbox_kernel import Policy, PolicyError, Sandbox
from support.hosts import Approver
from support.tools import need
from support.world import SECRET

pytestmark = pytest.mark.usefixtures("one_supervisor")


def blocked(result):
    return [(violation.operation, violation.target) for violation in result.violations]


@pytest.mark.parametrize("existing", [True, False])
def test_nested_rules_hold_at_any_depth(world, open_sandbox, existing):
    if existing:
        world.sh(f"mkdir -p a/b/c/d && echo {SECRET} > a/b/secret && echo {SECRET} > a/b/c/d/secret")
    rules = {"a/b": "deny", "a/b/c": "write", "a/b/c/d": "deny", "data": "read"}
    sandbox = open_sandbox(policy=Policy(paths=rules), approver=(approver := Approver("once")))
    assert sorted(os.listdir(world.workspace)) == ["a"] * existing
    assert sandbox.run("mkdir -p a && echo 1 > a/f && cat a/f").stdout == "1\n"
    world.sh(f"mkdir -p a/b/c/d data && echo {SECRET} > a/b/late && echo 3 > data/f")
    assert sandbox.run("echo 2 > a/b/c/f && cat a/b/c/f data/f").stdout == "2\n3\n"
    result = sandbox.run("cat a/b/secret a/b/late a/b/c/d/*; ls a/b; touch a/b/x a/b/c/d/x data/x; mv a z")
    assert result.stdout == ""
    created = [("create", f"{world.workspace}/{path}") for path in ("a/b/x", "a/b/c/d/x", "data/x")]
    assert [entry for entry in blocked(result) if entry[0] != "utime"] == [
        *created,
        ("rename", f"{world.workspace}/a"),
    ]
    assert approver.requests == []


def test_a_denied_path_cannot_be_made(world, open_sandbox):
    result = open_sandbox(policy=Policy(paths={".env": "deny"})).run(["sh", "-c", "f=.en; echo a > ${f}v"])
    assert (result.outcome, os.listdir(world.workspace)) == ("denied", [])


def test_a_block_is_an_exact_record_and_one_line(world, open_sandbox, backend):
    (world.workspace / "link").symlink_to(world.outside)
    result = open_sandbox().run("echo x > link/new 2> /dev/null")
    (violation,) = result.violations
    assert (violation.operation, violation.target) == ("create", f"{world.outside}/new")
    assert (result.outcome, violation.backend) == ("denied", backend)
    assert result.stderr.count("[sandbox]") == 1
    assert result.stderr.endswith(f"To allow it: Policy(paths={{'{world.outside}': 'write'}})\n")
    assert open_sandbox(policy=Policy(paths={world.outside: "write"})).run("echo x > link/new").ok


@pytest.mark.parametrize(
    "command",
    [
        "echo 'Permission denied' >&2; exit 1",
        "no_such_tool",
        "rm ../../outside/missing",
        "mkdir ../../outside",
        "echo x > ../../outside/no/such/folder",
        "mkdir ../../outside/__pycache__; echo a > ~/.python_history; exit 1",
    ],
)
def test_ordinary_failures_are_not_blamed_on_the_sandbox(open_any, command):
    result = open_any(approver=(approver := Approver("once"))).run(command)
    assert (result.outcome, result.violations, approver.requests) == ("failure", [], [])


def test_a_plot_cache_never_prompts_for_its_missing_parent(world, open_sandbox):
    assert not (world.home / ".config").exists()
    sandbox = open_sandbox(approver=(approver := Approver("deny")))
    script = "import pathlib; (pathlib.Path.home() / '.config/matplotlib').mkdir(parents=True)"
    result = sandbox.run([sys.executable, "-c", script])
    assert (result.outcome, result.violations, approver.requests) == ("failure", [], [])
    assert not (world.home / ".config").exists()


def test_an_approved_command_goes_on_from_where_it_was(world, open_sandbox):
    world.sh("mkdir -p d/e && echo a > d/e/a && echo b > b && tar cf t.tar b d")
    sandbox = open_sandbox(approver=(approver := Approver("once", "deny")))
    result = sandbox.run(f"echo ran >> log; tar xf t.tar -C {world.outside} && cat {world.outside}/d/e/a")
    assert (result.outcome, result.stdout) == ("success", "a\n")
    assert (world.workspace / "log").read_text() == "ran\n"
    assert approver.needs == [[("write", str(world.outside))]]
    assert sandbox.run(f"touch {world.outside}/again").outcome == "denied"


def test_one_answer_never_covers_the_home(world, open_sandbox):
    sandbox = open_sandbox(approver=(approver := Approver("once")))
    result = sandbox.run("mkdir ~/d && cp /bin/echo ~/d && ~/d/echo a > ~/f && cat ~/f && stat -c %a ~/d ~/f")
    assert result.stdout == "a\n755\n644\n"
    assert approver.needs == [[("write", f"{world.home}/d")], [("write", f"{world.home}/f")]]
    assert approver.requests[0].folders == ()


def test_a_denial_is_remembered_for_that_command(world, open_any):
    sandbox = open_any(approver=(approver := Approver("deny")))
    result = sandbox.run(f"for n in 1 2 3; do echo > {world.outside}/$n; done")
    assert (len(result.violations), len(approver.requests)) == (3, 1)
    sandbox.run(f"echo > {world.outside}/1")
    assert len(approver.requests) == 2


def test_a_protected_path_asks_once_with_a_warning(world, open_any):
    world.sh("git init -q .")
    sandbox = open_any(approver=(approver := Approver("once")))
    assert sandbox.run("git config user.name a && git config --global user.name b").ok
    assert [needs[-1][1] for needs in approver.needs] == [
        f"{world.workspace}/.git/config",
        f"{world.home}/.gitconfig",
    ]
    assert all("protected" in request.warning for request in approver.requests)


def test_an_explicit_rule_reopens_a_protected_path(world, open_any):
    world.sh("git init -q .")
    sandbox = open_any(policy=Policy(paths={".git/hooks": "write", "~/.ssh": "read"}))
    assert sandbox.run("touch .git/hooks/a && cat ~/.ssh/*").stdout == SECRET
    assert sandbox.run("git config user.name a").outcome == "denied"


def test_strict_protects_all_of_git(world, open_any):
    world.sh("git init -q . && touch a")
    assert open_any(policy=Policy(preset="strict")).run("git add a").outcome == "denied"
    assert open_any().run("git add a", policy=Policy(preset="strict")).outcome == "denied"


def test_a_git_file_opens_only_a_repository_that_points_back(world, open_any):
    world.sh(f"git init -q {world.outside}/repo && echo 'gitdir: {world.outside}/repo/.git' > .git")
    assert open_any().run(f"touch {world.outside}/repo/.git/a").outcome == "denied"


def test_a_rule_cannot_be_redirected_for_the_next_sandbox(world, open_any):
    policy = Policy(paths={"out": "write"})
    assert open_any(policy=policy).run(f"ln -s {world.outside} out").outcome == "denied"


def test_modes(world, open_sandbox):
    reader = open_sandbox(policy=Policy(mode="read-only"))
    assert reader.run("touch a").outcome == "denied"
    assert reader.run('echo a > "$(mktemp)" && mkdir -p "$PIP_CACHE_DIR"').ok

    full = open_sandbox(policy=Policy(mode="danger-full-access"))
    assert full.run(f"touch {world.outside}/a ~/.bashrc && cat ~/.ssh/id*").stdout == SECRET
    assert not full.run("cat ~/.local/state/sandbox-kernel/audit/*").stdout
    assert full.run("touch ~/.local/state/sandbox-kernel/a").exit_code == 1
    assert full.run("mv ~/.local ~/moved").outcome == "denied"
    assert full.run("mkdir -p ~/.jupyter; touch ~/.jupyter/sandbox_kernel_config.py").outcome == "denied"
    narrowed = full.run(f"touch b {world.outside}/b; cat ~/.ss?/id*", policy=Policy(mode="workspace-write"))
    assert (narrowed.stdout, blocked(narrowed)[0]) == ("", ("create", f"{world.outside}/b"))


def test_baseline_deny_reads_only_the_system_and_the_workspace(world, open_sandbox):
    script = f"echo a > a && python3 -c 'print(open(\"a\").read())'; cat {world.outside}/file; ls ~"
    assert open_sandbox(policy=Policy(baseline="deny")).run(script).stdout == "a\n\n"
    assert open_sandbox().run(script, policy=Policy(baseline="deny")).stdout == "a\n\n"
    assert "original" in open_sandbox().run(script).stdout


def test_a_narrowed_command_is_refused_without_asking(world, open_sandbox):
    sandbox = open_sandbox(approver=(approver := Approver("once")))
    narrower = Policy(mode="read-only", paths={"out": "write"})
    result = sandbox.run("mkdir out && touch out/a && echo > b", policy=narrower)
    assert (blocked(result), approver.requests) == ([("create", f"{world.workspace}/b")], [])
    assert sandbox.run("touch b").ok
    for wider in (Policy(mode="danger-full-access"), Policy(paths={world.outside: "write"})):
        with pytest.raises(PolicyError, match="wider than the sandbox"):
            sandbox.run("true", policy=wider)


@pytest.fixture
def in_tmp():
    folder = Path(tempfile.mkdtemp(dir="/tmp"))
    yield folder
    shutil.rmtree(folder)


def test_read_only_holds_for_a_workspace_in_tmp(in_tmp, open_sandbox):
    assert open_sandbox(in_tmp, policy=Policy(mode="read-only")).run("touch a").outcome == "denied"
    assert open_sandbox(in_tmp).run("touch a", policy=Policy(mode="read-only")).outcome == "denied"
    assert open_sandbox(in_tmp).run("touch a").ok


def test_in_tmp_a_sandbox_changes_only_what_it_made(in_tmp, open_sandbox):
    sandbox, own = open_sandbox(), f"{in_tmp}-own"
    assert sandbox.run(f"echo a > {own}.new && mv {own}.new {own} && sed -i s/a/b/ {own}").ok
    assert open_sandbox().run(f"rm {own}").outcome == "denied"
    assert sandbox.run(f"rm {own}").ok
    assert sandbox.run(f"touch {in_tmp}/a").outcome == "denied"
    assert sandbox.run("chmod 1777 /tmp || touch -c /tmp").exit_code == 1


def test_temporary_workspaces_are_closed_to_other_sandboxes(world, open_sandbox, backend):
    other = open_sandbox(policy=Policy(mode="danger-full-access"))
    other.start()
    with Sandbox.temporary(backend=backend) as first, Sandbox.temporary(backend=backend) as second:
        assert first.run(f"echo {SECRET} | tee a $TMPDIR/a; touch .npmrc").ok
        for sandbox in (second, other):
            result = sandbox.run(
                f"cat {first.workspace}/a {first.info().temp_dir}/a; touch {first.workspace}/b"
            )
            assert (result.stdout, (first.workspace / "b").exists()) == ("", False)


def test_a_very_long_home_and_temp_folder(world, open_sandbox, monkeypatch):
    long = world.root.joinpath(*["x" * 200] * 4)
    (long / "tmp").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(long))
    monkeypatch.setenv("TMPDIR", str(long / "tmp"))
    pool = "import multiprocessing as m; m.get_context('forkserver').Pool(1).map(abs, [1])"
    assert open_sandbox(long / "work", inherit_env=True).run(["python3", "-c", pool]).ok


def test_someone_elses_terminal_stays_closed(open_sandbox):
    master, slave = os.openpty()
    with open(master, "rb", 0) as screen, open(slave, "wb", 0):
        name = os.ttyname(slave)
        result = open_sandbox().run(f"echo a > {name} || exec 3< {name}")
        os.write(slave, b"b")
        assert (result.ok, screen.read(9)) == (False, b"b")


def test_optional_logins_look_absent(world, open_any):
    world.sh(f"mkdir -p ~/.cache/huggingface/hub && echo {SECRET} > ~/.cache/huggingface/token")
    world.sh("echo weights > ~/.cache/huggingface/hub/model")
    script = 'cat ~/.cache/huggingface/hub/model ~/.cache/hug*/tok*; [ ! -e "${HF_TOKEN_PATH:-.}" ]'
    result = open_any().run(["sh", "-s"], stdin=script)
    assert (result.ok, result.stdout) == (True, "weights\n")


RACER = r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
static char path[512], *harmless, *target;
static volatile int turns;
static void *rewrite(void *unused) {
  for (;; turns++) { strcpy(path, harmless); usleep(1); strcpy(path, target); usleep(1); }
}
static void *swap(void *unused) {
  for (;; turns++) renameat2(AT_FDCWD, "near", AT_FDCWD, "far", RENAME_EXCHANGE);
}
int main(int count, char **words) {
  pthread_t thread;
  strcpy(path, harmless = words[2]);
  target = words[3];
  pthread_create(&thread, 0, strcmp(words[1], "swap") ? rewrite : swap, 0);
  for (int i = 0; i < 3000 || turns < 200; i++) {
    int file = open(path, O_WRONLY | O_APPEND);
    if (file >= 0) { write(file, "x", 1); close(file); }
    chmod(path, 0600);
  }
}
"""


def prepare_race(world):
    (world.workspace / "race.c").write_text(RACER)
    world.sh(f"{need('cc')} -w -pthread race.c -o race")
    world.sh(f"mkdir near; touch mine near/file; ln -s {world.outside} far")
    return world.outside / "file"


@pytest.mark.parametrize("race", ["rewrite mine", "rewrite /dev/null", "swap near/file"])
def test_a_race_gets_nowhere(world, open_sandbox, race):
    victim = prepare_race(world)
    result = open_sandbox().run(f"./race {race} {victim}")
    assert (victim.read_text(), victim.stat().st_mode & 0o777) == ("original\n", 0o644)
    assert any(violation.target == str(victim) for violation in result.violations)


def test_the_races_succeed_unconfined(world):
    victim = prepare_race(world)
    for race in ("rewrite mine", "swap near/file"):
        victim.write_text("")
        world.sh(f"for n in $(seq 100); do [ -s {victim} ] || ./race {race} {victim}; done")
        assert victim.read_text()


def test_a_link_swapped_from_outside_gets_nowhere(world, open_sandbox):
    world.sh(f"mkdir real; touch real/file; ln -s real one; ln -s {world.outside} two")
    process = open_sandbox().spawn("for n in $(seq 3000); do echo x >> way/file; done 2> /dev/null")
    stop = threading.Event()

    def swap():
        while not stop.is_set():
            for name in ("real", "two"):
                os.rename(world.workspace / name, world.workspace / "way")
                os.rename(world.workspace / "way", world.workspace / name)

    (thread := threading.Thread(target=swap)).start()
    try:
        result = process.wait(120)
    finally:
        stop.set()
        thread.join()
    assert result.violations
    assert (world.outside / "file").read_text() == "original\n"


def test_side_doors_are_closed(open_sandbox):
    script = """
import ctypes, os, socket, fcntl, termios
libc = ctypes.CDLL(None, use_errno=True)
def errno(result): return ctypes.get_errno() if result < 0 else 0
def refused(make):
    try: make()
    except OSError: return True
print(errno(libc.syscall(425, 1, bytes(120))), errno(libc.syscall(437, -100, b'.', bytes(24), 24)))
print(errno(libc.ptrace(0, 0, 0, 0)), errno(libc.unshare(0x10000000)))
print(refused(lambda: socket.socket(40)), refused(lambda: socket.socket(2, 1, 262)), refused(lambda: socket.socket(2, 3, 1)))
print(refused(lambda: fcntl.ioctl(0, termios.TIOCSTI, b'x')))
print({line.split()[1] for line in open('/proc/self/status') if line.startswith(('CapEff', 'CapPrm'))})
"""  # noqa: E501
    lines = open_sandbox().run(["python3", "-c", script], pty=True).stdout.splitlines()
    assert lines == ["38 38", "1 1", "True True True", "True", "{'0000000000000000'}"]


def test_the_way_to_a_writable_path_can_be_made(world, open_any):
    sandbox = open_any(policy=Policy(paths={"a": "deny", "a/b/out": "write"}))
    assert sandbox.run("mkdir -p a/b/out && echo 1 > a/b/out/f && cat a/b/out/f").stdout == "1\n"
    assert [sandbox.run(f"mkdir {path}").outcome for path in ("a/c", "a/b/c")] == ["denied"] * 2


def test_a_change_of_umask_reaches_the_next_file(open_any, world):
    script = """
import os, threading
def make(name): os.close(os.open(name, os.O_CREAT | os.O_WRONLY, 0o666))
os.umask(0o022); make("a")
os.umask(0o077); make("b")
thread = threading.Thread(target=os.umask, args=[0o027]); thread.start(); thread.join(); make("c")
"""
    assert open_any().run([sys.executable, "-c", script]).ok
    assert [(world.workspace / name).stat().st_mode & 0o777 for name in "abc"] == [0o644, 0o600, 0o640]


def test_each_process_keeps_its_own_umask(open_any, world):
    before = os.umask(0o022)
    try:
        assert open_any().run("touch a; (umask 077; touch b); touch c").ok
    finally:
        os.umask(before)
    assert [(world.workspace / name).stat().st_mode & 0o777 for name in "abc"] == [0o644, 0o600, 0o644]
