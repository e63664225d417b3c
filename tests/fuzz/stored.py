"""Files that outlive a process. They are written in the current folder, which is the run's own."""

import os
from contextlib import suppress
from pathlib import Path

from sandbox_kernel.policy.changes import SnapshotError
from sandbox_kernel.policy.errors import PolicyError
from sandbox_kernel.policy.grants import Grant
from sandbox_kernel.settings import loading
from sandbox_kernel.supervisor.audit import read_audit
from sandbox_kernel.supervisor.grant_store import GrantStore
from sandbox_kernel.supervisor.snapshots.store import FORMAT, Snapshot
from support.samples import as_json

from .target import json_variant, target

_START = (b"\0" * 32, '{"version": 1}')


def _write(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)
    return os.path.abspath(path)


@target(*_START)
def grants(data):
    store = GrantStore("state", ".")
    saved = {"version": 1, "grants": as_json([Grant("g1", "host", "a.test:1", "always", "", 1.0)])}
    _write(store.path, json_variant(data, [saved]))
    with suppress(PolicyError):
        before = store.load()
        store.revoke("g1")
        assert [grant.target for grant in store.load()] == [one.target for one in before if one.id != "g1"]


@target(*_START)
def audit_log(data):
    record = {"version": 1, "time": "2026-10-01T09:30:00+00:00", "event": "command", "workspace": "/w"}
    _write("state/audit/audit.jsonl", b'{"event":"first"}\n' + json_variant(data, [record]))
    assert read_audit("state", last=5000)[0] == {"event": "first"}


_SCOPE = {"": True}
_HEADER = {
    "format": FORMAT,
    "kind": "undo",
    "state": "ready",
    "workspace": "/w",
    "created": 1.0,
    "scope": _SCOPE,
}
_ENTRIES = {"before": {"a": {"kind": "file", "mode": 420, "size": 1, "content": "ab"}}, "after": {}}


@target(*_START)
def snapshots(data):
    snapshot = Snapshot("snapshot")
    for name, document, read in (
        ("snapshot", _HEADER, snapshot.header),
        ("entries", _ENTRIES, snapshot.entries),
    ):
        _write(f"snapshot/{name}.json", json_variant(data, [document]))
        with suppress(SnapshotError):
            read()


_POLICY = {
    "mode": "read-only",
    "allow_hosts": ["*.a.test:1"],
    "paths": {"a": "read"},
    "rules": {"a b": "ask"},
}
_OTHERS = {
    "memory": "2G",
    "wall_time": 5,
    "state_dir": "~/a",
    "audit_syslog": "a.test:514",
    "audit_limit": "1M",
}
_BACKEND = {"backend": "auto", "accept_gaps": ["a"], "backend_options": {"a": "b"}, "require_full": True}


@target(*_START, '{"Sandbox": {"state_dir": "~/$HOME", "memory": "2G"}, "Ceiling": {}}')
def settings(data):
    documents = [{"version": 1, "Sandbox": section} for section in (_POLICY, _OTHERS, _BACKEND)]
    with suppress(PolicyError):
        loading.load_files([_write("config/sandbox_kernel_config.json", json_variant(data, documents))])
