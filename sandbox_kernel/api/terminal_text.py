"""Output as a terminal would leave it: progress bars overwritten, and no escape codes."""

import re
import sys

_PIECE = re.compile(
    r"""\x1b\[ (?P<argument>[0-?]*) [ -/]* (?P<action>[@-~]|\Z)
      | \x1b[\]PX^_] [^\x07\x1b\n]* \x07?
      | \x1b [ -/]* [0-~]?
      | (?P<control>[\r\n\b])
      | (?P<text>[^\x00-\x08\x0a-\x1f\x7f-\x9f]+)""",
    re.VERBOSE,
)


def drawn_lines(text: str, width: int = sys.maxsize) -> list[str]:
    lines, row, column = [""], 0, 0
    for piece in _PIECE.finditer(text):
        line, argument = lines[row], piece["argument"] or ""
        count = max(1, int(argument)) if argument.isdigit() and len(argument) < 4 else 1
        if written := piece["text"]:
            lines[row] = (line[:column].ljust(column) + written + line[column + len(written) :])[:width]
            column = min(column + len(written), width)
        match piece["control"] or piece["action"]:
            case "\r":
                column = 0
            case "\b" | "D":
                column = max(0, column - count)
            case "\n":
                row, column = row + 1, 0
                lines += [""] * (row == len(lines))
            case "A":
                row = max(0, row - count)
            case "G":
                column = min(count - 1, width)
            case "K":
                lines[row] = {"1": " " * column + line[column:], "2": ""}.get(argument, line[:column])
    return lines
