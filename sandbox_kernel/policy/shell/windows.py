"""Classifies a command on Windows, where nothing here can read the shells.

Plain words are matched against the rules and may raise the capability. Nothing lowers it below `unknown`:
`find` and `sort` are other programs there, and `cmd` looks for any name in the current folder first.
"""

import ntpath
import re
from collections.abc import Sequence
from dataclasses import replace

from .results import RANK, Classification, Part
from .tables.programs import SHELLS
from .walk import classify

# Words that mean the same to cmd, to PowerShell and to a program's own parser.
_PLAIN = re.compile(r"[A-Za-z][\w.-]*( +[\w./\\:+-]+)*", re.ASCII)
_EXTENSION = re.compile(r"\.(exe|com|bat|cmd|ps1)\Z")
# Each runs a command that its words do not show, or not as their first.
_RUNS_OTHERS = (
    *("cmd", "powershell", "pwsh", "wsl", "call", "start", "if", "for", "forfiles", "runas", "conhost"),
    *("iex", "invoke-expression", "icm", "invoke-command", "saps", "start-process", "ii", "invoke-item"),
    *SHELLS,
)
_UNREAD = "is text for a Windows shell, which cannot be read"


def _program(word: str) -> str:
    return _EXTENSION.sub("", ntpath.basename(word).lower().rstrip(". "))


def _words(command: str | Sequence[str]) -> list[str] | None:
    if isinstance(command, str) and not _PLAIN.fullmatch(command.strip(" ")):
        return None
    first, *rest = command.split() if isinstance(command, str) else command
    return None if _program(first) in _RUNS_OTHERS else [_program(first), *rest]


def _unvouched(part: Part) -> Part:
    """Routes, secrets and install folders go too: they lead to asking for access that is not withheld."""
    part = replace(part, route="", needs_root=False, elevated=False, secrets=(), install=None)
    if RANK[part.capability] >= RANK["unknown"]:
        return part
    return replace(part, capability="unknown", reason="may be any program on Windows")


def classify_on_windows(command: str | Sequence[str]) -> Classification:
    if (words := _words(command)) is None or not (read := classify(words)).parts:
        text = command if isinstance(command, str) else " ".join(command)
        part = Part("unknown", "", _UNREAD, (text,), 1, ())
        return Classification(part.capability, "", _UNREAD, (part,), complete=False)
    parts = tuple(map(_unvouched, read.parts))
    worst = max(parts, key=lambda part: RANK[part.capability])
    return Classification(worst.capability, worst.program, worst.reason, parts, read.complete)
