"""The facts on the status card."""

from collections.abc import Sequence

from IPython.display import display

from ..._imports import trusted_imports
from ...api import ambient, approvals
from ...policy.display import visible
from ...policy.errors import SandboxError
from ...policy.model import Ceiling, Limits, Policy
from ...policy.narrowing import format_limit, limit_values
from ...widgets.phrases import short_path
from ..notebook import Notebook
from .access import grant_lines

_PYTHON = "Python cells are not confined: they can call subprocess, or change this policy."
_LOCKED = "This kernel is locked: no cell can change this policy, or approve anything."
_MEANINGS = {
    "read-only": "commands write only to temporary folders",
    "workspace-write": "commands write in the workspace, and ask for more",
    "danger-full-access": "commands read and write whatever you can",
    "deny": "no connections",
    "loopback": "commands reach one another, and ask for other hosts",
    "allow-all": "any host",
    "standard": "asks when a command needs more access",
    "strict": "asks before any command that may change something",
}


def _meaning(value: str | None) -> list[str]:
    return [f"{value}: {_MEANINGS[value]}"] if value else []


def _limits(limits: Limits | None) -> str:
    return ", ".join(f"{name}={format_limit(name, value)}" for name, value in limit_values(limits).items())


def _policy_rows(policy: Policy) -> list[tuple[str, list[str]]]:
    overrides = {**(policy.actions or {}), **(policy.rules or {})}
    return [
        ("Mode", _meaning(policy.mode)),
        (
            "Baseline",
            ["deny: commands read only system folders and the workspace"] * (policy.baseline == "deny"),
        ),
        ("Paths", [f"{access} {short_path(path)}" for path, access in (policy.paths or {}).items()]),
        ("Network", _meaning(policy.network)),
        ("Hosts", [", ".join(policy.allow_hosts)] if policy.allow_hosts else []),
        ("Preset", _meaning(policy.preset)),
        ("Rules", [f"{action} {words}" for words, action in overrides.items()]),
        ("GPUs", ["hidden"] * (policy.gpu is False)),
    ]


def _ceiling(ceiling: Ceiling) -> list[str]:
    lines = []
    for name, value in ceiling._given().items():
        if isinstance(value, Limits):
            value = _limits(value)
        elif isinstance(value, tuple):
            value = ", ".join(value) or "none"
        lines += [f"{name}: {value}"] if value else []
    return lines


def status(notebook: Notebook, words: Sequence[str]) -> None:
    with trusted_imports():
        from ...widgets.status import StatusCard

    visit = notebook.visit
    folder = visit.workspace if visit else notebook.workspace
    place = [
        ("Runs on", [notebook.where]),
        ("Workspace", [folder if visit and visit.is_remote else short_path(folder)]),
    ]
    try:
        sandbox = notebook.sandbox()
        info, grants = sandbox.info(), grant_lines(notebook)
    except SandboxError as error:
        state, title = "broken", "Sandbox: no shell command can run"
        advice = "%sandbox use local comes back" if visit else "%sandbox doctor says more"
        rows = [("Why", str(error).splitlines()), *place, ("Next", [advice])]
    else:
        state = "gaps" if info.gaps else "sound"
        what = "Python cells and shell commands" if ambient.locked else "shell commands"
        how = "limited, but not confined," if info.backend == "windows" else "confined"
        title = f"Sandbox: {what} are {how} by {info.backend}"
        waiting = len(approvals.pending)
        rows = [
            *place,
            ("Mounts", [f"{at}: {m.access} {short_path(str(m.source))}" for at, m in info.mounts.items()]),
            *_policy_rows(info.policy),
            ("Limits", [_limits(info.limits) or "none"]),
            ("AppArmor", [f"also confined by {info.apparmor}"] if info.apparmor else []),
            ("Accounting", [info.accounting]),
            ("Grants", [f"{id}: {text}" for id, text in grants.items()] or ["none"]),
            ("Requests", [f"{waiting} waiting: see %sandbox requests"] * bool(waiting)),
            ("Ceiling", _ceiling(sandbox._handle.setup.ceiling)),
            ("Gaps", info.gaps or ["none"]),
        ]
    shown = [(label, [visible(line, one_line=True) for line in lines]) for label, lines in rows if lines]
    display(StatusCard(state, title, shown, _LOCKED if ambient.locked else _PYTHON))  # type: ignore[no-untyped-call]
