"""`%sandbox`, `%%sandbox` and the notebook's approver. What they need is imported on first use."""

import re
from collections.abc import Callable
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion, context_matcher
from IPython.core.magic import no_var_expand

from ..._imports import trusted_import, trusted_imports
from ...api import ambient
from ..notebook import Notebook
from ..prompts import Prompter

_OUR_LINE = re.compile(r"\s*%%?sandbox\s")


def _let_help_through(lines: list[str]) -> list[str]:
    """IPython refuses to call a cell magic that has no body."""
    asks_for_help = len(lines) == 1 and lines[0].split() in (["%%sandbox", "--help"], ["%%sandbox", "-h"])
    return [*lines, "\n"] if asks_for_help else lines


def register(notebook: Notebook) -> Callable[[], None]:
    """Returns the function that undoes it."""
    shell: Any = notebook.shell
    prompter = Prompter(shell)

    # The lines that the sandbox prints must work as they stand, whatever braces and dollars a path has.
    @no_var_expand
    def sandbox(line: str, cell: str | None = None) -> None:
        """Inspect and change the notebook's sandbox, or run a bash cell under narrower settings.

        `%sandbox --help` lists the commands.
        """
        with trusted_imports():
            from . import commands

        if cell is None:
            commands.run_line(notebook, line)
        else:
            commands.run_cell(notebook, line, cell)

    def matcher(context: CompletionContext) -> Any:
        words = None
        if _OUR_LINE.match(context.text_until_cursor):
            with trusted_imports():
                from .completion import complete

            words = complete(notebook, context.text_until_cursor, context.token)
        completions = [SimpleCompletion(word, type="keyword") for word in words or ()]
        return {"completions": completions, "suppress": words is not None}

    context_matcher(identifier="sandbox_kernel", priority=10)(matcher)
    shell.input_transformers_cleanup.append(_let_help_through)
    shell.register_magic_function(sandbox, "line_cell")
    shell.Completer.custom_matchers.append(matcher)
    shell.events.register("pre_run_cell", prompter.remember_cell)
    prompter.remember_cell()
    ambient.approver = prompter

    def undo() -> None:
        with trusted_imports():
            from ..blocks import close_notices

        if notebook.visit:
            trusted_import(f"{__package__}.places").use(notebook, ["local"])
        ambient.approver = None
        prompter.close()
        close_notices()
        shell.events.unregister("pre_run_cell", prompter.remember_cell)
        shell.Completer.custom_matchers.remove(matcher)
        shell.input_transformers_cleanup.remove(_let_help_through)
        for table in shell.magics_manager.magics.values():
            table.pop("sandbox", None)

    return undo
