"""One paused system call, the command that made it, and the ways to answer."""

import ctypes
import errno
import os
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ....policy.paths import FileRules
from .. import procfs, seccomp
from ..syscalls import failure, syscall
from .caller import Caller

if TYPE_CHECKING:
    from .loop import Broker

_PAGE = 4096
_PATH_MAX = 4096
_scratch = ctypes.create_string_buffer(_PAGE)
_local, _remote = (ctypes.c_size_t * 2)(), (ctypes.c_size_t * 2)()
_whole_scratch = (ctypes.c_size_t * 2)(ctypes.addressof(_scratch), _PAGE)
_ENCODING = sys.getfilesystemencoding()

# What a handler returns: the call's result, or one of these.
CONTINUE = -1
ANSWERED = -2


def signed(argument: int) -> int:
    """An `int` argument, which the kernel takes from the low half of the register."""
    return ((argument & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000


@dataclass(eq=False)
class Command:
    marker: int
    listener: int
    files: FileRules
    network: str
    proxy_port: int | None
    # Path prefixes where the floor is known to allow reading; None if reads are not trapped.
    settled: tuple[str, ...] | None
    # The folders whose new entries the floor does not cover, if reads are not trapped.
    split: frozenset[str]
    routes: dict[tuple[str, int], list[str]] = field(default_factory=dict)
    sockets: set[str] = field(default_factory=set)
    doomed: bool = False
    caller: Caller | None = None
    # Until one of its processes calls `umask`, all have the same, and it is looked up once.
    umasks_differ: bool = False
    umask: int | None = None


class Question(Exception):
    """Keeps the call paused until the supervisor has judged it.

    `on_yes` takes note of the verdict, and the call is then handled again from the start.
    """

    def __init__(self, topic: str, *details: object, on_yes: Callable[[Any], object]) -> None:
        self.topic, self.details, self.on_yes = topic, details, on_yes


class Call:
    __slots__ = ("arguments", "broker", "command", "id", "number", "opened", "sockets", "spare", "tid")

    def __init__(self, broker: "Broker", command: Command, notification: tuple[int, ...]) -> None:
        self.broker, self.command = broker, command
        self.id, self.tid, self.number = notification[:3]
        self.arguments = notification[3:]
        # What the broker closes once the handler is done.
        self.opened: list[int] = []
        self.sockets: list[socket.socket] = []
        # What the supervisor offered when it was asked for a spare; None until then.
        self.spare: str | None = None

    def own(self, descriptor: int) -> int:
        self.opened.append(descriptor)
        return descriptor

    def let_go(self) -> None:
        while self.opened:
            os.close(self.opened.pop())
        while self.sockets:
            self.sockets.pop().close()

    def _transfer(self, name: str, local: int, address: int, size: int) -> None:
        _local[0], _local[1], _remote[0], _remote[1] = local, size, address, size
        if syscall(name, self.tid, _local, 1, _remote, 1) != size:
            raise failure(errno.EFAULT)

    def read(self, address: int, size: int) -> bytes:
        buffer = _scratch if size <= _PAGE else ctypes.create_string_buffer(size)
        if size:
            self._transfer("process_vm_readv", ctypes.addressof(buffer), address, size)
        return ctypes.string_at(buffer, size)

    def write(self, address: int, data: bytes) -> None:
        self.check_waiting()
        buffer = ctypes.create_string_buffer(data)
        self._transfer("process_vm_writev", ctypes.addressof(buffer), address, len(data))

    def text(self, address: int) -> str:
        """A C string. It is read a page at a time, since the next page may not be mapped."""
        _remote[0], _remote[1] = address, min(_PAGE - address % _PAGE, 256)
        size = syscall("process_vm_readv", self.tid, _whole_scratch, 1, _remote, 1)
        if len(data := _scratch.value) < size:
            return data.decode(_ENCODING, "surrogateescape")
        data = b""
        while len(data) < _PATH_MAX:
            start = address + len(data)
            piece, end, _ = self.read(start, min(_PAGE - start % _PAGE, 1024)).partition(b"\0")
            data += piece
            if end and len(data) < _PATH_MAX:
                return os.fsdecode(data)
        raise failure(errno.ENAMETOOLONG)

    def check_waiting(self) -> None:
        seccomp.check_waiting(self.command.listener, self.id)

    def caller(self) -> Caller:
        if (caller := self.command.caller) is None or caller.tid != self.tid:
            caller = self.command.caller = Caller(self.tid)
        return caller

    def take_umask(self) -> int:
        command = self.command
        if (mask := None if command.umasks_differ else command.umask) is None:
            mask = command.umask = self.caller().umask()
        os.umask(mask)
        return mask

    def process_ids(self) -> list[int]:
        """The caller's process id here, and last as it sees it."""
        return [int(number) for number in procfs.status_field(self.tid, b"NStgid")]

    def add(self, descriptor: int, flags: int, *, at: int | None = None) -> int:
        """Gives the caller a copy of the descriptor, and returns its number there."""
        how = 0 if at is None else seccomp.ADD_AT_NUMBER
        return seccomp.add_descriptor(
            self.command.listener, self.id, descriptor, how, at or 0, flags & os.O_CLOEXEC
        )

    def answer_with(self, descriptor: int, flags: int) -> int:
        """Quicker than `add`, but the caller runs on while our copy is still open."""
        how = seccomp.ADD_AND_ANSWER
        seccomp.add_descriptor(self.command.listener, self.id, descriptor, how, 0, flags & os.O_CLOEXEC)
        return ANSWERED

    def tell(self, topic: str, *details: object) -> None:
        self.broker.channel.send((topic, self.command.marker, None, *details))

    def refuse(self, operation: str, target: str, reason: str, code: int = errno.EACCES) -> OSError:
        """Records a refusal that no approval could lift."""
        self.tell("refused", operation, target, reason)
        return failure(code)
