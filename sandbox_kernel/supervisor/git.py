"""The repository that holds a workspace. Commands may have written what is read here, so none is trusted."""

import os
import re
import stat
from contextlib import suppress

from .._posix import O_BINARY, O_UNBLOCKED
from ..policy.defaults import PROTECTED_IN_GIT
from ..policy.paths import join, lineage, parent, within
from .links import absolute

_SETTING = re.compile(r'^\s*(?:\[\s*([\w.-]+)[^\]]*\]\s*)?(?:(\w+)\s*=\s*"?([^"#;\r\n]*))?', re.MULTILINE)
_MAX_FILE = 2**18
_MAX_NESTED = 200


def _read(path: str) -> str:
    try:
        descriptor = os.open(path, os.O_RDONLY | O_BINARY | O_UNBLOCKED)
    except (OSError, ValueError):
        return ""
    try:
        is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        return os.fsdecode(os.read(descriptor, _MAX_FILE).replace(b"\0", b"")) if is_file else ""
    finally:
        os.close(descriptor)


def _settings(path: str) -> list[tuple[str, str]]:
    found, section = [], ""
    for header, key, value in _SETTING.findall(_read(path)):
        section = header.lower() or section
        if key and 0 < len(value := value.strip()) < 1024:
            found.append((f"{section}.{key.lower()}", value))
    return found


def _pointer(folder: str, name: str, prefix: str = "") -> str | None:
    text = _read(join(folder, name))[:4096].removeprefix(prefix).strip()
    return os.path.join(folder, text) if text else None


def _top(workspace: str) -> str | None:
    return next((folder for folder in lineage(workspace) if os.path.lexists(join(folder, ".git"))), None)


def _is_repository(folder: str) -> bool:
    return os.path.isfile(f"{folder}/HEAD") and os.path.isdir(f"{folder}/objects")


def writable_folders(workspace: str) -> tuple[str, ...]:
    """A `.git` file counts only if the repository that it names points back at it."""
    if (top := _top(workspace)) is None or os.path.islink(entry := join(top, ".git")):
        return ()
    if os.path.isdir(entry):
        return (entry,) if _is_repository(entry) else ()
    own = os.path.realpath(_pointer(top, ".git", "gitdir:") or entry)
    common = parent(parent(own))
    # A command can forge these files in any folder that it may once write, but not that folder's name.
    named = next((step for step in lineage(own) if step.endswith((".git", "/.bare"))), "/")
    if within(workspace, named) and not within(own, workspace):
        return ()
    if own.endswith(f"/worktrees/{os.path.basename(own)}") and common == named and _is_repository(common):
        return (common,) if os.path.realpath(_pointer(own, "gitdir") or own) == entry else ()
    worktrees = (value for key, value in _settings(f"{own}/config") if key == "core.worktree")
    points_back = any(os.path.realpath(os.path.join(own, value)) == top for value in worktrees)
    return (own,) if points_back and _is_repository(own) else ()


def protected_paths(workspace: str, home: str) -> tuple[list[str], list[str]]:
    """What git would run or be redirected by, and the whole git folders, which `strict` protects."""
    # Any `.git` counts, and each one on the way up, or a command could hide the real one for a while.
    tops = [folder for folder in lineage(workspace) if os.path.lexists(join(folder, ".git"))]
    found = [_protected_in(top, home) for top in tops]
    # With a HEAD file, git would take the folder itself for a bare repository, and read its config.
    heads = [join(folder, "HEAD") for folder in (workspace, *tops)] if tops else []
    return [*heads, *(path for paths, _ in found for path in paths)], [
        path for _, whole in found for path in whole
    ]


def _protected_in(top: str, home: str) -> tuple[list[str], list[str]]:
    entry = join(top, ".git")
    own = entry if os.path.isdir(entry) else _pointer(top, ".git", "gitdir:") or entry
    folders = list(dict.fromkeys([own, _pointer(own, "commondir") or own]))
    nested: list[str] = []
    for kind in ("worktrees", "modules"):
        with suppress(OSError):
            nested += (f"{folders[-1]}/{kind}/{name}" for name in os.listdir(f"{folders[-1]}/{kind}"))
    paths = [] if own == entry else [entry]
    paths += (f"{folder}/{name}" for folder in (*folders, *nested[:_MAX_NESTED]) for name in PROTECTED_IN_GIT)
    configs = [f"{folders[-1]}/config", f"{own}/config.worktree"]
    for config in configs:
        for key, value in _settings(config):
            if key == "core.hookspath":
                paths.append(absolute(value, home=home, base=top))
            elif key in ("include.path", "includeif.path") and len(configs) < 20:
                configs.append(absolute(value, home=home, base=parent(config)))
    return [*paths, *configs[2:]], [entry, *folders]


def has_nested_repository(workspace: str) -> bool:
    """Looks one level down only, and not far."""
    with suppress(OSError), os.scandir(workspace) as entries:
        first = (entry for entry, _ in zip(entries, range(_MAX_NESTED), strict=False))
        return any(os.path.lexists(f"{entry.path}/.git") for entry in first if not entry.name.startswith("."))
    return False
