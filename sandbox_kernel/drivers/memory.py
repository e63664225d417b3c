"""The `memory` driver: a folder in RAM that lasts as long as the process that created it."""

import os
import socket
import subprocess
from contextlib import suppress

from msgspec.structs import replace

from .._boot import helper_argv
from ..supervisor.messages import Setup
from ..supervisor.scratch import is_private
from ..supervisor.stores import MEMORY, memory_root
from . import leases, reaper
from .base import API_VERSION, Driver, Place, Slot
from .folder import is_real_folder

_ATTEMPTS = 20

_owned: dict[str, tuple[leases.Lease, subprocess.Popen[bytes]]] = {}


def _root() -> str:
    return memory_root(os.path.expanduser("~"))


def _has_owner(folder: str) -> bool:
    return leases.is_taken(os.path.join(folder, reaper.OWNER))


def _sweep(root: str) -> None:
    """For when a reaper was killed along with its owner."""
    with suppress(OSError):
        for name in os.listdir(root) if is_private(root) else ():
            if not name.startswith(".") and not _has_owner(folder := os.path.join(root, name)):
                reaper.remove(folder)


def _make_unlisted(root: str, name: str) -> str:
    for _ in range(_ATTEMPTS):
        # Whoever removes the last workspace removes the root too.
        with suppress(FileNotFoundError):
            with suppress(FileExistsError):
                os.mkdir(root, 0o700)
            if not is_private(root):
                raise PermissionError(f"{root} is not a private folder of this user. Have it removed.")
            os.mkdir(folder := os.path.join(root, f".{name}"), 0o700)
            return folder
    raise FileNotFoundError(f"This machine has no {MEMORY}. Use the local driver.")


class MemoryDriver(Driver):
    api_version = API_VERSION
    kind = "virtual"
    capabilities = frozenset({"stop"})
    default_folder = MEMORY
    spill_folder = None

    def create(self, slot: Slot) -> Place:
        _sweep(root := _root())
        making, folder = _make_unlisted(root, slot.name), os.path.join(root, slot.name)
        lease = None
        try:
            lease = leases.take(os.path.join(making, reaper.OWNER))
            assert lease is not None
            os.mkdir(os.path.join(making, "workspace"), 0o700)
            os.rename(making, folder)
            _owned[folder] = (
                lease,
                subprocess.Popen(
                    helper_argv("drivers.reaper", [], folder),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    # Jupyter kills the kernel's whole process group.
                    start_new_session=True,
                ),
            )
        except BaseException:
            if lease:
                lease.release()
            for path in (making, folder):
                reaper.remove(path)
            raise
        return Place(os.path.join(folder, "workspace"), address={"host": socket.gethostname()})

    def exists(self, place: Place) -> bool:
        if _has_owner(os.path.dirname(place.workspace)):
            return is_real_folder(place.workspace)
        if (host := place.address["host"]) != socket.gethostname():
            raise ConnectionError(f"It was made in the memory of {host}. Use it there, or destroy it.")
        _sweep(_root())
        return False

    def destroy(self, slot: Slot, place: Place | None) -> None:
        folder = os.path.join(root := _root(), slot.name)
        with suppress(FileNotFoundError):
            if is_private(root):
                reaper.remove(folder)
        if owned := _owned.pop(folder, None):
            owned[0].release()
            owned[1].wait()

    def _prepare(self, place: Place, setup: Setup) -> Setup:
        # The supervisor removes a temporary workspace when its own owner dies, so that must be ours too.
        is_ours = bool(leases.shares(os.path.join(os.path.dirname(place.workspace), reaper.OWNER)))
        return replace(setup, temporary=is_ours)
