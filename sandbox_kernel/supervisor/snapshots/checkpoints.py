"""Takes a snapshot, and brings the workspace back to one."""

import errno
import time
from typing import Literal

from msgspec.structs import replace

from ...policy.changes import Report, SnapshotError
from .scanning import Budget, Change, compare, walk
from .scope import Bounds, Scope, shown_name, some_names
from .store import Entries, Header, Snapshot, Store
from .tree import GONE, Entry, Tree
from .writing import Writer


def take(
    store: Store, bounds: Bounds, scope: Scope, kind: Literal["checkpoint", "undo", "preview"], advice: str
) -> Snapshot:
    budget, found = Budget("Nothing was copied: this is", advice), dict[str, Entry]()
    with Tree(bounds.workspace) as tree:
        # Everything is measured before anything is copied, so that a refusal is quick.
        for path, entry in walk(tree, scope, bounds.shows):
            budget.spend(path, entry.size)
            found[path] = entry
        snapshot = store.create()
        try:
            entries = Entries(_keep_all(snapshot, tree, found, scope))
            state: Literal["running", "ready"] = "running" if kind == "preview" else "ready"
            header = Header(
                kind=kind, state=state, workspace=bounds.workspace, created=time.time(), scope=scope
            )
            snapshot.save(header, entries)
        except BaseException:
            store.remove(snapshot)
            raise
    return snapshot


def _keep_all(snapshot: Snapshot, tree: Tree, found: dict[str, Entry], scope: Scope) -> dict[str, Entry]:
    """What cannot be copied leaves `scope`, so that it is never taken for something new."""
    kept = {}
    for path, entry in found.items():
        try:
            if entry.kind == "special" or scope.get(path) is False:
                scope[path] = False
            else:
                kept[path] = snapshot.keep(tree, path, entry) if entry.kind == "file" else entry
        except OSError as error:
            if error.errno not in (*GONE, errno.EACCES):
                raise
            scope[path] = False
    return kept


def changes_since(snapshot: Snapshot, tree: Tree, bounds: Bounds) -> dict[str, Change]:
    return compare(tree, snapshot.entries().before, snapshot.header().scope, bounds.shows)


def write(
    snapshot: Snapshot, writer: Writer, bounds: Bounds, changes: dict[str, Change], recovery: str
) -> Report:
    """Leaves the snapshot marked as `writing`, for the caller to clear once this has returned."""
    snapshot.require_intact(
        {path: new for path, (_, new) in changes.items() if not bounds.objection(path, new)}
    )
    snapshot.save(replace(snapshot.header(), state="writing"))
    report = writer.write(changes)
    if failed := sorted(writer.failures):
        raise SnapshotError(
            f"{some_names(failed)} could not be written ({shown_name(failed[0])}: "
            f"{writer.failures[failed[0]]}). The rest was. Mend that, then {recovery}.",
            paths=failed,
        )
    return report


def restore(snapshot: Snapshot, bounds: Bounds) -> Report:
    """It works from what it finds, so running it again finishes one that was cut short."""
    header = snapshot.header()
    with Tree(bounds.workspace) as tree:
        before = snapshot.entries().before
        since = compare(
            tree,
            before,
            header.scope,
            bounds.shows,
            may_open=lambda path: not bounds.objection(path),
            may_cut=lambda path: path not in before and bounds.may_remove_whole(path),
        )
        # An old time would tell `make` that what was built from the file, and is not covered, is up to date.
        writer = Writer(tree, bounds, snapshot, careful=False, keep_times=header.scope.get("", False))
        back = {path: Change(new, old) for path, (old, new) in since.items()}
        report = write(snapshot, writer, bounds, back, "restore again")
    snapshot.save(replace(header, state="ready"))
    return report


def take_undo(store: Store, snapshot: Snapshot, bounds: Bounds) -> Snapshot | None:
    """A checkpoint of just what a restore would overwrite."""
    with Tree(bounds.workspace) as tree:
        changed = [path for path in changes_since(snapshot, tree, bounds) if not bounds.objection(path)]
    return take(store, bounds, dict.fromkeys(changed, True), "undo", "") if changed else None
