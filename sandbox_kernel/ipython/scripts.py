"""The routes that take a cell: `%%script`, `%%bash` and their kin, and `%%sandbox`."""

import sys
from subprocess import CalledProcessError
from typing import Any

from IPython.core.error import UsageError
from IPython.utils.process import arg_split  # type: ignore[attr-defined]

from .._imports import trusted_import
from ..policy.model import Limits, Policy
from ..policy.output_text import output_text
from .notebook import Notebook
from .output import CellOutput
from .running import ProgramMissingError, Run


def run_script_magic(notebook: Notebook, magics: Any, line: str, cell: str) -> None:
    """Stands in for `ScriptMagics.shebang`, and takes its options from its parser."""
    __tracebackhide__ = True
    options, argv = magics.shebang.parser.parse_known_args(arg_split(line, posix=sys.platform != "win32"))
    if not argv:
        raise UsageError("%%script needs a program to run the cell with, as in `%%script bash`.")
    script = _script(cell)
    run = Run(notebook, notebook.command(argv, script=script))
    try:
        if options.bg:
            run.start()
            trusted_import(f"{__package__}.background").hand_over(run.job, magics, options)
        else:
            _run_to_end(run, script, (options.out, options.err), options.raise_error)
    except ProgramMissingError:
        notebook.shell.user_ns.update({name: "" for name in (options.out, options.err) if name})
        # Notebooks switch cells off this way, so it is no error.
        print(f"Couldn't find program: {argv[0]!r}")


def run_bash_cell(
    notebook: Notebook,
    script: str,
    *,
    policy: Policy | None = None,
    limits: Limits | None = None,
    preview: str | None = None,
) -> None:
    """`%%bash` under settings that narrow the notebook's."""
    __tracebackhide__ = True
    script = _script(script)
    run = Run(
        notebook, notebook.command(["bash"], script=script, policy=policy, limits=limits, preview=preview)
    )
    _run_to_end(run, script, (None, None), True)


def _script(cell: str) -> str:
    """The text that is judged, shown and run."""
    return (cell if cell.endswith("\n") else cell + "\n").encode(errors="replace").decode()


def _run_to_end(run: Run, script: str, names: tuple[str | None, str | None], must_succeed: bool) -> None:
    __tracebackhide__ = True
    out, err = (bytearray() if name else None for name in names)

    def store() -> None:
        for name, data in zip(names, (out, err), strict=True):
            if name and data is not None:
                run.notebook.shell.user_ns[name] = output_text(data)

    try:
        run.show_in(CellOutput(run, (out, err)))
    except KeyboardInterrupt:
        store()
        raise KeyboardInterrupt from None
    store()
    if must_succeed and run.exit_code:
        raise CalledProcessError(run.exit_code, script.encode())
