import json
import tempfile
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from support.tools import eventually

BOX = ".jp-Stdin-input"


@pytest.fixture(scope="module")
def shared(lab):
    notebook = lab.open(["%reload_ext sandbox_kernel\nfrom sandbox_kernel import Sandbox, current"])
    yield notebook
    notebook.close()


@pytest.fixture
def notebook(shared):
    """The module's notebook, with a new sandbox. It must still run cells after the test."""
    shared.run(0)
    yield shared
    try:
        # JupyterLab moves the focus as it removes a box, and with it the cell that would be run.
        expect(shared.page.locator(BOX)).to_have_count(0)
        later = shared.add("print(6 * 7)")
        shared.start(later)
        expect(shared.outputs(later)).to_contain_text("42")
    except BaseException:
        shared.interrupt()
        raise
    assert shared.errors == []


@pytest.fixture
def folder(lab):
    """A folder outside the workspace, whose parent is also the test's own."""
    folder = Path(tempfile.mkdtemp(dir=lab.world.outside)) / "inner"
    folder.mkdir()
    return folder


def ask(notebook, source):
    index = notebook.add(source)
    notebook.start(index)
    card = notebook.cell(index).get_by_role("region", name="Sandbox approval")
    expect(card).to_be_visible()
    return index, card


def click(card, label):
    card.get_by_role("button", name=label, exact=True).click()


def saved_outputs(notebook, index):
    return json.dumps(notebook.save().cells[index].outputs)


def test_a_click_lets_the_waiting_cell_finish(notebook, folder):
    index, card = ask(notebook, f"!touch {folder}/a && echo went' 'on")
    expect(card.get_by_role("button")).to_have_text(["Once", "Until restart", "Always", "Deny"])
    click(card, "Once")
    assert "went on" in notebook.wait(index)
    expect(card).to_have_count(0)
    saved = saved_outputs(notebook, index)
    assert "Allowed once" in saved
    assert "widget-view" not in saved


def test_typing_in_the_box_answers(notebook, folder):
    index, _ = ask(notebook, f"!touch {folder}/a")
    notebook.cell(index).locator(BOX).fill("once")
    notebook.page.keyboard.press("Enter")
    notebook.wait(index)
    assert (folder / "a").exists()


def test_a_wider_folder_is_picked_and_allowed_from_the_keyboard(notebook, folder):
    index, card = ask(notebook, f"!touch {folder}/a {folder.parent}/b")
    expect(notebook.cell(index).locator(BOX)).to_be_focused()
    card.get_by_role("combobox", name="Folder to allow").focus()
    notebook.page.keyboard.press("ArrowDown")
    expect(card.locator(".sk-card-need")).to_have_text(f"write to {folder.parent}")
    for key in ("Tab", "Enter"):
        notebook.page.keyboard.press(key)
    notebook.wait(index)
    assert (folder.parent / "b").exists()


def test_an_expired_prompt_clears_its_box(notebook, folder):
    index, card = ask(
        notebook, f"with Sandbox('.', approval_timeout=6) as box:\n    box.run('touch {folder}/a')"
    )
    expect(card.get_by_role("timer")).to_contain_text("Denied in 0:0")
    assert "nobody answered in time" in notebook.wait(index)
    expect(notebook.page.locator(BOX)).to_have_count(0)
    assert "widget-view" not in saved_outputs(notebook, index)
    assert not (folder / "a").exists()


def test_an_interrupt_denies(notebook, folder):
    index, _ = ask(notebook, f"!touch {folder}/a")
    notebook.interrupt()
    shown = notebook.wait(index)
    assert "Denied" in shown
    assert "KeyboardInterrupt" in shown


def test_a_background_jobs_card_is_answered_by_click(notebook, folder):
    index, card = ask(notebook, f"job = current().spawn('touch {folder}/a')")
    notebook.wait(index)
    click(card, "Once")
    eventually((folder / "a").exists)
    expect(notebook.outputs(index)).to_contain_text("Allowed once")


def test_a_click_reaches_a_cell_that_awaits_the_command(notebook, folder):
    index, card = ask(notebook, f"(await current().arun('touch {folder}/a')).outcome")
    click(card, "Once")
    assert "success" in notebook.wait(index)


def test_a_long_command_made_of_html_stays_text_and_can_all_be_seen(notebook):
    markup = "<img src=x onerror='window.injected=1'><script>window.injected=1</script><b>bold</b>"
    command = f'touch "{markup}"\n' + "true\n" * 60 + "touch last"
    index, card = ask(notebook, f"%sandbox set preset=strict\ncurrent().run({command!r});")
    shown = card.get_by_role("group", name="Command")
    assert shown.text_content() == command
    expect(card.locator("img, script")).to_have_count(0)
    card.get_by_role("button", name="Show all 62 lines").click()
    assert shown.evaluate("element => element.scrollHeight <= element.clientHeight + 1")
    click(card, "Deny")
    assert "<img src=x" in notebook.wait(index)
    assert notebook.page.evaluate("window.injected") is None


def test_a_block_has_a_button_that_allows_it_next_time_and_is_not_saved(notebook, folder):
    index, card = ask(notebook, f"!touch {folder}/a")
    click(card, "Deny")
    notebook.wait(index)
    notice = notebook.cell(index).get_by_role("region", name="Sandbox block")
    expect(notice).to_contain_text(f"write to {folder}")
    saved = saved_outputs(notebook, index)
    assert "%sandbox allow write" in saved
    assert "widget-view" not in saved
    click(notice, "Allow for next time")
    expect(notice.get_by_role("status")).to_contain_text("Allowed until restart")
    assert not (folder / "a").exists()
    expect(notebook.page.locator(BOX)).to_have_count(0)
    notebook.run(index)
    assert (folder / "a").exists()


def test_a_block_can_be_allowed_and_its_cell_run_again(notebook, folder):
    index, card = ask(notebook, f"!touch {folder}/a")
    click(card, "Deny")
    notebook.wait(index)
    click(notebook.cell(index).get_by_role("region", name="Sandbox block"), "Allow and run again")
    eventually((folder / "a").exists)
    notebook.wait(index)


@pytest.mark.slow
def test_the_tour_runs_from_top_to_bottom(open_notebook):
    tour = nbformat.read(Path(__file__).parents[2] / "notebooks" / "tour.ipynb", as_version=4)
    cells = [cell for cell in tour.cells if cell.cell_type == "code"]
    notebook = open_notebook([cell.source for cell in cells] + ["print(6 * 7)"])
    notebook.page.evaluate("void window.jupyterapp.commands.execute('notebook:run-all-cells')")
    for wanted, answer in (("planted.txt", "Deny"), ("127.0.0.1", "Deny"), ("numbers.txt", "Once")):
        click(notebook.page.get_by_role("region", name="Sandbox approval").filter(has_text=wanted), answer)
    expect(notebook.outputs(len(cells))).to_contain_text("42")
    outputs = [output for cell in notebook.save().cells for output in cell.outputs]
    (results,) = filter(None, (output.get("data", {}).get("application/json") for output in outputs))
    assert [held for checks in results.values() for held in checks.values()] == [True] * 7
    assert "copied" in json.dumps(outputs)
    assert "widget-view" not in json.dumps(outputs)
