"""Turns Markdown into HTML. No two parsers agree, so what a front end would make of it cannot be judged."""

import html
import re
from functools import cache
from typing import Any

# With no tag, bracket, entity, quote or fence there is no element but those of plain prose.
_PROSE = re.compile(r"[^\x00-\x7f]*(?:[\w\s!#$%'()*+,./:;=>?^{|}\\`~-]+[^\x00-\x7f]*)*+", re.ASCII)
_FENCE = re.compile(r"```|~~~|:::|\}`")


def is_prose(text: str) -> bool:
    return bool(_PROSE.fullmatch(text)) and not _FENCE.search(text)


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt
    from mdit_py_plugins.amsmath import amsmath_plugin
    from mdit_py_plugins.dollarmath import dollarmath_plugin

    def formula(source: str, options: dict[str, Any]) -> str:
        mark = "$$" if options["display_mode"] else "$"
        return mark + html.escape(source) + mark

    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    # Links are judged later, with those of any other HTML, so that a removal gets its note.
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    parser.use(dollarmath_plugin, allow_labels=False, double_inline=True, renderer=formula)
    return parser.use(amsmath_plugin, renderer=html.escape)


def to_html(text: str) -> str:
    """The result is yet to be cleaned."""
    return str(_parser().render(text))
