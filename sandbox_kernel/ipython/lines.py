"""The routes that take a line of shell: `!`, `!!`, `x = !`, and the magics and aliases built on them."""

import os
import sys
import warnings
from subprocess import CalledProcessError
from typing import Any

from IPython.utils.text import LSString, SList

from ..policy.errors import SandboxError
from ..policy.output_text import output_text
from ..policy.results import REFUSED_EXIT_CODE
from .notebook import Notebook
from .output import CellOutput
from .running import Run
from .terminal import has_terminal, run_on_terminal

_INTERRUPTED = -2
_HAVE_MAGICS = ("cd", "conda", "pip")


class LineRoutes:
    """Each route expands its own text, since `var_expand` finds the caller's locals by counting frames."""

    def __init__(self, notebook: Notebook) -> None:
        self._notebook = notebook
        self._shell: Any = notebook.shell

    def system_piped(self, cmd: str) -> None:
        """Runs a command in the sandbox, on a terminal of its own, and shows its output."""
        __tracebackhide__ = True
        run = self._run(
            self._shell.var_expand(cmd, depth=1), "separate" if sys.platform == "win32" else "pty"
        )
        self._report(cmd, _as_signal(run.exit_code))

    def system_raw(self, cmd: str) -> None:
        """Runs a command in the sandbox, joined to IPython's terminal if it has one."""
        __tracebackhide__ = True
        text = self._shell.var_expand(cmd, depth=1)
        if (program := next(iter(text.split()), "")) in _HAVE_MAGICS:
            advice = f"!{program} may not act on this Python process. The magic %{program} does."
            warnings.warn(advice, stacklevel=2)
        run = self._run(text, "terminal" if has_terminal() else "separate")
        self._report(cmd, _as_signal(run.exit_code))

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> SList | LSString:
        """Runs a command in the sandbox, and returns all of its output."""
        __tracebackhide__ = True
        text = self._shell.var_expand(cmd, depth=depth + 1)
        captured = bytearray()
        self._report(cmd, self._run(text, "combined", captured).exit_code)
        output = output_text(captured)
        return SList(output.splitlines()) if split else LSString(output)

    def _run(self, text: str, streams: str, capture: bytearray | None = None) -> Run:
        __tracebackhide__ = True
        notebook, shell = self._notebook, os.environ.get("SHELL") or "sh"
        try:
            if streams == "terminal":
                command = notebook.command(text, shell=shell, output="pty", stdin="pipe")
                return run_on_terminal(notebook, command)
            typed = {"stdin": "pipe", "env": _without_pagers()} if streams == "pty" else {}
            run = Run(notebook, notebook.command(text, shell=shell, output=streams, **typed))
            run.show_in(CellOutput(run, (capture, None)))
            return run
        except SandboxError:
            self._shell.user_ns["_exit_code"] = REFUSED_EXIT_CODE
            raise
        except KeyboardInterrupt:
            self._shell.user_ns["_exit_code"] = _INTERRUPTED
            raise KeyboardInterrupt from None

    def _report(self, cmd: str, exit_code: int) -> None:
        __tracebackhide__ = True
        self._shell.user_ns["_exit_code"] = exit_code
        if exit_code and getattr(self._shell, "system_raise_on_error", False):
            raise CalledProcessError(exit_code, cmd)


def _as_signal(exit_code: int) -> int:
    """A shell reports its child's death by signal N as 128 + N."""
    return 128 - exit_code if exit_code > 128 and sys.platform != "win32" else exit_code


def _without_pagers() -> dict[str, str]:
    """A pager would see a terminal, and wait for keys that a cell cannot send."""
    env = dict(os.environ)
    pagers = ["PAGER", "GIT_PAGER", *(name for name in env if name.endswith("PAGER"))]
    return env | {name: "cat" for name in pagers if "NO_" not in name}
