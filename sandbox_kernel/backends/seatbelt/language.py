"""Seatbelt's profile language as plain data. A rule is a tuple of words, strings and further tuples.

Paths never enter a profile's text: each becomes a parameter, so no name can be read as a rule.
"""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias


class Text(NamedTuple):
    """A string of our own, which has neither a quote nor a backslash."""

    value: str


class Parameter(NamedTuple):
    value: str


Form: TypeAlias = tuple["str | Text | Parameter | Form", ...]


class Profile(NamedTuple):
    text: str
    parameters: dict[str, str]

    def arguments(self) -> list[str]:
        return ["-p", self.text, *(f"-D{name}={value}" for name, value in self.parameters.items()), "--"]


def allow(operations: str, *filters: Form) -> Form:
    return ("allow", *operations.split(), *filters)


def deny(operations: str, *filters: Form) -> Form:
    return ("deny", *operations.split(), *filters)


def where(rule: Form, filters: Iterable[Form]) -> list[Form]:
    """The rule for these filters. With none there is no rule, since a bare one would match everything."""
    unique = tuple(dict.fromkeys(filters))
    return [(*rule, *unique)] if unique else []


def named(kind: str, names: Iterable[str]) -> list[Form]:
    return [(kind, Text(name)) for name in names]


def subpath(path: str) -> Form:
    return ("subpath", Parameter(path))


def literal(path: str) -> Form:
    return ("literal", Parameter(path))


def regex(pattern: str) -> Form:
    return ("regex", Parameter(pattern))


def tagged(rules: Iterable[Form], tag: str) -> list[Form]:
    """The system's log then shows the tag beside each denial."""
    return [(*rule, ("with", "message", Text(tag))) if rule[0] == "deny" else rule for rule in rules]


def render(rules: Iterable[Form]) -> Profile:
    names: dict[str, str] = {}

    def write(part: "str | Text | Parameter | Form") -> str:
        if isinstance(part, Parameter):
            name = names.setdefault(part.value, f"P{len(names)}")
            return f'(param "{name}")'
        if isinstance(part, Text):
            return f'"{part.value}"'
        return part if isinstance(part, str) else f"({' '.join(map(write, part))})"

    text = "".join(f"{write(rule)}\n" for rule in rules)
    return Profile(text, {name: value for value, name in names.items()})
