"""Finds `bwrap` and writes its arguments."""

import os
from collections.abc import Iterator

from ...policy.layout import SEALED, UNMASKED
from ...policy.paths import DENY, READ, WRITE, FileRules, join, lineage, parent, within
from ..base import BackendError
from ..programs import FOLDERS, find_program

_NAMESPACES = ("--unshare-pid", "--unshare-ipc", "--as-pid-1", "--die-with-parent", "--new-session")

REMEDY = (
    "Unprivileged user namespaces must be allowed: in a container, by its seccomp and AppArmor profiles; "
    "on Ubuntu 24.04, by the profile that `sandbox-kernel apparmor --bubblewrap` prints. "
    "The landlock backend needs none of this."
)


def installed() -> Iterator[str]:
    return (path for folder in FOLDERS if os.access(path := os.path.realpath(f"{folder}/bwrap"), os.X_OK))


def find_bwrap(files: FileRules) -> str:
    if path := find_program("bwrap", files):
        return path
    raise BackendError("bwrap is not installed in a system folder. Install the bubblewrap package.")


def masks(files: FileRules) -> list[str]:
    """Where Landlock and the broker guard files, the view is the host's, less the folders that nothing opens.

    It then suits every later policy, so all the sandbox's commands share one pid namespace.
    """
    sealed = {
        path: rule._replace(access=READ) if rule.source == UNMASKED else rule
        for path, rule in files.caps[SEALED].rules.items()
    }
    arguments = ["--dev-bind", "/", "/", "--proc", "/proc"]
    for path in sorted(sealed):
        if path == "/" or not os.path.isdir(path):
            continue
        above = next(sealed[step] for step in lineage(parent(path)) if step in sealed)
        if (sealed[path].access == DENY) != (above.access == DENY):
            arguments += ["--tmpfs", path] if sealed[path].access == DENY else ["--bind", path, path]
    return arguments


def mounts(files: FileRules, helpers: list[str]) -> list[str]:
    """The file rules as mounts, for a host that lacks Landlock or the broker. `helpers` stay readable."""
    paths = {*files.points, *helpers, *files.write_carved}
    for home in files.base.dotted:
        if files.check(home, WRITE).allowed:
            paths.update(join(home, name) for name in os.listdir(home) if name.startswith("."))
    arguments: list[str] = []
    covered: list[str] = []
    mounted: dict[str, int] = {}
    for path in sorted(paths):
        if os.path.islink(path) or not os.path.exists(path) or within(path, "/proc"):
            continue
        if files.on_host(path) != path:
            # A mount brings its source's own mounts along.
            continue
        access = max(files.level(path), READ if path in helpers else DENY)
        above = next((mounted[step] for step in lineage(path) if step in mounted), None)
        # A mount point cannot be renamed, so what is protected beneath it stays where it is.
        if access == above and not (access == WRITE and path in files.write_carved):
            continue
        mounted[path] = access
        if access != DENY:
            kind = "--ro-bind" if access == READ else "--dev-bind"
            arguments += [] if path in ("/dev/ptmx", "/dev/tty") else [kind, path, path]
        elif path == "/dev":
            arguments += ["--dev", path]
        elif os.path.isdir(path):
            arguments += ["--tmpfs", path]
            covered += ["--remount-ro", path]
        else:
            arguments += ["--ro-bind", "/dev/null", path]
    if mounted["/"] == DENY:
        for link in filter(os.path.islink, (f"/{name}" for name in os.listdir("/"))):
            arguments += ["--symlink", os.readlink(link), link]
    return [*arguments, "--proc", "/proc", *covered]


def command_line(bwrap: str, view: list[str]) -> list[str]:
    return [bwrap, *_NAMESPACES, *view, "--chdir", "/", "--"]
