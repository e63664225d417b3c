"""The `[sandbox]` lines that say why a command ended as it did."""

from ..policy import advice
from ..policy.grants import Need
from ..policy.model import Limits
from ..policy.narrowing import format_limit, limit_values
from .mediator import Mediator


def limit_note(limits: Limits, name: str, peak: float) -> str:
    most, reached = format_limit(name, limit_values(limits)[name]), format_limit(name, peak)
    return advice.sandbox_line(f"Stopped at the {name} limit of {most}; the peak was {reached}")


def block_note(mediator: Mediator) -> tuple[str, list[Need]]:
    """The line about the first violation, and the needs that would allow it."""
    violations = mediator.violations
    first, (needs, hint) = next(iter(violations.items()))
    more = f" ({len(violations) - 1} more in the audit log)" if len(violations) > 1 else ""
    text = f"Blocked an attempt to {advice.verb(first.operation)} {first.target}: {first.reason}{more}"
    return advice.sandbox_line(text, hint), needs
