"""Keeps what a model is told short, clean, and clear about the next step."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..api.terminal_text import drawn_lines
from ..policy.display import visible
from ..policy.grants import Need
from ..policy.output_text import output_text

PAGE = 8000
# Escape codes and progress bars can take up most of the raw output, so more is looked at than is kept.
_LOOKED_AT = 8 * PAGE
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
FINAL = "This cannot be approved. Find another way, or tell the user what you need."
NOT_GIVEN = "Do not ask for this again. Go on without it, or tell the user what you need."


def plain(data: bytes) -> str:
    return "\n".join(drawn_lines(output_text(data)))


def both_ends(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[: room // 4]}\n[… left out …]\n{text[-room * 3 // 4 :]}"


def excerpt(data: bytes, room: int = PAGE) -> tuple[str, bool]:
    """The output's start and end as clean text, and whether anything between them is left out."""
    if len(data) <= 2 * _LOOKED_AT:
        return both_ends(text := plain(data), room), len(text) > room
    head, tail = plain(data[:_LOOKED_AT]), plain(data[-_LOOKED_AT:])
    return f"{head[: room // 4]}\n[… left out …]\n{tail[-room * 3 // 4 :]}", True


def whole_part(data: bytes) -> bytes:
    """Leaves off a character or an escape code that the end of the data has cut in two."""
    cut = re.search(
        rb"(\x1b(\[[0-?]*)?|[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z", data[-32:]
    )
    return data[: len(data) - len(cut[0])] if cut else data


def json_ready(value: Any) -> Any:
    """Spells out control characters, and the surrogates of undecodable names, in all of its text."""
    if isinstance(value, str):
        return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), value)
    if isinstance(value, dict):
        return {name: json_ready(item) for name, item in value.items()}
    return [json_ready(item) for item in value] if isinstance(value, list) else value


def how_to_ask(needs: Iterable[Need]) -> str:
    wanted = [
        f"{need.kind}:{need.target}" for need in needs if need.kind in ("read", "write", "host", "socket")
    ]
    if not wanted:
        return FINAL
    listed = json.dumps(list(dict.fromkeys(wanted)), ensure_ascii=False)
    return f"Do without it if you can. If not, call again with request_access={listed} and a reason."


def one_line(text: str, room: int) -> str:
    shown = visible(text[: room + 1], one_line=True)
    return shown if len(shown) <= room else f"{shown[: room - 1]}…"


def call_text(name: str, arguments: Mapping[str, object], room: int) -> str:
    given = (
        f"{key}={value[:room] + '…' * (len(value) > room) if isinstance(value, str) else value!r}"
        for key, value in arguments.items()
        if key not in ("request_access", "reason")
    )
    return f"{name}({', '.join(given)})"
