"""Puts the sandbox behind each of IPython's ways to run a shell command."""

from contextlib import ExitStack
from functools import wraps
from typing import Any

from ..api import ambient
from .lines import LineRoutes
from .notebook import Notebook
from .origin import cell_id
from .scripts import run_script_magic


def take_over(notebook: Notebook, undo: ExitStack) -> None:
    shell: Any = notebook.shell
    routes = LineRoutes(notebook)
    is_raw = getattr(shell.system, "__name__", "") == "system_raw"
    _replace(vars(shell), "system", routes.system_raw if is_raw else routes.system_piped, undo)
    for name in ("system_piped", "system_raw", "getoutput"):
        _replace(vars(shell), name, getattr(routes, name), undo)

    # New IPythons make this object at the first look-up.
    scripts = shell.magics_manager.registry["ScriptMagics"]

    @wraps(scripts.shebang)
    def shebang(line: str, cell: str) -> None:
        __tracebackhide__ = True
        run_script_magic(notebook, scripts, line, cell)

    # `%%bash` and its kin look the method up at each call, but the table holds `%%script` already bound.
    _replace(vars(scripts), "shebang", shebang, undo)
    _replace(shell.magics_manager.magics["cell"], "script", shebang, undo)

    _replace(vars(ambient), "notebook_sandbox", notebook.sandbox, undo)
    _replace(vars(ambient), "current_cell", lambda: cell_id(shell), undo)


def _replace(table: dict[str, Any], name: str, value: object, undo: ExitStack) -> None:
    if name in table:
        undo.callback(table.__setitem__, name, table[name])
    else:
        undo.callback(table.pop, name, None)
    table[name] = value
