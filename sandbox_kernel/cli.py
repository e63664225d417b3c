"""The `sandbox-kernel` command."""

import argparse
import dataclasses
import json
import os
import shlex
import sys
from collections.abc import Sequence

import msgspec

from ._imports import trusted_imports, workspaces
from .api import doctor, explain
from .api.sandbox import Sandbox
from .api.setup import build_setup, prepare_workspace
from .locked_cli import add_commands
from .policy.errors import SandboxError
from .policy.model import Limits, Policy
from .policy.units import format_size
from .settings import autoload, load_settings
from .supervisor import caches
from .supervisor import messages as m


def _check(options: argparse.Namespace) -> int:
    from .conformance import check

    if malformed := [word for word in options.option or () if "=" not in word]:
        raise SandboxError(f"--option {malformed[0]} is not KEY=VALUE. Write it as image=NAME, for example.")
    given = dict(word.split("=", 1) for word in options.option) if options.option else None
    (backend, coming), findings = check.run_short_form(options.backend, given), []
    for finding in coming:
        findings.append(finding)
        if not options.json:
            print(check.render(finding), flush=True)
    ok = check.is_good(findings)
    if options.json:
        print(json.dumps({"ok": ok, "backend": backend, "cases": msgspec.to_builtins(findings)}, indent=2))
    else:
        print(f"\n{backend}: {check.summary(findings)}")
    return 0 if ok else 1


def _doctor(options: argparse.Namespace) -> int:
    if options.check:
        return _check(options)
    if options.backend or options.option:
        raise SandboxError("--backend and --option go with --check. Without it, every backend is tried.")
    report = doctor.examine()
    print(json.dumps(dataclasses.asdict(report), indent=2) if options.json else doctor.render(report))
    return 0 if report.ok else 1


def _enable(options: argparse.Namespace) -> int:
    print(f"New IPython kernels will load sandbox_kernel. This is set in {autoload.enable(options.scope)}")
    return 0


def _disable(options: argparse.Namespace) -> int:
    print(f"{autoload.disable(options.scope)} does not load sandbox_kernel now.")
    if others := autoload.enabled_scopes():
        print(f"It is still enabled by: {', '.join(f'--{scope}' for scope in others)}")
    return 0


def _explain(options: argparse.Namespace) -> int:
    words = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not words:
        raise SandboxError("Give the command to explain, as in: sandbox-kernel explain 'pip install pandas'")
    command = m.Command(command=words[0] if len(words) == 1 else shlex.join(words), env=dict(os.environ))
    setup = build_setup(os.getcwd(), Policy(), Limits(), notebook=True)
    with Sandbox._from_setup("explain", setup) as sandbox:
        explanation = sandbox._handle.ask(m.Explain(command), m.Explanation)
    print(
        json.dumps(msgspec.to_builtins(explanation), indent=2)
        if options.json
        else explain.render(explanation)
    )
    return 0


def _apparmor(options: argparse.Namespace) -> int:
    if options.bubblewrap:
        print(doctor.bubblewrap_profile(), end="")
        return 0
    setup = build_setup(os.getcwd(), Policy(), Limits(), notebook=True)
    with Sandbox._from_setup("apparmor", setup) as sandbox:
        print(sandbox.apparmor_profile(), end="")
    return 0


def _clean(options: argparse.Namespace) -> int:
    folder = load_settings().cache_dir
    print(f"Freed {format_size(caches.clean(folder))} in {folder}")
    return 0


def _mcp(options: argparse.Namespace) -> int:
    workspace = prepare_workspace(options.workspace)
    workspaces.add(workspace)
    with trusted_imports():
        try:
            from .agent.mcp_server import serve
        except ImportError as error:
            raise SandboxError(f"{error}. Install the MCP SDK: pip install 'sandbox-kernel[mcp]'") from None
        serve(workspace)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sandbox-kernel", description="Confine a notebook's shell commands."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    made = {}
    for run, summary in (
        (_doctor, "try each backend, and say what works here and how to mend what does not"),
        (_enable, "load the extension in every IPython kernel"),
        (_disable, "undo enable"),
        (_explain, "say what would happen to a command in a notebook in this folder; runs nothing"),
        (_apparmor, "print the AppArmor profile for the commands of a notebook in this folder"),
        (_clean, "empty the package and compiler caches of all workspaces"),
        (_mcp, "serve the agent tools over MCP, on stdin and stdout"),
    ):
        made[run] = commands.add_parser(run.__name__.lstrip("_"), help=summary, description=summary)
        made[run].set_defaults(run=run)
    for run in (_doctor, _explain):
        made[run].add_argument("--json", action="store_true", help="print JSON")
    made[_doctor].add_argument("--check", action="store_true", help="run everyday and guard cases for real")
    made[_doctor].add_argument("--backend", metavar="NAME", help="the backend to check, if not the usual one")
    made[_doctor].add_argument("--option", action="append", metavar="KEY=VALUE", help="one of its options")
    made[_explain].add_argument("command", nargs=argparse.REMAINDER, help="shell text, best given in quotes")
    made[_apparmor].add_argument(
        "--bubblewrap", action="store_true", help="the profile that lets bwrap run on Ubuntu"
    )
    made[_mcp].add_argument("--workspace", required=True, metavar="DIR", help="the folder to work in")
    for run in (_enable, _disable):
        _add_scopes(made[run])
    add_commands(commands, _add_scopes)
    return parser


def _add_scopes(parser: argparse.ArgumentParser) -> None:
    scopes = parser.add_mutually_exclusive_group()
    for scope, whom in (
        ("user", "this user (the default)"),
        ("sys-prefix", "this Python environment"),
        ("system", "the whole machine"),
    ):
        scopes.add_argument(f"--{scope}", dest="scope", action="store_const", const=scope, help=f"for {whom}")
    parser.set_defaults(scope="user")


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        return int(options.run(options))
    except (SandboxError, OSError) as error:
        print(f"sandbox-kernel: {error}", file=sys.stderr)
        return 1
