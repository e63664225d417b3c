"""The calls behind a Job Object."""

import sys

assert sys.platform == "win32"

import ctypes
import struct
from ctypes import c_int64, c_size_t, c_void_p
from ctypes.wintypes import DWORD, HANDLE
from typing import Any

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
kernel32.CreateJobObjectW.restype = kernel32.CreateIoCompletionPort.restype = HANDLE

_ACCOUNTING, _PROCESS_LIST, _COMPLETION_PORT, _EXTENDED_LIMITS = 1, 3, 7, 9
_LIMIT_PROCESSES, _LIMIT_MEMORY, _NO_CRASH_DIALOG, _KILL_ON_CLOSE = 0x8, 0x200, 0x400, 0x2000
_LIMIT_MESSAGES = {3: "processes", 10: "memory"}
_ERROR_MORE_DATA = 234
_TICKS = 10**7


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("time_limits", c_int64 * 2),
        ("flags", DWORD),
        ("working_set", c_size_t * 2),
        ("processes", DWORD),
        ("affinity", c_size_t),
        ("priorities", DWORD * 2),
    )


class _Limits(ctypes.Structure):
    _fields_ = (
        ("basic", _BasicLimits),
        ("io_counters", c_int64 * 6),
        ("process_memory", c_size_t),
        ("memory", c_size_t),
        ("peak_process_memory", c_size_t),
        ("peak_memory", c_size_t),
    )


class _Accounting(ctypes.Structure):
    _fields_ = (("user", c_int64), ("kernel", c_int64), ("this_period", c_int64 * 2), ("counts", DWORD * 4))


def checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def new_job() -> "Job":
    """Its processes cannot break away, and die when its last handle closes."""
    job = Job(checked(kernel32.CreateJobObjectW(None, None)))
    try:
        job.limit()
    except OSError:
        job.close()
        raise
    return job


class Job:
    def __init__(self, handle: int) -> None:
        self.handle = handle
        self._port: HANDLE | None = None

    def _set(self, kind: int, value: Any) -> None:
        arguments = (HANDLE(self.handle), kind, ctypes.byref(value), ctypes.sizeof(value))
        checked(kernel32.SetInformationJobObject(*arguments))

    def _query(self, kind: int, value: Any) -> Any:
        arguments = (HANDLE(self.handle), kind, ctypes.byref(value), ctypes.sizeof(value), None)
        checked(kernel32.QueryInformationJobObject(*arguments))
        return value

    def limit(self, memory: int = 0, processes: int = 0) -> None:
        """Past a limit, Windows refuses the allocation or the new process, and `limits_hit` tells of it."""
        limits = _Limits(memory=min(memory, sys.maxsize))
        limits.basic.processes = min(processes, 2**31)
        limits.basic.flags = _KILL_ON_CLOSE | _NO_CRASH_DIALOG
        limits.basic.flags |= _LIMIT_MEMORY * bool(memory) | _LIMIT_PROCESSES * bool(processes)
        self._set(_EXTENDED_LIMITS, limits)
        if memory or processes:
            self._port = HANDLE(checked(kernel32.CreateIoCompletionPort(HANDLE(-1), None, None, 1)))
            self._set(_COMPLETION_PORT, (c_void_p * 2)(None, self._port.value))

    def limits_hit(self) -> list[str]:
        """Since the last call."""
        message, key, pid, names = DWORD(), c_size_t(), c_void_p(), []
        outputs = [ctypes.byref(output) for output in (message, key, pid)]
        while self._port and kernel32.GetQueuedCompletionStatus(self._port, *outputs, 0):
            if message.value in _LIMIT_MESSAGES:
                names.append(_LIMIT_MESSAGES[message.value])
        return names

    def take(self, process: int) -> None:
        checked(kernel32.AssignProcessToJobObject(HANDLE(self.handle), HANDLE(process)))

    def pids(self) -> list[int]:
        room = 512
        while True:
            try:
                listing = self._query(_PROCESS_LIST, ctypes.create_string_buffer(room))
                _assigned, listed = struct.unpack_from("II", listing)
                return list(struct.unpack_from(f"II{listed}N", listing)[2:])
            except OSError as error:
                if error.winerror != _ERROR_MORE_DATA:
                    raise
            room *= 8

    def cpu_time(self) -> float:
        """That of every process that was ever in it."""
        accounts = self._query(_ACCOUNTING, _Accounting())
        return float(accounts.user + accounts.kernel) / _TICKS

    def peak_memory(self) -> int:
        return int(self._query(_EXTENDED_LIMITS, _Limits()).peak_memory)

    def terminate(self, exit_code: int) -> None:
        checked(kernel32.TerminateJobObject(HANDLE(self.handle), exit_code))

    def close(self) -> None:
        for handle in filter(None, (HANDLE(self.handle), self._port)):
            kernel32.CloseHandle(handle)
        self.handle, self._port = 0, None
