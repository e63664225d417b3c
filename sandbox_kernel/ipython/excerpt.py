"""Decides how much of one output stream a cell shows. No I/O."""

import re
from typing import NamedTuple

HEAD_LINES = 10_000
TAIL_LINES = 200
TAIL_SIZE = 32 * 1024
# No progress bar is wider, so only this much of a redrawn line is free.
_WIDEST_BAR = 1000

# Text has its tabs, line ends, bells, backspaces, escapes and shifts, and `find -print0` its single NULs.
_CONTROLS = bytes([*range(1, 7), *range(16, 27), *range(28, 32)])
_NOT_TEXT = re.compile("[\0-\x06\x10-\x1a\x1c-\x1f\ufffd]")


def looks_binary(data: bytes) -> bool:
    odd = len(data) - len(data.translate(None, _CONTROLS)) + data.count(b"\0\0")
    return odd >= 16 and odd * 50 > len(data)


def plain_start(text: str) -> str:
    """All of it if it is plainly text; else its whole lines before the first sign of binary data."""
    odd = _NOT_TEXT.search(text)
    return text if odd is None else text[: text.rfind("\n", 0, odd.start()) + 1]


def drop_overdrawn(text: str) -> str:
    """The same picture, without the redraws of a line that later ones cover."""
    if text.count("\r") == text.count("\r\n"):
        return text
    return "\n".join(map(_drop_overdrawn, text.split("\n")))


def _drop_overdrawn(line: str) -> str:
    # The first draft may have begun earlier, and the last may go on.
    first, *drafts = line.split("\r")
    kept, covered = drafts[-1:], 0
    for draft in reversed(drafts[:-1]):
        if len(draft) > covered:
            kept.append(draft)
            covered = len(draft)
    return "\r".join([first, *reversed(kept)])


def last_lines(text: str, count: int, size: int) -> str:
    start = len(text) - 1
    for _ in range(count):
        if (start := text.rfind("\n", 0, max(start, 0))) < 0:
            break
    return text[max(start + 1, len(text) - size) :]


class Rest(NamedTuple):
    """What was held back. If `cut`, the text is only its end, after `lines` more line ends."""

    text: str
    cut: bool
    lines: int


class Excerpt:
    """Passes the head on at once, and holds the rest: all of it up to `limit`, and past that its end."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._spent = self._lines = 0
        self._column = self._width = 0
        self._head_is_full = False
        self.cut = False
        self._held_lines = 0
        self.held = ""

    def take(self, text: str) -> str:
        """Returns the part to show now."""
        if len(text) > _WIDEST_BAR:
            text = drop_overdrawn(text)
        end = 0 if self._head_is_full else self._fit(text)
        if end < len(text):
            self._head_is_full = True
            self._hold(text[end:])
        return text[:end]

    def peek(self, lines: int) -> str:
        shown = last_lines(self.held, lines, min(TAIL_SIZE, self._limit)).removesuffix("\n").split("\n")
        return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in shown)

    def release(self) -> Rest:
        text = last_lines(self.held, TAIL_LINES, min(TAIL_SIZE, self._limit // 2)) if self.cut else self.held
        rest = Rest(text, self.cut, self._held_lines - text.count("\n"))
        self.held, self.cut, self._held_lines = "", False, 0
        return rest

    def _fit(self, text: str) -> int:
        """How much still belongs to the head. A line costs its width, however often it is redrawn."""
        start = 0
        while start < len(text) and self._lines < HEAD_LINES:
            end = text.find("\n", start) + 1 or len(text)
            room = self._limit // 2 - self._spent
            for index, draft in enumerate(text[start:end].split("\r")):
                if index:
                    self._column, self._width = 0, min(self._width, _WIDEST_BAR)
                self._column += len(draft)
                self._spent += max(0, self._column - self._width)
                self._width = max(self._width, self._column)
            if self._spent > self._limit // 2:
                # Only a line too long for any head is split.
                shown = room if end - start > _WIDEST_BAR else 0
                self._spent = self._limit // 2 - room + shown
                return start + shown
            if text[end - 1] == "\n":
                self._column, self._width, self._lines = 0, 0, self._lines + 1
            start = end
        return start

    def _hold(self, text: str) -> None:
        self._held_lines += text.count("\n")
        done, line_end, unfinished = self.held.rpartition("\n")
        self.held = done + line_end + drop_overdrawn(unfinished + text)
        if self.cut or len(self.held) > self._limit - self._spent:
            self.cut, self.held = True, self.held[-TAIL_SIZE:]
