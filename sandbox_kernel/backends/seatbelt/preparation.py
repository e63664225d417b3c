"""What must be looked up or made on the disk before a command's profile is written."""

import ctypes
import errno
import os
import re
import shutil
from contextlib import suppress
from dataclasses import replace

from ...policy.folding import FoldedRules, fold, respelled
from ...policy.paths import EXPLICIT, WRITE, FileRules, lineage, within
from ..base import Access, Launch, LaunchError, launch_error
from .network_rules import own_folders

_PATH_MAX = 4096
_OWN_PROGRAMS = os.path.join(os.path.dirname(__file__), "bin")
# These act on a program before its first line, so sandbox-exec itself must not get them.
_LOADER_VARIABLES = re.compile(r"_*(DYLD_|LD_|Malloc|LIBDISPATCH_|OBJC_|OS_ACTIVITY_)\w*")
_realpath = ctypes.CDLL(None).realpath
_realpath.argtypes, _realpath.restype = [ctypes.c_char_p] * 2, ctypes.c_char_p


def on_disk(path: str) -> str:
    """Unlike Python's, the C library's `realpath` gives each name as the disk spells it."""
    there = next(step for step in lineage(path) if os.path.exists(step) and not os.path.islink(step))
    real = os.fsdecode(_realpath(os.fsencode(there), ctypes.create_string_buffer(_PATH_MAX)) or b"")
    return real + path[len(there) :] if fold(real) == fold(there) else path


def as_on_disk(access: Access) -> Access:
    spellings = {path: on_disk(path) for path in access.files.points}
    files = respelled(access.files, lambda path: spellings.get(path) or on_disk(path))
    return replace(access, files=FoldedRules.of(files))


def make_ways(files: FileRules) -> None:
    """Makes the missing folders that lead to what a rule or a grant opens, where a command could not.

    No command can change the names above such a folder either, so none can put a link in the way.
    """
    named = [path for path, rule in files.base.rules.items() if rule.source == EXPLICIT]
    for path in (*named, *files.grants):
        for step in reversed(list(lineage(path))) if files.check(path, WRITE).allowed else ():
            closed = files.why_immovable(step, is_link=False) or not files.check(step, WRITE).allowed
            if closed and not os.path.lexists(step) and os.path.realpath(step) == step:
                with suppress(OSError):
                    os.mkdir(step)


def require_program(launch: Launch) -> None:
    """sandbox-exec would report this as the command's own failure."""
    folders = (
        os.path.join(launch.cwd, entry) for entry in launch.env.get("PATH", "/usr/bin:/bin").split(":")
    )
    name = launch.argv[0]
    if not os.path.isdir(launch.cwd) or shutil.which(
        os.path.join(launch.cwd, name) if "/" in name else name, path=":".join(folders)
    ):
        return
    code = errno.EACCES if "/" in name and os.path.exists(os.path.join(launch.cwd, name)) else errno.ENOENT
    raise launch_error(launch, "exec", code, os.strerror(code))


def command_line(launch: Launch, workspace: str, temp: str) -> tuple[list[str], dict[str, str]]:
    """What follows the profile, and the variables for sandbox-exec."""
    given = os.path.realpath(launch.env.get("TMPDIR") or "/tmp")
    if any(within(given, folder) for folder in own_folders(launch.access.files, workspace)):
        temp = given
    # A command can use Unix sockets only in folders of its own. The other three ignore TMPDIR.
    env = launch.env | {
        "TMPDIR": temp,
        "TMPPREFIX": f"{temp}/zsh",
        "xcrun_db": f"{temp}/xcrun_db",
        "CLANG_MODULE_CACHE_PATH": f"{temp}/clang-modules",
    }
    if "/usr/bin" in (folders := env.get("PATH", "").split(":")):
        folders.insert(folders.index("/usr/bin"), _OWN_PROGRAMS)
        env["PATH"] = ":".join(folders)
    later = [f"{name}={env.pop(name)}" for name in list(env) if _LOADER_VARIABLES.fullmatch(name)]
    if later and "=" in launch.argv[0]:
        raise LaunchError(
            f"{launch.argv[0]} cannot be run with {later[0].partition('=')[0]} set. Rename it without '='"
        )
    return [*(["/usr/bin/env", *later] if later else []), *launch.argv], env
