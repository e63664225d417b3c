"""An evaluator of Seatbelt's profile language, as published profiles and their comments describe it.

Of the rules for one operation, the last that matches wins. Sources differ on whether a rule that names an
operation outranks a later wildcard, and on whether `subpath` and `literal` ignore case, so both are options.
"""

import functools
import json
import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

ATTESTED = json.loads((Path(__file__).parents[2] / "cases" / "seatbelt_names.json").read_text())
# `(deny default)` does not reach these.
OPEN_BY_DEFAULT = ("file-link", "file-clone", "process-info", "system-fcntl", "nvram", "iokit-get-properties")
_TOKEN = re.compile(r'\s+|;[^\n]*|(#?"(?:[^"\\]|\\.)*"|[()]|[^\s()";]+)')
_LONGEST_STRING = 1025


class ProfileError(Exception):
    pass


class String(str):
    pass


def attested(kind):
    return {name for source in ATTESTED["sources"] for name in source.get(kind, ())}


def parse(text, parameters):
    stack, position = [[]], 0
    while position < len(text):
        if not (found := _TOKEN.match(text, position)):
            raise ProfileError(f"unreadable text: {text[position : position + 20]}")
        position, token = found.end(), found[1]
        if token == "(":
            stack.append([])
        elif token == ")":
            if len(stack) < 2:
                raise ProfileError("unexpected )")
            form = stack.pop()
            if form[:1] == ["param"] and form[1] not in parameters:
                raise ProfileError(f"unbound parameter {form[1]}")
            stack[-1].append(String(parameters[form[1]]) if form[:1] == ["param"] else tuple(form))
        elif token and token[-1] == '"':
            if len(token) > _LONGEST_STRING:
                raise ProfileError("Error reading string")
            stack[-1].append(String(token[2:-1] if token[0] == "#" else re.sub(r"\\(.)", r"\1", token[1:-1])))
        elif token:
            stack[-1].append(token)
    if len(stack) > 1:
        raise ProfileError("missing )")
    return stack[0]


@functools.cache
def _compiled(pattern):
    if re.search(r"(?<!\\)\(\?|\\[A-Za-z0-9]", re.sub(r"\\\\", "", pattern)):
        raise ProfileError(f"unsupported regular expression: {pattern}")
    return re.compile(os.fsencode(re.sub(r"(?<!\\)\$\Z", r"\\Z", pattern)), re.DOTALL)


def same_name(path):
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", path).casefold())


@dataclass
class Rule:
    allows: bool
    operations: list
    filters: list
    message: str | None


def _rule(form):
    if not isinstance(form, tuple) or form[:1] not in (("allow",), ("deny",)):
        raise ProfileError(f"unbound variable: {form}")
    operations = [part for part in form[1:] if isinstance(part, str)]
    if unknown := set(operations) - attested("operations"):
        raise ProfileError(f"unbound variable: {unknown.pop()}")
    parts = [part for part in form[1:] if isinstance(part, tuple)]
    message = next((part[2] for part in parts if part[:2] == ("with", "message")), None)
    return Rule(form[0] == "allow", operations, [part for part in parts if part[0] != "with"], message)


class Profile:
    def __init__(self, text, parameters, *, names_outrank=True, ignores_case=False):
        self.forms = parse(text, parameters)
        if self.forms[:1] != [("version", "1")]:
            raise ProfileError("no version specified")
        self.rules = [_rule(form) for form in self.forms[1:]]
        self._names_outrank = names_outrank
        self._rules_for = functools.cache(self._find_rules)
        self._spell = functools.cache(same_name) if ignores_case else str

    def _matches(self, form, facts):
        kind, *values = form
        path = facts.get("path")
        if kind == "require-all":
            return all(self._matches(part, facts) for part in values)
        if kind in ("local", "remote") and values[0] == "unix-socket":
            return path is not None and self._matches(values[1], facts)
        if kind in ("local", "remote"):
            host, _, port = values[1].partition(":")
            if host not in ("*", "localhost"):
                raise ProfileError("host must be * or localhost")
            if "port" not in facts:
                return False
            # A socket that connects has no address of its own yet, which counts as this machine's.
            ip, number = facts.get(kind, "0.0.0.0"), facts["port"] if kind in facts else 0
            return (host == "*" or ip in ("127.0.0.1", "::1", "0.0.0.0", "::")) and port in ("*", str(number))
        if kind == "regex":
            return path is not None and bool(_compiled(values[0]).search(os.fsencode(path)))
        if kind in ("literal", "subpath"):
            if path is None:
                return False
            path, top = self._spell(path), self._spell(values[0])
            return path == top or (kind == "subpath" and path.startswith(top.rstrip("/") + "/"))
        if kind not in attested("filters"):
            raise ProfileError(f"unbound variable: {kind}")
        fact = facts.get(kind.removesuffix("-prefix").replace("-", "_"))
        return fact is not None and (
            fact.startswith(values[0]) if kind.endswith("-prefix") else fact in values
        )

    def _find_rules(self, operation):
        named, wild, default = [], [], []
        for rule in self.rules:
            if operation in rule.operations:
                (named if self._names_outrank else wild).append(rule)
            elif any(name.endswith("*") and operation.startswith(name[:-1]) for name in rule.operations):
                wild.append(rule)
            elif "default" in rule.operations and not operation.startswith(OPEN_BY_DEFAULT):
                default.append(rule)
        return [*default, *wild, *named][::-1]

    def decide(self, operation, **facts):
        """The rule that decides, if any does."""
        for rule in self._rules_for(operation):
            if not rule.filters or any(self._matches(part, facts) for part in rule.filters):
                return rule
        return None

    def allows(self, operation, **facts):
        return (rule := self.decide(operation, **facts)) is None or rule.allows
