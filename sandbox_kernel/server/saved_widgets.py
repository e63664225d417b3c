"""Sets aside the widgets saved in an untrusted notebook, where they could run script.

JupyterLab makes their models on opening, whatever the notebook's trust. anywidget, which this package
installs, runs a model's script at once. Other models could stand in for, or be linked to, those of a locked
kernel, which can write its own notebook.
"""

from collections.abc import Iterator
from typing import Any

SET_ASIDE = "untrusted_widgets"
_LAUNCHER = "ipython.locked.launcher"


def _texts(value: object) -> Iterator[str]:
    """At any depth, since the front end also takes a module's name from a list."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value


def _runs_a_locked_kernel(kernels: Any) -> bool:
    specs = (getattr(kernels.get_kernel(id), "kernel_spec", None) for id in kernels.list_kernel_ids())
    return any(_LAUNCHER in spec.argv for spec in specs if spec)


def guard(server: Any) -> None:
    """Contents managers have no hook for loading, but each calls this method on a notebook that it reads."""
    contents = server.contents_manager
    mark_trusted_cells = contents.mark_trusted_cells

    def mark(notebook: Any, path: str = "") -> None:
        saved = notebook.get("metadata", {}).get("widgets")
        risky = saved and ("anywidget" in _texts(saved) or _runs_a_locked_kernel(server.kernel_manager))
        # Marking the cells changes what the signature covers.
        untrusted = risky and not contents.notary.check_signature(notebook)
        mark_trusted_cells(notebook, path)
        if untrusted:
            notebook["metadata"][SET_ASIDE] = notebook["metadata"].pop("widgets")
            server.log.warning("%r is not trusted, so its saved widgets are set aside as %s", path, SET_ASIDE)

    contents.mark_trusted_cells = mark
