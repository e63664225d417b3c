import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def notebook(lab):
    notebook = lab.open(["%load_ext sandbox_kernel"], height=1200)
    notebook.run(0)
    yield notebook
    notebook.close()
    assert notebook.errors == []


def strip_of(notebook, cell):
    return notebook.outputs(cell).get_by_role("group", name="Running command")


def test_stop_ends_the_command_and_the_cell_goes_on(notebook):
    cell = notebook.add("!sleep 600\nprint('went on', _exit_code)")
    notebook.start(cell)
    strip = strip_of(notebook, cell)
    expect(strip).to_contain_text(re.compile(r"Running 0:\d\d.*CPU \d+%.*Memory [\d.]+ .iB"))
    strip.get_by_role("button", name="Stop sleep 600").click()
    assert "went on -2" in notebook.wait(cell)
    expect(strip).to_have_count(0)


@pytest.mark.parametrize(
    ("name", "before", "after", "shown"),
    [
        ("bar", r"start\n\r10 of 99\r20 of 99", r"\r99 of 99\n", ["start", "99 of 99"]),
        ("dots", r"start\nWorking... ", r"done\n", ["start", "Working... done"]),
    ],
)
def test_the_strip_goes_and_leaves_the_output_whole(notebook, name, before, after, shown):
    cell = notebook.add(f"!printf '{before}'; until test -e {name}; do sleep 0.1; done; printf '{after}'")
    notebook.start(cell)
    expect(strip_of(notebook, cell)).to_be_visible()
    (notebook.lab.world.workspace / name).touch()
    notebook.wait(cell)
    expect(strip_of(notebook, cell)).to_have_count(0)
    outputs = notebook.save().cells[cell].outputs
    assert [output.data for output in outputs if "data" in output] == [{"text/plain": ""}]
    assert [line for output in outputs for line in output.get("text", "").splitlines()] == shown
