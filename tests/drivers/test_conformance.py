"""What every driver must do. To add one, put a module with a `kit` in kits/."""

import os
import runpy
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from sandbox_kernel import (
    Controller,
    Limits,
    Policy,
    PolicyError,
    SandboxBusyError,
    SandboxDeniedError,
    SandboxNotFoundError,
    SandboxStateError,
)
from sandbox_kernel.drivers.base import API_VERSION, KINDS
from sandbox_kernel.drivers.registry import load_driver
from support.tools import eventually
from support.world import World

KITS = sorted((Path(__file__).parent / "kits").glob("*.py"))


@pytest.fixture(scope="module", params=KITS, ids=lambda path: path.stem)
def site(request):
    """One world and one server for all of a driver's tests."""
    world = World()
    (folder := world.root / "kit").mkdir()
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
                patch.delenv(name)
            for name, value in world.env.items():
                patch.setenv(name, value)
            with runpy.run_path(str(request.param))["kit"](folder) as kit:
                yield world, kit
    finally:
        world.remove()


@pytest.fixture(scope="module")
def kit(site):
    return site[1]


@pytest.fixture(scope="module")
def outside(site):
    return site[0].outside


@pytest.fixture(scope="module")
def controller(site):
    controller = Controller()
    yield controller
    for record in controller.list():
        controller.destroy(record)


@pytest.fixture(scope="module")
def record(controller, kit):
    return controller.create(kit.driver, **kit.options)


@pytest.fixture(scope="module")
def sandbox(controller, record):
    with controller.open(record) as sandbox:
        yield sandbox


def sleeper():
    """A command line that no other test has."""
    return ["sleep", f"900.{int.from_bytes(os.urandom(4))}"]


def is_running(argv):
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cmdline() == argv:
                return True
    return False


def test_it_declares_itself_and_its_record_agrees(controller, kit, record):
    driver = load_driver(kit.driver)
    assert (driver.api_version, driver.kind in KINDS) == (API_VERSION, True)
    assert driver.default_folder
    assert ("register" in driver.capabilities) == (kit.existing is not None)
    assert (record.driver, record.kind, record.status, record.owned) == (
        kit.driver,
        driver.kind,
        "ready",
        True,
    )
    assert Controller().refresh(record.id).workspace == record.workspace
    assert record.id in [one.id for one in controller.list()]


def test_an_unknown_option_is_refused_and_leaves_no_record(controller, kit):
    with pytest.raises(PolicyError, match="colour"):
        controller.create(kit.driver, id="odd", colour="red", **kit.options)
    with pytest.raises(SandboxNotFoundError):
        controller.get("odd")


def test_commands_run_in_the_workspace(sandbox, record):
    result = sandbox.run('pwd; cat; echo "$WORD" >&2; exit 3', stdin=b"\xff\x00", env={"WORD": "a b"})
    assert result.stdout_bytes == f"{record.workspace}\n".encode() + b"\xff\x00"
    assert (result.stderr, result.exit_code, result.outcome) == ("a b\n", 3, "failure")
    assert (sandbox.id, str(sandbox.workspace)) == (record.id, record.workspace)
    assert sandbox.info().where == record.where


def test_commands_and_the_file_api_see_the_same_files(sandbox):
    sandbox.files.write_text("in/ü $x.txt", "one\n")
    assert sandbox.run("cat in/*; echo two > in/b").stdout == "one\n"
    assert sandbox.files.read_text("in/b") == "two\n"
    assert list(sandbox.files.find("in/*")) == ["in/b", "in/ü $x.txt"]


def test_the_tools_repair_a_file(sandbox):
    sandbox.files.write_text("sum.sh", "echo $((2 - 2))\n")
    sandbox.tools().call("edit_file", {"path": "sum.sh", "old": "2 - 2", "new": "2 + 2"})
    assert sandbox.run("bash sum.sh").stdout == "4\n"


def test_the_policy_holds(sandbox, outside):
    assert sandbox.run(f"echo changed > {outside}/file").outcome == "denied"
    with pytest.raises(SandboxDeniedError):
        sandbox.files.write_text(outside / "file", "changed")
    assert (outside / "file").read_text() == "original\n"
    assert not sandbox.run("touch narrowed", policy=Policy(mode="read-only")).ok
    assert sandbox.run("touch narrowed").ok


def test_the_approver_is_asked_here(controller, record, sandbox, outside):
    asked = []
    with controller.open(record, approver=lambda request: asked.append(request) or "once") as asking:
        assert asking.run(f"echo yes > {outside}/approved").ok
    assert [need.kind for request in asked for need in request.needs] == ["write"]
    assert (outside / "approved").read_text() == "yes\n"


def test_limits_hold(sandbox):
    result = sandbox.run(sleeper(), limits=Limits(wall_time=0.2))
    assert (result.outcome, result.limit) == ("limit", "wall_time")


def test_a_process_takes_input_and_can_be_killed(sandbox):
    process = sandbox.spawn("cat")
    process.write("hello\n")
    eventually(lambda: process.stdout == "hello\n")
    process.kill()
    assert process.wait().exit_code < 0


def test_two_opens_share_files_and_their_queue_but_not_their_folders(controller, record, sandbox):
    sandbox.files.mkdir("sub")
    with controller.open(record, cwd="sub") as second, ThreadPoolExecutor(1) as pool:
        assert second.id == record.id
        assert second.run("pwd").stdout == f"{record.workspace}/sub\n"
        assert sandbox.run("pwd").stdout == f"{record.workspace}\n"
        with sandbox.files.lock("sub/shared"):
            waiting = pool.submit(second.files.write_text, "shared", "second")
            with pytest.raises(TimeoutError):
                waiting.result(0.3)
            sandbox.files.write_text("sub/shared", "first")
        waiting.result(60)
        assert [entry.path for entry in second.files.list()] == ["shared"]
    assert sandbox.run("cat sub/shared").stdout == "second"
    with pytest.raises(PolicyError, match="nowhere"):
        controller.open(record, cwd="nowhere")


def test_its_life_from_create_to_destroy(controller, kit, sandbox, outside):
    mine, argv = controller.create(kit.driver, id="life", **kit.options), sleeper()
    with controller.open("life") as first:
        assert first.run(f"echo kept > file; ln -s {outside} link; mkdir shut; chmod 0 shut").ok
        assert "kept" not in sandbox.run(f"cat {mine.workspace}/file").stdout
        first.spawn(argv)
        eventually(lambda: is_running(argv))
        with pytest.raises(SandboxBusyError):
            controller.destroy("life")
    eventually(lambda: not is_running(argv))
    assert controller.get("life").holder is None

    with controller.open("life") as second:
        if "stop" in load_driver(kit.driver).capabilities:
            process = second.spawn(argv)
            assert controller.stop("life").status == "stopped"
            assert process.wait().outcome == "cancelled"
            for call in (lambda: second.run("true"), lambda: controller.open("life")):
                with pytest.raises(SandboxStateError, match="wake"):
                    call()
            assert controller.wake("life").status == "ready"
        assert second.run("cat file").stdout == "kept\n"

    assert controller.destroy("life").status == "destroyed"
    assert not os.path.lexists(mine.workspace)
    assert (outside / "file").read_text() == "original\n"
    with pytest.raises(SandboxNotFoundError):
        controller.open("life")


def test_a_registered_folder_is_never_deleted(controller, kit, site):
    if kit.existing is None:
        with pytest.raises(PolicyError, match="cannot register"):
            controller.register(kit.driver)
        return
    (folder := site[0].root / "existing").mkdir()
    (folder / "file").write_text("mine\n")
    record = controller.register(kit.driver, **kit.existing(str(folder)))
    with controller.open(record) as sandbox:
        assert (record.owned, sandbox.run("cat file").stdout) == (False, "mine\n")
    folder.rename(moved := folder.with_name("moved"))
    assert controller.refresh(record).status == "gone"
    moved.rename(folder)
    assert controller.refresh(record).status == "ready"
    controller.destroy(record)
    assert (folder / "file").read_text() == "mine\n"
