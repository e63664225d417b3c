"""What to ask for when a write is blocked, and the words for refusals and their remedies."""

import shlex
from collections.abc import Iterable, Sequence

from .display import visible
from .grants import Need
from .layout import CEILING, NARROWING, SEALED
from .model import Ceiling
from .narrowing import contact_note
from .paths import (
    EXPLICIT,
    HIDDEN,
    MOUNT,
    PROTECTED,
    SHARED_TEMP,
    WRITE,
    FileRules,
    Verdict,
    lineage,
    parent,
    within,
)

PREVIEW, PREVIEW_COPY = "preview", "preview-copy"

_REASONS = {
    PREVIEW: "a preview can change only its copy of the workspace, and $TMPDIR",
    PREVIEW_COPY: "in the workspace this path is protected or not writable, or the preview left it out",
    PROTECTED: "it is protected",
    HIDDEN: "it holds credentials",
    SHARED_TEMP: "this sandbox did not make it",
    SEALED: "it holds Jupyter's secrets or sandbox-kernel's own files",
    MOUNT: "it is mounted read-only",
    "mode": "the mode is read-only",
    "device": "it is a device",
    "gpu": "the policy has gpu=False",
    "network": "the network is off",
    "socket": "it is one of the host's sockets",
}
_VERBS = {
    **{name: name for name in ("create", "delete", "rename", "truncate", "run")},
    "write": "write to",
    "mkdir": "create",
    "connect": "connect to",
    "listen": "listen on",
}
WARNINGS = {
    PROTECTED: "This path is protected: what is written there can later run outside the sandbox.",
    HIDDEN: "This path holds credentials. The command could read them, and pass them on.",
    "socket": "The program behind this socket runs outside the sandbox, and may do as it is told.",
    "unconfined": "This command would run outside the sandbox, with all of your access.",
}


def verb(operation: str) -> str:
    return _VERBS.get(operation, "change")


def reason_for(verdict: Verdict, ceiling: Ceiling) -> str:
    if verdict.source.startswith(CEILING):
        return f"it is above the operator's ceiling.{contact_note(ceiling)}".rstrip(".")
    if verdict.source.startswith(NARROWING):
        return "this command's own, narrower settings forbid it"
    if verdict.source == EXPLICIT:
        return f"the rule for {verdict.at} forbids it"
    if verdict.source == "network" and verdict.action == "ask":
        return "it is not an allowed host"
    return _REASONS.get(verdict.source, "it is outside the folders that commands may write")


def _may_be_granted(folder: str, path: str, files: FileRules) -> bool:
    """No answer covers all of a home or `/`, and one that would not lift the block is no use."""
    if folder == "/" or any(within(home, folder) for home in files.base.dotted):
        return False
    return files.granting([(folder, WRITE)]).check(path, WRITE).allowed


def write_scope(operation: str, path: str, files: FileRules) -> str:
    """The path that one answer covers: the target's folder where that is reasonable, else the target."""
    verdict = files.check(path, WRITE)
    alone = verdict.source in (SHARED_TEMP, HIDDEN, "device") or (verdict.source, operation) == (
        PROTECTED,
        "mkdir",
    )
    return parent(path) if not alone and _may_be_granted(parent(path), path, files) else path


def wider_folders(scope: str, files: FileRules) -> tuple[str, ...]:
    return tuple(folder for folder in lineage(parent(scope)) if _may_be_granted(folder, scope, files))


def describe(need: Need) -> str:
    if need == Need("host", "*"):
        return "connecting to any public host"
    verbs = {"run": "running", "read": "reading", "write": "writing to", "host": "connecting to"}
    return f"{verbs.get(need.kind, 'using')} {visible(need.target, one_line=True)}"


def coverage(needs: Iterable[Need], bound_to: str) -> str:
    whom = (
        f"commands that run nothing but {' and '.join(shlex.split(bound_to))}" if bound_to else "any command"
    )
    return f"{', '.join(map(describe, needs))}, for {visible(whom, one_line=True)}"


def remedy(needs: Sequence[Need], *, notebook: bool) -> str:
    """The exact line that would allow these needs."""
    if notebook:
        lines = (f"%sandbox allow {need.kind} {shlex.quote(need.target)}" for need in needs)
        return " and ".join(lines)
    arguments: dict[str, object] = {
        "paths": {need.target: need.kind for need in needs if need.kind in ("read", "write")},
        "allow_hosts": [need.target for need in needs if need.kind == "host"],
        "rules": {need.target: "allow" for need in needs if need.kind == "run"},
    }
    given = ", ".join(f"{name}={value!r}" for name, value in arguments.items() if value)
    return f"Policy({given})" if given else "Sandbox(..., approver=...), with an approver that allows it"


def setting_remedy(setting: str, *, notebook: bool) -> str:
    if not notebook:
        return f"Policy({setting})"
    if setting.startswith(("preset", "network")):
        return f"%sandbox set {setting.replace(chr(39), '')}"
    return f"c.Sandbox.{setting.replace('=', ' = ', 1)} in sandbox_kernel_config.py"


def sandbox_line(text: str, allowed_by: str = "") -> str:
    text = f"{text.rstrip('.')}. To allow it: {allowed_by}" if allowed_by else f"{text.rstrip('.')}."
    return f"[sandbox] {visible(text, one_line=True)}\n"
