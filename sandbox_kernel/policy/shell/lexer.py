"""Reads one word: its quoting, its expansions and the commands nested in it."""

import re
from abc import ABC, abstractmethod

from .words import GAP, MARK_BRACES, UNKNOWN, Word, expand_braces, plain_braces, unescape

_BARE = re.compile(r"""[^ \t\n;&|()<>'"\\$`]+""")
_IN_QUOTES = re.compile(r'[^"\\$`]+')
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]")
_ANSI_C = re.compile(r"\$'((?:[^'\\]|\\.)*)'", re.S)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*)`", re.S)
_WHOLE_VARIABLE = re.compile(r"(\w+)(?::?\?.*|%/)?|(HOME):?-.*", re.S)
ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(\[[^]\n]{0,200}\])?(\+?)=")


class Lexer(ABC):
    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0

    @abstractmethod
    def note(self, kind: str, text: str) -> None: ...

    @abstractmethod
    def substitution(self) -> None:
        """Read commands up to the closing parenthesis."""

    @abstractmethod
    def backticks(self, script: str) -> None: ...

    @abstractmethod
    def descend(self, levels: int) -> None: ...

    def word(self) -> list[Word]:
        """The words that the text at the cursor becomes."""
        text, start = self.text, self.at
        value, glob, splits, braces = "", False, False, False
        while self.at < len(text):
            char, following = text[self.at], text[self.at + 1 : self.at + 2]
            if match := _BARE.match(text, self.at):
                piece, self.at = match[0], match.end()
                glob = glob or "*" in piece or "?" in piece or "[" in piece
                braces = braces or "{" in piece
                value += piece.translate(MARK_BRACES) if braces else piece
            elif char == "\\":
                value += "" if following == "\n" else following or char
                self.at += 2
            elif char == "'":
                value += self._single_quoted()
            elif char == '"' or (char == "$" and following == '"'):
                self.at += 1 if char == '"' else 2
                piece = self.quoted('"')
                splits = splits or GAP + "@" + GAP in piece
                value += piece
            elif match := _ANSI_C.match(text, self.at):
                value, self.at = value + unescape(match[1]), match.end()
            elif char in "$`":
                piece = self._expansion(in_quotes=False)
                value, splits = value + piece, splits or piece != "$"
            elif char in "<>" and following == "(":
                self.at += 2
                self.substitution()
                value += "/dev/fd/" + UNKNOWN
            elif char == "(" and self.at > start and (value.endswith("=") or text[self.at - 1] in "@!?*+"):
                self.at += 1  # an array, or an extended glob
                self.enclosed("(", ")")
                value += UNKNOWN
            else:
                break
        source = text[start : self.at]
        values = [value]
        if braces:
            values = [plain_braces(value)] if ASSIGNMENT.match(source) else expand_braces(value)
        tilde = source[:1] in "'\"\\" and value.startswith("~")
        return [
            Word(source if GAP in v else v, v.replace(GAP + "@" + GAP, UNKNOWN), glob, splits, tilde)
            for v in values
        ]

    def _single_quoted(self) -> str:
        start = self.at + 1
        if (end := self.text.find("'", start)) < 0:
            self.note("unread", "has a quote that is never closed")
            end = len(self.text)
        self.at = end + 1
        return self.text[start:end]

    def quoted(self, closer: str) -> str:
        """Read as inside double quotes. With no `closer`, read to the end, as in a here-document."""
        text, value = self.text, ""
        while self.at < len(text):
            char = text[self.at]
            if match := _IN_QUOTES.match(text, self.at):
                value, self.at = value + match[0], match.end()
            elif char == "\\":
                escaped = text[self.at + 1 : self.at + 2]
                if escaped != "\n":
                    value += escaped if escaped in "$`\\" + closer else char + escaped
                self.at += 2
            elif char == '"':
                self.at += 1
                if closer:
                    return value
                value += char
            else:
                value += self._expansion(in_quotes=True)
        if closer:
            self.note("unread", "has a quote that is never closed")
        return value

    def _expansion(self, in_quotes: bool) -> str:
        text = self.text
        if match := _BACKTICKS.match(text, self.at):
            self.backticks(re.sub(r'\\([$`\\"])' if in_quotes else r"\\([$`\\])", r"\1", match[1]))
            self.at = match.end()
            return UNKNOWN
        self.at += 1
        if text[self.at - 1] == "`":
            self.note("unread", "has a quote that is never closed")
            return UNKNOWN
        while text.startswith("\\\n", self.at):
            self.at += 2
        opener = text[self.at : self.at + 1]
        if opener == "(":
            if not self.arithmetic():
                self.at += 1
                self.substitution()
        elif opener == "[":
            self.at += 1
            self.note("arithmetic", self.enclosed("[", "]", in_quotes=True))
        elif opener == "{":
            self.at += 1
            return self._parameter(self.enclosed("", "}", in_quotes))
        elif match := _NAME.match(text, self.at):
            self.at = match.end()
            return GAP + (match[0] if match[0] not in "*#?$!-" else "") + GAP
        else:
            return "$"
        return UNKNOWN

    def _parameter(self, inside: str) -> str:
        if match := _WHOLE_VARIABLE.fullmatch(inside):
            return GAP + (match[1] or match[2]) + GAP
        if inside.startswith(("!", " ", "\t", "\n", "|")) or inside.endswith("@P"):
            self.note("opaque", "expands text that can run commands")
        elif match := re.match(r"(\w+):?=", inside):
            self.note("assign", match[1])
        elif match := re.match(r"#?\w+(\[.*|:[^-+?].*)", inside, re.S):
            self.note("arithmetic", match[1])
        return GAP + "@" + GAP if "@" in inside else UNKNOWN

    def arithmetic(self) -> bool:
        """Read `((...))`, unless it turns out to be two nested subshells."""
        if not self.text.startswith("((", self.at):
            return False
        start = self.at
        self.at += 2
        inside = self.enclosed("(", ")", in_quotes=True)
        if self.text.startswith(")", self.at):
            self.at += 1
            self.note("arithmetic", inside)
            return True
        self.at = start
        return False

    def enclosed(self, opener: str, closer: str, in_quotes: bool = False) -> str:
        """Skip to the matching `closer`, reading the substitutions on the way."""
        self.descend(1)
        text, start, level, in_single = self.text, self.at, 1, False
        while level and self.at < len(text):
            char = text[self.at]
            if self.at % 16 == 0:
                self.descend(0)  # counts as work, since `((` can be read twice
            if not in_quotes and (match := _ANSI_C.match(text, self.at)):
                self.at = match.end()
            elif char in "$`":
                self._expansion(in_quotes)
            elif char == "'" and not in_quotes:
                if "[" in self._single_quoted():
                    self.note("arithmetic", text[start : self.at])
            elif char == '"' and not in_single:
                self.at += 1
                self.quoted('"')
            elif char in "<>" and not in_quotes and text.startswith("(", self.at + 1):
                self.at += 2
                self.substitution()
            else:
                in_single ^= char == "'"
                level += (char == opener) - (char == closer)
                self.at += 2 if char == "\\" else 1
        if level or in_single:
            self.note("unread", "has a bracket that is never closed")
        self.descend(-1)
        return text[start : self.at - 1]
