"""What `destroy` must leave alone, and what it says when it cannot finish."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sandbox_kernel import Controller, DriverError, SandboxStateError
from support.hosts import need_bubblewrap


@pytest.fixture
def controller(world):
    return Controller()


def amend(controller, id, **changes):
    path = controller.state_dir / "sandboxes" / "records" / f"{id}.json"
    stored = json.loads(path.read_text())
    stored["place"] |= changes.pop("place", {})
    path.write_text(json.dumps(stored | changes))
    return path


def test_a_folder_made_anew_is_spared_though_it_has_the_same_inode_number(controller, world):
    # A test that runs beside this one may take the freed number first.
    for attempt in range(20):
        record = controller.create(workspace=(folder := world.root / f"work{attempt}"))
        number = folder.stat().st_ino
        folder.rmdir()
        folder.mkdir()
        if folder.stat().st_ino == number:
            break
    if folder.stat().st_ino != number or subprocess.run(["lsattr", "-vd", folder]).returncode:
        pytest.skip("This file system gave another number, or does not count their uses.")
    (folder / "file").write_text("other\n")
    with pytest.raises(DriverError, match="not the folder that was created"):
        controller.destroy(record)
    assert (folder / "file").exists()


def test_a_record_with_a_bare_inode_number_is_still_destroyed(controller, world):
    record = controller.create(workspace=world.root / "work")
    amend(controller, record.id, place={"address": {"inode": str(os.stat(record.workspace).st_ino)}})
    controller.destroy(record)
    assert not os.path.exists(record.workspace)


@pytest.mark.parametrize("named", [False, True])
def test_what_is_mounted_in_a_workspace_is_spared(controller, world, named):
    record = controller.create(id="work", workspace=world.root / "work" if named else None)
    (point := Path(record.workspace, "some data")).mkdir()
    mounts = ["--dev-bind", "/", "/", "--bind", world.outside, point]
    code = "import sandbox_kernel; sandbox_kernel.Controller().destroy('work')"
    done = subprocess.run(
        [need_bubblewrap(), *mounts, sys.executable, "-c", code], capture_output=True, text=True
    )
    assert (world.outside / "file").exists()
    assert f"Something is mounted at {point}" in done.stderr
    assert controller.destroy(record).status == "destroyed"


def test_a_registered_folder_is_spared_under_any_name_for_its_host(controller, world):
    controller.create(id="outer", workspace=world.root / "outer")
    (inner := world.root / "outer" / "inner").mkdir()
    controller.register(id="inner", workspace=inner)
    for id, where in (("outer", "build1"), ("inner", "me@build1.example")):
        amend(controller, id, place={"where": where, "address": {"key": "ssh:me@build1.example:22"}})
    with pytest.raises(SandboxStateError, match="Destroy inner first"):
        controller.destroy("outer")


def test_a_record_whose_machine_is_gone_for_good_can_be_dropped(controller):
    controller.create(id="far")
    address = {"scheduler": "made-up", "worker": "made-up", "timeout": "30"}
    path = amend(controller, "far", driver="dask", kind="remote", place={"address": address})
    with pytest.raises(DriverError, match=f"no client of the scheduler.*gone for good.*{path}"):
        controller.destroy("far")
    path.unlink()
    assert controller.list() == []


def test_a_failed_create_gives_way_to_the_next_but_a_failed_sandbox_does_not(controller, world):
    with pytest.raises(DriverError, match="cannot use its config"):
        controller.create("ssh", id="work", host="build1", config=world.home / ".ssh" / "missing")
    workspace = controller.create(id="work").workspace
    amend(controller, "work", status="failed")
    with pytest.raises(SandboxStateError, match="exists"):
        controller.create(id="work")
    assert os.path.isdir(workspace)
