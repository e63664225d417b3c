"""File rules for systems where one file has many spellings.

Some volumes there ignore case and some do not, so a path is allowed only if the rules allow it under both
readings. A rule that closes a path then closes every spelling, and one that opens a path opens only its own.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .paths import FileRules, Layer, Rule, Verdict

# HFS+ skips these when it compares names.
_IGNORED = dict.fromkeys([*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF])
_WORST_FIRST = ("refuse", "ask", "allow")


def fold(path: str) -> str:
    """The same text for every spelling of a path."""
    if path.isascii():
        return path.lower()
    if sys.platform == "win32":
        return "".join(lower if (lower := each.lower()).upper() == each else each for each in path)
    import unicodedata

    names = unicodedata.normalize("NFD", unicodedata.normalize("NFD", path).casefold()).split("/")
    return "/".join(name.translate(_IGNORED) or name for name in names)


def respelled(files: FileRules, spell: Callable[[str], str]) -> FileRules:
    """Where two rules come to name one path, the stricter stays."""

    def table(rules: dict[str, Rule]) -> dict[str, Rule]:
        return {spell(path): rule for path, rule in sorted(rules.items(), key=lambda item: -item[1].access)}

    def layer(old: Layer) -> Layer:
        return Layer(table(old.rules), table(old.marks), tuple(map(spell, old.dotted)))

    grants = {spell(path): access for path, access in sorted(files.grants.items(), key=lambda item: item[1])}
    mounts = {spell(point): spell(source) for point, source in files.mounts.items()}
    return FileRules(
        layer(files.base), {name: layer(cap) for name, cap in files.caps.items()}, grants, mounts
    )


class _AnySpelling(frozenset[str]):
    @cached_property
    def _folded(self) -> frozenset[str]:
        return frozenset(map(fold, self))

    def __contains__(self, path: object) -> bool:
        return fold(str(path)) in self._folded


class _ByAnySpelling(dict[str, str]):
    @cached_property
    def _folded(self) -> dict[str, str]:
        return {fold(path): value for path, value in self.items()}

    def __contains__(self, path: object) -> bool:
        return fold(str(path)) in self._folded

    def get(self, path: str, default: Any = None) -> Any:
        return self._folded.get(fold(path), default)


@dataclass(frozen=True)
class FoldedRules(FileRules):
    @classmethod
    def of(cls, files: FileRules) -> "FoldedRules":
        return cls(files.base, files.caps, files.grants, files.mounts)

    @cached_property
    def _exact(self) -> FileRules:
        return FileRules(self.base, self.caps, self.grants, self.mounts)

    @cached_property
    def _folded(self) -> FileRules:
        return respelled(self, fold)

    def check(self, path: str, want: int) -> Verdict:
        exact, folded = self._exact.check(path, want), self._folded.check(fold(path), want)
        if folded.allowed or _WORST_FIRST.index(exact.action) < _WORST_FIRST.index(folded.action):
            return exact
        spelled = "/".join(self.on_host(path).split("/")[: folded.at.count("/") + 1])
        return folded._replace(at="/" if folded.at == "/" else spelled)

    def is_foundation(self, path: str) -> bool:
        return self._exact.is_foundation(path) or self._folded.is_foundation(fold(path))

    def carved(self, want: int) -> dict[str, str]:
        return _ByAnySpelling(super().carved(want))

    @cached_property
    def points(self) -> frozenset[str]:
        return _AnySpelling(self._exact.points)

    @cached_property
    def anchors(self) -> frozenset[str]:
        return _AnySpelling(self._exact.anchors)

    @cached_property
    def _anchored(self) -> frozenset[str]:
        return _AnySpelling(self._exact._anchored)


def for_this_system(files: FileRules) -> FileRules:
    return FoldedRules.of(files) if sys.platform in ("darwin", "win32") else files
