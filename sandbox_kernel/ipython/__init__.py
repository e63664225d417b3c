"""The IPython extension."""

import os
from contextlib import ExitStack
from typing import TYPE_CHECKING

from .._imports import trusted_imports, workspaces

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_loaded: "dict[InteractiveShell, ExitStack]" = {}


def load(shell: "InteractiveShell") -> None:
    """Takes the routes over before it reads any config, so that none can prevent it."""
    if shell in _loaded:
        return
    with trusted_imports():
        from ..api import ambient
        from ..drivers import local
        from .cell_display import current_origin
        from .origin import kernel_folder

        workspace = ambient.locked.setup.workspace if ambient.locked else os.path.realpath(kernel_folder())
        workspaces.add(workspace)
        # A cell that asks for the extension means to use it. A kernel that merely has it enabled may never.
        if current_origin(shell) and not ambient.locked:
            local.start_ahead()

        from .hooks import take_over
        from .notebook import Notebook

        if ambient.locked:
            from .locked.inside import LockedNotebook

            notebook: Notebook = LockedNotebook(shell, ambient.locked)
        else:
            notebook = Notebook(shell, workspace)
        undo = _loaded[shell] = ExitStack()
        undo.callback(local.end_unused)
        undo.callback(notebook.close)
        take_over(notebook, undo)

        from .live import close_views
        from .magics import register
        from .presence import announce

        undo.callback(register(notebook))
        undo.callback(close_views)
        # A locked kernel's launcher speaks for it.
        if not ambient.locked:
            announce(notebook, undo)


def unload(shell: "InteractiveShell") -> None:
    """Also ends the notebook's commands, which nothing could list or stop afterwards."""
    if undo := _loaded.pop(shell, None):
        undo.close()
