"""A preview's life: a copy is laid out, its changes are gathered, and they are applied or taken back."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from ...policy.changes import ConflictError, Report, SnapshotError
from ...policy.paths import within
from .checkpoints import write
from .scanning import Budget, Change, compare, matches
from .scope import Bounds, covers, some_names
from .store import Entries, Snapshot
from .tree import Entry, Tree, above, is_folder
from .writing import Writer

_RECOVERY = "apply again to finish, or discard to take back what was applied"


def lay_out(snapshot: Snapshot, copy: str) -> None:
    """No command can reach `copy` yet."""
    entries = sorted(snapshot.entries().before.items())
    os.makedirs(copy)
    with Tree(copy) as tree:
        for path, entry in entries:
            tree.make_way(path, lambda folder: True)
            folder, name = tree.place(path)
            if entry.kind == "file":
                with snapshot.open(entry) as source:
                    tree.make_file(path, entry, source)
            elif entry.kind == "link":
                os.symlink(entry.content, name, dir_fd=folder)
            elif tree.look(path) is None:
                tree.make_folder(path, entry)
        for path, entry in reversed(entries):
            if entry.kind == "folder":
                tree.set_folder_mode(path, entry.mode)


def gather(snapshot: Snapshot, bounds: Bounds, copy: str) -> None:
    """Stores what changed in the copy, whose command has ended. The copy is not needed after this."""
    header, before, after = snapshot.header(), dict[str, Entry](), dict[str, Entry]()
    budget = Budget("The preview was dropped: its command wrote", "Run it for real after a checkpoint.")
    with Tree(copy) as tree:
        changes = compare(tree, snapshot.entries().before, header.scope, bounds.shows, lambda path: True)
        for path, (_, new) in changes.items():
            if new:
                budget.spend(path, new.size)
        for path, (old, new) in changes.items():
            if old:
                before[path] = old
            if new is None or new.kind == "special":
                continue
            if new.kind == "file":
                if not new.mode & 0o400:
                    folder, name = tree.place(path)
                    os.chmod(name, 0o400, dir_fd=folder)
                new = snapshot.keep(tree, path, new)
            elif new.kind == "link" and within(new.content, copy):
                new = replace(new, content=bounds.workspace + new.content[len(copy) :])
            after[path] = new
    snapshot.save(replace(header, state="ready"), entries := Entries(before, after))
    snapshot.keep_only(entries)


def stored_changes(snapshot: Snapshot, bounds: Bounds | None = None) -> dict[str, Change]:
    entries = snapshot.entries()
    paths = sorted(entries.before.keys() | entries.after.keys())
    shown = filter(bounds.shows, paths) if bounds else paths
    return {path: Change(entries.before.get(path), entries.after.get(path)) for path in shown}


def _is_half_written(found: Entry | None, change: Change) -> bool:
    """Whether this is a state that the writer passes through on its way from either side to the other."""
    if found is None:
        return not all(map(is_folder, change))
    if found.kind == "folder":
        return any(map(is_folder, change))
    return (found.kind, found.mode) == ("file", 0)


def _around(tree: Tree, snapshot: Snapshot, bounds: Bounds, changes: dict[str, Change]) -> Iterator[str]:
    """Paths that the preview did not change, but that stand in its way now."""
    scope = snapshot.header().scope
    needed = {next(above(path)) for path, change in changes.items() if path and change.new}
    yield from (path for path in sorted(needed - changes.keys()) if not is_folder(tree.look(path)))
    known = stored_changes(snapshot)
    for path, (old, new) in changes.items():
        if is_folder(old) and not is_folder(new) and is_folder(tree.look(path)):
            inside = (f"{path}/{name}" for name in tree.names(path))
            yield from (p for p in inside if p not in known and covers(scope, p) and bounds.shows(p))


def apply(snapshot: Snapshot, bounds: Bounds) -> Report:
    header = snapshot.header()
    if header.state == "applied":
        raise SnapshotError(f"The preview {snapshot.id} has been applied already.")
    resuming, changes = header.state == "writing", stored_changes(snapshot)
    writable = {path: change for path, change in changes.items() if not bounds.objection(path, change.new)}
    with Tree(bounds.workspace) as tree:
        conflicts = list(_around(tree, snapshot, bounds, writable))
        for path, change in writable.items():
            found = tree.look(path)
            if (resuming or is_folder(found)) and matches(tree, path, found, change.new):
                del changes[path]
            elif matches(tree, path, found, change.old) or (resuming and _is_half_written(found, change)):
                changes[path] = Change(found, change.new)
            else:
                conflicts.append(path)
        if conflicts:
            advice = "Discard it to take back what was applied" if resuming else "Run the preview again"
            raise ConflictError(
                f"Nothing was applied, because {some_names(sorted(conflicts))} changed after the preview "
                f"began. {advice}.",
                paths=sorted(conflicts),
            )
        report = write(snapshot, Writer(tree, bounds, snapshot, careful=True), bounds, changes, _RECOVERY)
    # If the policy let nothing through, it can be applied once the policy does.
    untouched = report.left_alone and not report.changed
    snapshot.save(header if untouched else replace(header, state="applied"))
    return report


def take_back(snapshot: Snapshot, bounds: Bounds) -> Report:
    """Undoes an apply that was cut short. What someone has changed since stays as they made it."""
    back = {}
    with Tree(bounds.workspace) as tree:
        for path, change in stored_changes(snapshot).items():
            found = tree.look(path)
            if matches(tree, path, found, change.old):
                continue
            if matches(tree, path, found, change.new) or _is_half_written(found, change):
                back[path] = Change(found, change.old)
        if barred := [path for path, change in back.items() if bounds.objection(path, change.new)]:
            raise SnapshotError(
                f"The preview is half applied, and the policy no longer lets {some_names(barred)} be put "
                "back. Allow writing there, then discard it again.",
                paths=barred,
            )
        return write(snapshot, Writer(tree, bounds, snapshot, careful=True), bounds, back, "discard again")
