import json
import os
import shutil

import pytest
from jupyter_core import paths

from sandbox_kernel import Mount, Policy, PolicyError, SandboxDeniedError, SandboxUnavailableError
from sandbox_kernel.settings import locations
from support.hosts import Approver, need_bubblewrap, use_host
from support.tools import eventually
from support.world import SECRET


@pytest.fixture
def open_mounted(open_any, world):
    need_bubblewrap()

    def open_mounted(*workspace, access="read", source=world.outside, at="data", **options):
        return open_any(*workspace, backend="bubblewrap", mounts={at: Mount(source, access)}, **options)

    return open_mounted


@pytest.fixture
def hub(world):
    """A cache with a login in it, which the default policy hides."""
    (folder := world.home / ".cache/huggingface").mkdir(parents=True)
    (folder / "token").write_text(SECRET)
    (folder / "model").write_text("weights\n")
    return folder


def test_a_read_mount_is_read_and_never_changed(open_mounted, world):
    approver = Approver("once")
    sandbox = open_mounted(approver=approver, policy=Policy(baseline="deny"))
    assert (
        sandbox.run("cat data/file; cd data; pwd -P; ls ..").stdout
        == f"original\n{world.workspace}/data\ndata\n"
    )
    assert sandbox.run("cat file", cwd="data").stdout == "original\n"
    for command in (
        "echo x > data/file",
        "touch data/new",
        "rm data/file",
        "chmod 600 data/file",
        "mv data/file .",
    ):
        result = sandbox.run(command)
        assert (result.outcome, result.violations[0].reason) == ("denied", "it is mounted read-only"), command
    assert not sandbox.run("ln data/file twin").ok
    assert (approver.requests, os.listdir(world.outside)) == ([], ["file"])
    assert (world.outside / "file").read_text() == "original\n"
    assert sandbox.info().mounts == {"data": Mount(str(world.outside), "read")}
    assert "CapEff:\t0000000000000000" in sandbox.run("cat /proc/self/status").stdout


@pytest.mark.parametrize("place", ["project", "home"])
def test_writes_land_in_the_host_folder(open_mounted, world, place):
    workspace = world.workspace if place == "project" else world.home
    sandbox = open_mounted(workspace, access="write", at="in/data")
    script = """
        set -e; cd in/data
        echo more >> file; mkdir -p a/b/c/d/e/f/g; echo deep > a/b/c/d/e/f/g/leaf; echo up > ../beside
        ln -s ../beside link; echo again >> link; mv file moved; chmod 600 moved
        printf '#!/bin/sh\\necho ran' > tool; chmod +x tool; ./tool
        python -c 'import socket as s; a, b = (s.socket(s.AF_UNIX) for _ in "ab")
a.bind("x"); a.listen(); b.connect("x")'
        ln -L /dev/fd/3 twin 3< moved; rm twin
        python -c 'import os; f = os.open(".", os.O_TMPFILE | os.O_WRONLY)
os.link(f"/dev/fd/{f}", "twin", src_dir_fd=f); os.fchown(f, -1, -1); os.unlink("twin")'
        cd ../..; find in -name leaf; cp -r in copy; rm -r in/data/a in/data/x; cat copy/data/moved
    """
    result = sandbox.run(script)
    assert (result.stdout, result.stderr) == ("ran\nin/data/a/b/c/d/e/f/g/leaf\noriginal\nmore\n", "")
    assert sorted(os.listdir(world.outside)) == ["link", "moved", "tool"]
    assert (workspace / "in/beside").read_text() == "up\nagain\n"
    assert os.listdir(workspace / "in/data") == []
    for command in ("mv in/data elsewhere", "mv in elsewhere", f"mv {world.outside} elsewhere"):
        assert sandbox.run(command).outcome == "denied", command
    assert sandbox.run("rm -r in/data").outcome == "denied"
    assert sandbox.run("touch in/data/still").ok and os.listdir(world.outside) == ["still"]


@pytest.mark.parametrize("host", ["no-landlock", "no-listener-bubblewrap"])
def test_mounts_hold_on_lesser_hosts(open_mounted, world, hub, monkeypatch, host):
    use_host(monkeypatch, host)
    sandbox = open_mounted(source=hub, policy=Policy(baseline="deny"))
    sandbox.mount("out", Mount(world.outside, "write"))
    result = sandbox.run("cat data/model data/token; echo x > data/model; echo new > out/file")
    assert result.stdout == "weights\n"
    assert [path.read_text() for path in (hub / "model", world.outside / "file")] == ["weights\n", "new\n"]


def test_what_is_hidden_in_a_mount_stays_hidden(open_mounted, world, hub):
    (hub / "private").mkdir()
    (hub / "private/notes").write_text(SECRET)
    (hub / "alias").symlink_to("private")
    sandbox = open_mounted(source=hub, policy=Policy(paths={"data/alias": "deny"}))
    everything = f"cd data; cat model tok?n private/notes {hub}/private/notes"
    for policy in (None, Policy(mode="read-only")):
        result = sandbox.run(everything, policy=policy)
        assert (result.stdout, result.stderr.count("Permission denied")) == ("weights\n", 3)
    for path in ("data/token", "data/private/notes"):
        with pytest.raises(SandboxDeniedError):
            sandbox.files.read_bytes(path)
    assert list(sandbox.files.grep(SECRET)) == []
    opened = open_mounted(source=hub, policy=Policy(paths={"data/token": "read"}))
    assert opened.run(everything).stdout == "weights\n" + SECRET * 3


def test_a_repository_in_a_write_mount_keeps_its_hooks(open_mounted, world):
    world.sh("git init -q", cwd=world.outside)
    result = open_mounted(access="write").run("touch data/new data/.git/hooks/pre-commit")
    assert [(v.target, v.reason) for v in result.violations] == [
        (f"{world.outside}/.git/hooks/pre-commit", "it is protected")
    ]
    assert (world.outside / "new").exists()


def test_mounts_that_cannot_be_are_refused_and_change_nothing(open_mounted, world, hub):
    for name in ("closed", "fixed", "free"):
        (world.root / name).mkdir()
    world.sh(f"mkdir full; touch full/file plain; ln -s {world.root}/free link; ln -s ~/.ssh keys")
    sandbox = open_mounted(policy=Policy(paths={str(world.root / "closed"): "deny"}))
    free, before = Mount(world.root / "free"), sorted(os.listdir(world.workspace))
    for at, mount, words in [
        ("new", Mount("~/.ssh"), "holds credentials"),
        ("new", Mount("keys"), "holds credentials"),
        ("new", Mount(hub, "write"), "is protected"),
        ("new", Mount(world.root / "closed"), "the rule for"),
        ("new", Mount(sandbox._handle.setup.storage.state_dir), "own files"),
        ("new", Mount(world.root / "missing"), "no such folder"),
        ("new", Mount(world.home), "holds the workspace"),
        ("new", Mount("/proc/self"), "the kernel's"),
        ("new", Mount(world.outside, "write"), "shows it read-only"),
        ("new", str(world.outside), "Give a dict"),
        ("full/self", Mount("full"), "hold itself"),
        ("data", free, "a mount already"),
        ("data/inner", free, "inside the mount"),
        ("full", free, "cover the files"),
        ("plain", free, "a link or a file"),
        ("link", free, "a link or a file"),
        ("link/inner", free, "a link or a file"),
        (".ssh", free, "hidden or protected"),
        *((at, free, "inside the workspace") for at in ("../up", "/absolute", ".", "~/data")),
    ]:
        with pytest.raises(PolicyError, match=words):
            sandbox.mount(at, mount)
    with pytest.raises(PolicyError, match="not a mount"):
        sandbox.unmount("other")
    with pytest.raises(PolicyError, match="Valid values: read, write"):
        Mount("/x", "rw")
    assert list(sandbox.info().mounts) == ["data"]
    assert sorted(os.listdir(world.workspace)) == sorted({*before, "data"})
    assert os.listdir(world.root / "free") == []


def test_a_child_has_the_mounts_and_can_only_narrow_them(open_mounted, world):
    (world.outside / "private").write_text(SECRET)
    parent = open_mounted(access="write")
    for policy in (Policy(mode="read-only"), Policy(paths={".": "read"}), Policy(paths={"data": "read"})):
        result = parent.run(f"cat data/file; touch data/new {world.outside}/new", policy=policy)
        assert (result.stdout, len(result.violations)) == ("original\n", 1)
    assert not (world.outside / "new").exists()
    assert parent.run("touch data/new", policy=Policy(mode="read-only", paths={"data": "write"})).ok
    assert parent.run("cat data/file", policy=Policy(baseline="deny")).stdout == ""
    child = parent.child(policy=Policy(paths={str(world.outside / "private"): "deny"}))
    assert child.run("cat data/file data/private").stdout == "original\n"
    with pytest.raises(PolicyError, match="parent's mounts"):
        child.mount("more", Mount(world.outside))
    parent.unmount("data")
    assert not child.run("ls data").ok
    assert os.listdir(world.workspace) == []


def test_files_and_tools_see_what_commands_see(open_mounted, world, hub):
    sandbox = open_mounted(access="write", at="in/data")
    sandbox.mount("hub", Mount(hub))
    files = sandbox.files
    files.write_text("in/data/sub/new", "made\n")
    files.copy("in", "copy")
    assert (world.outside / "sub/new").read_text() == (world.workspace / "copy/data/sub/new").read_text()
    assert files.tree(path="in") == "data/\n  file\n  sub/\n    new"
    assert [entry.path for entry in files.list("hub")] == ["hub/model"]
    assert [match.file for match in files.grep("weights")] == ["hub/model"]
    assert files.read_text("hub/../in/data/file") == "original\n"
    for change in (
        lambda: files.write_text("hub/model", ""),
        lambda: files.delete("in/data", recursive=True),
        lambda: files.delete("in", recursive=True),
        lambda: files.move("in/data", "away"),
    ):
        with pytest.raises(SandboxDeniedError):
            change()
    assert sorted(os.listdir(world.outside)) == ["file", "sub"]
    assert "weights" in str(sandbox.tools().call("read_file", {"path": "hub/model"}))
    assert f"hub (from {hub})" in sandbox.instructions()


def test_checkpoints_leave_mounts_out_and_previews_only_read_them(open_any, world):
    need_bubblewrap()
    sandbox = open_any(backend="bubblewrap")
    checkpoint = sandbox.checkpoint()
    sandbox.mount("in/data", Mount(world.outside, "write"))
    result = sandbox.run("cp in/data/file copied; touch in/data/new", preview=True)
    assert (result.outcome, os.listdir(world.outside)) == ("denied", ["file"])
    assert "+original" in result.changes.diff() and "in/data" not in result.changes.diff()
    result.changes.apply()
    sandbox.run("cat copied > in/data/new", check=True)
    checkpoint.restore()
    assert sandbox.run("ls; cat in/data/new").stdout == "in\noriginal\n"
    with pytest.raises(PolicyError, match="in a mount"):
        sandbox.checkpoint("in/data")


def test_a_running_command_keeps_its_view_and_the_mount_point_goes_after_it(open_mounted, world):
    sandbox = open_mounted(access="write", at="in/data")
    running = sandbox.spawn("read; cat in/data/file; touch in/data/late")
    sandbox.unmount("in/data")
    assert sandbox.run("ls in/data").stdout == ""
    running.write("\n")
    assert running.wait().stdout == "original\n" and (world.outside / "late").exists()
    eventually(lambda: not os.listdir(world.workspace))
    (world.workspace / "mine").mkdir()
    for at in ("mine", "in/data"):
        sandbox.mount(at, Mount(world.outside))
    assert sandbox.run("cat mine/file in/data/file").stdout == "original\n" * 2
    sandbox.close()
    assert os.listdir(world.workspace) == ["mine"]


def test_an_earlier_command_gains_nothing_by_moving_the_mount_point(open_any, world, hub):
    need_bubblewrap()
    sandbox = open_any(backend="bubblewrap")
    (world.workspace / "src").mkdir()
    earlier = sandbox.spawn(f"read; mv data src/moved && ln -s {world.outside} data")
    sandbox.mount("data", Mount(hub))
    later = sandbox.spawn("read; test -e src/moved/model && stat -c %F src/moved/token; cat src/moved/token")
    earlier.write("\n")
    assert earlier.wait().ok
    later.write("\n")
    assert later.wait().stdout == "character special file\n"
    result = sandbox.run("ls data")
    assert result.outcome == "runner-failure" and "is a link or a file" in result.stderr
    (world.workspace / "data").unlink()
    assert sandbox.run("cat data/model; ls src/moved").stdout == "weights\n"


def test_a_read_mount_stays_unchanged_when_its_mount_point_is_renamed(open_mounted, world):
    sandbox = open_mounted()
    script = """
        exec 3< data/file 4< own; echo ready; read
        for name in /dev/fd/3 /dev/fd/4; do echo changed > $name; chmod 600 $name; done
        ln -L /dev/fd/3 twin
    """
    (own := world.workspace / "own").touch()
    running = sandbox.spawn(script)
    eventually(lambda: "ready" in running.stdout)
    (world.workspace / "data").rename(world.workspace / "moved")
    running.write("\n")
    running.wait()
    found = [(path.read_text(), path.stat().st_mode & 0o777) for path in (world.outside / "file", own)]
    assert found == [("original\n", 0o644), ("changed\n", 0o600)]
    assert not (world.workspace / "twin").exists()


def test_the_narrowest_name_of_a_folder_counts(open_mounted, world):
    (inner := world.outside / "inner").mkdir()
    (inner / "file").write_text(SECRET)
    sandbox = open_mounted(at="closed/all")
    sandbox.mount("fixed/all", Mount(world.outside))
    sandbox.mount("fixed/inner", Mount(inner))
    everything = "cat closed/all/file closed/all/inner/file"
    assert sandbox.run(everything, policy=Policy(paths={"fixed": "read"})).stdout == "original\n" + SECRET
    assert sandbox.run(everything, policy=Policy(paths={"closed": "deny", "fixed": "read"})).stdout == ""


def test_a_source_that_is_replaced_or_removed(open_mounted, world):
    sandbox = open_mounted()
    assert sandbox.run("ls data").stdout == "file\n"
    world.outside.rename(world.root / "old")
    result = sandbox.run("ls data")
    assert result.outcome == "runner-failure" and "is gone" in result.stderr
    shutil.copytree(world.root / "old", world.outside)
    (world.outside / "newer").touch()
    assert sandbox.run("ls data").stdout == "file\nnewer\n"


def test_broken_mounts_can_be_unmounted_one_by_one(open_mounted, world):
    sandbox = open_mounted()
    sandbox.mount("more", Mount(world.outside))
    world.sh(f"rmdir data more; ln -s {world.outside} data; ln -s {world.outside} more")
    assert sandbox.run("true").outcome == "runner-failure"
    sandbox.unmount("data")
    sandbox.unmount("more")
    assert sandbox.run("readlink data more").stdout == f"{world.outside}\n" * 2


def test_landlock_refuses(open_any, world):
    mounts = {"data": Mount(world.outside)}
    with pytest.raises(SandboxUnavailableError, match="cannot mount folders"):
        open_any(backend="landlock", mounts=mounts).run("true")
    sandbox = open_any(backend="landlock")
    sandbox.start()
    with pytest.raises(SandboxUnavailableError, match="cannot mount folders"):
        sandbox.mount("data", mounts["data"])
    assert sandbox.run("ls").stdout == ""


def test_no_mount_passes_the_ceiling(open_mounted, world, monkeypatch):
    (folder := world.root / "etc").mkdir()
    monkeypatch.setattr(paths, "SYSTEM_CONFIG_PATH", [str(folder)])
    monkeypatch.setattr(locations, "_ALWAYS_SYSTEM", ())
    (world.outside / "closed").mkdir()
    (world.outside / "closed/key").write_text(SECRET)
    ceiling = {"writable": [".", "data"], "hidden": [str(world.outside / "closed")]}
    (folder / "sandbox_kernel_config.json").write_text(json.dumps({"Ceiling": ceiling}))
    for options in (
        {"access": "write"},
        {"source": world.outside / "closed"},
        {"policy": Policy(paths={"data/closed": "read"})},
    ):
        with pytest.raises(PolicyError, match="operator's ceiling"):
            open_mounted(**options).start()
    assert open_mounted().run("cat data/file data/closed/key").stdout == "original\n"
