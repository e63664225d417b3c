"""The tools that read, change and search files."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..policy.errors import SandboxDeniedError
from ..policy.grants import Need
from ..policy.model import path_text
from ..supervisor.files import actions as a
from . import wording
from .calls import Call, Reply, read_wish
from .definitions import Positive

_ENTRIES = 200
_MATCHES = 50
_MARKS = {"folder": "/", "link": "@"}


class Blocked(Exception):
    """Its arguments are what was refused, and what the model can do about it."""


async def _perform(
    call: Call, action: a.Action, access: Sequence[str], reason: str, kind: Any = Any, data: bytes = b""
) -> tuple[Any, bytes]:
    path_text("path", action.path)
    try:
        return await call.file(action, kind, data=data, wish=read_wish(access, reason))
    except SandboxDeniedError as error:
        if error.operation == "ask":
            raise Blocked(str(error), wording.NOT_GIVEN) from None
        needs, writing = [], error.operation != "read"
        with suppress(SandboxDeniedError):
            if target := (await call.file(a.CanAsk(error.target, writing)))[0]:
                needs.append(Need("write" if writing else "read", target))
        raise Blocked(str(error), wording.how_to_ask(needs)) from None


async def read_file(
    call: Call,
    path: str,
    start_line: Positive = 1,
    max_lines: Positive = 400,
    encoding: str = "",
    request_access: Sequence[str] = (),
    reason: str = "",
) -> Reply:
    """Read a text file, a page at a time.

    Args:
        path: The file, absolute or relative to the workspace.
        start_line: The first line to read, counting from 1.
        max_lines: The most lines to read.
    """
    action = a.ReadText(path, start_line, max_lines, encoding or None, 2 * wording.PAGE)
    more, data = await _perform(call, action, request_access, reason)
    text = data.decode(errors="surrogatepass").replace("\r\n", "\n").replace("\r", "\n")
    reply: Reply = {"content": text}
    if more:
        reply["next_line"] = start_line + max(1, text.count("\n"))
        if not text.endswith("\n"):
            reply["note"] = "This line is too long to show whole. Use run_command for the rest of it."
    elif not text and start_line > 1:
        reply["note"] = f"The file has fewer than {start_line} lines."
    return reply


async def write_file(
    call: Call, path: str, content: str, request_access: Sequence[str] = (), reason: str = ""
) -> Reply:
    """Create a text file or replace all of it, making any missing folders.

    Args:
        path: The file, absolute or relative to the workspace.
        content: The whole new text.
    """
    data = content.encode()
    await _perform(call, a.Write(path), request_access, reason, data=data)
    return {"path": path, "bytes": len(data)}


async def edit_file(
    call: Call,
    path: str,
    old: str,
    new: str,
    replace_all: bool = False,
    encoding: str = "",
    request_access: Sequence[str] = (),
    reason: str = "",
) -> Reply:
    """Replace one exact piece of text in a file.

    Args:
        path: The file, absolute or relative to the workspace.
        old: The text to replace, with enough around it that it occurs only once.
        new: The text to put in its place.
        replace_all: Replace every occurrence.
    """
    action = a.Edit(path, old, new, replace_all, encoding or None)
    return {"path": path, "replaced": (await _perform(call, action, request_access, reason))[0]}


def _page(name: str, lines: list[str], truncated: bool) -> Reply:
    kept, room = [], wording.PAGE
    for line in lines:
        if (room := room - len(line)) < 0:
            break
        kept.append(line)
    if truncated or len(kept) < len(lines):
        advice = "The search stopped at its limit of results or time. Narrow the path, glob or pattern."
        return {name: kept, "truncated": True, "next": advice}
    return {name: kept}


async def list_files(
    call: Call, path: str = ".", glob: str = "", request_access: Sequence[str] = (), reason: str = ""
) -> Reply:
    """List a folder, or find files by name. A folder ends with / and a symlink with @.

    Args:
        path: The folder, absolute or relative to the workspace.
        glob: Find what matches this at any depth, such as *.py or tests/**/*.json.
    """
    action = a.Find(path, glob or "**", None if glob else 1, _ENTRIES)
    (entries, cut), _ = await _perform(call, action, request_access, reason, tuple[list[a.Entry], bool])
    return _page("entries", [entry.path + _MARKS.get(entry.kind, "") for entry in entries], cut)


async def search_files(
    call: Call,
    pattern: str,
    path: str = ".",
    glob: str = "",
    ignore_case: bool = False,
    request_access: Sequence[str] = (),
    reason: str = "",
) -> Reply:
    """Find the lines of text files that match a pattern. Each result reads file:line:text.

    Args:
        pattern: A Python regular expression.
        path: The folder or file to search.
        glob: Search only the files that match this, such as *.py.
        ignore_case: Let upper and lower case match.
    """
    action = a.Grep(path, pattern, glob or "**", ignore_case, _MATCHES)
    (matches, cut), _ = await _perform(call, action, request_access, reason, tuple[list[a.Match], bool])
    return _page("matches", [f"{match.file}:{match.line}:{match.text}" for match in matches], cut)
