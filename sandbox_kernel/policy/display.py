"""Makes untrusted text safe to show to someone who is about to approve it."""

import re
import unicodedata

# Letters and marks that draw nothing, though Unicode does not class them as spaces or controls.
_BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_PADDING = re.compile(r"[ \t]{17,}")
_EMPTY_LINES = re.compile(r"\n(?:[ \t]*\n){3,}")


def _escape(character: str) -> str:
    return character.encode("unicode_escape").decode()


def visible(text: str, *, one_line: bool = False) -> str:
    """The text with control characters, invisible marks and padding spelled out. Nothing is dropped."""
    kept = " " if one_line else " \t\n"
    shown = []
    marks = 0
    for character in text:
        # A tower of combining marks can be drawn over the neighbouring lines.
        marks = marks + 1 if unicodedata.category(character).startswith("M") else 0
        plain = character in kept or (character.isprintable() and not _BLANKS.match(character) and marks < 4)
        shown.append(character if plain else _escape(character))
    text = _PADDING.sub(lambda run: f" ⟨{len(run[0])} spaces⟩ ", "".join(shown))
    return _EMPTY_LINES.sub(lambda run: f"\n⟨{len(run[0].splitlines()) - 1} empty lines⟩\n", text)
