"""Tab completion. Paths, and the command after `explain`, are left to IPython."""

from collections.abc import Iterable, Sequence

from ...api import approvals
from ...policy.errors import SandboxError
from ...policy.profiles import PROFILES
from ...widgets.phrases import offered
from ..notebook import Notebook
from . import access, jobs, settings
from .commands import SUBCOMMANDS, place_magics, snapshot_magics

_SIGNALS = ("TERM", "INT", "HUP", "KILL", "STOP", "CONT")


def _settings(keys: Sequence[str], word: str) -> list[str]:
    key, equals, _ = word.partition("=")
    if not equals:
        return [f"{name}=" for name in keys]
    return [f"{key}={value}" for value in settings.choices(key)] if key in keys else []


def _ids(notebook: Notebook, name: str) -> Iterable[str]:
    try:
        if name in ("diff", "restore", "apply", "discard"):
            return list(snapshot_magics().ids(notebook, name))
        if notebook.sandbox().status != "running" and name != "revoke":
            return []
        if name == "revoke":
            return access.grant_lines(notebook)
        return [job.id for job in jobs.records(notebook) if name != "kill" or job.status == "running"]
    except SandboxError:
        return []


def _choices(notebook: Notebook, before: list[str], word: str) -> Iterable[str] | None:
    match before:
        case ["%%sandbox", *_]:
            return ["--help", "--preview"] if word.startswith("-") else _settings(settings.CELL_KEYS, word)
        case [_, "checkpoint", *_]:
            return ["--help", "--list"] if word.startswith("-") else None
        case [_, "explain", _, *_]:
            return None
        case [_, "allow", _, *_] if word.startswith("-"):
            return ["--save"]
        case _ if word.startswith("-"):
            return ["--help"]
        case [_] | [_, "help"]:
            return SUBCOMMANDS
        case [_, "set", *_]:
            return _settings(settings.SET_KEYS, word)
        case [_, "allow"]:
            return access.KINDS
        case [_, "allow", "host" | "secret"]:
            return PROFILES
        case [_, "allow", "read" | "write" | "socket"] | [_, "deny" | "explain"]:
            return None
        case [_, "logs" | "wait" | "kill" | "revoke" | "diff" | "restore" | "apply" | "discard" as name]:
            return _ids(notebook, name)
        case [_, "use"]:
            return list(place_magics().ids())
        case [_, "kill", _]:
            return _SIGNALS
        case [_, "answer"]:
            return list(approvals.pending)
        case [_, "answer", id] if waiting := approvals.pending.get(id):
            return offered(waiting.request)
    return []


def complete(notebook: Notebook, line: str, token: str) -> list[str] | None:
    """What can replace `token`, the end of the line up to the cursor; None if IPython knows better."""
    before = line.split()
    word = "" if line[-1].isspace() else before.pop()
    if (choices := _choices(notebook, before, word)) is None:
        return None
    # IPython's token starts after the `=`.
    return [choice[len(word) - len(token) :] for choice in choices if choice.startswith(word)]
