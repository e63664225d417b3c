"""Checkpoints: what they notice, what they bring back, and what they keep away from."""

import copy
import json
import mmap
import os
import subprocess
import sys
import time

import pytest

from sandbox_kernel import Policy, PolicyError, Sandbox, SandboxError
from sandbox_kernel.policy.changes import TooLargeError
from sandbox_kernel.supervisor.snapshots import scanning
from sandbox_kernel.supervisor.snapshots.tree import Tree
from support.snapshots import (
    PROJECT,
    UPHEAVAL,
    UPHEAVED,
    contents,
    killed_on_creating_in,
    stored,
    stored_bytes,
)
from support.world import SECRET

DIFF = """\
renamed before -> after
deleted doomed (5 B)
@@ -1,1 +0,0 @@
-gone
deleted empty (folder)
changed image (binary, 3 B -> 3 B)
changed link (link to src/code -> link to tool)
changed locked/file
@@ -1,1 +1,1 @@
-l
+L
added new/empty (folder)
added new/file (6 B)
@@ -0,0 +1,1 @@
+fresh
changed plain (2 B -> folder)
@@ -1,1 +0,0 @@
-f
added plain/inner (2 B)
@@ -0,0 +1,1 @@
+p
changed src/code
@@ -7,7 +7,7 @@
 7
 8
 9
-10
+ten
 11
 12
 13
deleted src/deep/note (4 B)
@@ -1,1 +0,0 @@
-old
changed swap (folder -> 4 B)
@@ -0,0 +1,1 @@
+now
deleted swap/inner (2 B)
@@ -1,1 +0,0 @@
-s
changed tool (mode 644 -> 755)
"""


def test_every_kind_of_change_is_shown_and_taken_back(world, open_any):
    world.sh(PROJECT)
    sandbox, before = open_any(), contents(world.workspace)
    written = (world.workspace / "src/code").stat().st_mtime_ns
    checkpoint = sandbox.checkpoint()
    assert (checkpoint.paths(), checkpoint.diff()) == ([], "")
    for _ in range(2):
        assert sandbox.run(UPHEAVAL, check=True).changes is None
        assert (checkpoint.paths(), checkpoint.diff()) == (UPHEAVED, DIFF)
        report = checkpoint.restore()
        assert (report.changed, report.left_alone) == (UPHEAVED, {})
        assert (contents(world.workspace), checkpoint.paths()) == (before, [])
    assert (world.workspace / "src/code").stat().st_mtime_ns == written


def test_a_change_that_keeps_size_and_time_is_noticed(world, open_any):
    world.sh("echo aaa > forged; echo aaa > mapped; echo aaa > touched")
    with open(world.workspace / "mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        # Once the page is dirty, further writes move no time stamp at all.
        memory[0] = ord("b")
        checkpoint = open_any().checkpoint()
        memory[0] = ord("c")
        world.sh(
            "touch -r forged ../time; echo bbb > forged; touch -r ../time forged; touch -d 2001-1-1 touched"
        )
        assert checkpoint.paths() == ["forged", "mapped"]


def test_what_was_locked_piped_or_buried_is_taken_back(world, open_any):
    world.sh("mkdir shut; echo a > shut/file; echo b > file; mkfifo earlier")
    before, checkpoint = contents(world.workspace), open_any().checkpoint()
    world.sh("echo x > shut/file; mkdir -p new/in; mkfifo pipe; chmod 0 shut file new/in new; chmod 500 .")
    folder = os.open(world.workspace / "..", os.O_RDONLY)
    for name in ["buried", *["d" * 100] * 60]:
        os.mkdir(name, dir_fd=folder)
        folder, outer = os.open(name, os.O_RDONLY, dir_fd=folder), folder
        os.close(outer)
    os.close(folder)
    world.sh("chmod 700 .; mv ../buried .; chmod 500 .")
    assert "added pipe (pipe, socket or device)" in checkpoint.diff()
    assert checkpoint.restore().left_alone == {}
    assert (contents(world.workspace), checkpoint.paths()) == (before, [])


def test_names_and_contents_stay_text_in_a_diff(world, open_any):
    checkpoint = open_any().checkpoint()
    name = os.fsdecode(b"a\x1b[2J\ndeleted b\xff")
    text = "\x1b]0;title\x07<b>\r\x9b\u202e\u2028\n" + " " * 24 + "café\tend"
    (world.workspace / name).write_bytes(text.encode() + b"\xe9")
    (world.workspace / "link").symlink_to("\x1b[31m")
    assert checkpoint.paths() == [name, "link"]
    assert checkpoint.diff().split("\n") == [
        r"added a\x1b[2J\ndeleted b\udcff (57 B)",
        "@@ -0,0 +1,2 @@",
        r"+\x1b]0;title\x07<b>\r\x9b\u202e\u2028",
        "+" + " " * 24 + "café\tend\\xe9",
        r"\ No newline at end of file",
        r"added link (link to \x1b[31m)",
        "",
    ]
    assert (checkpoint.restore().changed, os.listdir(world.workspace)) == ([name, "link"], [])


def test_a_diff_is_bounded_and_names_every_file(world, open_any):
    world.sh("seq 100000 > long; seq 6000 > shuffled")
    checkpoint = open_any().checkpoint()
    world.sh(
        "sed -i s/^50000$/x/ long; seq 6000 | tac > shuffled; seq 300000 > too-big; truncate -s 50G void"
    )
    world.sh("for n in 1 2 3 4; do seq 100000 > x$n; done")
    diff = checkpoint.diff()
    assert diff.startswith("changed long\n@@ -49997,7 +49997,7 @@\n")
    assert "changed shuffled\n\\ 6000 lines became 6000" in diff
    assert "added too-big (too large to show, 1.9 MiB)\nadded void (binary, 50 GiB)\n" in diff
    assert diff.endswith("KiB)\n\\ The diff is long, so the last files are listed without their lines\n")
    assert "added x4 " in diff and len(diff) < 2 * 2**20
    checkpoint.restore()
    assert sorted(os.listdir(world.workspace)) == ["long", "shuffled"]


def test_restore_leaves_alone_what_a_command_could_not_write(world, open_any):
    world.sh("git init -q; mkdir -p data .git/hooks; echo 1 | tee data/set code .git/hooks/pre-commit .npmrc")
    checkpoint = open_any(policy=Policy(paths={"data": "read", "out/kept": "read"})).checkpoint()
    world.sh(
        "echo 2 | tee data/set code .git/hooks/pre-commit; rm .npmrc; mkdir out; touch out/kept out/junk"
    )
    report = checkpoint.restore()
    assert report.changed == ["code", "out/junk"]
    assert report.left_alone == {
        ".git/hooks/pre-commit": "it is protected",
        ".npmrc": "it is protected",
        "data/set": f"the rule for {world.workspace}/data forbids it",
        "out": "it holds something that was left alone",
        "out/kept": f"the rule for {world.workspace}/out/kept forbids it",
    }
    assert (
        world.sh("cat code data/set .git/hooks/pre-commit; ls out .npmrc 2>&- || true")
        == "1\n2\n2\nout:\nkept\n"
    )


def test_restore_plants_no_link_on_the_way_to_a_rule(world, open_any):
    world.sh(f"ln -s {world.outside} config")
    earlier = open_any().checkpoint()
    world.sh("rm config")
    (checkpoint,) = open_any(policy=Policy(paths={"config/file": "write"})).checkpoints()
    assert checkpoint.id == earlier.id
    assert checkpoint.restore().left_alone == {"config": "a link here would redirect a rule of the policy"}
    assert os.listdir(world.workspace) == []


def test_links_out_are_replaced_and_never_followed(world, open_any):
    world.sh(f"mkdir folder; echo mine | tee folder/file soft hard; ln -s {world.key.parent} keys")
    before, outside = contents(world.workspace), contents(world.outside)
    checkpoint = open_any().checkpoint()
    world.sh(f"rm -r folder; ln -s {world.outside} folder; ln -sf {world.key} soft")
    world.sh(f"ln -f {world.outside}/file hard")
    assert SECRET not in checkpoint.diff()
    checkpoint.restore()
    assert (contents(world.workspace), contents(world.outside)) == (before, outside)
    assert world.key.read_text() == SECRET and SECRET.encode() not in stored_bytes(world)


def test_a_link_swapped_in_by_a_running_command_gets_nowhere(world, open_any):
    (world.outside / "private").write_text(SECRET)
    world.sh(f"mkdir folder; ln -s {world.outside} other; cd folder; echo mine | tee file private $(seq 20)")
    sandbox, outside = open_any(), contents(world.outside)
    first = sandbox.checkpoint()
    swap = (
        "import ctypes\nexchange = ctypes.CDLL(None).renameat2\n"
        "assert exchange(-100, b'folder', -100, b'other', 2) == 0\nprint(flush=True)\n"
        "while True: exchange(-100, b'folder', -100, b'other', 2)"
    )
    swapper = sandbox.spawn([sys.executable, "-c", swap])
    assert swapper.reader.readline() == b"\n"
    for _ in range(15):
        assert SECRET not in sandbox.checkpoint().diff()
        try:
            first.restore()
        except SandboxError as error:
            assert "restore again" in str(error)
    assert swapper.status == "running"
    swapper.kill()
    first.restore()
    assert (contents(world.outside), first.paths()) == (outside, [])
    assert SECRET.encode() not in stored_bytes(world)


def test_denied_paths_are_not_stored_shown_or_touched(world, open_any):
    world.sh(f"mkdir -p vault/open; echo {SECRET} | tee .env vault/key; echo 1 | tee vault/open/file late")
    sandbox = open_any(policy=Policy(paths={".env": "deny", "vault": "deny", "vault/open": "write"}))
    checkpoint = sandbox.checkpoint()
    world.sh(f"echo 2 >> .env; echo 2 > vault/open/file; echo {SECRET} > late")
    assert checkpoint.paths() == ["late", "vault/open/file"]
    assert SECRET.encode() not in stored_bytes(world)
    # Under other rules, what was denied then is not taken for new, and what is denied now is not shown.
    (same,) = open_any(policy=Policy(paths={"late": "deny"})).checkpoints()
    assert SECRET not in same.diff()
    assert same.restore().changed == ["vault/open/file"]
    assert world.sh("cat .env vault/key late") == f"{SECRET}\n2\n{SECRET}\n{SECRET}\n"


def test_a_home_is_stored_without_secrets_state_or_caches(world, open_any):
    world.sh("mkdir -p .cache/big; truncate -s 5G .cache/big/model; echo 1 | tee .bashrc notes", world.home)
    sandbox = open_any(world.home)
    checkpoint = sandbox.checkpoint()
    sandbox.run("echo 2 > notes; mkdir -p $PIP_CACHE_DIR; echo 2 > $PIP_CACHE_DIR/wheel", check=True)
    world.sh("echo 2 > .bashrc; echo 2 > .ssh/new", world.home)
    sandbox.checkpoint()
    report = checkpoint.restore()
    assert (report.changed, report.left_alone) == (["notes"], {".bashrc": "it is protected"})
    assert set(stored_bytes(world).split()) == {b"1", b"2"}


def test_no_command_can_reach_a_checkpoint(world, open_sandbox):
    world.sh(f"echo {SECRET} > file")
    sandbox = open_sandbox(policy=Policy(mode="danger-full-access"), approver=lambda request: "once")
    sandbox.checkpoint()
    (folder,) = stored(world)
    before, (kept,) = contents(folder), (folder / "files").iterdir()
    result = sandbox.run(f"cat {kept}; echo x > {kept}; mv {folder} moved; rm {folder}/snapshot.json")
    assert (result.stdout, contents(folder)) == ("", before)


def test_too_much_is_refused_before_anything_is_copied(world, open_any):
    world.sh("mkdir src data; echo 1 > src/code; truncate -s 1025M data/set")
    sandbox = open_any()
    with pytest.raises(SandboxError, match=r"limit of 1 GiB.* data\. .*checkpoint\('src'") as caught:
        sandbox.checkpoint()
    assert (caught.value.code, stored(world)) == ("too-large", [])
    for path, problem in (("..", "outside the workspace"), ("scr", "does not exist"), (3, "paths")):
        with pytest.raises(PolicyError, match=problem):
            sandbox.checkpoint(path)
    checkpoint = sandbox.checkpoint("src/code")
    world.sh("rm -r src; touch other")
    assert checkpoint.restore().changed == ["src/code"]
    assert world.sh("cat src/code; ls") == "1\ndata\nother\nsrc\n"


def test_the_number_of_files_is_limited_too():
    budget = scanning.Budget("This is", "")
    for number in range(100_000):
        budget.spend(f"node_modules/{number}", 0)
    with pytest.raises(TooLargeError, match=r"100,000 files and folders.* node_modules"):
        budget.spend("src", 0)


def test_a_restore_that_was_killed_is_finished_by_another(world, open_any):
    world.sh("mkdir a m z; echo old | tee a/file m/file z/file")
    sandbox, before = open_any(), contents(world.workspace)
    checkpoint = sandbox.checkpoint()
    world.sh("echo new | tee a/file m/file z/file")
    with (
        killed_on_creating_in(world.workspace / "m", sandbox._handle.start().pid),
        pytest.raises(SandboxError, match="Restore it again"),
    ):
        checkpoint.restore()
    assert (world.sh("cat a/file z/file"), (world.workspace / "m/file").stat().st_size) == ("old\nnew\n", 0)
    sandbox.close()
    (found,) = open_any().checkpoints()
    assert (found.id, found.interrupted) == (checkpoint.id, True)
    assert found.restore().changed == ["m/file", "z/file"]
    assert (contents(world.workspace), found.interrupted) == (before, False)


def test_a_damaged_or_newer_checkpoint_changes_nothing(world, open_any):
    world.sh("echo old > file")
    checkpoint = open_any().checkpoint()
    world.sh("echo new | tee file other")
    (folder,) = stored(world)
    next((folder / "files").iterdir()).write_text("bad\n")
    with pytest.raises(SandboxError, match="damaged: its copy of file"):
        checkpoint.restore()
    header = json.loads((folder / "snapshot.json").read_text())
    assert header["format"] == 1
    (folder / "snapshot.json").write_text(json.dumps(header | {"format": 2}))
    with pytest.raises(SandboxError, match="format 2"):
        checkpoint.restore()
    assert world.sh("cat file other") == "new\nnew\n"


def test_checkpoints_go_when_discarded_or_closed(world, open_any):
    with open_any() as sandbox, Sandbox.temporary() as temporary:
        taken = [sandbox.checkpoint() for _ in range(6)]
        taken.pop().discard()
        assert [each.id for each in sandbox.checkpoints()] == [each.id for each in taken]
        taken[0].discard()
        with pytest.raises(SandboxError, match="may have been discarded"):
            taken[0].restore()
        empty = temporary.checkpoint()
        temporary.run("touch file", check=True)
        assert empty.restore().changed == ["file"]
    assert stored(world) == []


def test_a_dead_owner_leaves_its_newest_three_for_a_week(world, open_any):
    script = (
        "import os, sandbox_kernel; sandbox = sandbox_kernel.Sandbox('.')\n"
        "print(*(sandbox.checkpoint().id for _ in range(5)), flush=True); os._exit(1)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=world.workspace, capture_output=True, text=True)
    ids, deadline = done.stdout.split(), time.monotonic() + 60
    while len(stored(world)) > 3 and time.monotonic() < deadline:
        time.sleep(0.02)
    sandbox = open_any()
    assert len(ids) == 5 and [each.id for each in sandbox.checkpoints()] == ids[2:]
    header = stored(world)[0].with_name(ids[2]) / "snapshot.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"created": time.time() - 8 * 86400}))
    newest = sandbox.checkpoint()
    assert [each.id for each in sandbox.checkpoints()] == [*ids[3:], newest.id]


@pytest.mark.parametrize(("name", "levels"), [("d", 3000), ("d" * 200, 50)], ids=["deep", "long"])
def test_folders_nested_too_far_are_refused_but_a_restore_removes_them(world, open_any, name, levels):
    world.sh("echo old > file")
    sandbox, before = open_any(), contents(world.workspace)
    checkpoint = sandbox.checkpoint()
    (nest := world.workspace / "nest").mkdir()
    for _ in range(levels):
        (outer := world.workspace / "outer").mkdir()
        nest.rename(outer / name)
        outer.rename(nest)
    for attempt in (checkpoint.diff, sandbox.checkpoint):
        with pytest.raises(TooLargeError, match=r"in nest/d.* nested past.*Remove them"):
            attempt()
    assert checkpoint.restore().left_alone == {}
    assert contents(world.workspace) == before


def test_a_comparison_gives_up_on_too_many_files(world, monkeypatch):
    world.sh("mkdir few many; touch few/1 many/{1..20}")
    monkeypatch.setattr(scanning, "MOST_LISTED", 20)
    with Tree(str(world.workspace)) as tree, pytest.raises(TooLargeError, match="seen was many"):
        scanning.compare(tree, {}, {"": True}, lambda path: True)


def test_a_child_has_only_the_snapshots_that_it_took(world, open_any):
    parent = open_any()
    child, sibling = parent.child(), parent.child()
    checkpoint, own = parent.checkpoint(), child.checkpoint()
    preview = sibling.run("echo new > file", preview=True).changes
    assert ([one.id for one in child.checkpoints()], child.previews()) == ([own.id], [])
    for theirs, action in [(checkpoint, "discard"), (preview, "diff")]:
        borrowed = copy.copy(theirs)
        borrowed._sandbox = child
        with pytest.raises(SandboxError, match="only what it took"):
            getattr(borrowed, action)()
    assert [one.id for one in parent.checkpoints()] == [checkpoint.id, own.id]
    assert own.paths() == []


def test_the_search_for_renames_reads_only_so_much(world, monkeypatch):
    world.sh("truncate -s 100 a b c")
    monkeypatch.setattr(scanning, "MOST_BYTES", 250)
    with Tree(str(world.workspace)) as tree:
        changes = {name: scanning.Change(None, tree.look(name)) for name in "abc"}
        read = scanning.with_digests(tree, changes | {"old": scanning.Change(tree.look("a"), None)})
    assert [bool(read[name].new.content) for name in "abc"] == [True, True, False]
