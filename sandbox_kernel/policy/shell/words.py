"""Shell words, as far as they can be known without running anything."""

import re
from typing import NamedTuple

# Lone surrogates mark what quoting would otherwise lose; `without_marks` keeps them out of the input.
GAP, OPEN, COMMA, CLOSE = "\ud800", "\ud801", "\ud802", "\ud803"
UNKNOWN = GAP + GAP  # a variable is written GAP + name + GAP
HOLE = re.compile(f"{GAP}(\\w*){GAP}")
MARK_BRACES = str.maketrans("{,}", OPEN + COMMA + CLOSE)
MAX_EXPANSIONS = 64

_PLAIN_BRACES = str.maketrans(OPEN + COMMA + CLOSE, "{,}")
_NO_MARKS = str.maketrans(dict.fromkeys(GAP + OPEN + COMMA + CLOSE, "\ufffd"))
_BRACES = re.compile(f"{OPEN}([^{OPEN}{CLOSE}]*){CLOSE}")
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8}|[0-7]{1,3}|.)", re.S)
_ESCAPED = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


class Word(NamedTuple):
    text: str  # for people: unquoted if static, else the source
    value: str  # unquoted, with a hole for each expansion
    glob: bool = False
    splits: bool = False  # an unquoted expansion can become several words
    quoted_tilde: bool = False

    @property
    def static(self) -> bool:
        return GAP not in self.value

    @property
    def may_be_option(self) -> bool:
        value = self.value
        if value.startswith((f"{GAP}HOME{GAP}", f"{GAP}PWD{GAP}")):
            return self.splits and value.count(GAP) > 2
        return self.splits or value.startswith(GAP) or (value.startswith("-") and GAP in value)

    def tail(self, start: int) -> "Word":
        value = self.value[start:]
        return self._replace(text=as_source(value), value=value)


def literal(text: str) -> Word:
    return Word(text, text)


def without_marks(text: str) -> str:
    return text if text.isascii() else text.translate(_NO_MARKS)


def as_source(value: str) -> str:
    return HOLE.sub(lambda hole: "${" + (hole[1] or "_") + "}", value) if GAP in value else value


def unescape(text: str) -> str:
    """Decode backslash escapes as `$'...'` does."""

    def decode(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] in "01234567":
            return chr(int(code, 8) & 0xFF)
        if len(code) > 1:
            return chr(min(int(code[1:], 16), 0x10FFFF))
        return _ESCAPED.get(code, match[0])

    return without_marks(_ESCAPE.sub(decode, text).partition("\0")[0])


def plain_braces(value: str) -> str:
    return value.translate(_PLAIN_BRACES)


def expand_braces(value: str) -> list[str]:
    """Expand `a{b,c}`. What is past the limit becomes one unknown word."""
    done: dict[str, None] = {}
    pending = [value]
    for _ in range(2 * MAX_EXPANSIONS):
        if not pending:
            return list(done)
        value = pending.pop()
        if not (match := _BRACES.search(value)):
            done[plain_braces(value)] = None
            continue
        if COMMA in match[1]:
            choices = match[1].split(COMMA)
        elif ".." in match[1]:
            choices = match[1].split("..")[:2]  # the ends stand for the whole range
        else:
            choices = ["{" + match[1] + "}"]
        if len(choices) > MAX_EXPANSIONS:
            choices[MAX_EXPANSIONS:] = [UNKNOWN]
        pending += (value[: match.start()] + choice + value[match.end() :] for choice in reversed(choices))
    return [*done, UNKNOWN] if pending else list(done)
