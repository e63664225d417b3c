import pytest
from playwright.sync_api import sync_playwright

from support.browser import Lab, launch_chromium


# Not for the whole run: while Playwright is open, its event loop makes `asyncio.run` fail on this thread.
@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def lab(browser):
    # A base URL like JupyterHub's, so that nothing comes to depend on being at the root.
    lab = Lab(browser, base_url="/user/test/")
    yield lab
    lab.close()


@pytest.fixture
def open_notebook(lab):
    """Opens notebooks that are closed, with their kernels, after the test."""
    notebooks = []

    def open_one(cells, **options):
        notebooks.append(lab.open(cells, **options))
        return notebooks[-1]

    yield open_one
    for notebook in notebooks:
        notebook.close()
