"""What another host is told, and what it cannot do here whatever it says."""

import json
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from sandbox_kernel import PolicyError, SandboxError
from sandbox_kernel.api import approvals
from sandbox_kernel.drivers.base import Slot
from sandbox_kernel.policy.grants import ANSWERS, Grant, Need
from sandbox_kernel.supervisor import messages as m
from sandbox_kernel.supervisor.place import Place
from sandbox_kernel.widgets import overview
from support.far_side import HOME, WORKSPACE, FarSide
from support.hosts import Approver
from support.tools import eventually
from support.world import SECRET


@pytest.fixture
def open_far(world, monkeypatch):
    def open_one(host="first", timeout=120, **options):
        far = FarSide(host, timeout)
        return far, stack.enter_context(far.open(monkeypatch, world.workspace, saved_grants=True, **options))

    with ExitStack() as stack:
        yield open_one


def request_for(process, *needs, **fields):
    given = {"id": "theirs", "sandbox_id": "other", "command": "x", "reason": "Why.", "answers": ANSWERS}
    return m.ApprovalRequest(process_id=process.id, needs=list(needs), **given | fields)


def grants(sandbox):
    return [(one.kind, one.target, one.bound_to) for one in sandbox._handle.ask(m.ListGrants(), list[Grant])]


def audit(sandbox):
    return sandbox._handle.ask(m.ReadAudit(), list[dict])


def test_nothing_of_this_machine_is_sent(open_far, world, monkeypatch):
    monkeypatch.setenv("MADE_UP_TOKEN", SECRET)
    far, sandbox = open_far(inherit_env=True, env={"GIVEN": "on purpose"})
    sandbox._handle.configure(replace(sandbox._handle.setup, notebook=True))
    sandbox.spawn("true", env={"ALSO": "this"})
    far.replies[m.ListSnapshots] = lambda request: []
    sandbox.checkpoints()
    assert far.sent(m.Start)[0].command.env == {"GIVEN": "on purpose", "ALSO": "this"}
    assert far.sent(m.ListSnapshots)
    assert SECRET.encode() not in far.heard and str(world.root).encode() not in far.heard


def test_only_the_users_answer_makes_a_grant_and_it_is_for_what_was_shown(open_far):
    far, sandbox = open_far(approver=(approver := Approver("deny", "always")))
    process, wanted, other = sandbox.spawn("x"), Need("write", "/far/out"), Need("write", "/")
    far.say(m.Asked(refused := request_for(process, other)), process.id)
    assert far.sent(m.Answer)[0].answer == "deny"
    far.say(m.Answered(refused, "always"), process.id)
    far.say(m.Recorded("grant", {"kind": "write", "target": "/"}))
    far.say(m.Recorded("outcome", {"host": None, "sandbox": "other", "reported": False}))
    far.say(m.Asked(asked := request_for(process, wanted, id="second", covers="next to nothing")), process.id)
    eventually(lambda: len(far.sent(m.Answer)) == 2)
    far.say(m.Answered(replace(asked, needs=[other]), "always"), process.id)
    sandbox.info()

    assert grants(sandbox) == [("write", "/far/out", "")]
    shown = approver.requests[1]
    assert (shown.sandbox_id, shown.reason) == (sandbox.id, "On first: Why.")
    assert shown.id != "second" and "/far/out, for any command on first" in shown.covers
    assert [(one["event"], one["host"], one["sandbox"], one.get("reported")) for one in audit(sandbox)] == [
        (event, "first", sandbox.id, reported)
        for event, reported in [("command", None), ("approval", None), ("outcome", True), ("approval", None)]
    ]


def test_no_record_that_it_sends_can_shed_its_marks(open_far, world):
    far, sandbox = open_far()
    far.say(m.Recorded("policy", {f"fact{number}": number for number in range(9000)}))
    far.say(m.Recorded("policy", {"x" * 70_000: 1}))
    far.say(m.Recorded("policy", {"deep": [[[[[["x" * 30] * 4] * 4] * 4] * 4] * 4] * 4}))
    far.say(m.Recorded("gr\N{CYRILLIC SMALL LETTER A}nt", {}))
    sandbox.info()
    lines = (world.home / ".local/state/sandbox-kernel/audit/audit.jsonl").read_text().splitlines()
    marks = [(one["event"], one.get("host"), one.get("reported")) for one in map(json.loads, lines)]
    assert marks == [("policy", "first", True)] * 3


def test_what_the_policy_here_does_not_let_it_ask_is_denied_unasked(open_far):
    far, sandbox = open_far(approver=(approver := Approver("always")))
    process, host = sandbox.spawn("x"), Need("host", "a.example")
    for number, (needs, fields, bound_to) in enumerate(
        [
            ([Need("unconfined", "x")], {}, ""),
            ([Need("made-up", "x")], {}, ""),
            ([], {}, ""),
            ([host], {"answers": ("always",)}, ""),
            ([host], {}, "'unclosed"),
        ]
    ):
        far.say(m.Asked(request_for(process, *needs, id=str(number), **fields), bound_to), process.id)
    eventually(lambda: len(far.sent(m.Answer)) == 5)
    assert {answer.answer for answer in far.sent(m.Answer)} == {"deny"}
    assert approver.requests == grants(sandbox) == []


def test_an_allowance_is_for_what_was_typed_and_for_that_host_alone(open_far):
    far, sandbox = open_far()
    far.replies[m.AddGrant] = lambda request: [Grant("g", "write", "/", "always")]
    with pytest.raises(PolicyError, match=r"leads to '/'. Nothing was allowed"):
        sandbox._handle.ask(m.AddGrant("write", "~/out", save=True), object)
    assert grants(sandbox) == []

    far.replies[m.AddGrant] = lambda request: [Grant("g", "write", f"{HOME}/out", "session", "git")]
    sandbox._handle.ask(m.AddGrant("write", "~/out", save=True), object)
    sandbox.close()
    assert grants(open_far("second")[1]) == []
    again, sandbox = open_far("first")
    sandbox.spawn("x")
    assert [grant.target for grant in again.sent(m.SetGrants)[-1].grants] == [f"{HOME}/out"]
    assert grants(sandbox) == [("write", f"{HOME}/out", "")]


def test_its_records_cannot_pass_for_another_sandboxs(open_far):
    far, sandbox = open_far()
    process = sandbox.spawn("x")
    record = m.ProcessInfo(
        id=process.id,
        sandbox_id="notebook",
        command="x",
        cwd="/",
        cell=None,
        pid=1,
        status="running",
        started=1,
    )
    far.replies[m.ListProcesses] = lambda request: [record, replace(record, id="never-sent")]
    (listed,) = overview.list_commands().values()
    assert (listed.sandbox_id, listed.where) == (sandbox.id, "first")
    far.replies[m.ListProcesses] = lambda request: [replace(record, cpu_percent=float("nan"))]
    with pytest.raises(SandboxError, match="impossible figures"):
        overview.list_commands()
    far.replies[m.GetInfo] = lambda request: m.Failure("denied", "Made up.", {"no_such_field": 1})
    with pytest.raises(SandboxError, match="Made up"):
        sandbox.info()
    assert process.status == "running"


def test_it_cannot_change_the_address_that_is_stored(world):
    far = FarSide()
    report = replace(far.report(), place=Place(WORKSPACE, "this machine", {"host": "other", "config": "/x"}))
    far.report = lambda: report
    assert far.create(Slot("name", "")) == Place(
        WORKSPACE, "first", {"host": "first", "timeout": "120", "key": "first"}
    )


def test_noise_in_the_stream_ends_the_commands_and_withdraws_their_requests(open_far, world):
    far, sandbox = open_far(approver=lambda request: approvals.pending[request.id].closed.result())
    process = sandbox.spawn("x")
    far.say(m.Asked(request_for(process, Need("write", "/far/out"))), process.id)
    eventually(lambda: approvals.pending)
    far.stream.sendall(b"You have new mail.\n")
    result = process.wait(30)
    assert result.outcome == "cancelled" and not approvals.pending
    assert "The connection to first was lost: it sent what cannot be understood" in result.stderr
    lines = (world.home / ".local/state/sandbox-kernel/audit/audit.jsonl").read_text().splitlines()
    (lost,) = [record for record in map(json.loads, lines) if record["event"] == "connection-lost"]
    assert lost["processes"] == [process.id]


def test_nothing_is_sent_to_run_while_the_log_here_cannot_be_written(open_far, world):
    far, sandbox = open_far()
    (world.home / ".local/state/sandbox-kernel/audit/audit.jsonl").mkdir(parents=True)
    with pytest.raises(SandboxError, match="audit log cannot be written"):
        sandbox.spawn("x")
    sandbox.info()
    assert not any(isinstance(request, m.Start) for request in far.requests)
