"""How a command ended."""

from dataclasses import dataclass, field
from functools import cached_property

from .changes import Changes
from .errors import SandboxError
from .output_text import output_text

REFUSED_EXIT_CODE = 126


@dataclass(frozen=True)
class Violation:
    """One thing that was refused. `target` is the path, `host:port` or program."""

    operation: str
    target: str
    reason: str
    backend: str


@dataclass(frozen=True)
class Usage:
    """Seconds and bytes, over the command's whole process tree."""

    wall_time: float = 0.0
    cpu_time: float = 0.0
    peak_memory: int = 0
    peak_processes: int = 0


@dataclass(frozen=True)
class Result:
    exit_code: int
    outcome: str
    stdout_bytes: bytes = field(default=b"", repr=False)
    stderr_bytes: bytes = field(default=b"", repr=False)
    violations: list[Violation] = field(default_factory=list)
    limit: str | None = None
    usage: Usage = Usage()
    truncated: bool = False
    output_path: str | None = None
    changes: Changes | None = field(default=None, compare=False)

    @property
    def ok(self) -> bool:
        return self.outcome == "success"

    @cached_property
    def stdout(self) -> str:
        return output_text(self.stdout_bytes)

    @cached_property
    def stderr(self) -> str:
        return output_text(self.stderr_bytes)

    def __repr__(self) -> str:
        shown = {"outcome": self.outcome, "exit_code": self.exit_code}
        shown |= {name: _clip(text) for name in ("stdout", "stderr") if (text := getattr(self, name))}
        shown |= {
            name: value for name in ("violations", "limit", "output_path") if (value := getattr(self, name))
        }
        shown |= {"changes": self.changes} if self.changes else {}
        return f"Result({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


def _clip(text: str) -> str:
    return text if len(text) <= 400 else f"{text[:200]}…{text[-200:]}"


class CommandFailedError(SandboxError):
    """`run(check=True)` ended in anything but success or a denial."""

    code = "command-failed"

    def __init__(self, message: str, *, result: Result | None = None) -> None:
        super().__init__(message)
        self.result = result


def outcome_of(exit_code: int, *, stopped_for: str | None, violated: bool) -> str:
    """`stopped_for` is `limit` or `cancelled` when the supervisor ended the command."""
    if stopped_for:
        return stopped_for
    if exit_code == 0:
        return "success"
    return "denied" if violated else "failure"
