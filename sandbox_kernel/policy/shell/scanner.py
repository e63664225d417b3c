"""Turns shell text into a flat list of simple commands, in the order in which they run."""

import re
from typing import NamedTuple

from .grammar import Region, outline
from .lexer import ASSIGNMENT, Lexer
from .words import GAP, UNKNOWN, Word, literal

MAX_LENGTH = 100_000
MAX_DEPTH = 32
MAX_STEPS = 20_000

_BLANK = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_REDIRECT = re.compile(r"(?:[0-9]+|\{(\w+)\})?(<<<|<<-|<<|<>|<&|>&|>>|>\||&>>|&>|[<>](?!\())")
_OPERATOR = re.compile(r"\|\||\|&?|&&?|;;?&?|[\n()]")
_KEYWORD = re.compile(r"(?:if|then|elif|else|fi|while|until|do|done|esac|[{}!])(?=[ \t\n;&|()<>]|$)")
_PREFIX = re.compile(r"(?:time(?: +-p)?|coproc(?: +\w+)?) +(?=[{(!]|(?:for|while|if|until|case) |\w+=)")


class TooMuch(Exception):
    """The text is past a limit. The message completes "The command ..."."""


class Budget:
    """Bounds the work on one command, including all the text nested in it."""

    def __init__(self) -> None:
        self._steps = MAX_STEPS

    def spend(self, steps: int = 1) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise TooMuch("has too many parts to read")


class Command:
    def __init__(self, line: int, feeder: "Command | None" = None) -> None:
        self.line = line
        self.feeder = feeder  # what is piped into it
        self.assignments: list[Word] = []
        self.words: list[Word] = []
        self.redirects: list[tuple[str, Word]] = []
        self.stdin: Word | None = None  # a here-document or here-string


class Note(NamedTuple):
    """Something that is not a command but bears on the ones around it."""

    kind: str
    text: str
    line: int
    words: tuple[Word, ...] = ()


def scan(text: str, line: int, depth: int, budget: Budget) -> list[Command | Note]:
    found: list[Command | Note] = []
    try:
        _Scanner(text, line, depth, budget, found).script()
    except TooMuch as limit:
        found.append(Note("unread", str(limit), line))
    return found


class _Scanner(Lexer):
    def __init__(self, text: str, line: int, depth: int, budget: Budget, found: list[Command | Note]) -> None:
        super().__init__(text)
        self._depth, self._budget, self._found = depth, budget, found
        self._counted = (0, line)
        self._regions: dict[int, Region] = {}
        self._function = Region("function", 0)
        self._documents: list[tuple[Command, str, bool, bool]] = []

    def script(self) -> None:
        self.descend(1)
        self._budget.spend(5 + len(self.text) // 50)
        line = self._line()
        problem, self._regions = outline(self.text)
        self._commands(nested=False)
        if problem:
            self._found.append(Note("unread", problem, line))

    def _line(self) -> int:
        at, line = self._counted
        line += self.text.count("\n", at, self.at) - self.text.count("\n", self.at, at)
        self._counted = (self.at, line)
        return line

    def note(self, kind: str, text: str) -> None:
        self._found.append(Note(kind, text, self._line()))

    def descend(self, levels: int) -> None:
        self._budget.spend()
        self._depth += levels
        if self._depth > MAX_DEPTH:
            raise TooMuch("is nested too deeply to read")

    def substitution(self) -> None:
        self.descend(1)
        self.note("enter", "")
        outer, self._documents = self._documents, []
        self._commands(nested=True)
        self._documents += outer
        self.note("leave", "")
        self.descend(-1)

    def backticks(self, script: str) -> None:
        self.note("enter", "")
        self._found += scan(script, self._line(), self._depth, self._budget)
        self.note("leave", "")

    def _skip_blanks(self) -> bool:
        self._budget.spend()
        if match := _BLANK.match(self.text, self.at):
            self.at = max(self.at, match.end())
        return self.at < len(self.text)

    def _commands(self, nested: bool) -> None:
        text = self.text
        feeder = last = None
        while self._skip_blanks():
            if region := self._regions.get(self.at):
                self._region(region)
            elif match := _KEYWORD.match(text, self.at) or _PREFIX.match(text, self.at):
                self.at = match.end()
            elif match := re.match(r"for *(?=\(\()", text[self.at : self.at + 16]):
                self.at += match.end()
            elif self.arithmetic():
                continue
            elif not text.startswith("&>", self.at) and (match := _OPERATOR.match(text, self.at)):
                operator, self.at = match[0], match.end()
                if operator == "\n":
                    self._here_documents()
                elif operator == "(":
                    self.substitution()
                elif operator == ")":
                    if nested:
                        return
                    self.note("unread", "has a bracket that is never opened")
                else:
                    feeder = last if operator in ("|", "|&") else None
            else:
                last, feeder = self._command(feeder), None
        if nested:
            self.note("unread", "has a bracket that is never closed")

    def _region(self, region: Region) -> None:
        line, words = self._line(), []
        while self._skip_blanks() and self.at < region.end:
            start = self.at
            found = self.word()
            if self.at > start:
                words += found
            else:
                self.at += 1
                if self.text[start] == "\n":
                    self._here_documents()
        if region.kind == "function":
            self._function = region
        self._found.append(Note(region.kind, region.name, line, tuple(words)))

    def _command(self, feeder: Command | None) -> Command:
        command, text, fed = Command(self._line(), feeder), self.text, False
        while self._skip_blanks():
            if match := _REDIRECT.match(text, self.at):
                self.at = match.end()
                if match[1]:
                    self.note("assign", match[1])
                if "<<" in match[2] and (fed or not match[0].lstrip("0").startswith("<")):
                    self.note("opaque", "has input that cannot be followed")
                fed = fed or "<<" in match[2]
                self._redirect(command, match[2])
            elif _OPERATOR.match(text, self.at):
                break
            elif not command.words and ASSIGNMENT.match(text, self.at):
                command.assignments += self.word()
            else:
                words = self.word()
                command.words += words
                self._budget.spend(len(words) - 1)
        if feeder and self.at < self._function.body_end:
            names = [word.text for word in command.words[:1] + feeder.words[:1]]
            if names == [self._function.name] * 2:
                self.note("fork-bomb", names[0])
        self._found.append(command)
        return command

    def _redirect(self, command: Command, operator: str) -> None:
        self._skip_blanks()
        start = self.at
        targets = self.word()
        if self.at == start:
            self.note("unread", "has a redirection with no target")
        elif operator == "<<<":
            command.stdin = targets[0]
        elif operator in ("<<", "<<-"):
            quoted = any(char in self.text[start : self.at].replace("\\\n", "") for char in "'\"\\")
            end = targets[0].text if targets[0].static else re.sub(r"""['"\\]""", "", targets[0].text)
            self._documents.append((command, end, quoted, operator == "<<-"))
        else:
            command.redirects += ((operator, target) for target in targets)

    def _here_documents(self) -> None:
        documents, self._documents = self._documents, []
        for command, delimiter, quoted, strip_tabs in documents:
            first, body, line = self._line(), [], ""
            while self.at < len(self.text):
                end = self.text.find("\n", self.at)
                end = len(self.text) if end < 0 else end
                piece, self.at = self.text[self.at : end], end + 1
                if not quoted and (len(piece) - len(piece.rstrip("\\"))) % 2:
                    line += piece[:-1]
                    continue
                line = (line + piece).lstrip("\t" if strip_tabs else "")
                if line == delimiter:
                    break
                body.append(line + "\n")
                line = ""
            text = "".join(body)
            if quoted:
                command.stdin = literal(text)
            else:
                command.stdin = Word(
                    text, _Scanner(text, first, self._depth, self._budget, self._found).body()
                )

    def body(self) -> str:
        if "$(" in self.text:
            self._budget.spend(len(self.text) // 50)
            self._regions = outline(self.text).regions
        return self.quoted("").replace(GAP + "@" + GAP, UNKNOWN)
