"""The cell and the folder that a command came from."""

import contextvars
import os
import sys
from contextlib import suppress
from typing import Any


def kernel_folder() -> str:
    """The current folder's path, even if the folder has been removed."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        with suppress(OSError):
            return os.readlink("/proc/self/cwd").removesuffix(" (deleted)")
        raise


def cell_id(shell: Any) -> str | None:
    request = getattr(shell, "parent_header", None) or {}
    found = (request.get("metadata") or {}).get("cellId")
    return found if isinstance(found, str) else None


def cell_context(shell: Any) -> contextvars.Context:
    """A context in which output goes to the present cell, from any thread and at any later time."""
    context = contextvars.copy_context()
    for sender in (sys.stdout, sys.stderr, shell.display_pub):
        # On a thread that the user started, the variable is unset and ipykernel follows the newest cell.
        variable = getattr(sender, "_parent_header", None)
        if isinstance(variable, contextvars.ContextVar):
            context.run(variable.set, getattr(sender, "parent_header", {}))
    return context
