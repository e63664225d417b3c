"""Where controllers keep records and workspaces, so that every sandbox of this user can be kept out."""

import hashlib
import os
from contextlib import suppress
from functools import cache

from .scratch import is_private
from .state_files import make_private_folder, workspace_key

MEMORY = "/dev/shm"


def store_in(state_dir: str) -> str:
    return os.path.join(state_dir, "sandboxes")


@cache
def memory_root(home: str) -> str:
    return os.path.join(os.path.realpath(MEMORY), f"sandbox-kernel-{os.geteuid()}-{workspace_key(home)[:8]}")


def _signposts(state_dir: str) -> list[str]:
    """Links in the user's own store, one to each of the others."""
    folder = os.path.join(store_in(state_dir), "elsewhere")
    try:
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    except (FileNotFoundError, NotADirectoryError):
        return []


def enrol(state_dir: str, store: str) -> None:
    """Closes `store`, as it is spelled, to all commands that start from now on."""
    make_private_folder(folder := os.path.join(store_in(state_dir), "elsewhere"))
    with suppress(FileExistsError):
        os.symlink(store, os.path.join(folder, hashlib.sha256(os.fsencode(store)).hexdigest()[:32]))
    for signpost in _signposts(state_dir):
        with suppress(OSError):
            try:
                os.stat(signpost)
            except FileNotFoundError:
                os.unlink(signpost)


def other_stores(state_dir: str, home: str) -> list[str]:
    """Those outside `state_dir`. The one in memory exists only while it is needed, as it slows reads."""
    found = []
    for signpost in _signposts(state_dir):
        with suppress(FileNotFoundError):
            found.append(os.readlink(signpost))
    with suppress(OSError):
        found += filter(is_private, [memory_root(home)] if os.name == "posix" else [])
    return found
