"""A command's processes, held in a job from before the first of them runs."""

import sys

assert sys.platform == "win32"

import asyncio
import ctypes
import ntpath
import os
import signal
import subprocess
import threading
from ctypes.wintypes import HANDLE

from ..._posix import SIGKILL
from ..base import Launch, LaunchError
from .command_line import command_line
from .jobs import Job, kernel32

_SUSPENDED = 0x4
_LONGEST_PAUSE = 0.1
_ntdll = ctypes.WinDLL("ntdll")


def _start(launch: Launch, job: Job) -> "subprocess.Popen[bytes]":
    # Without the last separator, `C:` would be wherever that drive was last used.
    if not os.path.isdir(cwd := ntpath.normpath(f"{launch.cwd}/")):
        raise LaunchError(f"There is no folder {cwd} to run in")
    program, line = command_line(launch.argv, launch.env, cwd)
    # Commands share the supervisor's hidden console, where an earlier one may have run chcp.
    kernel32.SetConsoleOutputCP(kernel32.GetOEMCP())
    stdin, stdout, stderr = launch.stdio
    try:
        process = subprocess.Popen(
            line,
            executable=program,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            cwd=cwd,
            env=launch.env,
            creationflags=_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP,
        )
    except (OSError, ValueError) as error:
        raise LaunchError(f"{program} could not start: {getattr(error, 'strerror', error)}") from error
    try:
        handle = int(process._handle)  # type: ignore[attr-defined]
        job.take(handle)
        # Popen has closed the handle of the first thread, which ResumeThread would need.
        if status := _ntdll.NtResumeProcess(HANDLE(handle)):
            raise ctypes.WinError(_ntdll.RtlNtStatusToDosError(status))
    except OSError as error:
        process.kill()
        process.wait()
        raise LaunchError(f"It could not be started in a Job Object: {error.strerror}") from error
    return process


class JobTree:
    """The caller keeps the job open until `ended`."""

    lost = False

    def __init__(self, launch: Launch, job: Job) -> None:
        self._job, self._loop = job, asyncio.get_running_loop()
        self._process = _start(launch, job)
        self._stopped_by = 0
        self.pid = self._process.pid
        self.exited: asyncio.Future[int] = self._loop.create_future()
        self.ended: asyncio.Future[None] = self._loop.create_task(self._outlast())
        self.reaped_cpu_time, self.reaped_peak_memory = 0.0, 0
        threading.Thread(target=self._wait, daemon=True).start()

    def _wait(self) -> None:
        code = self._process.wait()
        if self._stopped_by and code == 128 + self._stopped_by:
            code = -self._stopped_by
        self._loop.call_soon_threadsafe(self.exited.set_result, code)

    async def _outlast(self) -> None:
        await self.exited
        pause = 0.001
        # Windows does not promise to deliver its message that a job is empty.
        while self._job.pids():
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def pids(self) -> list[int]:
        return [] if self.ended.done() else self._job.pids()

    def signal(self, number: int) -> None:
        if self.ended.done():
            return
        if number in (signal.SIGTERM, SIGKILL):
            self._stopped_by = self._stopped_by or number
            self._job.terminate(128 + self._stopped_by)
        elif number == signal.SIGINT and not self.exited.done():
            # Ctrl-C cannot be sent to one group. With its leader gone, Ctrl-Break might reach every group.
            kernel32.GenerateConsoleCtrlEvent(signal.CTRL_BREAK_EVENT, self.pid)

    async def kill(self) -> None:
        while not self.ended.done():
            self.signal(SIGKILL)
            await asyncio.wait([self.ended], timeout=_LONGEST_PAUSE)
