"""The note that marks a removal."""

import html
import re

_NAMED = 5
_STYLE = "border-left:3px solid var(--jp-warn-color1, orange);padding-left:6px;font-size:smaller"


def named(kind: str, name: object) -> str:
    """The kernel chose the name, so only a short and plain one is repeated."""
    return f"{kind} {name}" if isinstance(name, str) and re.fullmatch(r"[\w@/+.-]{1,60}", name) else kind


class Removed(set[str]):
    """What was taken out of one output, in words."""

    def text(self) -> str:
        listed = ", ".join(sorted(self)[:_NAMED]) + (" and more" if len(self) > _NAMED else "")
        return f"[sandbox] Removed from this output: {listed}. The setting allow_output_scripts permits it."

    def html(self) -> str:
        return f'<div role="note" style="{_STYLE}">{html.escape(self.text())}</div>' if self else ""

    def stream(self) -> dict[str, str]:
        return {"name": "stderr", "text": f"{self.text()}\n"}
