"""Asks tree-sitter-bash whether text is valid, and which stretches of it are not commands.

The grammar misplaces some word and line boundaries (`ls`, a new line, `\\rm a` is one command to it) and
misses some substitutions (`${x#$(a)}`). So the scanner reads every character itself, and treats it as part of
a command unless the outline says otherwise. A gap in the grammar then cannot hide a command.
"""

import time
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from ..._imports import trusted_imports

if TYPE_CHECKING:
    from tree_sitter import Language, Tree

# The parser takes quadratic time on long pipelines and on long runs of errors.
MAX_PIPES = 1000
_CPU_SECONDS = 0.15
_CHUNK = 512


class Region(NamedTuple):
    kind: str  # "data", "test", "loop" or "function"
    end: int
    name: str = ""
    body_end: int = 0


class Outline(NamedTuple):
    problem: str
    regions: dict[int, Region]  # by start offset


@cache
def _language() -> "Language":
    with trusted_imports():
        import tree_sitter_bash
        from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _parse(source: bytes) -> "Tree | None":
    language = _language()
    from tree_sitter import Parser

    parser = Parser(language)  # a parser cannot be shared between threads
    if len(source) <= _CHUNK:
        return parser.parse(source)
    if source.count(b"|") > MAX_PIPES:
        return None
    deadline = time.thread_time() + _CPU_SECONDS

    def read(offset: int, _point: object) -> bytes:
        return source[offset : offset + _CHUNK] if time.thread_time() < deadline else b""

    tree = parser.parse(read)
    return tree if time.thread_time() < deadline else None


def outline(text: str) -> Outline:
    # One byte for each character keeps the offsets equal. The grammar needs a last line break.
    tree = _parse(text.encode("ascii", "replace") + b"\n")
    if tree is None:
        return Outline("is too intricate to read", {})
    regions = {}
    pending = [tree.root_node]
    while pending:
        node = pending.pop()
        kind, children = node.type, node.children
        pending += (child for child in children if child.child_count)
        if kind in ("case_statement", "case_item"):
            if last := next((child for child in children if child.type in ("in", ")")), None):
                regions[node.start_byte] = Region("data", last.end_byte)
        elif kind == "test_command" and children[0].type == "[[" and not node.has_error:
            regions[node.start_byte] = Region("test", node.end_byte)
        elif kind in ("for_statement", "function_definition"):
            body = node.child_by_field_name("body")
            name = node.child_by_field_name("variable") or node.child_by_field_name("name")
            if body and name and not any(child.has_error for child in children if child != body):
                regions[node.start_byte] = Region(
                    "loop" if kind == "for_statement" else "function",
                    body.start_byte,
                    text[name.start_byte : name.end_byte],
                    body.end_byte,
                )
    return Outline("is not valid shell syntax" if tree.root_node.has_error else "", regions)
