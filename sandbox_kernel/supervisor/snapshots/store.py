"""Snapshots on disk, in the state folder, which no command can reach. docs/checkpoints.md has the format."""

import fcntl
import json
import os
import re
import time
from contextlib import suppress
from typing import Any, BinaryIO, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from ...policy.changes import SnapshotError
from ..removal import remove_tree
from ..state_files import make_private_folder, workspace_key
from .scope import Scope, shown_name
from .tree import Entry, Tree, copy, digest

FORMAT = 1
KEPT_UNHELD = 3
KEPT_SECONDS = 7 * 86400

_ID = re.compile("[0-9a-f]{8}")
# A folder is made a moment before its lock is taken.
_GRACE_SECONDS = 60

T = TypeVar("T")


class Header(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    kind: Literal["checkpoint", "undo", "preview"]
    state: Literal["running", "ready", "writing", "applied"]
    workspace: str
    created: float
    scope: Scope


class Entries(msgspec.Struct, frozen=True):
    """A checkpoint has only `before`. A finished preview has both, for just the paths that changed."""

    before: dict[str, Entry]
    after: dict[str, Entry] = {}


class Snapshot:
    def __init__(self, folder: str) -> None:
        self.folder, self.id = folder, os.path.basename(folder)

    def _read(self, name: str, kind: type[T]) -> T:
        try:
            # The json module, unlike msgspec's own, carries undecodable file names.
            with open(f"{self.folder}/{name}", "rb") as file:
                stored: Any = json.load(file)
            if kind is Header and stored["format"] != FORMAT:
                raise SnapshotError(
                    f"{self.id} is stored in format {stored['format']!r}, and this version of sandbox-kernel "
                    f"reads format {FORMAT}. Use the version that took it."
                )
            return msgspec.convert(stored, kind)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise SnapshotError(f"{self.id} is damaged ({name}: {error}). Remove {self.folder}.") from None

    def _write(self, name: str, value: object) -> None:
        with open(f"{self.folder}/{name}.new", "w") as file:
            file.write(json.dumps(msgspec.to_builtins(value), separators=(",", ":")))
        os.rename(file.name, f"{self.folder}/{name}")

    def header(self) -> Header:
        return self._read("snapshot.json", Header)

    def entries(self) -> Entries:
        return self._read("entries.json", Entries)

    def save(self, header: Header, entries: Entries | None = None) -> None:
        """The header goes last, since a snapshot without one does not exist."""
        if entries:
            self._write("entries.json", entries)
        self._write("snapshot.json", header)

    def open(self, entry: Entry) -> BinaryIO:
        return open(f"{self.folder}/files/{entry.content}", "rb")

    def keep(self, tree: Tree, path: str, entry: Entry) -> Entry:
        """The digest is the copy's, which stays true whatever happens to the original meanwhile."""
        with tree.open(path) as source, open(f"{self.folder}/files/new", "w+b") as kept:
            copy(source, kept, entry.size)
            size = kept.seek(0, os.SEEK_END)
            kept.seek(0)
            entry = replace(entry, size=size, content=digest(kept, size))
        os.rename(kept.name, f"{self.folder}/files/{entry.content}")
        return entry

    def keep_only(self, entries: Entries) -> None:
        needed = {entry.content for side in (entries.before, entries.after) for entry in side.values()}
        for name in set(os.listdir(f"{self.folder}/files")) - needed:
            os.unlink(f"{self.folder}/files/{name}")

    def require_intact(self, wanted: dict[str, Entry | None]) -> None:
        for path, entry in wanted.items():
            if entry and entry.kind == "file":
                with suppress(FileNotFoundError), self.open(entry) as file:
                    if digest(file, entry.size) == entry.content:
                        continue
                raise SnapshotError(
                    f"{self.id} is damaged: its copy of {shown_name(path)} is not what was stored. "
                    "Nothing was changed. Use another checkpoint, or run the preview again.",
                    paths=[path],
                )

    def lock(self, how: int) -> int:
        descriptor = os.open(f"{self.folder}/lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, how)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(f"{self.folder}/snapshot.json")
        remove_tree(self.folder)


def _snapshots_in(folder: str) -> list[Snapshot]:
    try:
        return [Snapshot(f"{folder}/{name}") for name in os.listdir(folder) if _ID.fullmatch(name)]
    except (FileNotFoundError, NotADirectoryError):
        return []


class Store:
    """One workspace's snapshots. Those that a sandbox holds are never pruned."""

    def __init__(self, state_dir: str, workspace: str) -> None:
        self._root = os.path.join(state_dir, "snapshots")
        self._folder = f"{self._root}/{workspace_key(workspace)}"
        self.write_lock = f"{self._folder}/lock"
        self.held: dict[str, int] = {}

    def create(self) -> Snapshot:
        snapshot = Snapshot(f"{self._folder}/{os.urandom(4).hex()}")
        make_private_folder(self._root)
        os.makedirs(snapshot.folder, 0o700)
        os.mkdir(f"{snapshot.folder}/files", 0o700)
        self.held[snapshot.id] = snapshot.lock(fcntl.LOCK_SH)
        return snapshot

    def get(self, id: str) -> Snapshot:
        if not (_ID.fullmatch(id) and os.path.exists(f"{self._folder}/{id}/snapshot.json")):
            raise SnapshotError(
                f"This workspace has no checkpoint or preview {shown_name(id)}; it may have been discarded. "
                "%sandbox checkpoint --list, or checkpoints() and previews(), show those that are kept."
            )
        return Snapshot(f"{self._folder}/{id}")

    def headers(self) -> list[tuple[str, Header]]:
        found = []
        for snapshot in _snapshots_in(self._folder):
            with suppress(OSError, SnapshotError):
                found.append((snapshot.id, snapshot.header()))
        return sorted(found, key=lambda pair: pair[1].created)

    def release(self, id: str) -> None:
        if id in self.held:
            os.close(self.held.pop(id))

    def remove(self, snapshot: Snapshot) -> None:
        # NFS cannot remove a folder that has an open file.
        self.release(snapshot.id)
        snapshot.remove()

    def prune(self) -> None:
        """Goes through every workspace, since some are never opened again."""
        with suppress(OSError):
            for name in os.listdir(self._root):
                _prune(f"{self._root}/{name}")


def _prune(folder: str) -> None:
    spare: list[tuple[float, Snapshot]] = []
    for snapshot in _snapshots_in(folder):
        # What is in a format that we do not know is not ours to judge.
        with suppress(OSError, SnapshotError):
            os.close(snapshot.lock(fcntl.LOCK_EX | fcntl.LOCK_NB))
            if not os.path.exists(f"{snapshot.folder}/snapshot.json"):
                if time.time() - os.stat(snapshot.folder).st_mtime > _GRACE_SECONDS:
                    snapshot.remove()
            elif (header := snapshot.header()).state in ("running", "applied"):
                snapshot.remove()
            elif header.state == "ready":
                spare.append((header.created, snapshot))
    places = dict.fromkeys(("checkpoint", "undo", "preview"), KEPT_UNHELD)
    for created, snapshot in sorted(spare, key=lambda pair: -pair[0]):
        with suppress(OSError, SnapshotError):
            places[kind := snapshot.header().kind] -= 1
            if places[kind] < 0 or time.time() - created > KEPT_SECONDS:
                snapshot.remove()
    with suppress(OSError):
        if not _snapshots_in(folder) and time.time() - os.stat(folder).st_mtime > _GRACE_SECONDS:
            with suppress(FileNotFoundError):
                os.unlink(f"{folder}/lock")
            os.rmdir(folder)
