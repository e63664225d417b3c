import os
import subprocess
import sys
from pathlib import Path

import pytest

from sandbox_kernel.supervisor import caches, removal
from sandbox_kernel.supervisor.caches import clean, trim, workspace_cache
from sandbox_kernel.supervisor.removal import remove_tree

MEGA = 2**20


@pytest.fixture
def cache_dir(tmp_path):
    return str(tmp_path / "cache")


@pytest.fixture
def outside(tmp_path):
    folder = tmp_path / "outside"
    folder.mkdir(0o755)
    (folder / "keep").write_text("mine")
    mode = folder.stat().st_mode
    yield folder
    assert ((folder / "keep").read_text(), folder.stat().st_mode) == ("mine", mode)


def fill(cache_dir, *workspaces):
    paths = [Path(workspace_cache(cache_dir, workspace)) for workspace in workspaces]
    for path in paths:
        (path / "blob").write_bytes(os.urandom(MEGA))
    return paths


def test_each_workspace_has_its_own_lasting_private_cache(cache_dir):
    one, other = fill(cache_dir, "/a", "/caf\udce9")
    assert one != other
    assert (one.parent, one.stat().st_mode & 0o777) == (Path(cache_dir, "workspaces"), 0o700)
    assert os.listdir(workspace_cache(cache_dir, "/a/")) == ["blob"]


def test_a_cache_swapped_for_a_symlink_is_made_anew(cache_dir, outside):
    path = workspace_cache(cache_dir, "/a")
    os.rmdir(path)
    os.symlink(outside, path)
    assert os.listdir(workspace_cache(cache_dir, "/a")) == []


def test_trim_drops_the_least_recently_used(cache_dir):
    paths = fill(cache_dir, "/a", "/b", "/c", "/d")
    workspace_cache(cache_dir, "/a")
    os.utime(paths[1], (2**32, 2**32))
    assert 2 * MEGA <= trim(cache_dir, int(2.5 * MEGA)) < 3 * MEGA
    assert [path.exists() for path in paths] == [True, False, False, True]


def test_trim_spares_what_it_is_told_to_keep(cache_dir):
    paths = fill(cache_dir, "/a", "/b", "/c")
    trim(cache_dir, 1, keep=["/a", str(paths[1])])
    assert [path.exists() for path in paths] == [True, True, False]


def test_trim_runs_once_an_hour(cache_dir, monkeypatch):
    fill(cache_dir, "/a")
    assert trim(cache_dir, 10 * MEGA) == trim(cache_dir, 1) == 0
    monkeypatch.setattr(caches, "TRIM_INTERVAL", 0)
    assert trim(cache_dir, 1) >= MEGA


def test_clean_removes_only_what_the_product_made(cache_dir):
    assert clean(cache_dir) == trim(cache_dir, 1) == 0
    [made] = fill(cache_dir, "/a")
    os.link(made / "blob", made / "same")
    theirs = [Path(cache_dir, name) for name in ("notes", "workspaces/project", "workspaces/" + "0" * 32)]
    for folder in theirs:
        folder.mkdir()
    assert MEGA <= clean(cache_dir) < 2 * MEGA
    assert set(Path(cache_dir).rglob("*")) == {*theirs, made.parent}


def test_removal_never_follows_a_symlink(tmp_path, outside):
    tree = tmp_path / "tree"
    (tree / "sub").mkdir(parents=True)
    (tree / "sub/link").symlink_to(outside)
    os.mkfifo(tree / "pipe")
    (tmp_path / "top").symlink_to(outside)
    for path in (tree, f"{tmp_path}/top/", tmp_path / "missing/too"):
        remove_tree(path)
    assert os.listdir(tmp_path) == ["outside"]


@pytest.mark.parametrize("mode", [0o700, 0o500])
def test_a_folder_swapped_for_a_symlink_meanwhile_is_not_followed(tmp_path, outside, monkeypatch, mode):
    victim = tmp_path / "tree/sub"
    victim.mkdir(mode, parents=True)
    real_lstat = os.lstat

    def swap_after(name, **options):
        found = real_lstat(name, **options)
        if name == "sub":
            monkeypatch.undo()
            victim.rmdir()
            victim.symlink_to(outside)
        return found

    monkeypatch.setattr(removal.os, "lstat", swap_after)
    remove_tree(tmp_path / "tree")
    assert os.lstat is real_lstat
    assert os.listdir(tmp_path) == ["outside"]


def test_a_folder_moved_away_meanwhile_does_not_lead_the_walk_outside(tmp_path, outside, monkeypatch):
    tree = tmp_path / "tree"
    (tree / "sub").mkdir(parents=True)
    (tree / "keep").touch()
    (tree / "sub/last").touch()
    real_listdir = os.listdir

    def move_after(folder):
        names = sorted(real_listdir(folder))
        if names == ["last"]:
            (tree / "sub").rename(outside / "sub")
        return names

    monkeypatch.setattr(removal.os, "listdir", move_after)
    remove_tree(tree)
    assert not tree.exists()
    assert (outside / "sub").exists()


def test_an_ordinary_user_removes_deep_and_locked_folders(tmp_path):
    script = """
import os, resource
from sandbox_kernel.supervisor.removal import remove_tree
from sandbox_kernel.backends.linux.syscalls import keep_capabilities
keep_capabilities(0)
resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
top = os.open(".", os.O_RDONLY)
for depth in range(3000):
    os.mkdir("nested")
    above = os.open(".", os.O_RDONLY)
    os.chdir("nested")
    open("file", "w").close()
    if depth:
        os.fchmod(above, (0o000, 0o555, 0o444, 0o111)[depth % 4])
    os.close(above)
os.fchdir(top)
remove_tree("nested")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("path", ["", ".", "sub/.."])
def test_a_path_that_names_no_entry_is_refused(outside, monkeypatch, path):
    monkeypatch.chdir(outside)
    with pytest.raises(ValueError, match="does not end in a name"):
        remove_tree(path)
