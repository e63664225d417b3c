"""The table of `%sandbox` commands, their help, and the way from a line to one of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..._imports import trusted_import
from ...api import ambient
from ...policy.errors import suggestion
from ..notebook import Notebook
from . import access, jobs, reports, settings, status
from .words import mistake, split_words

HELP_FLAGS = ("--help", "-h")
_WHILE_LOCKED = ("status", "grants", "explain", "ps", "top", "logs", "wait", "kill")


class Subcommand(NamedTuple):
    """It takes from `fewest` to `most` words; None is any number."""

    run: Callable[[Notebook, Sequence[str]], None]
    usage: str
    fewest: int
    most: int | None
    summary: str
    details: str = ""


def snapshot_magics() -> Any:
    return trusted_import(f"{__package__}.snapshots")


def place_magics() -> Any:
    return trusted_import(f"{__package__}.places")


def _later(
    name: str, module: Callable[[], Any] = snapshot_magics
) -> Callable[[Notebook, Sequence[str]], None]:
    return lambda notebook, words: getattr(module(), name)(notebook, words)


_KEYS = """\
  mode       read-only, workspace-write, danger-full-access
  network    deny, loopback, allow-all
  preset     strict, standard
  wall_time  a duration, such as 90s or 5m
  cpu_time   a duration
  memory     a size, such as 512M or 2G
  processes  a number"""
_SET = f"""\
{_KEYS}
  backend    auto, bubblewrap, landlock, ...
`none` clears a limit. If one setting is refused, none changes."""
_ALLOW = """\
  write PATH   write to a file or folder
  read PATH    read a hidden file or folder
  host NAME    connect to example.com, *.example.com, localhost:5432, or a tool's hosts (github)
  socket PATH  connect to a Unix socket
  secret NAME  read a hidden login
  run WORDS    run what a prompt or hint named (a program, a rule, a whole command), still confined
It lasts until restart; with --save, for good in this workspace.
Quote as in a shell. {name} and $name are not expanded."""
_ANSWER = """\
ANSWER is one that the request offers, such as once, session, always or deny.
FOLDER is the number of a wider folder that it offers."""

_CHECKPOINT = """\
With PATHs, it covers only those. It holds up to 1 GiB and 100,000 files, and no hidden or denied path.
--list shows the checkpoints and previews that are kept, with their ids."""
_DIFF = "With no ID, the newer of the last checkpoint and the last %%sandbox --preview, if that still waits."
_RESTORE = """\
With no ID, the newest checkpoint. Changes of your own are taken back too; it prints how to undo that.
What commands may not write is left alone. If it was interrupted, run it again."""
_APPLY = """\
With no ID, the last %%sandbox --preview. Nothing is applied if one of its files has changed since.
If it was interrupted, run it again, or take it back with %sandbox discard."""
_DISCARD = "With no ID, the last %%sandbox --preview. A checkpoint must be named."
_USE = """\
ID is one that %sandbox list shows, or {a Python expression} that gives one; `local` comes back.
The notebook's policy and limits go along. Leaving a sandbox ends its commands, and keeps its files."""

CELL_HELP = f"""\
usage: %%sandbox [--preview [PATH ...]] [KEY=VALUE ...]
Run the cell with bash, under settings that are narrower than the notebook's. Wider ones are refused.
{_KEYS}
With --preview, it runs in a copy of the workspace, or of the PATHs, and shows what changed.
Then use %sandbox apply or %sandbox discard. The network is the real one."""

SUBCOMMANDS = {
    "status": Subcommand(status.status, "", 0, 0, "Show the backend, the policy and the gaps (the default)"),
    "set": Subcommand(settings.set_settings, "KEY=VALUE ...", 1, None, "Change the policy or limits", _SET),
    "allow": Subcommand(access.allow, "KIND TARGET [--save]", 1, None, "Give commands more access", _ALLOW),
    "deny": Subcommand(access.deny, "PATH", 1, 1, "Hide a file or folder from later commands"),
    "grants": Subcommand(access.grants, "", 0, 0, "List what has been allowed and denied"),
    "revoke": Subcommand(access.revoke, "ID", 1, 1, "Take back one of those"),
    "explain": Subcommand(reports.explain, "COMMAND", 1, 1, "Say what would happen and why; nothing runs"),
    "ps": Subcommand(jobs.ps, "", 0, 0, "List the running and recent commands"),
    "top": Subcommand(jobs.top, "", 0, 0, "Show them live, with CPU and memory"),
    "logs": Subcommand(jobs.logs, "ID", 1, 1, "Show a command's output so far"),
    "wait": Subcommand(jobs.wait, "ID", 1, 1, "Wait for a command to end"),
    "kill": Subcommand(jobs.kill, "ID [SIGNAL]", 1, 2, "End or signal a command and all that it started"),
    "requests": Subcommand(jobs.requests, "", 0, 0, "List the approvals that wait for an answer"),
    "answer": Subcommand(jobs.answer, "ID ANSWER [FOLDER]", 2, None, "Answer one of those", _ANSWER),
    "checkpoint": Subcommand(
        _later("checkpoint"), "[PATH ...]", 0, None, "Store the workspace, to go back to", _CHECKPOINT
    ),
    "diff": Subcommand(_later("diff"), "[ID]", 0, 1, "Show the changes since then, or a preview's", _DIFF),
    "restore": Subcommand(_later("restore"), "[ID]", 0, 1, "Go back to a checkpoint", _RESTORE),
    "apply": Subcommand(_later("apply"), "[ID]", 0, 1, "Make a preview's changes for real", _APPLY),
    "discard": Subcommand(_later("discard"), "[ID]", 0, 1, "Drop a preview or a checkpoint", _DISCARD),
    "list": Subcommand(_later("show_list", place_magics), "", 0, 0, "List the sandboxes that can be used"),
    "use": Subcommand(_later("use", place_magics), "ID", 1, 1, "Send later commands to one of those", _USE),
    "audit": Subcommand(reports.audit, "[N]", 0, 1, "Show this workspace's last N audit records (20)"),
    "doctor": Subcommand(reports.doctor, "", 0, 0, "Check what this host can enforce"),
}  # fmt: skip


def _usage(name: str) -> str:
    return f"%sandbox {name} {SUBCOMMANDS[name].usage}".rstrip()


def overview() -> str:
    rows = [f"  {_usage(name):<37}{subcommand.summary}" for name, subcommand in SUBCOMMANDS.items()]
    cell = f"  {'%%sandbox [KEY=VALUE ...]':<37}Run a bash cell under narrower settings"
    cell += f"\n  {'%%sandbox --preview':<37}Run it in a copy of the workspace, and show what changed"
    return "\n".join(["Inspect and change the notebook's sandbox.", *rows, cell, "Each takes --help."])


def run_line(notebook: Notebook, line: str) -> None:
    name, *rest = ["status"] if line.strip()[:1] in ("", "#") else line.split(maxsplit=1)
    if name in (*HELP_FLAGS, "help"):
        if not rest:
            print(overview())
            return
        name, rest = rest[0].strip(), ["--help"]
    if name not in SUBCOMMANDS:
        advice = f" Did you mean %sandbox set {name}?" if "=" in name else suggestion(name, SUBCOMMANDS)
        raise mistake(f"%sandbox has no command {name!r}.{advice} %sandbox --help lists them.")
    if name not in _WHILE_LOCKED:
        ambient.require_unlocked(f"%sandbox {name}")
    subcommand = SUBCOMMANDS[name]
    words = rest if name == "explain" else split_words("".join(rest))
    if any(word.strip() in HELP_FLAGS for word in words):
        print(f"usage: {_usage(name)}\n{subcommand.summary}.\n{subcommand.details}".rstrip())
    elif len(words) < subcommand.fewest:
        raise mistake(f"Something is missing. Usage: {_usage(name)}. Add --help for more.")
    elif subcommand.most is not None and len(words) > subcommand.most:
        raise mistake(f"{words[subcommand.most]!r} is one word too many. Usage: {_usage(name)}")
    else:
        subcommand.run(notebook, words)


def run_cell(notebook: Notebook, line: str, script: str) -> None:
    from ..scripts import run_bash_cell

    words = split_words(line)
    if any(word in HELP_FLAGS for word in words):
        print(CELL_HELP)
        return
    if any(word.startswith("-") for word in words):
        snapshot_magics().run_preview(notebook, [word for word in words if word != "--preview"], script)
        return
    policy, limits = settings.cell_settings(words)
    run_bash_cell(notebook, script, policy=policy, limits=limits)
