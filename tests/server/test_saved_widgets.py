import nbformat
import pytest

from support import saved_widgets
from support.locked import NAME, install

SLIDER = saved_widgets.saved({"model_module": "@jupyter-widgets/controls", "model_name": "IntSliderModel"})


@pytest.fixture
def path(server):
    path = server.world.workspace / "saved.ipynb"
    yield path
    path.unlink()


def read(server, path):
    return server.request("GET", f"api/contents/{path.name}").body["content"]


@pytest.mark.parametrize("module", ["anywidget", ["anywidget"]])
def test_script_in_an_untrusted_notebook_is_set_aside_and_survives_a_save(server, path, module):
    saved_widgets.write(path, widgets := saved_widgets.scripted(module))
    before = path.read_bytes()
    content = read(server, path)
    assert "widgets" not in content["metadata"]
    assert path.read_bytes() == before
    # With no outputs, saving signs it.
    server.request("PUT", f"api/contents/{path.name}", {"type": "notebook", "content": content})
    assert nbformat.read(path, 4).metadata.untrusted_widgets == widgets
    assert "widgets" not in read(server, path)["metadata"]


def test_a_trusted_notebook_keeps_its_widgets(server, path):
    saved_widgets.write(path, widgets := saved_widgets.scripted())
    saved_widgets.trust(server.world, path)
    content = read(server, path)
    assert content["metadata"]["widgets"] == widgets
    assert content["cells"][0]["metadata"]["trusted"] is True


def test_plain_widgets_are_set_aside_only_beside_a_locked_kernel(server, path):
    saved_widgets.write(path, SLIDER)
    assert read(server, path)["metadata"]["widgets"] == SLIDER
    install(server.world)
    kernel = server.request("POST", "api/kernels", {"name": NAME}).body["id"]
    try:
        assert "widgets" not in read(server, path)["metadata"]
    finally:
        server.request("DELETE", f"api/kernels/{kernel}")
    assert read(server, path)["metadata"]["widgets"] == SLIDER
