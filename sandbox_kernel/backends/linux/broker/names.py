"""Answers a command's DNS questions with stand-in addresses, so that no name leaves before it is allowed.

A later connection to a stand-in is judged by its name, and goes to the real address.
"""

import socket
import struct
from contextlib import suppress

from ....policy.hosts import as_address, canonical_host

# 198.18.0.0/15 is set aside for benchmarks, and is never routed.
_FIRST, _COUNT = 0xC6120001, 2**17 - 2
_A, _INTERNET = 1, 1
_ANSWER_FLAGS, _NO_SUCH_NAME = 0x8180, 3


def is_name_server(host: str) -> bool:
    try:
        with open("/etc/resolv.conf", errors="replace") as lines:
            rows = [line.split() for line in lines]
    except OSError:
        rows = []
    servers = [row[1] for row in rows if len(row) > 1 and row[0] == "nameserver"] or ["127.0.0.1"]
    return any(str(as_address(server)) == host for server in servers)


def _question(query: bytes) -> tuple[str, int, int]:
    """The name, the record type, and where the question ends."""
    labels, at = [], 12
    while size := query[at]:
        if size > 63:
            raise ValueError("a compressed name")
        labels.append(query[at + 1 : at + 1 + size].decode("ascii"))
        at += 1 + size
    return ".".join(labels), struct.unpack_from("!HH", query, at + 1)[0], at + 5


class Names:
    def __init__(self) -> None:
        self._addresses: dict[str, str] = {
            socket.gethostname().lower(): "127.0.0.1",
            "localhost": "127.0.0.1",
        }
        self._names: dict[str, str] = {}

    def name_of(self, address: str) -> str | None:
        return self._names.get(address)

    def _address_of(self, name: str) -> str | None:
        if name not in self._addresses and len(self._names) < _COUNT:
            address = self._addresses[name] = socket.inet_ntoa((_FIRST + len(self._names)).to_bytes(4))
            self._names[address] = name
        return self._addresses.get(name)

    def answer(self, query: bytes) -> tuple[str | None, bytes]:
        """The name if it got a stand-in, and the reply, which is empty if the query is not one."""
        with suppress(ValueError, IndexError, struct.error):
            spelled, kind, end = _question(query)
            name = None if spelled.lower().endswith(".arpa") else canonical_host(spelled)
            address = self._address_of(name) if name and kind == _A else None
            flags = _ANSWER_FLAGS if name else _ANSWER_FLAGS | _NO_SUCH_NAME
            reply = query[:2] + struct.pack("!5H", flags, 1, bool(address), 0, 0) + query[12:end]
            if address:
                reply += struct.pack("!HHHIH", 0xC00C, _A, _INTERNET, 60, 4) + socket.inet_aton(address)
            return self.name_of(address or ""), reply
        return None, b""
