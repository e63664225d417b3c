# ruff: noqa: F811
"""Script in a notebook's saved widgets runs on opening only if the notebook is trusted."""

from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from browser.conftest import open_notebook  # noqa: F401
from support import saved_widgets
from support.browser import Lab, launch_chromium
from support.tools import comes_true


@pytest.fixture(scope="module")
def lab():
    with (
        sync_playwright() as playwright,
        launch_chromium(playwright) as browser,
        closing(Lab(browser)) as lab,
    ):
        yield lab


@pytest.mark.parametrize("trusted", [True, False])
def test_saved_script_runs_only_in_a_trusted_notebook(open_notebook, trusted):
    notebook = open_notebook(["pass"])
    saved_widgets.write(notebook.path, saved_widgets.scripted())
    if trusted:
        saved_widgets.trust(notebook.lab.world, notebook.path)
    notebook.page.reload()
    notebook.wait_until_ready()
    # A live widget is drawn only after the saved ones have been restored.
    notebook.run(0)
    expect(notebook.outputs(0).locator(".widget-label")).to_have_text("live")

    def has_run():
        return notebook.page.evaluate("'saved' in document.body.dataset")

    assert comes_true(has_run) if trusted else not has_run()
