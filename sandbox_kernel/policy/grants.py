"""What a command can ask for, and what it can be given."""

from dataclasses import dataclass

ANSWERS = ("once", "session", "always", "deny")


@dataclass(frozen=True)
class Need:
    """One piece of access that a command lacks. `kind` is one of `model.NEED_KINDS`."""

    kind: str
    target: str


@dataclass(frozen=True)
class Grant:
    """A need that was met.

    `bound_to` names the kind of command that may use it; empty means any.
    `scope` is `once`, `session` or `always`.
    """

    id: str
    kind: str
    target: str
    scope: str
    bound_to: str = ""
    created: float = 0.0
