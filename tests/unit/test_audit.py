import json
import os
import pwd
import socket
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

from sandbox_kernel.policy.grants import Need
from sandbox_kernel.supervisor.audit import AuditLog, read_audit


@pytest.fixture
def state(tmp_path):
    return str(tmp_path / "state")


@pytest.fixture
def log(state):
    return AuditLog(state, limit=2**24, syslog=None)


def total(state):
    return sum(path.stat().st_size for path in Path(state, "audit").iterdir())


def test_a_record_has_its_header_and_its_facts(state, log):
    assert read_audit(state) == []
    log.record(
        "asked", needs=[Need("read", "/caf\udce9\n")], cwd=Path("/a"), user="x", ratio=float("nan"), n=1
    )
    [record] = read_audit(state)
    assert datetime.fromisoformat(record.pop("time")).tzinfo
    assert record == {
        "version": 1,
        "user": pwd.getpwuid(os.getuid()).pw_name,
        "event": "asked",
        "user_": "x",
        "needs": [{"kind": "read", "target": "/caf\udce9\n"}],
        "cwd": "/a",
        "ratio": "nan",
        "n": 1,
    }
    assert Path(state, "audit/audit.jsonl").stat().st_mode & 0o777 == 0o600


def test_no_secret_reaches_the_file(state, log):
    log.record(
        "command",
        argv=("tool", "--token", "hunter2"),
        nested=[{"url": b"https://me:hunter2@example.com", "env": {"API_KEY": "hunter2"}}],
        error=ValueError("password=hunter2"),
        long="x" * 4080 + " https://me:hunter2hunter2@example.com " + "x" * 9000,
    )
    assert "hunt" not in Path(state, "audit/audit.jsonl").read_text()
    assert read_audit(state)[0]["argv"] == ["tool", "--token", "[redacted]"]


def test_long_values_keep_both_ends(state, log):
    log.record("command", command="first" + " " * 100_000 + "last", argv=[str(n) for n in range(5000)])
    [record] = read_audit(state)
    assert record["command"].split() == ["first", "[cut", "91817", "characters]", "last"]
    assert (record["argv"][0], record["argv"][512], record["argv"][-1]) == ("0", "[cut 3976 items]", "4999")


def test_rotation_keeps_the_newest_within_the_limit(state):
    log = AuditLog(state, limit=10_000, syslog=None)
    for n in range(400):
        log.record("step", n=n, text="é" * 50_000 if n == 200 else "")
        assert total(state) <= 10_000
    kept = [record["n"] for record in read_audit(state, last=1000)]
    assert len(kept) > 50
    assert kept == list(range(400 - len(kept), 400))


def test_a_lowered_limit_holds_from_the_first_record(state):
    for limit, count in ((100_000, 800), (10_000, 1)):
        log = AuditLog(state, limit=limit, syslog=None)
        for _ in range(count):
            log.record("step")
    assert total(state) <= 10_000


def test_reading_filters_before_it_counts(state, log):
    for n in range(2000):
        log.record("step", n=n, workspace="/rare" if n % 500 == 0 else "/usual")
    assert [record["n"] for record in read_audit(state, last=3, workspace="/rare")] == [500, 1000, 1500]
    assert [record["n"] for record in read_audit(state, last=5000)] == list(range(2000))
    assert read_audit(state, last=0) == []


def test_a_torn_line_costs_only_itself(state, log):
    log.record("before")
    with open(f"{state}/audit/audit.jsonl", "ab") as file:
        file.write(b'\xff\n7\n{"version": 1, "ti')
    log.record("after")
    assert [record["event"] for record in read_audit(state)] == ["before", "after"]


def test_many_supervisors_lose_nothing_across_rotations(state):
    script = (
        "import sys; from sandbox_kernel.supervisor.audit import AuditLog\n"
        "log = AuditLog(sys.argv[1], limit=400_000, syslog=None); sys.stdin.read()\n"
        "for n in range(500): log.record('step', who=sys.argv[2], n=n)"
    )
    writers = [
        subprocess.Popen([sys.executable, "-c", script, state, w], stdin=subprocess.PIPE) for w in "abcd"
    ]
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 4
    records = read_audit(state, last=9999)
    assert Path(state, "audit/audit.2.jsonl").exists()
    for who in "abcd":
        assert [record["n"] for record in records if record["who"] == who] == list(range(500))


def test_an_unwritable_log_raises(state, log):
    Path(state).write_text("")
    with pytest.raises(NotADirectoryError):
        log.record("command")


@pytest.mark.parametrize("kind", ["udp", "datagram", "stream"])
def test_syslog_gets_the_same_record(state, tmp_path_factory, kind):
    family = socket.AF_INET if kind == "udp" else socket.AF_UNIX
    with socket.socket(family, socket.SOCK_STREAM if kind == "stream" else socket.SOCK_DGRAM) as server:
        server.settimeout(30)
        server.bind(("127.0.0.1", 0) if kind == "udp" else str(tmp_path_factory.mktemp("s") / "log"))
        if kind == "stream":
            server.listen()
        address = "{}:{}".format(*server.getsockname()) if kind == "udp" else server.getsockname()
        with closing(AuditLog(state, limit=2**20, syslog=address)) as log:
            log.record("command", command="TOKEN=abc make")
            with server.accept()[0] if kind == "stream" else server as source:
                header, _, message = source.recv(65536).partition(b": ")
    assert header.startswith(b"<14>sandbox-kernel[")
    assert [json.loads(message)] == read_audit(state)


@pytest.mark.parametrize("listening", [True, False])
def test_a_stuck_or_missing_syslog_holds_nothing_up(state, tmp_path_factory, listening):
    address = str(tmp_path_factory.mktemp("s") / "log")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        if listening:
            server.bind(address)
        with closing(AuditLog(state, limit=2**24, syslog=address)) as log:
            for _ in range(2000):
                log.record("step")
    assert len(read_audit(state, last=9999)) == 2000
