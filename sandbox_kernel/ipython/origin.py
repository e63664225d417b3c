"""The cell that a command came from."""

import contextvars
import sys
from typing import Any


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
