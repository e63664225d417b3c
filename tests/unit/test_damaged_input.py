"""Each kind of input on which a parser once failed. `make fuzz` looks for more."""

import pytest

from sandbox_kernel.policy.changes import SnapshotError
from sandbox_kernel.policy.errors import PolicyError
from sandbox_kernel.supervisor import framing, messages
from sandbox_kernel.supervisor.audit import read_audit
from sandbox_kernel.supervisor.snapshots.store import Snapshot

DEEP = "[" * 100_000 + "]" * 100_000


def test_an_audit_line_that_is_nested_too_deep_is_skipped(tmp_path):
    (tmp_path / "audit").mkdir()
    (tmp_path / "audit/audit.jsonl").write_text(f'{{"event": "first"}}\n{DEEP}\n')
    assert read_audit(str(tmp_path)) == [{"event": "first"}]


def test_a_snapshot_that_is_nested_too_deep_is_called_damaged(tmp_path):
    (tmp_path / "snapshot.json").write_text(DEEP)
    with pytest.raises(SnapshotError, match="is damaged"):
        Snapshot(str(tmp_path)).header()


@pytest.mark.parametrize("facts", [{"valid": None}, {"later": 1}])
def test_a_failure_with_strange_facts_keeps_its_kind_and_words(facts):
    error = framing.from_failure(messages.Failure(PolicyError.code, "Why.", facts))
    assert (type(error), str(error)) == (PolicyError, "Why.")
