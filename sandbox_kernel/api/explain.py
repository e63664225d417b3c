"""The plain-text form of what would happen to a command."""

from ..policy.advice import describe
from ..policy.display import visible
from ..supervisor.messages import Explanation

_ACTIONS = {"run": "runs confined, with no prompt", "ask": "asks first", "refuse": "is refused"}


def render(explanation: Explanation) -> str:
    lines = [f"This command ({explanation.capability}) {_ACTIONS[explanation.action]}.", "", "Parts:"]
    lines += (f"  {part.capability:<16} {part.text[:80]}  ({part.reason})" for part in explanation.parts)
    lines += ["", f"Rule: {explanation.rule}"]
    if explanation.needs:
        lines.append(f"Asks for: {', '.join(map(describe, explanation.needs))}")
    if explanation.hint:
        lines.append(f"To allow it: {explanation.hint}")
    lines += ["", "Access:", *(f"  {line}" for line in explanation.access)]
    return "\n".join(visible(line, one_line=True) for line in lines)
