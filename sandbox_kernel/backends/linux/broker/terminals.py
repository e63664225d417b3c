"""The ptys that belong to a sandbox. Any other is someone's terminal, and stays closed to it."""

import fcntl
import os
import struct

from .resolve import Target

_TIOCGPTN = 0x80045430


class Terminals:
    def __init__(self) -> None:
        # A pty's number is reused. Its node is not, and holding that does not keep the pty open.
        self._nodes: dict[str, int] = {}

    def adopt(self, path: str) -> None:
        for name in [name for name, node in self._nodes.items() if not os.fstat(node).st_nlink]:
            os.close(self._nodes.pop(name))
        self._nodes[path] = os.open(path, os.O_PATH)

    def adopt_peer_of(self, master: int) -> None:
        (number,) = struct.unpack("I", fcntl.ioctl(master, _TIOCGPTN, bytes(4)))
        self.adopt(f"/dev/pts/{number}")

    def owns(self, target: Target) -> bool:
        node = self._nodes.get(target.path)
        if node is None or target.status is None:
            return False
        status = os.fstat(node)
        return bool(status.st_nlink) and os.path.samestat(status, target.status)
