"""Changes as text to read. Each line of a file gets a prefix, and nothing unprintable is left."""

import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from typing import BinaryIO

from ...policy.display import visible
from ...policy.units import format_size
from .scanning import Change, worth_naming
from .scope import shown_name
from .tree import Entry

MOST_FILE_BYTES = 2**20
MOST_CHARACTERS = 2**20
_MOST_LINE_PAIRS = 25_000_000
_CONTEXT = 3
_WORD = re.compile(r"[^ \t]+")
_GIT_OBJECT = re.compile(r"(.*\.git/objects/)[0-9a-f]{2}/[0-9a-f]{38,62}", re.DOTALL)

Opener = Callable[[str, Entry], BinaryIO]


def _printable(line: str) -> str:
    # Word by word, or deep indentation would be counted rather than shown.
    return line if line.isascii() and line.isprintable() else _WORD.sub(lambda word: visible(word[0]), line)


def _lines(opener: Opener, path: str, entry: Entry | None) -> list[bytes] | str:
    """The file's lines, or a word for why they are not shown."""
    if entry is None or entry.kind != "file":
        return []
    try:
        with opener(path, entry) as file:
            data = file.read(MOST_FILE_BYTES + 1)
    except OSError:
        return "unreadable"
    if b"\0" in data:
        return "binary"
    return re.findall(rb"[^\n]*\n|[^\n]+", data) if len(data) <= MOST_FILE_BYTES else "too large to show"


def _marked(mark: str, lines: list[bytes]) -> Iterator[str]:
    for line in lines:
        yield mark + _printable(line.removesuffix(b"\n").decode(errors="backslashreplace"))
        if not line.endswith(b"\n"):
            yield "\\ No newline at end of file"


def _shared_start(old: list[bytes], new: list[bytes]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return max(0, next(differing, min(len(old), len(new))) - _CONTEXT)


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[str]:
    start = _shared_start(old, new)
    old, new = old[start:], new[start:]
    end = _shared_start(old[::-1], new[::-1])
    old, new = old[: len(old) - end], new[: len(new) - end]
    if len(old) * len(new) > _MOST_LINE_PAIRS:
        yield f"\\ {len(old)} lines became {len(new)}, which is too many to compare"
        return
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        (_, old_first, _, new_first, _), (_, _, old_last, _, new_last) = group[0], group[-1]
        spans = (old_first, old_last - old_first), (new_first, new_last - new_first)
        yield "@@ -{} +{} @@".format(*(f"{start + first + bool(count)},{count}" for first, count in spans))
        for tag, old_from, old_to, new_from, new_to in group:
            yield from _marked(" " if tag == "equal" else "-", old[old_from:old_to])
            yield from _marked("+", [] if tag == "equal" else new[new_from:new_to])


def _what(entry: Entry) -> str:
    if entry.kind == "link":
        return f"link to {shown_name(entry.content)}"
    if entry.kind == "file":
        return ("executable, " if entry.mode & 0o111 else "") + format_size(entry.size)
    return "folder" if entry.kind == "folder" else "pipe, socket or device"


def _facts(old: Entry | None, new: Entry | None) -> list[str]:
    if old is None or new is None:
        return [_what(entry) for entry in (old, new) if entry]
    if old.kind != new.kind or old.kind == "link":
        return [f"{_what(old)} -> {_what(new)}"]
    return [f"mode {old.mode:03o} -> {new.mode:03o}"] * (old.mode != new.mode)


def _renames(changes: dict[str, Change]) -> dict[str, str]:
    """Maps each new path to the deleted one that had the very same contents."""
    deleted: dict[str, list[str]] = {}
    for path, (old, new) in sorted(changes.items(), reverse=True):
        if old and not new and old.kind == "file" and old.size:
            deleted.setdefault(old.content, []).append(path)
    added = ((path, new) for path, (old, new) in sorted(changes.items()) if new and not old)
    return {
        path: deleted[new.content].pop()
        for path, new in added
        if new.kind == "file" and deleted.get(new.content)
    }


def _heading(verb: str, name: str, facts: list[str]) -> str:
    return f"{verb} {name}" + f" ({', '.join(facts)})" * bool(facts)


def _section(path: str, change: Change, open_old: Opener, open_new: Opener, room: int) -> str:
    old, new = change
    facts, body = _facts(old, new), []
    if not (old and new and (old.kind, old.content) == (new.kind, new.content)):
        before, after = (_lines(open_old, path, old), _lines(open_new, path, new)) if room > 0 else ([], [])
        if isinstance(before, str) or isinstance(after, str):
            facts.insert(0, before if isinstance(before, str) else str(after))
            if old and new and old.kind == new.kind:
                facts.append(f"{format_size(old.size)} -> {format_size(new.size)}")
        else:
            body = list(_hunks(before, after))
    verb = "changed" if old and new else "added" if new else "deleted"
    return "\n".join([_heading(verb, shown_name(path), facts), *body])


def render(changes: dict[str, Change], open_old: Opener, open_new: Opener) -> str:
    renames = _renames(changes)
    moved_away = set(renames.values())
    sections, objects, room, cut = [], dict[str, int](), MOST_CHARACTERS, False
    for path in worth_naming(changes):
        if path in renames:
            facts = _facts(changes[renames[path]].old, changes[path].new)
            sections.append(_heading("renamed", f"{shown_name(renames[path])} -> {shown_name(path)}", facts))
        elif path in moved_away:
            continue
        elif changes[path].old is None and (found := _GIT_OBJECT.fullmatch(path)):
            objects[found[1]] = objects.get(found[1], 0) + 1
        else:
            cut = room <= 0
            sections.append(_section(path, changes[path], open_old, open_new, room))
            room -= len(sections[-1])
    sections += (
        f"added {shown_name(folder)} ({count} of git's objects)" for folder, count in objects.items()
    )
    if cut:
        sections.append("\\ The diff is long, so the last files are listed without their lines")
    return "".join(f"{section}\n" for section in sections)
