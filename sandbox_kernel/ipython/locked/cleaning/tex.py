"""Disarms the TeX macros that make links, attributes or styles.

MathJax's safe mode stops script, but lets `\\style` and `\\mmlToken` load an image from any host.
"""

import re

from .notes import Removed, named

_MACRO = re.compile(
    r"\\((?:href|cssId|mmlToken|require|style)(?![a-zA-Z])|(?:class|data)(?=\s*\{)|unicode(?=\s*\[))"
)


def clean(text: str, removed: Removed) -> str:
    removed.update(named("the TeX macro", name) for name in _MACRO.findall(text))
    return _MACRO.sub(r"\\ \1", text)
