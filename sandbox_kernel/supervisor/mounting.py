"""Checks a sandbox's mounts against its rules and the disk."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations

from ..policy.advice import reason_for
from ..policy.errors import PolicyError
from ..policy.layout import NARROWING
from ..policy.model import ACCESSES, Ceiling
from ..policy.mounts import Mount
from ..policy.paths import PROTECTED, READ, WRITE, FileRules, join, within
from .links import Resolver, absolute
from .messages import Setup

_KERNELS = ("/dev", "/proc", "/sys")


def refusal(point: str, mount: Mount, why: str) -> PolicyError:
    return PolicyError(f"{mount.source} cannot be mounted at {point}: {why}.", field="mounts")


def resolve_mounts(setup: Setup, home: str) -> tuple[dict[str, Mount], tuple[str, ...]]:
    """The mounts by absolute path and with real sources, and the links on the way to those."""
    resolver, mounts, links = Resolver(), dict[str, Mount](), list[str]()
    for name, mount in setup.mounts.items():
        source, on_the_way = resolver.trace(absolute(str(mount.source), home=home, base=setup.workspace))
        mounts[join(setup.workspace, name)] = replace(mount, source=source)
        links += on_the_way
    return mounts, tuple(links)


def _misplaced(point: str, mount: Mount, workspace: str, homes: tuple[str, ...]) -> str:
    source = str(mount.source)
    if within(workspace, source):
        return "it holds the workspace. Mount a folder beside the workspace"
    if within(point, source):
        return "it would hold itself. Choose another path"
    if any(within(source, folder) for folder in _KERNELS) and not within(source, "/dev/shm"):
        return "it is the kernel's. Mount a folder of ordinary files"
    if mount.access == "write" and any(within(home, source) for home in homes):
        return "it holds a whole home. Mount it to read, or mount a part"
    return ""


def _forbidden(point: str, mount: Mount, files: FileRules, ceiling: Ceiling) -> str:
    for want in range(READ, ACCESSES.index(mount.access) + 1):
        verdict = files.check(point, want)
        # A mount outlasts a read-only mode and a child's narrowing, and gives less meanwhile.
        if not (verdict.allowed or verdict.source == "mode" or verdict.source.startswith(NARROWING)):
            if verdict.action == "ask":
                how = f"Policy(paths={{{mount.source!r}: {mount.access!r}}})"
                return f"{reason_for(verdict, ceiling)}. To open it all the same, add {how}"
            return reason_for(verdict, ceiling)
    bare = replace(
        files, mounts={}, caps={n: c for n, c in files.caps.items() if not n.startswith(NARROWING)}
    )
    if not bare.check(point, READ).allowed or bare.base.check(point, WRITE).source == PROTECTED:
        return "that path is hidden or protected. Choose another"
    return ""


def _clash(point: str, mount: Mount, other_point: str, other: Mount) -> str:
    if within(point, other_point) or within(point, str(other.source)):
        return f"that path is inside the mount at {other_point}. Choose another"
    if within(str(mount.source), other_point):
        return f"it is inside the mount at {other_point}. Name the host's folder"
    if within(str(mount.source), str(other.source)) and (mount.access, other.access) == ("write", "read"):
        return (
            f"the mount at {other_point} shows it read-only, and a folder has one access under all its "
            "names. Open that part with Policy(paths=...)"
        )
    return ""


def check_mounts(mounts: Mapping[str, Mount], files: FileRules, workspace: str, ceiling: Ceiling) -> None:
    for point, mount in mounts.items():
        if why := _misplaced(point, mount, workspace, files.base.dotted):
            raise refusal(point, mount, why)
    for one, other in permutations(mounts.items(), 2):
        if why := _clash(*one, *other):
            raise refusal(*one, why)
    for point, mount in mounts.items():
        if why := _forbidden(point, mount, files, ceiling):
            raise refusal(point, mount, why)


def check_new_mount(point: str, mount: Mount) -> None:
    if not os.path.isdir(mount.source):
        raise refusal(point, mount, "there is no such folder. Make it, or name another")
    if not os.path.islink(point) and os.path.isdir(point) and os.listdir(point):
        raise refusal(point, mount, "that would cover the files there. Choose a new or empty folder")
