"""Installing a seccomp filter, and the listener through which the broker answers paused calls."""

import ctypes
import fcntl
import struct

from .syscalls import syscall

ALLOW = 0x7FFF0000
NOTIFY = 0x7FC00000
ERRNO = 0x00050000
KILL_PROCESS = 0x80000000

NEW_LISTENER = 1 << 3
WAIT_KILLABLE_RECV = 1 << 5
# Older kernels otherwise slow every filtered process with speculation barriers.
_SPEC_ALLOW = 1 << 2
_SET_MODE_FILTER = 1

_RECEIVE = 0xC0502100
_SEND = 0xC0182101
_ID_VALID = 0x40082102
_ADD_FD = 0x40182103
_SET_FLAGS = 0x40082104
_CONTINUE = 1
_SYNC_WAKE_UP = 1
ADD_AT_NUMBER = 1
ADD_AND_ANSWER = 2

# id, thread, system call, six arguments
_NOTIFICATION = struct.Struct("QI4xi12x6Q")
_RESPONSE = struct.Struct("QqiI")
_ADDITION = struct.Struct("QIIII")


def install(program: bytes, flags: int) -> int:
    """Filters this thread. Returns the listener, if the flags ask for one."""
    instructions = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    return syscall("seccomp", _SET_MODE_FILTER, flags | _SPEC_ALLOW, header)


def hand_over_cpu(listener: int) -> None:
    """Has caller and broker wake each other on the same CPU, where the kernel can (6.6)."""
    try:
        fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP)
    except OSError:
        return


def receive(listener: int) -> tuple[int, ...]:
    buffer = bytearray(_NOTIFICATION.size)
    fcntl.ioctl(listener, _RECEIVE, buffer)
    return _NOTIFICATION.unpack(buffer)


def answer(listener: int, call: int, value: int = 0, error: int = 0) -> None:
    # `ioctl` tries its argument as a writable buffer first, and bytes cost it an exception.
    fcntl.ioctl(listener, _SEND, bytearray(_RESPONSE.pack(call, value, -error, 0)))


def let_continue(listener: int, call: int) -> None:
    fcntl.ioctl(listener, _SEND, bytearray(_RESPONSE.pack(call, 0, 0, _CONTINUE)))


def check_waiting(listener: int, call: int) -> None:
    """Raises unless the caller is still paused, and so still owns its thread id."""
    fcntl.ioctl(listener, _ID_VALID, struct.pack("Q", call))


def add_descriptor(listener: int, call: int, source: int, flags: int, number: int, open_flags: int) -> int:
    added: int = fcntl.ioctl(
        listener, _ADD_FD, bytearray(_ADDITION.pack(call, flags, source, number, open_flags))
    )
    return added
