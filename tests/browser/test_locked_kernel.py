from playwright.sync_api import expect

from support.locked import NAME, cli


def test_a_python_cell_waits_for_and_gets_an_approval_from_the_panel(lab, open_notebook):
    assert cli(lab.world, "install-kernel", "--user").returncode == 0
    (folder := lab.world.outside / "for-the-locked-kernel").mkdir()
    write = f"open({str(folder / 'file')!r}, 'w').write('approved')"
    notebook = open_notebook([write, "import ipywidgets; ipywidgets.Label(str(6 * 7))"], kernel=NAME)
    page = notebook.page
    expect(page.locator("#jp-main-statusbar .skp-status")).to_contain_text("locked, workspace-write")

    notebook.start(0)
    expect(notebook.outputs(0)).to_contain_text("Answer in the Sandbox panel")
    page.get_by_role("alert").get_by_role("button", name="Review").click()
    request = page.get_by_role("group", name="Approval request")
    expect(request).to_contain_text(f"write to {folder}")
    assert notebook.is_busy(0)
    assert list(folder.iterdir()) == []
    request.get_by_role("button", name="Once").click()
    assert "Allowed once" in notebook.wait(0)
    assert (folder / "file").read_text() == "approved"

    notebook.run(1)
    expect(notebook.outputs(1).locator(".widget-label")).to_have_text("42")
    assert notebook.errors == []
