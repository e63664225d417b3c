"""Other packages' drivers: sound, broken and indiscreet."""

import re
import sys
import traceback
from pathlib import Path

import pytest

from sandbox_kernel import Controller, DriverError
from sandbox_kernel.api import doctor

DOCS = Path(__file__).parents[2] / "docs" / "drivers.md"
MODULE = """
from sandbox_kernel.drivers.folder import LocalDriver

class Old(LocalDriver):
    api_version = 0

class Odd(LocalDriver):
    kind = "orbital"

class Leaky(LocalDriver):
    reachable = True

    def create(self, slot, *, password=None):
        if password:
            raise RuntimeError(f"{password} was refused by https://me:hunter2hunter2@example.invalid/")
        return super().create(slot)

    def exists(self, place):
        if not Leaky.reachable:
            raise OSError("no answer for API_TOKEN=hunter2hunter2")
        return True
"""
ENTRY_POINTS = """
[sandbox_kernel.drivers]
old = more_drivers:Old
odd = more_drivers:Odd
leaky = more_drivers:Leaky
absent = no_such_module:Driver
seeded = seeded_driver:SeededDriver
"""


@pytest.fixture
def controller(world, monkeypatch):
    info = world.root / "site-packages" / "more_drivers-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: more-drivers\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    (info.parent / "more_drivers.py").write_text(MODULE)
    example = next(
        code for code in re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.S) if "class " in code
    )
    (info.parent / "seeded_driver.py").write_text(example)
    monkeypatch.syspath_prepend(info.parent)
    yield Controller()
    for name in ("more_drivers", "seeded_driver"):
        sys.modules.pop(name, None)


def test_a_driver_that_cannot_load_is_reported_and_harms_no_other(controller):
    report = doctor.render(doctor.examine())
    for name, reason in {"old": "API version 0", "odd": "orbital", "absent": "no_such_module"}.items():
        with pytest.raises(DriverError, match=reason) as raised:
            controller.create(name)
        assert raised.value.driver == name
        assert re.search(f"driver {name}: unavailable.*{reason}", report)
    with pytest.raises(DriverError, match="Did you mean 'memory'"):
        controller.create("memroy")
    assert "driver local: loads" in report
    assert controller.list() == []
    assert controller.create("local").status == "ready"


def test_errors_are_stored_and_shown_without_secrets(controller, world):
    password = "correct" + " horse"
    with pytest.raises(DriverError, match="was refused") as failed:
        controller.create("leaky", id="failed", password=password)
    controller.create("leaky", id="lost")
    sys.modules["more_drivers"].Leaky.reachable = False
    with pytest.raises(DriverError, match="no answer") as lost:
        controller.refresh("lost")

    records = Controller().list()
    assert [(one.status, one.error) for one in records] == [
        ("failed", str(failed.value)),
        ("ready", str(lost.value)),
    ]
    stored = world.sh(f"cat {controller.state_dir}/sandboxes/records/*.json")
    shown = "".join(traceback.format_exception(failed.value) + traceback.format_exception(lost.value))
    assert not re.search(f"hunter2|{password}", stored + shown)
    assert failed.value.__context__ is None

    sys.modules["more_drivers"].Leaky.reachable = True
    assert controller.refresh("lost").error is None
    assert controller.destroy("failed").status == "destroyed"


def test_the_example_in_the_docs_works(controller, world):
    record = controller.create("seeded", template=str(world.outside))
    with controller.open(record) as sandbox:
        assert sandbox.run("cat file").stdout == "original\n"
    controller.destroy(record)
    assert not Path(record.workspace).exists()
