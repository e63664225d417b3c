"""Splits a command's arguments into options and operands, as getopt would."""

from collections.abc import Sequence
from typing import NamedTuple

from .words import Word


class Arguments(NamedTuple):
    options: list[tuple[str, Word | None]]
    operands: list[Word]

    def has(self, names: str, *, abbreviated: bool = False) -> bool:
        wanted = names.split()
        return any(name in wanted or (abbreviated and _shortens(name, wanted)) for name, _ in self.options)

    def values(self, names: str) -> list[Word]:
        wanted = names.split()
        return [value for name, value in self.options if name in wanted and value is not None]

    @property
    def texts(self) -> list[str]:
        return [word.text for word in self.operands]


def _shortens(name: str, wanted: Sequence[str]) -> str:
    return next((full for full in wanted if full.startswith(name)), "") if name.startswith("--") else ""


def parse(words: Sequence[Word], valued: str = "", *, stop: bool = False, gnu: bool = False) -> Arguments:
    """`valued` names the options that take a value, and `-x?` one whose value can only be attached.

    With `stop`, the first operand ends the options. With `gnu`, long options may be abbreviated.
    """
    takes = valued.split()
    found = Arguments([], [])
    rest = iter(words)
    for word in rest:
        text = word.value
        if text == "--":
            break
        if not text.startswith("-") or text == "-":
            found.operands.append(word)
            if stop:
                break
        elif text.startswith("--") or text.partition("=")[0] in takes:
            name, equals, _ = text.partition("=")
            value = word.tail(len(name) + 1) if equals else None
            if gnu and name not in takes:
                name = _shortens(name, takes) or name
            found.options.append((name, next(rest, None) if name in takes and not equals else value))
        else:
            for end, letter in enumerate(text[1:], 2):
                name = "-" + letter
                if name in takes or name + "?" in takes:
                    detached = end == len(text) and name in takes
                    found.options.append((name, next(rest, None) if detached else word.tail(end)))
                    break
                found.options.append((name, None))
    found.operands.extend(rest)
    return found
