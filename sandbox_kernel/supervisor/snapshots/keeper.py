"""Serves one sandbox's requests for checkpoints and previews, one at a time and off the event loop."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from ...policy.changes import Report, SnapshotError
from ...policy.model import Policy
from .. import messages as m
from ..admission import Admission
from ..removal import remove_tree
from ..state_files import locked
from . import checkpoints, previews
from .diffing import render
from .mirroring import Mirror, in_preview
from .scanning import with_digests, worth_naming
from .scope import Bounds
from .store import Header, Snapshot, Store
from .tree import Tree

if TYPE_CHECKING:
    from ..sandbox import Box

T = TypeVar("T")

# How to name only some folders: by kind, then in Python and in a notebook.
_FEWER = {
    "checkpoint": ("sandbox.checkpoint('src', 'tests')", "%sandbox checkpoint src tests"),
    "preview": ("sandbox.run(command, preview=['src', 'tests'])", "%%sandbox --preview src tests"),
}


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class Keeper:
    def __init__(self, box: "Box") -> None:
        self._box, self._setup = box, box.rulebook.setup
        self._store = Store(self._setup.storage.state_dir, self._setup.workspace)
        self._turn = asyncio.Lock()
        self._closed = False
        # The previews whose copy exists, and the command that each was given.
        self._mirrors: dict[str, Mirror] = {}
        self._commands: dict[str, str] = {}

    def admit(self, id: str, process: str, admission: Admission) -> Admission:
        if id not in self._mirrors or id in self._commands:
            raise SnapshotError("The preview's copy is gone, so nothing was run. Run the preview again.")
        self._commands[id] = process
        return in_preview(admission, self._mirrors[id])

    def mirror(self, id: str) -> Mirror:
        return self._mirrors[id]

    async def serve(self, request: m.SnapshotRequest) -> tuple[object, bytes]:
        if isinstance(request, m.TakeSnapshot):
            return await self._work(request, request.policy, lambda bounds: self._take(request, bounds)), b""
        if not isinstance(request, m.UseSnapshot):
            return await self._work(request, None, lambda bounds: self._list()), b""
        if request.action in ("finish", "discard") and request.snapshot in self._mirrors:
            await self._end_command(request.snapshot)
        value = await self._work(request, None, lambda bounds: self._use(request, bounds))
        if isinstance(value, m.Written):
            counts = {"changed": len(value.report.changed), "left_alone": len(value.report.left_alone)}
            self._box.try_audit(request.action, snapshot=request.snapshot, **counts)
        return (None, value) if isinstance(value, bytes) else (value, b"")

    async def _end_command(self, id: str) -> None:
        """After this, nothing is writing the copy, and no command can be started in it."""
        if run := self._box.runs.get(self._commands.setdefault(id, "")):
            await run.cancel(now=True)

    async def _work(
        self, request: m.SnapshotRequest, narrower: Policy | None, job: Callable[[Bounds], T]
    ) -> T:
        async with self._turn:
            if self._closed:
                raise SnapshotError("The sandbox was closed first, so nothing was done.")
            rulebook = self._box.rulebook
            access = rulebook.access(request.env, narrower or Policy(), self._box.grants.unbound())
            try:
                return await asyncio.to_thread(job, Bounds(rulebook, access.files))
            except OSError as error:
                raise SnapshotError(
                    f"The workspace or its snapshot cannot be read or stored ({error}). If the disk is full, "
                    "discard some checkpoints or set state_dir."
                ) from error

    def _info(self, id: str, header: Header) -> m.SnapshotInfo:
        return m.SnapshotInfo(id, header.kind, header.state, header.created, id in self._store.held)

    def _may_use(self, id: str) -> bool:
        return not self._setup.parent or id in self._store.held

    def _list(self) -> list[m.SnapshotInfo]:
        return [self._info(id, header) for id, header in self._store.headers() if self._may_use(id)]

    def _take(self, request: m.TakeSnapshot, bounds: Bounds) -> str:
        scope = bounds.scope(request.paths)
        advice = f"Name only the folders that matter: {_FEWER[request.kind][self._setup.notebook]}"
        self._store.prune()
        snapshot = checkpoints.take(self._store, bounds, scope, request.kind, advice)
        if request.kind == "preview":
            mirror = Mirror(bounds.workspace, f"{self._box.rulebook.folders.previews}/{snapshot.id}", scope)
            self._mirrors[snapshot.id] = mirror
            try:
                os.makedirs(mirror.temp, 0o700)
                previews.lay_out(snapshot, mirror.copy)
            except BaseException:
                self._remove(snapshot)
                raise
        return snapshot.id

    def _drop_copy(self, id: str) -> None:
        if mirror := self._mirrors.pop(id, None):
            self._commands.pop(id, None)
            with suppress(OSError):
                remove_tree(mirror.folder)

    def _remove(self, snapshot: Snapshot) -> None:
        self._drop_copy(snapshot.id)
        self._store.remove(snapshot)

    def _use(self, request: m.UseSnapshot, bounds: Bounds) -> m.Written | bytes | None:
        snapshot, action = self._store.get(request.snapshot), request.action
        if not self._may_use(snapshot.id):
            raise SnapshotError(
                f"A child sandbox can use only what it took. Use {snapshot.id} from the parent."
            )
        header = snapshot.header()
        is_preview = header.kind == "preview"
        if action == "finish" and snapshot.id in self._mirrors:
            previews.gather(snapshot, bounds, self._mirrors[snapshot.id].copy)
            self._drop_copy(snapshot.id)
            return None
        if action == "finish" or (header.state == "running" and action != "discard"):
            raise SnapshotError(f"The preview {snapshot.id} has not run to its end. Run it again.")
        if action in ("paths", "diff"):
            return _encoded(_describe(snapshot, bounds, is_preview=is_preview, as_diff=action == "diff"))
        if action != "discard" and is_preview != (action == "apply"):
            kind, verb = ("preview", "applied") if is_preview else ("checkpoint", "restored")
            raise SnapshotError(f"{snapshot.id} is a {kind}, so it can be {verb} or discarded.")
        with locked(self._store.write_lock):
            if action == "apply":
                return m.Written(previews.apply(snapshot, bounds))
            if action == "restore":
                return self._restore(snapshot, bounds, undoable=request.undoable)
            taken_back = is_preview and snapshot.header().state == "writing"
            report = previews.take_back(snapshot, bounds) if taken_back else Report([], {})
            self._remove(snapshot)
            return m.Written(report)

    def _restore(self, snapshot: Snapshot, bounds: Bounds, *, undoable: bool) -> m.Written:
        undo = None
        if undoable:
            # Too much to keep, or a full disk, is when a restore is needed most.
            with suppress(SnapshotError, OSError):
                undo = checkpoints.take_undo(self._store, snapshot, bounds)
        return m.Written(checkpoints.restore(snapshot, bounds), undo.id if undo else None)

    async def close(self, *, keep: bool) -> None:
        """Waits for what is being written. Unless `keep`, this sandbox's snapshots go with it."""
        self._closed = True
        async with self._turn:
            await asyncio.to_thread(self._clear, keep)

    def _clear(self, keep: bool) -> None:
        for id, header in self._store.headers():
            ours = id in self._store.held and header.state != "writing"
            if not keep and (ours or (self._setup.temporary and not self._setup.parent)):
                with suppress(OSError, SnapshotError):
                    self._store.remove(self._store.get(id))
        for id in list(self._store.held):
            self._store.release(id)
        self._store.prune()


def _describe(snapshot: Snapshot, bounds: Bounds, *, is_preview: bool, as_diff: bool) -> str:
    with Tree(bounds.workspace) as tree:
        if is_preview:
            changes = previews.stored_changes(snapshot, bounds)
        else:
            changes = checkpoints.changes_since(snapshot, tree, bounds)
        if not as_diff:
            return "\0".join(path or "." for path in worth_naming(changes))
        return render(
            changes if is_preview else with_digests(tree, changes),
            lambda path, entry: snapshot.open(entry),
            lambda path, entry: snapshot.open(entry) if is_preview else tree.open(path),
        )
