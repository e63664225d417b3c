"""Who holds which of this machine's ports."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import psutil

from . import tools

# The protocol, two queues, the local address with its port after a dot, and no peer.
_WAITING = re.compile(r"^(?:tcp|udp)\d*\s+\d+\s+\d+\s+\S+\.(\d+)\s+\*\.\*", re.MULTILINE)


async def in_use() -> set[int] | None:
    """The ports on which something waits; None if that is not known. psutil tells this only to root."""
    listing = await tools.run(tools.NETSTAT, "-an")
    return None if listing.returncode else set(map(int, _WAITING.findall(listing.stdout)))


def held_by(pids: Iterable[int], kind: str) -> Iterator[tuple[str, int, int | None]]:
    """The local address and port of each socket of these processes, and its peer's port."""
    for pid in pids:
        with suppress(psutil.Error, OSError):
            for each in psutil.Process(pid).net_connections(kind):
                if each.laddr:
                    address = each.laddr.ip.removeprefix("::ffff:")
                    yield address, each.laddr.port, each.raddr.port if each.raddr else None
