import json
import os
import shutil
import threading
from pathlib import Path

import pytest

from sandbox_kernel import (
    Controller,
    DriverError,
    Policy,
    PolicyError,
    RecordError,
    Sandbox,
    SandboxBusyError,
    SandboxDeniedError,
    SandboxNotFoundError,
    SandboxStateError,
)
from support.leaks import no_leaks  # noqa: F401

STORED = Path(__file__).parent / "stored"
EVERYTHING = Policy(mode="danger-full-access")


@pytest.fixture
def controller(world):
    return Controller()


def records_of(controller):
    return controller.state_dir / "sandboxes" / "records"


def test_records_of_format_1_still_open(controller, world):
    """The files in stored/ stand for those on users' disks, so they must never be changed."""
    records_of(controller).mkdir()
    for sample in STORED.glob("*.json"):
        text = sample.read_text().replace("/home/user", str(world.home))
        (records_of(controller) / sample.name).write_text(text)
    assert [(one.id, one.driver, one.status, one.owned) for one in controller.list()] == [
        ("project", "local", "stopped", False),
        ("build", "ssh", "ready", True),
        ("broken", "ssh", "failed", True),
    ]
    controller.wake("project")
    with controller.open("project") as sandbox:
        assert sandbox.run("pwd").stdout == f"{world.workspace}\n"


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda record: json.dumps(record | {"format": 2}), "Upgrade"),
        (lambda record: json.dumps(record)[:40], "damaged"),
        (lambda record: "[]", "damaged"),
        (lambda record: json.dumps(record | {"token": "../../.."}), "damaged"),
        (lambda record: json.dumps(record | {"place": None}), "damaged"),
    ],
)
def test_an_unreadable_record_is_explained_and_hides_no_other(controller, damage, said):
    bad, good = controller.create(id="bad"), controller.create(id="good")
    path = records_of(controller) / "bad.json"
    path.write_text(text := damage(json.loads(path.read_text())))
    for call in (controller.get, controller.open, controller.destroy, lambda id: controller.create(id=id)):
        with pytest.raises(RecordError, match=said) as raised:
            call("bad")
        assert raised.value.path == str(path)
    first, second = controller.list()
    assert (first, second.id, second.status, said in second.error) == (good, "bad", "unreadable", True)
    assert path.read_text() == text and os.path.isdir(bad.workspace)


def test_illegal_transitions_name_the_status(controller):
    controller.create(id="one")
    steps = [("wake", "ready"), ("stop", None), ("stop", "stopped"), ("open", "stopped"), ("wake", None)]
    for action, refused_as in steps:
        if refused_as is None:
            getattr(controller, action)("one")
            continue
        with pytest.raises(SandboxStateError) as raised:
            getattr(controller, action)("one")
        assert (raised.value.code, raised.value.id, raised.value.status) == ("wrong-state", "one", refused_as)
    with pytest.raises(SandboxStateError, match="exists"):
        controller.create(id="one")


@pytest.mark.parametrize("id", ["", "../up", "a/b", ".dot", "local", "notebook", "x" * 64, "a\n", 7])
def test_a_bad_id_is_refused(controller, id):
    with pytest.raises(PolicyError, match="id cannot be"):
        controller.create(id=id)
    with pytest.raises((SandboxNotFoundError, PolicyError)):
        controller.destroy(id)
    assert controller.list() == []


def test_bad_folders_are_refused_and_leave_no_record(controller, world):
    empty = controller.create(workspace=world.root / "new")
    hidden = controller.create()
    for call, said in [
        (lambda: controller.create(workspace=world.outside), "not empty"),
        (lambda: controller.create(workspace=world.outside / "file"), "not a folder"),
        (lambda: controller.create(workspace=empty.workspace), empty.id),
        (lambda: controller.create(workspace=hidden.workspace), "own files"),
        (lambda: controller.register(workspace=hidden.workspace), "own files"),
        (lambda: controller.register(workspace=world.root / "missing"), "not a folder"),
        (lambda: controller.register(), "workspace="),
        (lambda: controller.create(policy=Policy()), "Give it to open"),
    ]:
        with pytest.raises(PolicyError, match=said):
            call()
    assert controller.list() == [empty, hidden]
    assert os.path.isdir(empty.workspace) and os.path.isdir(hidden.workspace)
    with pytest.raises(RecordError, match="state_dir"):
        Controller(world.outside / "file")


def test_a_failed_open_and_a_dropped_sandbox_hold_no_lease(controller):
    record = controller.create()
    with pytest.raises(PolicyError):
        controller.open(record, policy="read-only")
    assert controller.get(record).holder is None
    assert controller.open(record).run("true").ok
    controller.destroy(record)


def test_a_child_stops_with_its_parent_and_sees_the_workspace(controller):
    record = controller.create()
    with controller.open(record) as sandbox:
        child = sandbox.child()
        assert child.run("touch made").ok and child.id != record.id
        controller.stop(record)
        with pytest.raises(SandboxStateError):
            child.run("true")


@pytest.mark.parametrize("swapped", ["above/work", "above"])
def test_a_link_in_the_workspaces_place_is_neither_opened_nor_followed(controller, world, swapped):
    record = controller.create(workspace=world.root / "above" / "work")
    (world.outside / "work").mkdir()
    (world.outside / "work" / "file").write_text("other\n")
    shutil.rmtree(world.root / swapped)
    (world.root / swapped).symlink_to(world.outside)
    with pytest.raises(SandboxStateError, match="gone"):
        controller.open(record)
    controller.destroy(record)
    assert (world.outside / "file").exists() and (world.outside / "work" / "file").exists()


def test_destroy_spares_a_folder_that_was_moved_into_place(controller, world):
    record = controller.create(workspace=world.root / "work")
    os.rename(record.workspace, world.root / "aside")
    world.outside.rename(record.workspace)
    with pytest.raises(DriverError, match="not the folder that was created"):
        controller.destroy(record)
    assert controller.get(record).status == "failed"
    os.rename(record.workspace, world.outside)
    assert controller.destroy(record).status == "destroyed"
    assert (world.outside / "file").exists()


def test_destroy_spares_a_registered_folder_inside_its_workspace(controller, world):
    outer = controller.create(workspace=world.root / "outer")
    (inner := world.root / "outer" / "inner").mkdir()
    controller.register(id="inner", workspace=inner)
    with pytest.raises(SandboxStateError, match="Destroy inner first"):
        controller.destroy(outer)
    assert inner.is_dir()


def test_destroy_takes_checkpoints_and_caches_along(controller, world):
    record = controller.create()
    with controller.open(record) as sandbox:
        assert sandbox.run('echo words | tee file > "$PIP_CACHE_DIR.txt"').ok
        sandbox.checkpoint()
        shutil.copytree(controller.state_dir / "snapshots", world.root / "as-after-a-crash")
    shutil.copytree(world.root / "as-after-a-crash", controller.state_dir / "snapshots", dirs_exist_ok=True)
    assert len(world.sh("grep -rlx words ~").splitlines()) == 3
    controller.destroy(record)
    assert world.sh("grep -rlx words ~ || true") == ""


@pytest.mark.parametrize("state_dir", [None, "project/state"])
def test_records_and_workspaces_are_out_of_every_other_sandboxs_reach(world, backend, state_dir):
    world.sh("git init -q")
    with Sandbox(world.workspace, backend=backend, policy=EVERYTHING) as earlier:
        earlier.start()
        controller = Controller(state_dir and world.home / state_dir)
        one, two = controller.create(id="one"), controller.create(id="two")
        Path(two.workspace, "file").write_text("two's")
        record = records_of(controller) / "two.json"
        attempts = [
            f"grep -q two {record}",
            f"echo >> {record}",
            f"grep -q two {two.workspace}/file",
            f"touch {two.workspace}/new",
            f"mv {controller.state_dir} {world.root}/moved && mv {world.root}/moved {controller.state_dir}",
        ]
        with controller.open(one, backend=backend, policy=EVERYTHING) as sibling:
            assert sibling.run("echo own > file && cat file").stdout == "own\n"
            for sandbox in (earlier, sibling):
                assert [line for line in attempts if sandbox.run(line).ok] == []
                with pytest.raises(SandboxDeniedError):
                    sandbox.files.read_text(record)
    with controller.open(one, backend=backend) as sandbox:
        assert not sandbox.run(f"touch {world.workspace}/.git/new").ok
    world.sh("\n".join(attempts))


def test_of_threads_that_open_and_destroy_only_one_side_wins(controller):
    for _ in range(10):
        record, barrier, won = controller.create(), threading.Barrier(4), []

        def attempt(call, record=record, barrier=barrier, won=won):
            barrier.wait()
            try:
                won.append(call(record))
            except (SandboxStateError, SandboxNotFoundError):
                return

        calls = [controller.open, controller.destroy] * 2
        threads = [threading.Thread(target=attempt, args=[call]) for call in calls]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        opened = [one for one in won if isinstance(one, Sandbox)]
        assert (len(opened), len(won), os.path.isdir(record.workspace)) in [(2, 2, True), (0, 1, False)]
        for sandbox in opened:
            with pytest.raises(SandboxBusyError):
                controller.destroy(record)
            sandbox.close()
