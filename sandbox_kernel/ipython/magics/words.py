"""Splits a magic's line as a shell would, without expanding anything."""

import re
import shlex
import sys
from contextlib import suppress

from ...policy.errors import PolicyError

_COMMENT = re.compile(r"(?:^|(?<=[^\\]\s))#")


def mistake(message: str) -> PolicyError:
    return PolicyError(message, field="%sandbox")


def split_words(line: str) -> list[str]:
    if sys.platform == "win32":
        # A backslash is part of a path there. Those that stay doubled, in single quotes, mean the same.
        line = line.replace("\\", "\\\\")
    # shlex's own comments would also cut `a#b` short, and so name another path.
    for comment in _COMMENT.finditer(line):
        with suppress(ValueError):
            return shlex.split(line[: comment.start()])
    try:
        return shlex.split(line)
    except ValueError as error:
        raise mistake(
            f"{error}. Put a word that has spaces or quotes inside quotes, as in a shell."
        ) from None
