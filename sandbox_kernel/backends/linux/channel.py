"""The private stream between the supervisor and one of its own helpers. It carries descriptors too."""

import marshal
import select
import struct

from .bare import socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_LENGTH = struct.Struct("I")
_CREDENTIALS = struct.Struct("iII")
_ROOM = socket.CMSG_SPACE(8 * 4) + socket.CMSG_SPACE(_CREDENTIALS.size)


class Channel:
    def __init__(self, stream: socket.socket) -> None:
        self.stream = stream
        # Who sent the last message, in our pid namespace, if SO_PASSCRED is on.
        self.sender = 0

    def send(self, message: "tuple[Any, ...]", descriptors: "Sequence[int]" = ()) -> None:
        body = marshal.dumps(message)
        frame = _LENGTH.pack(len(body)) + body
        sent = 0
        # Without descriptors this is a plain send, which a command's filter does not pause.
        if descriptors:
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack(f"{len(descriptors)}i", *descriptors))
            sent = self.stream.sendmsg([frame], [rights], socket.MSG_NOSIGNAL)
        if sent < len(frame):
            self.stream.sendall(frame[sent:], socket.MSG_NOSIGNAL)

    def events(self) -> int:
        """What `poll` says of reading, without waiting."""
        poll = select.poll()
        poll.register(self.stream, select.POLLIN)
        return sum(events for _, events in poll.poll(0))

    def receive(self) -> "tuple[tuple[Any, ...], list[int]]":
        """Raises EOFError once the other side is gone."""
        descriptors: list[int] = []
        try:
            header, extra, _, _ = self.stream.recvmsg(_LENGTH.size, _ROOM, socket.MSG_CMSG_CLOEXEC)
            for _, kind, data in extra:
                if kind == socket.SCM_RIGHTS:
                    descriptors += struct.unpack(f"{len(data) // 4}i", data)
                else:
                    self.sender = _CREDENTIALS.unpack(data)[0]
            if len(header) < _LENGTH.size:
                raise EOFError
            body, size = b"", _LENGTH.unpack(header)[0]
            while len(body) < size:
                if not (part := self.stream.recv(size - len(body))):
                    raise EOFError
                body += part
        except OSError as error:
            raise EOFError from error
        return marshal.loads(body), descriptors
