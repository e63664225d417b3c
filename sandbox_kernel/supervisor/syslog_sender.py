"""Copies audit records to syslog from a thread. What syslog does not take is dropped."""

import errno
import os
import queue
import socket
import threading
from contextlib import suppress

_PRIORITY = 14  # facility user, severity info
_BACKLOG = 1000
_PATIENCE = 1.0


def _connected(family: int, kind: int, address: object) -> socket.socket:
    channel = socket.socket(family, kind)
    try:
        channel.settimeout(_PATIENCE)
        channel.connect(address)  # type: ignore[arg-type]
    except OSError:
        channel.close()
        raise
    return channel


def _connect(address: str) -> socket.socket:
    if not address.startswith("/"):
        host, _, port = address.rpartition(":")
        # IPv4 first: a name such as localhost has both, and UDP cannot tell which one is listening.
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_DGRAM)
        family, kind, _, _, peer = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return _connected(family, kind, peer)
    try:
        return _connected(socket.AF_UNIX, socket.SOCK_DGRAM, address)
    except OSError as error:
        if error.errno != errno.EPROTOTYPE:
            raise
        return _connected(socket.AF_UNIX, socket.SOCK_STREAM, address)


class SyslogSender:
    def __init__(self, address: str) -> None:
        self._address = address
        self._channel: socket.socket | None = None
        self._waiting: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="syslog", daemon=True)
        self._thread.start()

    def send(self, message: bytes) -> None:
        if self._waiting.qsize() < _BACKLOG:
            self._waiting.put(message)

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(_PATIENCE)

    def _run(self) -> None:
        header = f"<{_PRIORITY}>sandbox-kernel[{os.getpid()}]: ".encode()
        while (message := self._waiting.get()) is not None:
            # A second try reaches a daemon that was restarted.
            if not self._deliver(header + message):
                self._deliver(header + message)
        self._disconnect()

    def _deliver(self, message: bytes) -> bool:
        with suppress(OSError, ValueError):
            self._channel = self._channel or _connect(self._address)
            self._channel.sendall(message + b"\n" if self._channel.type == socket.SOCK_STREAM else message)
            return True
        self._disconnect()
        return False

    def _disconnect(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None
