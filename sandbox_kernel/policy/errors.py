"""The errors that callers can catch. Each has a stable `code` and keeps its facts as fields."""

from collections.abc import Iterable, Mapping
from typing import Any

from .._imports import trusted_import


class SandboxError(Exception):
    code = "sandbox-error"

    def _render_traceback_(self) -> list[str]:
        # IPython shows these lines in place of a traceback through our internals.
        return [f"{type(self).__name__}: {self}"]


class PolicyError(SandboxError, ValueError):
    """A policy, limit or setting is invalid, or asks for more than it may have."""

    code = "invalid-policy"

    def __init__(self, message: str, *, field: str = "", valid: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.field = field
        self.valid = tuple(valid)


class SandboxDeniedError(SandboxError):
    """The policy or the approver refused. `target` is the path, `host:port` or program."""

    code = "denied"

    def __init__(self, message: str, *, operation: str = "", target: str = "", result: Any = None) -> None:
        super().__init__(message)
        self.operation = operation
        self.target = target
        self.result = result


class SandboxUnavailableError(SandboxError, RuntimeError):
    """Nothing can run. `tried` maps each backend that was tried to why it failed."""

    code = "unavailable"

    def __init__(self, message: str, *, tried: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.tried = dict(tried or {})


def suggestion(word: object, valid: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest valid word; empty if none is near."""
    near = trusted_import("difflib").get_close_matches(str(word).lower().replace(" ", "-"), list(valid), n=1)
    return f" Did you mean {near[0]!r}?" if near else ""


def one_of(field: str, value: object, valid: Iterable[str]) -> str:
    choices = tuple(valid)
    if isinstance(value, str) and value in choices:
        return value
    raise PolicyError(
        f"{field} cannot be {value!r}.{suggestion(value, choices)} Valid values: {', '.join(choices)}.",
        field=field,
        valid=choices,
    )
