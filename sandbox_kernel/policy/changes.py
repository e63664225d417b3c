"""What checkpoints and previews tell their callers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from .errors import SandboxError


@dataclass(frozen=True)
class Report:
    """The paths that were `changed`, and those `left_alone`, each with the reason."""

    changed: list[str]
    left_alone: dict[str, str]


class Changes(Protocol):
    """What a preview's command did to its copy of the workspace."""

    @property
    def id(self) -> str: ...

    @property
    def interrupted(self) -> bool: ...

    def paths(self) -> list[str]: ...

    def diff(self) -> str: ...

    def apply(self) -> Report: ...

    def discard(self) -> None: ...


class SnapshotError(SandboxError):
    """A checkpoint or preview cannot be taken or used. `paths` are those at fault."""

    code = "snapshot"

    def __init__(self, message: str, *, paths: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.paths = list(paths)


class TooLargeError(SnapshotError):
    code = "too-large"


class ConflictError(SnapshotError):
    code = "conflict"
