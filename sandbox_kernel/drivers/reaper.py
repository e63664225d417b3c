"""Waits for a memory workspace's owner to end, however it does, and removes the workspace."""

import os
import time
from contextlib import suppress

from ..supervisor.removal import remove_tree
from .leases import wait_until_free

OWNER = "owner"
_ATTEMPTS = 50


def remove(folder: str) -> None:
    remove_tree(folder)
    # Only if it is empty.
    with suppress(OSError):
        os.rmdir(os.path.dirname(folder))


def main(folder: str) -> None:
    wait_until_free(os.path.join(folder, OWNER))
    # The owner's commands may go on writing for a moment.
    for _ in range(_ATTEMPTS):
        with suppress(OSError):
            remove(folder)
            return
        time.sleep(0.2)
