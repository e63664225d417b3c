import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sandbox_kernel.policy.errors import PolicyError
from sandbox_kernel.policy.grants import Grant
from sandbox_kernel.supervisor import state_files
from sandbox_kernel.supervisor.grant_store import GrantStore

PRELUDE = """
import os, sys
from sandbox_kernel.policy.grants import Grant
from sandbox_kernel.supervisor.grant_store import GrantStore
store = GrantStore(sys.argv[1] + "/state", sys.argv[1] + "/work")
"""


def grant(name, target=None, bound_to=""):
    return Grant(name, "write", target or f"/{name}", "always", bound_to, 1.5)


@pytest.fixture
def store(tmp_path):
    return GrantStore(f"{tmp_path}/state", f"{tmp_path}/work")


def test_reading_an_absent_store_creates_nothing(store, tmp_path):
    assert (store.load(), store.revoke("a")) == ([], False)
    assert os.listdir(tmp_path) == []


def test_another_kernel_sees_each_change_at_once(store, tmp_path):
    (tmp_path / "link").symlink_to("work")
    other = GrantStore(f"{tmp_path}/state", f"{tmp_path}/link")
    for name in "abc":
        store.add([grant(name)])
        assert other.load() == [grant(name)]
        assert (other.revoke(name), other.revoke(name)) == (True, False)
    assert store.load() == []


def test_workspaces_do_not_share_grants(store, tmp_path):
    store.add([grant("a")])
    assert GrantStore(f"{tmp_path}/state", f"{tmp_path}/work/sub").load() == []


def test_an_equal_grant_is_stored_once(store):
    store.add([grant("a", "/x"), grant("b", "/x")])
    store.add([grant("c", "/x"), grant("d", "/x", "git")])
    assert [saved.id for saved in store.load()] == ["a", "d"]


def test_files_are_private_and_hold_undecodable_paths(tmp_path):
    store = GrantStore(f"{tmp_path}/state/deep", f"{tmp_path}/caf\udce9")
    store.add([grant("a", "/caf\udce9")])
    assert store.load() == [grant("a", "/caf\udce9")]
    assert {(p.is_dir(), p.stat().st_mode & 0o777) for p in tmp_path.rglob("*")} == {
        (True, 0o700),
        (False, 0o600),
    }


def test_unknown_kinds_and_keys_survive_a_rewrite(store):
    store.add([grant("a")])
    document = json.loads(Path(store.path).read_text())
    document["note"] = document["grants"][0]["note"] = "kept"
    document["grants"].append({"id": "z", "kind": "device", "target": {"major": 1}})
    Path(store.path).write_text(json.dumps(document))
    store.add([grant("b")])
    assert store.revoke("b")
    assert json.loads(Path(store.path).read_text()) == document
    assert store.load() == [grant("a")]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("", "damaged"),
        ("[]", "damaged"),
        ('{"version": 1, "grants": [{"kind": "deny"}]}', "damaged"),
        ('{"version": 2}', "Upgrade"),
    ],
)
def test_a_bad_file_is_reported_and_kept(store, text, advice):
    store.add([grant("a")])
    store.load()
    Path(store.path).write_text(text)
    for action in (store.load, store.load, lambda: store.add([grant("b")]), lambda: store.revoke("a")):
        with pytest.raises(PolicyError, match=advice) as caught:
            action()
        assert store.path in str(caught.value)
    assert Path(store.path).read_text() == text


def test_processes_and_threads_writing_at_once_lose_nothing(store, tmp_path):
    script = PRELUDE + "for n in range(15): store.add([Grant('i', 'read', f'/{os.getpid()}/{n}', 'always')])"
    writers = [subprocess.Popen([sys.executable, "-c", script, tmp_path]) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: store.add([grant(str(n))]), range(45)))
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len(store.load()) == 90


def test_a_crash_in_mid_write_leaves_the_old_grants(store, tmp_path):
    store.add([grant("a")])
    script = PRELUDE + "os.fsync = lambda _: os._exit(9)\nstore.add([Grant('b', 'read', '/b', 'always')])"
    assert subprocess.call([sys.executable, "-c", script, tmp_path]) == 9
    store.add([grant("c")])
    assert store.load() == [grant("a"), grant("c")]


def test_a_stuck_writer_gives_an_error_not_a_hang(store, monkeypatch):
    monkeypatch.setattr(state_files, "LOCK_PATIENCE", 0.01)
    with state_files.locked(f"{store.path}.lock"), pytest.raises(PolicyError, match="holds the lock"):
        store.add([grant("a")])
