"""Disarms the TeX macros that make links, attributes or styles.

Macros can build other macros, so this is a second line of defence, behind MathJax's safe mode.
"""

import re

from .notes import Removed, named

_MACRO = re.compile(
    r"\\((?:href|cssId|mmlToken|require)(?![a-zA-Z])|(?:style|class|data)(?=\s*\{)|unicode(?=\s*\[))"
)


def clean(text: str, removed: Removed) -> str:
    removed.update(named("the TeX macro", name) for name in _MACRO.findall(text))
    return _MACRO.sub(r"\\ \1", text)
