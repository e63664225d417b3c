"""One sandbox on Windows: each command gets a job, and nothing else is shared."""

import sys

assert sys.platform == "win32"

import asyncio
import os

from ..._posix import SIGKILL
from ..base import Access, BackendError, Launch, LaunchError, Tree, Watcher
from .command_line import system_program
from .gaps import gaps
from .jobs import Job, new_job
from .tree import JobTree


class WindowsEnclosure:
    name = "windows"
    has_proxy = can_mount = False

    def __init__(self) -> None:
        self.made_in_temp: dict[str, int] = {}

    def note_made(self, entries: dict[str, int]) -> None:
        self.made_in_temp |= entries

    def gaps(self, access: Access) -> list[str]:
        return gaps(access)

    async def launch(self, launch: Launch, watcher: Watcher | None = None) -> Tree:
        """`launch.cgroup` is the handle of the command's job, which has its limits."""
        if launch.cgroup is None:
            raise LaunchError("The command has no Job Object")
        return JobTree(launch, Job(launch.cgroup))

    async def close(self) -> None:
        """Each job closes with its command."""


async def try_jobs(access: Access) -> None:
    """A shell that waits for input must show up in its job, and end with it."""
    try:
        job, (waiting, unwritten) = new_job(), os.pipe()
    except OSError as error:
        raise BackendError(f"No Job Object can be made: {error.strerror}.") from error
    try:
        with open(os.devnull, "wb") as null:
            stdio = (waiting, null.fileno(), null.fileno())
            argv = [system_program("cmd.exe"), "/d"]
            tree = JobTree(Launch(argv, dict(os.environ), system_program(), stdio, access), job)
        was_held = tree.pid in tree.pids()
        await asyncio.wait_for(tree.kill(), 60)
        if not was_held or tree.exited.result() != -SIGKILL:
            raise BackendError("A Job Object did not hold its trial command.")
    except (LaunchError, OSError) as error:
        raise BackendError(f"Its trial command did not run: {str(error) or 'it timed out'}.") from error
    finally:
        job.close()
        os.close(waiting)
        os.close(unwritten)
