import msgspec
import pytest

from sandbox_kernel import Limits, Policy, PolicyError, Sandbox, SandboxDeniedError
from sandbox_kernel.supervisor import messages as m
from support.hosts import Approver
from support.tools import is_alive


def test_a_child_can_only_narrow(world, open_any):
    parent = open_any(limits=Limits(memory="1G"), approver=(approver := Approver("once")))
    child = parent.child(policy=Policy(paths={"data": "read"}, network="deny"), limits=Limits(wall_time=60))
    grandchild = child.child(policy=Policy(mode="read-only", paths={"out": "write"}))
    assert child.run("touch a").ok
    assert grandchild.run("mkdir out").ok
    assert [sandbox.run("mkdir data").outcome for sandbox in (child, grandchild)] == ["denied"] * 2
    assert (grandchild.run("touch b").outcome, approver.requests) == ("denied", [])
    info = grandchild.info()
    assert (info.policy.network, info.limits.memory, info.limits.wall_time) == ("deny", 2**30, 60)
    for wider in (
        {"policy": Policy(network="loopback")},
        {"policy": Policy(paths={"data/x": "write"})},
        {"policy": Policy(allow_unconfined=True)},
        {"limits": Limits(memory="2G")},
    ):
        with pytest.raises(PolicyError, match="wider"):
            child.child(**wider)


def test_a_child_follows_its_parents_grants_and_later_settings(world, open_any):
    parent = open_any(approver=(approver := Approver("session", "deny")))
    first, second = parent.child(), parent.child()
    write = f"echo a > {world.outside}/a"
    assert [sandbox.run(write).ok for sandbox in (first, second, parent)] == [True, False, False]
    assert approver.requests[0].sandbox_id == first.id
    parent._handle.ask(m.AddGrant("write", str(world.outside)), list[dict])
    assert second.run(write).ok
    setup = parent._handle.setup
    parent._handle.configure(
        msgspec.structs.replace(setup, policy=Policy(mode="read-only")._over(setup.policy))
    )
    assert not second.run("echo a > a").ok


def test_who_sees_and_kills_what(open_sandbox):
    parent = open_sandbox()
    first, second = parent.child(), parent.child()
    job = first.spawn("echo $$; cat > $TMPDIR/note; exec sleep 600")
    inner_pid = job.reader.readline().decode().strip()
    job.close_stdin()
    assert (parent.processes(), second.processes()) == ([job], [])
    assert parent.process(job.id).stdout == f"{inner_pid}\n"
    with pytest.raises(KeyError):
        second.process(job.id)
    with pytest.raises(SandboxDeniedError):
        parent.process(job.id).kill()
    assert not second.run(f"cat {first.info().temp_dir}/note").ok
    second.run(f"grep -qs sleep /proc/{inner_pid}/comm && kill -9 {inner_pid}")
    assert is_alive(job.pid)
    seen = parent.process(job.id)
    parent.close()
    assert (first.status, seen.wait(60).outcome, is_alive(job.pid)) == ("closed", "cancelled", False)


def test_closing_a_child_leaves_a_temporary_workspace(world):
    with Sandbox.temporary() as parent:
        with parent.child() as child:
            assert child.run("echo a > a").ok
        assert parent.run("cat a").stdout == "a\n"
