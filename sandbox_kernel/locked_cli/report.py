"""What a notebook ran, wrote and was refused. Only the count of cells rests on the kernel's word."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from ..policy import advice
from ..policy.display import visible
from ..supervisor.guest.greeting import KERNEL
from ..widgets.phrases import clip

# Each file's inode and time of change, which no process can set.
Survey = dict[str, tuple[int, int]]

_MOST_FILES = 200_000
_MOST_LINES = 50


def line(text: object) -> str:
    return visible(clip(str(text), 1000), one_line=True)


def _files(workspace: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """`os.walk` would pass over links to folders, and what it cannot list, and fail on a deep tree."""
    folders = [("", (0, 0))]
    while folders:
        folder, stamp = folders.pop()
        try:
            names = os.listdir(f"{workspace}/{folder}")
            for path in (folder + name for name in names):
                with suppress(FileNotFoundError):
                    status = os.lstat(f"{workspace}/{path}")
                    if stat.S_ISDIR(status.st_mode):
                        folders.append((f"{path}/", (status.st_ino, status.st_ctime_ns)))
                    else:
                        yield path, (status.st_ino, status.st_ctime_ns)
        except OSError:
            yield f"{folder or './'} (it cannot be listed)", stamp


def survey(workspace: str) -> Survey | None:
    """None if there are too many files to compare."""
    found = dict(islice(_files(workspace), _MOST_FILES + 1))
    return found if len(found) <= _MOST_FILES else None


def _changes(workspace: str, before: Survey | None) -> list[str]:
    if before is None or (after := survey(workspace)) is None:
        return [f"not known: the workspace has over {_MOST_FILES:,} files"]
    changed = (path for path in sorted(before.keys() | after.keys()) if before.get(path) != after.get(path))
    return [f"{'new' if p not in before else 'changed' if p in after else 'deleted'} {p}" for p in changed]


def _section(title: str, entries: Iterable[str]) -> list[str]:
    lines = [f"  {line(entry)}" for entry in dict.fromkeys(entries)]
    more = [f"  and {len(lines) - _MOST_LINES} more"] * (len(lines) > _MOST_LINES)
    return [f"{title}:", *lines[:_MOST_LINES], *more] if lines else [f"{title}: nothing"]


def render(notebook: Any, records: list[dict[str, Any]], workspace: str, before: Survey | None) -> str:
    """`records` are this run's, from the audit log."""

    def events(kind: str) -> list[dict[str, Any]]:
        return [record for record in records if record["event"] == kind]

    cells = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]
    outcomes = {one["process"]: one["outcome"] for one in events("outcome")}
    ran = [f"{sum(bool(cell.execution_count) for cell in cells)} of {len(cells)} code cells"]
    commands = (one for one in events("command") if one["process"] != KERNEL)
    ran += (f"$ {one['command'].strip()} ({outcomes.get(one['process'], 'cancelled')})" for one in commands)
    refused = (
        f"{advice.verb(one['operation'])} {one['target']}: {one['reason']}" for one in events("violation")
    )
    sections = _section("Ran", ran) + _section("Wrote in the workspace", _changes(workspace, before))
    sections += _section("Refused", refused)
    if records and not events("policy"):
        sections.append(
            "The audit log is full of later commands and refusals, so earlier ones are not known."
        )
    return "\n".join(sections)
