"""The `local` driver: a folder on this machine."""

import os
import stat
import sys
from contextlib import suppress

from .._imports import trusted_import
from ..policy.errors import PolicyError
from ..policy.model import path_text
from ..policy.paths import within
from ..supervisor.removal import remove_tree
from ..supervisor.state_files import make_private_folder
from .base import API_VERSION, Driver, Place, Slot

_FS_IOC_GETVERSION = 0x80087601


def _real(workspace: object) -> str:
    return os.path.realpath(os.path.expanduser(path_text("workspace", workspace)))


def is_real_folder(path: str) -> bool:
    """A link that took a workspace's place, or that of a folder above it, could lead anywhere."""
    try:
        return stat.S_ISDIR(os.lstat(path).st_mode) and os.path.realpath(path) == path
    except (FileNotFoundError, NotADirectoryError):
        return False


def _identity(folder: str) -> str:
    """`NUMBER:GENERATION` where the file system tells both: ext4 gives a freed number to the next folder."""
    number = str(os.lstat(folder).st_ino)
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                return f"{number}:{fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8)).hex()}"
            finally:
                os.close(descriptor)
    return number


def _remove(workspace: str) -> None:
    for mounted in trusted_import("psutil").disk_partitions(all=True):
        if within(mounted.mountpoint, workspace):
            raise FileExistsError(
                f"Something is mounted at {mounted.mountpoint}, so nothing was deleted. "
                "Unmount it, then destroy again."
            )
    remove_tree(workspace)


class LocalDriver(Driver):
    api_version = API_VERSION
    kind = "local"
    capabilities = frozenset({"persistent", "register", "stop"})
    default_folder = "STATE_DIR/sandboxes/workspaces"
    spill_folder = None

    def create(self, slot: Slot, *, workspace: str | os.PathLike[str] | None = None) -> Place:
        if workspace is None:
            make_private_folder(path := os.path.join(slot.store, slot.name))
            return Place(path)
        path = _real(workspace)
        try:
            os.makedirs(path, exist_ok=True)
            problem = "it is not empty" if os.listdir(path) else None
        except OSError as error:
            problem = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        if problem:
            raise PolicyError(
                f"A sandbox cannot be created at {path}: {problem}. Name a new folder, "
                "or use register for one whose files must outlast destroy.",
                field="workspace",
            )
        return Place(path, address={"inode": _identity(path)})

    def register(self, *, workspace: str | os.PathLike[str]) -> Place:
        if not is_real_folder(path := _real(workspace)):
            raise PolicyError(
                f"{path} is not a folder. Name one that exists, or use create.", field="workspace"
            )
        return Place(path)

    def exists(self, place: Place) -> bool:
        return is_real_folder(place.workspace)

    def destroy(self, slot: Slot, place: Place | None) -> None:
        if place is None or "inode" not in place.address:
            _remove(os.path.join(slot.store, slot.name))
        elif is_real_folder(place.workspace):
            identity = _identity(place.workspace)
            if place.address["inode"] not in (identity, identity.partition(":")[0]):
                raise FileExistsError(
                    f"{place.workspace} is not the folder that was created there, so it was left alone. "
                    "Move or remove it, then destroy again."
                )
            _remove(place.workspace)
