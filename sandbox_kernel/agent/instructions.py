"""The policy as it stands, in words for a system prompt."""

import os
from collections.abc import Callable
from contextlib import suppress

from ..api.file_calls import FileCall
from ..api.sandbox import Sandbox
from ..policy.display import visible
from ..policy.errors import PolicyError, SandboxDeniedError
from ..policy.hosts import ANY_PUBLIC_HOST
from ..policy.narrowing import format_limit, limit_values
from ..policy.paths import within
from ..supervisor.files.actions import Describe, Reach

_LISTED = 15


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - _LISTED} more" if len(items) > _LISTED else ""
    return visible(", ".join(items[:_LISTED]), one_line=True) + more


def _network(mode: str | None, hosts: list[str]) -> str:
    if mode == "deny":
        return "There is no network, not even localhost, and it cannot be asked for."
    if mode == "allow-all":
        return "The network is open."
    named = ["any public host" if host == ANY_PUBLIC_HOST else host for host in hosts]
    others = f", and {_listed(named)}" if hosts else ""
    return f"Your commands can reach servers that they start on localhost{others}. Other hosts need approval."


def _describe(sandbox: Sandbox) -> str:
    info, reach = sandbox.info(), FileCall(sandbox._handle, Describe(".")).result(Reach)[0]
    policy, workspace = info.policy, info.workspace

    cwd = sandbox._handle.setup.cwd
    start = f"at {visible(cwd, one_line=True)}" if cwd else "there"

    def exists(path: str) -> bool:
        with suppress(SandboxDeniedError, OSError):
            return sandbox.files.exists(path) if sandbox._handle.setup.remote else os.path.lexists(path)
        return True

    def in_workspace(paths: list[str]) -> list[str]:
        inside = [path for path in paths if within(path, workspace) and path != workspace]
        named = {os.path.normpath(os.path.join(workspace, path)) for path in policy.paths or ()}
        return [os.path.relpath(p, workspace) for p in inside if p in named or exists(p)]

    writable = [path for path in reach.writable if path not in (info.temp_dir, info.cache_dir, "/dev/shm")]
    if policy.baseline == "deny":
        readable = "only the workspace, system folders and what the policy names"
    else:
        readable = "most of this machine, but not what the policy hides, such as credentials"
    lines = [
        f"The workspace is {visible(workspace, one_line=True)}. Relative paths start {start}.",
        f"You can read {readable}.",
        f"You can write in: {_listed([*writable, '$TMPDIR'])}.",
    ]
    if not sandbox.files.can_write("."):
        lines.append("The workspace is read-only.")
    if mounts := [f"{name} (from {mount.source})" for name, mount in info.mounts.items()]:
        lines.append(f"Mounted in the workspace, and left out of checkpoints: {_listed(mounts)}.")
    if read_only := in_workspace(reach.read_only):
        lines.append(f"Read-only in the workspace: {_listed(read_only)}.")
    if hidden := in_workspace(reach.hidden):
        lines.append(f"Hidden in the workspace: {_listed(hidden)}.")
    lines.append(_network(policy.network, reach.hosts))
    rules = {f"`{words}`": action for words, action in (policy.rules or {}).items()}
    rules |= {f"{kind} commands": action for kind, action in (policy.actions or {}).items()}
    for action, label in (("deny", "Refused"), ("ask", "Needing approval")):
        if ruled := [what for what, given in rules.items() if given == action]:
            lines.append(f"{label}: {_listed(ruled)}.")
    if policy.preset == "strict":
        lines.append("The strict preset is on, so more commands need approval.")
    if limits := [f"{name} {format_limit(name, most)}" for name, most in limit_values(info.limits).items()]:
        lines.append(f"Each command's limits: {', '.join(limits)}.")
    return "\n".join(
        [
            "Your file tools keep to these rules. On Windows you cannot run commands."
            if info.backend == "windows"
            else "Your tools run in a sandbox that the operating system enforces.",
            *(f"- {line}" for line in lines),
            "A blocked call says what was blocked and what to do next. Do not try to get around a block. "
            "If the task needs more, call again with request_access and a reason; only the user can give it.",
        ]
    )


def instructions(sandbox: Sandbox, given: str | Callable[[str], str] | None) -> str:
    if isinstance(given, str):
        return given
    text = _describe(sandbox) if given is None else given(_describe(sandbox))
    if not isinstance(text, str):
        raise PolicyError(f"The instructions function returned {text!r:.80}, not text.", field="instructions")
    return text
