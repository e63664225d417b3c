"""What the supervisor asks of a backend, and what a backend asks back while a command runs."""

import asyncio
import errno
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from ..policy.model import Limits
from ..policy.network import NetworkRules
from ..policy.paths import FileRules


class BackendError(Exception):
    """This backend cannot work here. The message says why, then how to mend it."""


class LaunchError(Exception):
    def __init__(self, message: str, exit_code: int = 126) -> None:
        super().__init__(message)
        self.exit_code = exit_code


@dataclass(frozen=True)
class Access:
    files: FileRules
    network: NetworkRules
    # For a process that must read what others put in the workspace later, as a kernel must.
    lasting: bool = False

    @property
    def mounts(self) -> dict[str, str]:
        """Each mount point, with the host's folder to show there. `files` answers alike for both names."""
        return self.files.mounts


@dataclass(frozen=True)
class Launch:
    """`stdio` and `cgroup` are descriptors, which the caller still owns afterwards."""

    argv: list[str]
    env: dict[str, str]
    cwd: str
    stdio: tuple[int, int, int]
    access: Access
    umask: int = 0o022
    terminal: bool = False
    cgroup: int | None = None
    proxy_port: int | None = None
    # Jupyter's own, for a backend that cannot ask `Watcher.route` about each connection.
    closed_ports: Container[int] = ()
    # The supervisor enforces these on the processes that `Tree.pids` names.
    limits: Limits = field(default_factory=Limits)
    # A loaded AppArmor profile to run under, given only to the backends that can enter one.
    apparmor: str = ""


def launch_error(launch: Launch, step: str, code: int | None, reason: str) -> LaunchError:
    if step == "chdir":
        return LaunchError(f"The folder {launch.cwd} cannot be entered: {reason}")
    if step != "exec":
        return LaunchError(f"The command could not {step}: {reason}")
    if code == errno.ENOENT:
        return LaunchError(f"{launch.argv[0]}: command not found", 127)
    advice = ". Put the text in a file, and run that" if code == errno.E2BIG else ""
    return LaunchError(f"{launch.argv[0]} cannot be run: {reason}{advice}")


class Watcher(Protocol):
    """The calling thread of the command stays paused while one of these runs."""

    async def may_write(self, operation: str, path: str) -> dict[str, int] | None:
        """All the command's path grants, if they now allow this; else None."""

    async def may_use_socket(self, path: str) -> bool: ...

    async def route(self, host: str, port: int, *, ask: bool, record: bool) -> list[str] | None:
        """The addresses to use in place of `host`; None if it is refused."""

    def refused(self, operation: str, target: str, reason: str) -> None: ...

    async def denied(self, operation: str, target: str) -> None:
        """Tells of a write, or a connection to a Unix socket, that was refused with no chance to ask."""

    def looked_up(self, name: str) -> None: ...

    def using_proxy(self, client_port: int) -> None: ...

    def note(self, text: str) -> None: ...


class Tree(Protocol):
    """A command's processes. `exited` gives the first one's code; `ended` follows the last one."""

    pid: int
    exited: asyncio.Future[int]
    ended: asyncio.Future[None]
    reaped_cpu_time: float
    reaped_peak_memory: int

    def pids(self) -> list[int]: ...

    def signal(self, number: int) -> None: ...

    async def kill(self) -> None: ...


@runtime_checkable
class Identifying(Protocol):
    """An enclosure that learns of a connection to the proxy only once it has been made."""

    def identify(self, client_port: int, proxy_port: int) -> None:
        """Calls `using_proxy` of the command that holds this connection, if one does."""


class Launcher(Protocol):
    """Starts commands unconfined, and tracks them."""

    async def launch(self, launch: Launch) -> Tree: ...

    async def close(self) -> None: ...


class Enclosure(Protocol):
    """One sandbox's place on one backend."""

    name: str

    @property
    def has_proxy(self) -> bool: ...

    @property
    def can_mount(self) -> bool:
        """Whether it shows `Access.mounts`. Each mount point is a real folder by the time of the launch."""

    @property
    def made_in_temp(self) -> dict[str, int]:
        """The inode of each entry that the sandbox has made in the shared temp folder."""

    def note_made(self, entries: dict[str, int]) -> None:
        """Lets commands change these, which were made on their behalf."""

    def gaps(self, access: Access) -> list[str]: ...

    async def launch(self, launch: Launch, watcher: Watcher) -> Tree: ...

    async def close(self) -> None: ...


@dataclass(frozen=True)
class Placement:
    """No command can see `spare_folder`. With `thorough`, gaps that only cost speed to close are closed."""

    workspace: str
    spare_folder: str
    thorough: bool
    options: Mapping[str, str]
    # Shows the user a line about slow work.
    progress: Callable[[str], None] = lambda line: None
    # The sandbox's private temp folder.
    temp: str = ""
    # Whether the operator's ceiling caps access, so that no option may widen it.
    capped: bool = False


@runtime_checkable
class Preparing(Protocol):
    """An enclosure with work to do before its trial, which may take any time, such as pulling an image."""

    async def prepare(self, access: Access) -> None: ...


@dataclass(frozen=True)
class Backend:
    """What an entry point of the group `sandbox_kernel.backends` names. `options` are those it takes."""

    api_version: int
    open: Callable[[Placement], Enclosure]
    options: tuple[str, ...] = ()
