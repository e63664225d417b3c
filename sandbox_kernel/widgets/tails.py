"""The last lines of a command's output, as a terminal would leave them."""

import re

# All that the supervisor keeps for a tail.
TAIL_BYTES = 8192
_LINES = 12
_WIDTH = 400
_PIECE = re.compile(
    r"""\x1b\[ (?P<argument>[0-?]*) [ -/]* (?P<action>[@-~]|\Z)
      | \x1b[\]PX^_] [^\x07\x1b\n]* \x07?
      | \x1b [ -/]* [0-~]?
      | (?P<control>[\r\n\b])
      | (?P<text>[^\x00-\x08\x0a-\x1f\x7f-\x9f]+)""",
    re.VERBOSE,
)


def tail_text(data: bytes, most_lines: int = _LINES) -> str:
    text = data.decode(errors="replace")
    if len(data) >= TAIL_BYTES:
        # The cut may have fallen inside a character or an escape code.
        text = re.split(r"[\r\n](?=.)", text, maxsplit=1)[-1]
    lines, row, column = [""], 0, 0
    for piece in _PIECE.finditer(text):
        line, argument = lines[row], piece["argument"] or ""
        count = max(1, int(argument)) if argument.isdigit() and len(argument) < 4 else 1
        if written := piece["text"]:
            lines[row] = (line[:column].ljust(column) + written + line[column + len(written) :])[:_WIDTH]
            column = min(column + len(written), _WIDTH)
        match piece["control"] or piece["action"]:
            case "\r":
                column = 0
            case "\b":
                column = max(0, column - 1)
            case "\n":
                row, column = row + 1, 0
                lines += [""] * (row == len(lines))
            case "A":
                row = max(0, row - count)
            case "G":
                column = min(count - 1, _WIDTH)
            case "K":
                lines[row] = {"1": " " * column + line[column:], "2": ""}.get(argument, line[:column])
    return "\n".join("\n".join(line.rstrip() for line in lines).strip("\n").split("\n")[-most_lines:])
