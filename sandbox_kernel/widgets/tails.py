"""The last lines of a command's output, as a terminal would leave them."""

import re

from ..api.terminal_text import drawn_lines
from ..policy.output_text import output_text

# All that the supervisor keeps for a tail.
TAIL_BYTES = 8192
_LINES = 12
_WIDTH = 400


def tail_text(data: bytes, most_lines: int = _LINES) -> str:
    text = output_text(data)
    if len(data) >= TAIL_BYTES:
        # The cut may have fallen inside a character or an escape code.
        text = re.split(r"[\r\n](?=.)", text, maxsplit=1)[-1]
    lines = drawn_lines(text, _WIDTH)
    return "\n".join("\n".join(line.rstrip() for line in lines).strip("\n").split("\n")[-most_lines:])
