"""Notebooks that carry widget state in their metadata."""

import subprocess
import sys

import nbformat

STATE = "application/vnd.jupyter.widget-state+json"


def scripted(module="anywidget"):
    """It leaves a harmless mark in the page."""
    names = {"_model_module": "anywidget", "_model_name": "AnyModel", "_model_module_version": "*"}
    state = names | {"_esm": "document.body.dataset.saved = 1; export default {}", "_anywidget_id": "saved"}
    model = {"model_module": module, "model_name": "AnyModel", "model_module_version": "*", "state": state}
    return saved(model)


def saved(model):
    return {STATE: {"version_major": 2, "version_minor": 0, "state": {"one": model}}}


def write(path, widgets):
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cells = [nbformat.v4.new_code_cell("import ipywidgets; ipywidgets.Label('live')")]
    metadata = {"kernelspec": kernel, "widgets": widgets}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), path)


def trust(world, path):
    code = "from nbformat.sign import main; main()"
    subprocess.run([sys.executable, "-c", code, str(path)], env=world.env, check=True)
