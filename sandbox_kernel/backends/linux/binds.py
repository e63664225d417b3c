"""Plans the mounts of one cell, and tells whether a cell still has them."""

import os

from ..._boot import helper_argv
from ...policy.paths import READ, FileRules, parent, within
from ..base import BackendError

# Each path with its source; with none, the path is covered.
Binds = list[tuple[str, str]]
PRIVILEGE = ("--cap-add", "CAP_SYS_ADMIN")


def plan_binds(files: FileRules, *, cover: bool) -> Binds:
    """With `cover`, what is hidden in a mount is covered too.

    The floor knows it only by its path, which a command that began before the mount can change: by renaming
    the mount point.
    """
    binds: Binds = []
    for point, source in files.mounts.items():
        if not os.path.isdir(source):
            raise BackendError(
                f"{source}, which is mounted at {point}, is gone. Bring it back, or unmount it"
            )
        inside = sorted(path for path in files.points if within(path, point))
        readable = [path for path in inside if files.check(path, READ).allowed]
        if not readable:
            continue
        binds.append((point, source))
        for path in inside if cover else ():
            is_top = files.check(parent(path), READ).allowed and not any(within(p, path) for p in readable)
            if is_top and os.path.exists(real := files.on_host(path)) and not os.path.islink(real):
                binds.append((path, ""))
    return binds


def binder_argv(binds: Binds) -> list[str]:
    return helper_argv("backends.linux.binder", [], *(part for bind in binds for part in bind), "--")


def are_in_place(binds: Binds, files: FileRules, proc: int) -> bool:
    """`proc` is the cell's /proc. A mount is lost or goes stale when either end is moved or replaced."""
    try:
        return all(
            os.path.samestat(os.lstat(f"..{path}", dir_fd=proc), os.lstat(files.on_host(path)))
            == bool(source)
            for path, source in binds
        )
    except OSError:
        return False
