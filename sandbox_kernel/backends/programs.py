"""Finds the programs that confine commands. PATH is not searched: a command might have written there."""

import os
import sys

from ..policy.paths import WRITE, FileRules

FOLDERS = (
    *("/usr/bin", "/bin", "/usr/sbin", "/sbin", "/usr/local/bin", "/usr/local/sbin"),
    *("/run/current-system/sw/bin", "/opt/podman/bin", "/opt/homebrew/bin", f"{sys.base_prefix}/bin"),
)


def is_exposed(path: str, files: FileRules) -> bool:
    """Whether commands can write it. With full access they can write anything, so nothing counts."""
    return files.check(os.path.realpath(path), WRITE).allowed and not files.check("/", WRITE).allowed


def system_folders(files: FileRules) -> list[str]:
    return [folder for folder in FOLDERS if os.path.isdir(folder) and not is_exposed(folder, files)]


def find_program(name: str, files: FileRules) -> str | None:
    """`name` can also be an absolute path."""
    for path in [name] if name.startswith("/") else (f"{folder}/{name}" for folder in system_folders(files)):
        if os.path.isfile(path) and os.access(path, os.X_OK) and not is_exposed(path, files):
            return os.path.realpath(path)
    return None
