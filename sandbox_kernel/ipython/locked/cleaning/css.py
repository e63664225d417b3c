"""Cleans CSS, so that it loads nothing and reaches nothing outside its own output."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any

import tinycss2
from tinycss2 import ast

from . import urls
from .notes import Removed, named

_PROPERTY = re.compile(
    r"-(-[\w-]+)|(align|background|border|box|caption|clip|color|column|fill|flex|font|grid|image|justify|list"
    r"|margin|marker|max|min|object|outline|overflow|padding|place|shape|stop|stroke|text|transform|white|word"
    r")(-[a-z-]+)?|bottom|clear|content|cursor|direction|display|dominant-baseline|empty-cells|float|gap|height"
    r"|left|letter-spacing|line-height|mask|opacity|order|paint-order|position|right|row-gap|table-layout|top"
    r"|vertical-align|visibility|width|writing-mode|z-index",
    re.ASCII,
)
_FUNCTION = re.compile(
    r"rgba?|hsla?|hwb|(ok)?l(ab|ch)|color(-mix)?|light-dark|calc|min|max|clamp|var|minmax|repeat|fit-content"
    r"|(repeating-)?(linear|radial|conic)-gradient|matrix|(translate|rotate|scale|skew)[xy]?|rect|inset"
    r"|is|not|has|where|nth(-last)?-(child|of-type)"
)
_SIMPLE = ("whitespace", "literal", "ident", "hash", "string", "number", "percentage", "dimension")
_BLOCKS = ("() block", "[] block")
_DEEPEST = 8
_REMOTE = "styles that load or compute something"


def _checked(tokens: list[Any], depth: int = 0) -> list[Any] | None:
    """None unless every token is known to be inert."""
    kept = []
    for token in tokens:
        if token.type == "url" or (token.type == "function" and token.lower_name == "url"):
            token = _address(token)
            if token is None:
                return None
        elif token.type in _BLOCKS or (token.type == "function" and _FUNCTION.fullmatch(token.lower_name)):
            inner = token.arguments if token.type == "function" else token.content
            if depth == _DEEPEST or (checked := _checked(inner, depth + 1)) is None:
                return None
            inner[:] = checked
        elif token.type not in _SIMPLE or token in (";", "\\"):
            return None
        kept.append(token)
    return kept


def _address(token: Any) -> Any:
    parts = [token] if token.type == "url" else [one for one in token.arguments if one.type != "whitespace"]
    if len(parts) != 1 or parts[0].type not in ("url", "string"):
        return None
    url = urls.fragment(parts[0].value) or urls.embedded(parts[0].value)
    if url is None or not re.fullmatch(r"[\w#:/;,+=.%-]+", url, re.ASCII):
        return None
    return ast.URLToken(0, 0, url, f"url({url})")


def _written(tokens: list[Any]) -> str | None:
    if (checked := _checked(tokens)) is None:
        return None
    written: str = tinycss2.serialize(checked).strip()
    # The first could end the style element, and the second would swallow what is written next.
    return None if "<" in written or written.endswith("\\") else written


@lru_cache(maxsize=1024)
def value(text: str) -> str | None:
    return _written(tinycss2.parse_component_value_list(text, skip_comments=True))


def _declarations(source: str | list[Any], removed: Removed) -> str:
    kept = []
    for item in tinycss2.parse_blocks_contents(source, skip_comments=True, skip_whitespace=True):
        if item.type != "declaration":
            continue
        name = item.name if item.name.startswith("--") else item.lower_name
        if not _PROPERTY.fullmatch(name):
            continue
        if (written := _written(item.value)) is None:
            removed.add(_REMOTE)
        elif name == "position" and written.lower() not in ("static", "relative", "absolute", "sticky"):
            removed.add("styles that cover the page")
        else:
            kept.append(f"{name}:{written}{' !important' if item.important else ''}")
    return ";".join(kept)


# A plot repeats a few styles many thousand times.
@lru_cache(maxsize=1024)
def _inline(text: str) -> tuple[str, Removed]:
    removed = Removed()
    return _declarations(text, removed), removed


def inline(text: str, removed: Removed) -> str:
    kept, found = _inline(text)
    removed |= found
    return kept


def _selectors(prelude: list[Any], scope: str) -> Iterator[str]:
    for is_comma, group in groupby(prelude, lambda token: token == ","):
        tokens = [
            ast.HashToken(0, 0, urls.own_id(token.value), True) if token.type == "hash" else token
            for token in group
        ]
        if is_comma or not (written := _written(tokens)):
            continue
        written = written.removeprefix(f"{scope} ")
        # One that began with a combinator would select the scope's neighbours.
        if re.match(r"[\w.#*:\[]", written):
            yield f"{scope} {'*' if written == ':root' else written}"


def _rules(rules: list[Any], scope: str, removed: Removed, depth: int) -> Iterator[str]:
    for rule in rules:
        if rule.type == "qualified-rule":
            if selectors := ",".join(_selectors(rule.prelude, scope)):
                yield f"{selectors}{{{_declarations(rule.content, removed)}}}"
        elif rule.type == "at-rule":
            query = _written(rule.prelude) if rule.lower_at_keyword == "media" else None
            if query and rule.content and depth < _DEEPEST:
                inner = tinycss2.parse_rule_list(rule.content, skip_comments=True, skip_whitespace=True)
                yield f"@media {query}{{{''.join(_rules(inner, scope, removed, depth + 1))}}}"
            else:
                removed.add(named("the style rule", f"@{rule.lower_at_keyword}"))


def sheet(text: str, scope: str, removed: Removed) -> str:
    """Its rules apply only inside the elements that the selector `scope` picks."""
    rules = tinycss2.parse_stylesheet(text, skip_comments=True, skip_whitespace=True)
    return "".join(_rules(rules, scope, removed, 0))
