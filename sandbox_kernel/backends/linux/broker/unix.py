"""Unix sockets. A sandbox reaches its own; the host's need a grant."""

import errno
import os
import socket
import stat
import struct
import threading
from contextlib import suppress

from .. import landlock
from ..sockets_table import abstract_socket_inodes
from ..syscalls import AT_FDCWD, failure, syscall
from .call import Call, Question
from .entries import new_entry
from .guard import note_change
from .held import file_identity
from .resolve import locate

_FAMILY = struct.pack("H", socket.AF_UNIX)
_PATH_MAX = 108


def _path(raw: bytes) -> str | None:
    """None for an abstract or unnamed address."""
    if raw[:2] != _FAMILY or len(raw) > 2 + _PATH_MAX:
        raise failure(errno.EINVAL)
    return os.fsdecode(raw[2:].partition(b"\0")[0]) or None


def _require_granted(call: Call, name: str) -> None:
    if name not in call.command.sockets:
        raise Question("socket", name, on_yes=lambda _: call.command.sockets.add(name))


def peer_address(call: Call, raw: bytes, kind: int) -> bytes:
    """An address that leads to exactly the socket that was checked, while the call's descriptors last."""
    sockets = call.broker.sockets
    if (path := _path(raw)) is None:
        if not (inodes := abstract_socket_inodes(raw[2:], kind)):
            raise failure(errno.ECONNREFUSED)
        # The table's spelling is ambiguous, so the name must be the very one that a live socket of ours took.
        if sockets.abstract.get((raw[2:], kind)) not in inodes:
            _require_granted(call, "@" + os.fsdecode(raw[3:]).replace("\0", "\\0"))
        return raw
    target = locate(call, AT_FDCWD, path, follow=True)
    handle = target.handle
    if not target.status or target.kind != stat.S_IFSOCK:
        raise failure(errno.ECONNREFUSED)
    if file_identity(target.status) not in sockets.files:
        if not os.access(handle, os.W_OK):
            raise failure(errno.EACCES)
        _require_granted(call, target.path)
    return _FAMILY + handle.encode() + b"\0"


def _bind_beneath(call: Call, folder: int, held: socket.socket, raw: bytes) -> None:
    """Binds under the caller's own spelling, which `getsockname` must return.

    The kernel resolves that again, so a spare thread does it under a Landlock rule for this one folder.
    """
    errors: list[OSError] = []

    def bind() -> None:
        try:
            if call.broker.abi:
                ruleset = call.own(landlock.create_ruleset(landlock.MAKE_SOCK))
                landlock.allow(ruleset, folder, landlock.MAKE_SOCK)
                landlock.restrict_thread(ruleset)
            syscall("bind", held.fileno(), raw, len(raw))
        except OSError as error:
            errors.append(error)

    thread = threading.Thread(target=bind)
    thread.start()
    thread.join()
    if errors:
        raise errors[0]


def bind(call: Call, held: socket.socket, raw: bytes) -> None:
    sockets = call.broker.sockets
    if (path := _path(raw)) is None:
        syscall("bind", held.fileno(), raw, len(raw))
        sockets.abstract[held.getsockname(), held.type] = os.fstat(held.fileno()).st_ino
        return
    try:
        target = new_entry(call, AT_FDCWD, path)
    except FileExistsError:
        raise failure(errno.EADDRINUSE) from None
    folder, name = target.entry(call)
    call.take_umask()
    try:
        with suppress(OSError):
            os.chdir(os.readlink(f"/proc/{call.tid}/cwd"))
        # A spelling through /proc/self means something else in this process.
        if os.path.realpath(path) != target.path:
            raw = _FAMILY + os.fsencode(f"/proc/self/fd/{folder}/{name}")
        _bind_beneath(call, folder, held, raw)
    finally:
        os.chdir("/")
    sockets.files.add(file_identity(os.stat(name, dir_fd=folder, follow_symlinks=False)))
    note_change(call, target.path)
