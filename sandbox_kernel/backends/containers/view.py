"""The file rules as bind mounts."""

import os
from collections.abc import Iterable
from typing import NamedTuple

import psutil

from ...policy.layout import SEALED
from ...policy.paths import (
    DENY,
    HIDDEN,
    MOUNT,
    PROTECTED,
    READ,
    SHARED_TEMP,
    WRITE,
    join,
    lineage,
    parent,
    within,
)
from ..base import Access, BackendError

# Each container has these of its own. The host's /tmp holds sockets, such as an ssh agent's.
OWN_FOLDERS = ("/dev", "/proc", "/sys", "/tmp")
_NOT_SHARED = ("baseline", "device", "temp", SHARED_TEMP, HIDDEN, PROTECTED, MOUNT)


class Bind(NamedTuple):
    """With no `source`, the target is covered by a blank."""

    target: str
    source: str | None
    writable: bool = False


def for_runtime(path: str) -> str:
    """Runtimes change bytes that are not UTF-8, and Podman drops a carriage return: another file's name."""
    if "\r" in path or path.encode(errors="replace") != os.fsencode(path):
        raise BackendError(
            f"{path!r} cannot be mounted, since its name has a carriage return or is not UTF-8. Rename it."
        )
    return path


def given_paths(access: Access, workspace: str) -> set[str]:
    """What the sandbox was given by name, as against all that it may read of the host."""
    files, sealed = access.files, access.files.caps[SEALED]
    named = {path for path, rule in files.base.rules.items() if rule.source not in _NOT_SHARED}
    own = {
        path
        for path, rule in sealed.rules.items()
        if rule.access == WRITE or not sealed.check(parent(path), READ).allowed
    }
    # Or git would take the rest of the repository that holds the workspace for deleted.
    named.update([folder for folder in lineage(workspace) if join(folder, ".git") in named])
    return {workspace, *named, *own, *files.grants} - {"/"}


def host_paths() -> set[str]:
    return {f"/{name}" for name in os.listdir("/")}.difference(OWN_FOLDERS)


def host_mount_points() -> set[str]:
    """A read-only bind leaves the file systems beneath it writable, so each needs one of its own."""
    return {partition.mountpoint for partition in psutil.disk_partitions(all=True)}


def plan_binds(access: Access, shared: Iterable[str]) -> list[Bind]:
    """Shows the `shared` paths as far as the rules allow. A bind comes after those above it."""
    files, shared, mount_points = access.files, set(shared), host_mount_points()
    paths = {*shared, *files.points, *files.write_carved, *mount_points}
    for home in files.base.dotted:
        if files.check(home, WRITE).allowed:
            paths.update(join(home, name) for name in os.listdir(home) if name.startswith("."))
    paths.update(*map(files.through_mounts, list(paths)))
    binds, levels = list[Bind](), dict[str, int]()
    for path in sorted(paths):
        if shared.isdisjoint(lineage(path)) or any(within(path, own) for own in OWN_FOLDERS[:3]):
            continue
        source = files.on_host(path)
        if os.path.realpath(source) != source or not os.path.exists(source):
            continue
        level = files.level(path)
        above = next((levels[step] for step in lineage(path) if step in levels), DENY)
        # A mount point cannot be renamed, so what is protected beneath it stays where it is.
        pinned = level == WRITE and (path in files.write_carved or path in files.mounts.values())
        is_mount = level != DENY and path in files.mounts
        if level != above or pinned or is_mount or (level == READ and source in mount_points):
            levels[path] = level
            binds.append(Bind(path, source if level != DENY else None, level == WRITE))
    return binds


def make_blanks(binds: list[Bind], access: Access, folder: str) -> list[Bind]:
    """Gives each cover a source: a file that cannot be read, or a folder with only its mount points."""
    made = []
    for number, bind in enumerate(binds):
        if bind.source is None:
            blank = f"{folder}/blank-{number}"
            for inner in (other.target for other in binds if within(other.target, bind.target)):
                _make_like(access.files.on_host(inner), blank + inner.removeprefix(bind.target))
            bind = bind._replace(source=blank)
        made.append(bind)
    return made


def _make_like(original: str, blank: str) -> None:
    if os.path.isdir(original):
        os.makedirs(blank, exist_ok=True)
    else:
        os.makedirs(parent(blank), exist_ok=True)
        os.close(os.open(blank, os.O_CREAT | os.O_EXCL, 0))


def shows(binds: list[Bind], path: str) -> bool:
    holder = next((bind for bind in reversed(binds) if within(path, bind.target)), None)
    return holder is not None and holder.source is not None


def ignores_case(path: str) -> bool:
    """Then a mount covers only one of its spellings, where Linux sees it through a virtual machine."""
    folder, name = os.path.split(path)
    if name == name.swapcase():
        return folder != path and ignores_case(folder)
    try:
        return os.path.samestat(os.lstat(path), os.lstat(join(folder, name.swapcase())))
    except OSError:
        return False


def steps(binds: list[Bind]) -> set[str]:
    """The host's paths through which a runtime goes to make these binds."""
    return {step for bind in binds for end in (bind.source or "/", bind.target) for step in lineage(end)}


def movable(paths: set[str], running: list[Bind]) -> set[str]:
    """Those that a container with the `running` binds could swap for a link."""
    writable = {bind.source or bind.target: bind.writable for bind in running}
    unpinned = paths.difference(bind.target for bind in running)
    return {
        path
        for path in unpinned
        if next((writable[above] for above in lineage(parent(path)) if above in writable), False)
    }


def can_change(path: str, binds: list[Bind]) -> bool:
    """Whether a container with these binds can write at or in the path, or make it lead elsewhere."""
    real = os.path.realpath(path)
    inside = any(bind.writable and within(bind.source or bind.target, real) for bind in binds)
    return inside or bool(movable({*lineage(os.path.abspath(path)), *lineage(real)}, binds))
