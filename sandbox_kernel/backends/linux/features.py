"""Probes what this Linux kernel lets an unprivileged process do."""

import errno
import os
import struct
import threading
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from ..base import BackendError
from . import landlock, procfs, seccomp, syscalls

_ALLOW_ALL = struct.pack("HBBI", 0x06, 0, 0, seccomp.ALLOW)


class Features(NamedTuple):
    """`listener_flags` is 0 where the broker cannot work."""

    landlock_abi: int
    listener_flags: int
    no_landlock_reason: str = ""
    no_broker_reason: str = ""

    @property
    def broker(self) -> bool:
        return bool(self.listener_flags)


def _try_listener() -> int:
    """Returns the flags that work. It filters the calling thread for good."""
    flags = seccomp.NEW_LISTENER | seccomp.WAIT_KILLABLE_RECV
    try:
        listener = seccomp.install(_ALLOW_ALL, flags)
    except OSError:
        listener = seccomp.install(_ALLOW_ALL, flags := seccomp.NEW_LISTENER)
    try:
        seccomp.add_descriptor(listener, 0, listener, seccomp.ADD_AND_ANSWER, 0, 0)
    except FileNotFoundError:
        pass
    finally:
        os.close(listener)
    return flags


def _probe_seccomp() -> tuple[int, str]:
    syscalls.prctl(syscalls.PR_SET_NO_NEW_PRIVS, 1)
    seccomp.install(_ALLOW_ALL, 0)
    with suppress(OSError):
        if int(procfs.read_file("/proc/sys/kernel/yama/ptrace_scope")) > 1:
            return 0, "kernel.yama.ptrace_scope is above 1"
    try:
        os.close(syscalls.open_exactly("/", os.O_PATH))
        syscalls.syscall("process_vm_readv", os.getpid())
        return _try_listener(), ""
    except OSError as error:
        if error.errno == errno.EBUSY:
            return 0, "the container's runtime holds the only seccomp listener"
        return 0, f"the kernel is older than 5.14, or a filter refuses the broker's calls ({error.strerror})"


def _probe_landlock() -> tuple[int, str]:
    try:
        return landlock.abi(), ""
    except OSError as error:
        if error.errno == errno.EOPNOTSUPP:
            return 0, "Landlock is switched off. Add it to the kernel's lsm= boot option."
        return 0, (
            "This kernel has no Landlock, or the container's seccomp profile refuses it. "
            "Use Linux 5.13 or newer, and a profile that allows the three landlock_* calls."
        )


@cache
def probe() -> Features:
    if not syscalls.NUMBERS or struct.calcsize("P") != 8:
        raise BackendError(f"{syscalls.MACHINE} is not supported. Use 64-bit Python on x86-64 or arm64.")
    found: list[tuple[int, str]] = []

    def probe_on_spare_thread() -> None:
        with suppress(OSError):
            found.append(_probe_seccomp())

    thread = threading.Thread(target=probe_on_spare_thread)
    thread.start()
    thread.join()
    if not found:
        raise BackendError(
            "Seccomp filters cannot be installed. Use a kernel built with CONFIG_SECCOMP_FILTER."
        )
    abi, no_landlock = _probe_landlock()
    return Features(abi, found[0][0], no_landlock, found[0][1])
