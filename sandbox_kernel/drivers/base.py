"""What a driver is. The controller keeps records and leases, and makes one change at a time to a sandbox."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from ..supervisor.messages import Setup
from ..supervisor.place import Place

__all__ = ["API_VERSION", "KINDS", "Driver", "Place", "Slot"]

API_VERSION = 1
KINDS = ("local", "virtual", "remote")


@dataclass(frozen=True)
class Slot:
    """What the controller sets aside for one sandbox.

    `name` is a file name that no other sandbox ever has, even one with the same id. `store` is a folder on
    this machine, in which each sandbox sees only its own workspace.
    """

    name: str
    store: str


class Driver(ABC):
    """The entry point names the class, which is made with no arguments. Any exception is stored and shown.

    `create` and `register` take their options as named parameters, by which the controller checks them.
    """

    api_version: ClassVar[int]
    kind: ClassVar[Literal["local", "virtual", "remote"]]
    # `persistent`: its files outlive the process that made it. `register` and `stop`: it serves those calls.
    capabilities: ClassVar[frozenset[str]]
    # Where workspaces are made unless an option names one, on the machine that runs the commands.
    default_folder: ClassVar[str]
    # Where long output goes on that machine, unless `spill_dir` is set. None is the sandbox's private folder.
    spill_folder: ClassVar[str | None]

    @abstractmethod
    def create(self, slot: Slot, *args: Any, **options: Any) -> Place:
        """Makes a new, empty workspace. It never takes one that has files, and leaves nothing if it fails."""

    def register(self, *args: Any, **options: Any) -> Place:
        """Finds a workspace that exists, and changes nothing."""
        raise NotImplementedError

    @abstractmethod
    def exists(self, place: Place) -> bool:
        """False only if the workspace is known to be gone. If it cannot be reached, this raises."""

    def stop(self, place: Place) -> None:  # noqa: B027
        """Frees what an idle sandbox does not need. Its commands have ended already, and its files stay."""

    def wake(self, place: Place) -> None:  # noqa: B027
        """Undoes `stop`. It may be called again after a failure."""

    @abstractmethod
    def destroy(self, slot: Slot, place: Place | None) -> None:
        """Removes what `create` made, follows no link, and succeeds if that is gone already.

        `place` is None if `create` never returned. It is never called for a registered sandbox.
        """

    def _prepare(self, place: Place, setup: Setup) -> Setup:
        """The last word on the setup of a sandbox that is being opened. Not public, as `Setup` is not."""
        return setup
