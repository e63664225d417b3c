"""What the classifier answers."""

from dataclasses import dataclass
from typing import NamedTuple

from ..model import CAPABILITIES

RANK = {capability: rank for rank, capability in enumerate(CAPABILITIES)}


@dataclass(frozen=True)
class Install:
    """Where an installer puts its packages."""

    tool: str
    executable: str  # as written; for `X -m pip`, the interpreter
    location: str = ""
    location_kind: str = ""  # "folder", "python" or "name"
    scope: str = "environment"  # or "user", "global", "project"
    network: bool = True


@dataclass(frozen=True)
class Part:
    """One simple command, redirection or assignment."""

    capability: str
    program: str
    reason: str
    words: tuple[str, ...]  # unquoted; a word that is not static keeps its source text
    line: int
    leading: tuple[str, ...]  # the program and its operands, without options
    route: str = ""  # "signal", "service", "container", "system-package", "privilege" or "installer"
    needs_root: bool = False
    elevated: bool = False
    secrets: tuple[str, ...] = ()
    install: Install | None = None


@dataclass(frozen=True)
class Classification:
    """The most serious part decides. If some text could not be read, `complete` is false."""

    capability: str
    program: str
    reason: str
    parts: tuple[Part, ...]
    complete: bool = True


class Verdict(NamedTuple):
    capability: str
    reason: str
    route: str = ""
    needs_root: bool = False
    secrets: tuple[str, ...] = ()
    install: Install | None = None

    def at_least(self, other: "Verdict | None") -> "Verdict":
        """This verdict, raised to `other` but keeping its own route."""
        if other is None:
            return self
        worst = other if RANK[other.capability] > RANK[self.capability] else self
        secrets = tuple(dict.fromkeys(self.secrets + other.secrets))
        return self._replace(capability=worst.capability, reason=worst.reason, secrets=secrets)
