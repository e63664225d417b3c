"""The subcommands for the locked kernel. What each needs is imported when it runs."""

import argparse
import os
import sys
from collections.abc import Callable
from typing import Any

from .._imports import trusted_imports, workspaces
from .._posix import require_posix
from ..ipython.locked.options import add_policy_options, as_words, read_limits, read_policy
from ..policy.errors import SandboxUnavailableError

NAME, DISPLAY_NAME = "sandbox-python3", "Python 3 (sandboxed)"


def launcher_words(options: argparse.Namespace) -> list[str]:
    """Raises `PolicyError` now for what would stop the kernel later."""
    from ..backends.registry import check_backend_name
    from ..policy.narrowing import settle_limits, settle_policy
    from ..settings import load_settings

    if sys.platform != "linux":
        raise SandboxUnavailableError("The locked kernel needs Linux. A container or WSL2 will do.")
    settings = load_settings()
    settle_policy(read_policy(options, settings.policy), settings.policy, settings.ceiling)
    settle_limits(read_limits(options), settings.limits, settings.ceiling)
    check_backend_name(options.backend or "auto")
    return as_words(options)


def _install_kernel(options: argparse.Namespace) -> int:
    require_posix("The locked kernel")
    words = launcher_words(options)
    from ..ipython.locked import kernelspec

    spec = kernelspec.describe(options.display_name, words)
    print(f"Installed {options.display_name} in {kernelspec.install(options.name, options.scope, spec)}")
    return 0


def _requests(options: argparse.Namespace) -> int:
    from . import answering

    return answering.watch(options.json) if options.watch else answering.show(options.json)


def _approve(options: argparse.Namespace) -> int:
    from . import answering

    return answering.answer(options.id, options.answer, options.folder)


def _deny(options: argparse.Namespace) -> int:
    from . import answering

    return answering.answer(options.id, "deny", None)


def _run(options: argparse.Namespace) -> int:
    require_posix("The locked kernel")
    workspaces.add(os.path.realpath(os.path.dirname(os.path.abspath(options.notebook))))
    with trusted_imports():
        words = launcher_words(options)
        from .running import run

        return run(options.notebook, options.output, words, options.timeout)


def add_commands(commands: Any, add_scopes: Callable[[argparse.ArgumentParser], None]) -> None:
    def add(run: Callable[[argparse.Namespace], int], summary: str) -> argparse.ArgumentParser:
        name = run.__name__.lstrip("_").replace("_", "-")
        parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(run=run)
        return parser

    install = add(_install_kernel, "install a kernel in which Python cells are confined too")
    add_scopes(install)
    install.add_argument("--name", default=NAME, help=f"the kernelspec's name ({NAME})")
    install.add_argument("--display-name", default=DISPLAY_NAME, help="its name in Jupyter's menus")
    add_policy_options(install)

    run = add(_run, "execute a notebook in a locked kernel, and say what it ran, wrote and was refused")
    run.add_argument("notebook", metavar="NOTEBOOK", help="its folder is the workspace")
    run.add_argument("-o", "--output", metavar="OUT", help="where the result goes (NAME.executed.ipynb)")
    run.add_argument("--timeout", help="the longest that one cell may run, such as 10m")
    add_policy_options(run)

    requests = add(_requests, "list the approvals that this user's kernels wait for")
    requests.add_argument(
        "--watch", action="store_true", help="go on listing them, and have locked kernels wait for an answer"
    )
    requests.add_argument("--json", action="store_true", help="print one JSON object a line")
    approve, deny = add(_approve, "allow a request"), add(_deny, "refuse a request")
    for parser in (approve, deny):
        parser.add_argument("id", metavar="ID", help="as `requests` shows it")
    approve.add_argument("answer", nargs="?", help="one that it offers; by default the one that allows least")
    approve.add_argument("folder", nargs="?", type=int, help="the number of a wider folder that it offers")
