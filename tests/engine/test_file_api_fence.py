"""`sandbox.files` goes exactly as far as commands do."""

import os
import shutil
from contextlib import suppress

import pytest

from sandbox_kernel import Policy, SandboxDeniedError
from sandbox_kernel.supervisor import messages as m
from support.hosts import Approver
from support.tools import eventually
from support.world import SECRET

pytestmark = pytest.mark.usefixtures("one_supervisor")


def assert_denied(*attempts, match=None):
    for attempt in attempts:
        with pytest.raises(SandboxDeniedError, match=match):
            attempt()


def test_the_api_and_commands_agree_on_every_path(world, open_any):
    world.sh("git init -q . && mkdir -p data/out secret/open && touch data/f secret/f secret/open/f .env")
    rules = {"data": "read", "data/out": "write", "secret": "deny", "secret/open": "read", ".env": "deny"}
    sandbox = open_any(policy=Policy(paths=rules))
    world.sh("touch f data/out/f .npmrc ~/.bashrc ~/plain .git/hooks/pre-commit")
    expected = {
        **dict.fromkeys(["f", "data/out/f", ".git/HEAD"], "rw"),
        **dict.fromkeys(["data/f", "secret/open/f", ".npmrc", ".git/config", ".git/hooks/pre-commit"], "r"),
        **dict.fromkeys(["../.bashrc", "../plain", "../../outside/file"], "r"),
        **dict.fromkeys([".env", "secret/f", "../.ssh/id_ed25519"], ""),
    }
    script = 'while read -r p; do (: < "$p") && printf r; (: >> "$p") && printf w; echo; done'
    assert sandbox.run(script, stdin="\n".join(expected) + "\n").stdout.splitlines() == [*expected.values()]
    files = sandbox.files
    for path, access in expected.items():
        done = ""
        with suppress(SandboxDeniedError):
            contents, done = files.read_bytes(path), "r"
        with suppress(SandboxDeniedError):
            files.write_bytes(path, contents)
            done += "w"
        assert done == access == "r" * files.can_read(path) + "w" * files.can_write(path), path


def test_a_denial_names_the_path_and_what_is_writable_and_asks_nobody(world, open_any):
    sandbox = open_any(approver=(approver := Approver("session")))
    with pytest.raises(SandboxDeniedError) as caught:
        sandbox.files.write_text("../../outside/new/f", "x")
    assert (caught.value.operation, caught.value.target) == ("write", f"{world.outside}/new/f")
    assert f"{world.outside}/new/f" in str(caught.value)
    assert str(world.workspace) in str(caught.value).partition("Writable:")[2]
    assert (approver.requests, os.listdir(world.outside)) == ([], ["file"])
    sandbox._handle.ask(m.AddGrant("write", f"{world.outside}/new/deep"), object)
    sandbox.files.write_text("../../outside/new/deep/f", "x")
    records = sandbox._handle.ask(m.ReadAudit(), list)
    assert [(r["event"], r.get("target") or r["path"]) for r in records if "operation" in r] == [
        ("violation", f"{world.outside}/new/f"),
        ("file", f"{world.outside}/new/deep/f"),
    ]
    reader = sandbox.child(policy=Policy(mode="read-only")).files
    assert_denied(lambda: reader.write_text("f", ""), lambda: reader.mkdir("d"), reader.lock("f").__enter__)


def test_links_lead_nowhere(world, open_any):
    files = open_any().files
    world.sh(
        f"ln -s {world.outside} out; ln -s {world.outside}/new dangling; ln -s ~/.ssh keys; ln -s loop loop"
    )
    world.sh(f"ln {world.outside}/file hard; ln {world.outside}/file hard2; ln {world.key} key; echo x > f")
    assert_denied(
        lambda: files.write_text("out/file", "x"),
        lambda: files.write_text("dangling", "x"),
        lambda: files.write_text("missing/../../escape", "x"),
        lambda: files.mkdir("dangling"),
        lambda: files.edit("out/file", "original", "x"),
        lambda: files.delete("out/file"),
        lambda: files.move("out/file", "mine"),
        lambda: files.move("f", "out/f"),
        lambda: files.copy("f", "dangling"),
        lambda: files.read_text("loop"),
        lambda: files.exists("keys/id_ed25519"),
        lambda: files.list("keys"),
        lambda: files.grep(".", "keys"),
        lambda: files.copy("keys", "mine"),
    )
    assert_denied(
        lambda: files.read_text("key"),
        lambda: files.copy("key", "mine"),
        lambda: files.edit("key", "made-up", ""),
        match="hard link to a hidden file",
    )
    assert files.grep(SECRET, world.root) == files.find("id_*", world.root) == []
    files.write_text("hard", "mine")
    files.edit("hard2", "original", "mine")
    files.delete("out")
    assert (files.read_text("hard"), files.read_text("hard2")) == ("mine", "mine\n")
    assert (os.listdir(world.outside), (world.outside / "file").read_text()) == (["file"], "original\n")


def test_with_nothing_readable_by_default_a_hard_link_is_not_read(world, open_any):
    world.sh(f"ln {world.outside}/file hard; echo x > f")
    files = open_any(policy=Policy(baseline="deny")).files
    assert_denied(lambda: files.read_text("hard"), lambda: files.read_text(world.outside / "file"))
    assert files.read_text("f") == "x\n"


def test_a_command_that_swaps_links_in_wins_nothing(world, open_any):
    world.sh(
        f"mkdir d && echo mine > d/file && ln -s {world.outside} e && echo mine > f && ln -s {world.key} g"
    )
    sandbox = open_any()
    swap = (
        "import ctypes, time\nswap = ctypes.CDLL(None).renameat2\nwhile True:\n"
        "  assert swap(-100, b'd', -100, b'e', 2) == swap(-100, b'f', -100, b'g', 2) == 0\n"
        "  print(end='.', flush=True); time.sleep(0.0001)"
    )
    racer = sandbox.spawn(["python", "-c", swap])
    eventually(lambda: racer.stdout.startswith("..."))
    outcomes = []

    def attempt():
        for work in (lambda: sandbox.files.write_text("d/file", "x"), lambda: sandbox.files.read_text("f")):
            try:
                outcomes.append(work())
            except (SandboxDeniedError, OSError):
                outcomes.append("refused")

    while len(outcomes) < 200:
        attempt()
    eventually(lambda: attempt() or set(outcomes) >= {None, "mine\n", "refused"})
    assert set(outcomes) == {None, "mine\n", "refused"}
    assert (os.listdir(world.outside), (world.outside / "file").read_text()) == (["file"], "original\n")


def test_what_holds_a_rule_stays_in_place(world, open_any):
    world.sh(
        f"git init -q . && mkdir -p a/b plain && echo {SECRET} > a/b/key && ln -s ~ link && ln -s ~ plain/out"
    )
    files = open_any(policy=Policy(paths={"a/b/key": "deny", "new/out": "write", "slot": "write"})).files
    assert_denied(
        lambda: files.move("a", "z"),
        lambda: files.move(".git", "z"),
        lambda: files.delete("a", recursive=True),
        lambda: files.delete(".git", recursive=True),
        lambda: files.delete(".", recursive=True),
        lambda: files.move("link", "slot"),
        lambda: files.move("plain", "new"),
        lambda: files.copy("plain", "new"),
        lambda: files.copy("plain", ".ssh"),
    )
    files.copy("a", "copy")
    assert files.find("*", "copy") == ["copy/b"]
    files.write_text("slot", "1")
    (world.workspace / "slot").chmod(0o640)
    files.edit("slot", "1", "2")
    assert (files.read_text("slot"), files.stat("slot").mode) == ("2", 0o640)
    files.write_text("f", "3")
    files.move("f", "slot")
    assert files.read_text("slot") == "3"
    assert sorted(os.listdir(world.workspace)) == [".git", "a", "copy", "link", "plain", "slot"]


def test_only_regular_files_are_opened(world, open_any):
    files = open_any(policy=Policy(mode="danger-full-access")).files
    world.sh("mkdir d; mkfifo d/pipe; ln -s /proc/self/environ env")
    for attempt in (
        lambda: files.read_bytes("d/pipe"),
        lambda: files.write_bytes("d/pipe", b""),
        lambda: files.copy("d", "e"),
    ):
        with pytest.raises(OSError, match="pipe, socket or device"):
            attempt()
    assert (files.grep("."), files.stat("d/pipe").kind, files.exists("e")) == ([], "other", False)
    assert_denied(
        lambda: files.read_bytes("/dev/zero", size=1),
        lambda: files.read_bytes("env"),
        lambda: files.stat(f"/proc/self/root{world.workspace}"),
    )


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a file of another user's")
def test_roots_capabilities_are_not_lent_for_reading(world, open_any):
    world.sh(f"cd {world.outside}; chown 12345 file; chmod 600 file")
    sandbox, path = open_any(), world.outside / "file"
    for attempt in (lambda: sandbox.files.read_text(path), lambda: sandbox.files.copy(path, "mine")):
        with pytest.raises(PermissionError):
            attempt()
    assert sandbox.files.grep("original", world.outside) == []


def test_in_the_shared_temp_folder_a_sandbox_changes_only_what_it_made(world, open_sandbox):
    made, by_command, foreign = paths = [f"/tmp/{world.root.name}-{n}" for n in range(3)]
    sandbox = open_sandbox()
    try:
        os.mkdir(foreign)
        sandbox.files.write_text(f"{made}/f", "1")
        assert sandbox.run(f"echo 2 >> {made}/f && echo a > {by_command}").ok
        sandbox.files.edit(by_command, "a", "b")
        assert sandbox.run(f"echo c >> {by_command} && cat {made}/f {by_command}").stdout == "12\nb\nc\n"
        assert_denied(
            lambda: sandbox.files.write_text(f"{foreign}/f", ""),
            lambda: sandbox.files.delete(foreign),
            lambda: sandbox.child().files.write_text(by_command, ""),
        )
        sandbox.files.delete(by_command)
        sandbox.files.move(made, "moved")
        assert [os.path.exists(path) for path in paths] == [False, False, True]
    finally:
        for path in paths:
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                os.unlink(path)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a file of another user's")
def test_roots_capabilities_are_not_lent_to_edits_or_snapshots(world, open_any):
    world.sh(f"mkdir shut; echo {SECRET} | tee file shut/inner; chown 12345 file shut")
    world.sh("chmod 600 file; chmod 700 shut")
    sandbox = open_any()
    for guess in (SECRET, "wrong"):
        with pytest.raises(PermissionError):
            sandbox.files.edit("file", guess, "")
    assert SECRET not in sandbox.run("rm -f file; mv shut moved", preview=True).changes.diff()
    checkpoints = sandbox.checkpoint(), sandbox.checkpoint("shut/inner")
    world.sh("mv file renamed; echo more >> shut/inner")
    assert [one.diff().splitlines() for one in checkpoints] == [
        [f"added renamed (unreadable, {(world.workspace / 'renamed').stat().st_size} B)"],
        [],
    ]
