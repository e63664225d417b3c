"""`%sandbox checkpoint`, `diff`, `restore`, `apply` and `discard`, and `%%sandbox --preview`."""

import os
from collections.abc import Callable, Sequence
from datetime import datetime
from subprocess import CalledProcessError
from weakref import WeakKeyDictionary

from ...api import snapshots
from ...api.snapshots import Checkpoint, Preview, is_pending
from ...policy.changes import Report
from ...policy.display import visible
from ...supervisor.messages import SnapshotInfo
from ..notebook import Notebook, current_folder
from ..scripts import run_bash_cell
from . import settings
from .words import mistake

_LIST = "%sandbox checkpoint --list"
_MOST_LINES = 400
_MOST_COLUMNS = 500
_MOST_NAMES = 20
_COLOURS = {"+": "32", "-": "31", "@": "36", " ": "", "\\": "33"}
_LASTING = "network effects, and what a server or other program was asked to do"

# An earlier preview was passed over, and must not be applied by a line that is run twice.
_last_preview: WeakKeyDictionary[Notebook, str] = WeakKeyDictionary()

# Which snapshots each command takes.
_SUITS: dict[str, Callable[[SnapshotInfo], bool]] = {
    "diff": lambda info: info.state != "running",
    "restore": lambda info: info.kind != "preview",
    "apply": is_pending,
    "discard": lambda info: True,
}


def ids(notebook: Notebook, name: str) -> list[str]:
    return [info.id for info in snapshots.listing(notebook.sandbox()) if _SUITS[name](info)]


def _line(info: SnapshotInfo) -> str:
    what = "what a restore replaced" if info.kind == "undo" else info.kind
    mend = f"%sandbox apply {info.id}, or %sandbox discard" if info.kind == "preview" else "%sandbox restore"
    state = {"ready": "", "writing": f", interrupted: {mend} {info.id}"}.get(info.state, f", {info.state}")
    return f"{info.id}  {datetime.fromtimestamp(info.created):%Y-%m-%d %H:%M:%S}  {what}{state}"


def _choose(notebook: Notebook, name: str, words: Sequence[str]) -> str:
    """With no id, the newest that is this kernel's own. One from last week must be named."""
    if words:
        return words[0]
    wanted = {"diff": ("checkpoint", "preview"), "restore": ("checkpoint", "undo")}.get(name, ("preview",))
    infos = snapshots.listing(notebook.sandbox())
    usable = [info for info in infos if info.kind in wanted and info.state in ("ready", "writing")]
    own = [info for info in usable if info.held and info.kind == "checkpoint"]
    own += (info for info in usable if info.id == _last_preview.get(notebook))
    own.sort(key=lambda info: info.created)
    if chosen := [info for info in usable if info.state == "writing"] or own:
        return chosen[-1].id
    if usable:
        lines = "\n".join(map(_line, usable))
        raise mistake(f"These are from earlier, so name one: %sandbox {name} ID\n{lines}")
    if name == "restore":
        raise mistake("There is no checkpoint. Take one with %sandbox checkpoint.")
    if name == "diff":
        raise mistake("There is nothing to compare. Use %sandbox checkpoint or %%sandbox --preview first.")
    advice = (
        "To discard a checkpoint, give its id." if name == "discard" else "%%sandbox --preview makes one."
    )
    raise mistake(f"No preview is waiting. {advice}")


def _from_here(notebook: Notebook, paths: Sequence[str]) -> list[str]:
    if visit := notebook.visit:
        return [visit.path(path) for path in paths]
    return [path if path.startswith("~") else os.path.join(current_folder(), path) for path in paths]


def _count(number: int) -> str:
    return f"{number} path{'s' * (number != 1)}"


def _print_some(lines: Sequence[str]) -> None:
    for line in lines[:_MOST_NAMES]:
        print(f"  {visible(line, one_line=True)}")
    if len(lines) > _MOST_NAMES:
        print(f"  and {len(lines) - _MOST_NAMES} more")


def _print_report(verb: str, report: Report) -> None:
    print(f"{verb} {_count(len(report.changed))}{':' if report.changed else '.'}")
    _print_some(report.changed)
    if report.left_alone:
        print(f"Left {_count(len(report.left_alone))} alone:")
        _print_some([f"{path}: {reason}" for path, reason in report.left_alone.items()])


def _print_diff(text: str, id: str, most: int | None) -> None:
    lines, shown = text.splitlines(), []
    for line in lines[:most]:
        if most and len(line) > _MOST_COLUMNS:
            line = f"{line[:_MOST_COLUMNS]} ⟨{len(line) - _MOST_COLUMNS} more characters⟩"
        shown.append(f"\x1b[{colour}m{line}\x1b[0m" if (colour := _COLOURS.get(line[0], "1")) else line)
    if len(lines) > len(shown):
        shown.append(f"{len(lines) - len(shown)} more lines: %sandbox diff {id}")
    print("\n".join(shown) or "No changes.")


def checkpoint(notebook: Notebook, words: Sequence[str]) -> None:
    sandbox = notebook.sandbox()
    if list(words) == ["--list"]:
        print(
            "\n".join(map(_line, snapshots.listing(sandbox)))
            or "This workspace has no checkpoint or preview."
        )
        return
    if option := next((word for word in words if word.startswith("-")), None):
        raise mistake(f"{option!r} does not fit here. Use {_LIST} alone, or name paths.")
    id = sandbox.checkpoint(*_from_here(notebook, words)).id
    print(f"Took checkpoint {id}. %sandbox diff shows what changes, and %sandbox restore takes it back.")


def diff(notebook: Notebook, words: Sequence[str]) -> None:
    id = _choose(notebook, "diff", words)
    text = Checkpoint(notebook.sandbox(), id).diff()
    print(*(_line(info) for info in snapshots.listing(notebook.sandbox()) if info.id == id))
    _print_diff(text, id, None)


def restore(notebook: Notebook, words: Sequence[str]) -> None:
    written = Checkpoint(notebook.sandbox(), _choose(notebook, "restore", words))._write(
        "restore", undoable=True
    )
    _print_report("Restored", written.report)
    if written.undo:
        print(f"To undo this: %sandbox restore {written.undo}")
    elif written.report.changed:
        print("What it replaced was too much to keep, so this cannot be undone.")
    print(f"Not taken back: writes outside the workspace, {_LASTING}.")


def apply(notebook: Notebook, words: Sequence[str]) -> None:
    _print_report("Applied", Preview(notebook.sandbox(), _choose(notebook, "apply", words)).apply())


def discard(notebook: Notebook, words: Sequence[str]) -> None:
    id = _choose(notebook, "discard", words)
    report = Preview(notebook.sandbox(), id)._write("discard").report
    if report.changed or report.left_alone:
        _print_report("Its apply had been interrupted. Put back", report)
    print(f"Discarded {id}.")


def run_preview(notebook: Notebook, words: Sequence[str], script: str) -> None:
    """`words` are the paths to copy, and the settings."""
    if option := next((word for word in words if word.startswith("-")), None):
        raise mistake(
            f"%%sandbox has no option {option!r}. Use: %%sandbox --preview [PATH ...] [KEY=VALUE ...]"
        )
    pairs = [word for word in words if "=" in word and "/" not in word.partition("=")[0]]
    policy, limits = settings.cell_settings(pairs)
    paths = _from_here(notebook, [word for word in words if word not in pairs])
    _last_preview.pop(notebook, None)
    preview, failure = snapshots.begin_preview(notebook.sandbox(), paths or True, policy), None
    try:
        try:
            run_bash_cell(notebook, script, policy=policy, limits=limits, preview=preview.id)
        except CalledProcessError as error:
            failure = error
        preview._use("finish")
    except BaseException:
        snapshots.abandon(preview)
        raise
    if text := preview.diff():
        _last_preview[notebook] = preview.id
        _print_diff(text, preview.id, _MOST_LINES)
        print(f"Preview {preview.id} ran in a copy. Keep this with %sandbox apply, or %sandbox discard it.")
    else:
        preview.discard()
        print("The preview changed no file.")
    print(f"Real even in a preview, and not to be taken back: {_LASTING}.")
    if failure:
        raise failure
