"""A controller's files. docs/drivers.md has the format, which every later release must read."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from ..supervisor.place import Place
from ..supervisor.state_files import locked, make_private_folder
from . import leases
from .base import Slot
from .errors import RecordError, SandboxNotFoundError
from .states import TRANSITIONS, UNDER_WAY

FORMAT = 1
ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")

_TOKEN = re.compile("[0-9a-f]{8}")
_STATUSES = {*UNDER_WAY, *TRANSITIONS["destroy"].sources}


@dataclass(frozen=True, kw_only=True)
class Record:
    """A sandbox as it was at one moment. `owned` is false if it was only registered."""

    id: str
    driver: str = ""
    kind: str = ""
    status: str
    owned: bool = False
    workspace: str | None = None
    where: str | None = None
    created: float | None = None
    holder: str | None = None
    error: str | None = None


class Stored(msgspec.Struct, frozen=True, kw_only=True):
    """`token` tells it from an earlier sandbox with this id. `holder` is the last to have taken the lease."""

    format: int = FORMAT
    id: str
    token: str
    driver: str
    kind: str
    status: str
    owned: bool
    created: float
    updated: float = 0.0
    place: Place | None = None
    holder: str = ""
    error: str | None = None


class Store:
    """All but `locked`, `slot` and the paths must be called inside `locked`."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._records = os.path.join(folder, "records")

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            with locked(os.path.join(self.folder, "lock")):
                make_private_folder(self._records)
                # Opening the folder makes an NFS client forget which names it had found missing.
                os.scandir(self._records).close()
                yield
        except OSError as error:
            raise unusable(self.folder, error) from None

    def slot(self, stored: Stored) -> Slot:
        return Slot(f"{stored.id}-{stored.token}", os.path.join(self.folder, "workspaces"))

    def lease_path(self, stored: Stored) -> str:
        return os.path.join(self._records, f"{self.slot(stored).name}.lease")

    def path(self, id: str) -> str:
        return os.path.join(self._records, f"{id}.json")

    def ids(self) -> list[str]:
        names = (name.removesuffix(".json") for name in os.listdir(self._records) if name.endswith(".json"))
        return sorted(filter(ID.fullmatch, names))

    def has(self, id: str) -> bool:
        return bool(ID.fullmatch(id)) and os.path.lexists(self.path(id))

    def read(self, id: str) -> Stored:
        if not self.has(id):
            known = ", ".join(self.ids()[:20]) or "none"
            raise SandboxNotFoundError(f"No sandbox has the id {id!r}. Those that exist: {known}.", id=id)
        stored = self._parse(id)
        if stored.status in UNDER_WAY and not leases.is_taken(self.lease_path(stored)):
            return replace(stored, status="failed", error=f"The process that was {stored.status} it ended.")
        return stored

    def _parse(self, id: str) -> Stored:
        path = self.path(id)
        try:
            # The json module, unlike msgspec's own, carries undecodable file names.
            with open(path, "rb") as file:
                content = json.load(file)
            if content["format"] > FORMAT:
                raise RecordError(
                    f"The record of the sandbox {id} has format {content['format']}, and this sandbox-kernel "
                    f"reads up to {FORMAT}. Upgrade it: pip install -U sandbox-kernel",
                    id=id,
                    path=path,
                )
            stored = msgspec.convert(content, Stored)
            if stored.id != id or not _TOKEN.fullmatch(stored.token) or stored.status not in _STATUSES:
                raise ValueError("its id, token or status is wrong")
            if stored.place is None and stored.status not in ("creating", "failed", "destroying"):
                raise ValueError("it has no place")
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise RecordError(
                f"The record of the sandbox {id} is damaged ({type(error).__name__}: {error}). "
                f"Its files are untouched. Mend or remove {path}.",
                id=id,
                path=path,
            ) from None
        return stored

    def readable(self) -> Iterator[Stored]:
        for id in self.ids():
            with suppress(RecordError):
                yield self.read(id)

    def write(self, stored: Stored, **changes: object) -> Stored:
        stored, path = replace(stored, updated=time.time(), **changes), self.path(stored.id)
        with open(f"{path}.new", "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            json.dump(msgspec.to_builtins(stored), file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, path)
        return stored

    def remove(self, stored: Stored) -> None:
        for path in (self.path(stored.id), self.lease_path(stored)):
            with suppress(FileNotFoundError):
                os.unlink(path)

    def record(self, stored: Stored) -> Record:
        return Record(
            id=stored.id,
            driver=stored.driver,
            kind=stored.kind,
            status=stored.status,
            owned=stored.owned,
            workspace=stored.place.workspace if stored.place else None,
            where=stored.place.where if stored.place else None,
            created=stored.created,
            holder=stored.holder if leases.is_taken(self.lease_path(stored)) else None,
            error=stored.error,
        )


def unusable(folder: str, error: OSError) -> RecordError:
    return RecordError(
        f"The sandboxes' records cannot be kept in {folder}: {error}. "
        "Free some space, or set state_dir to a writable folder whose file system has locks.",
        path=folder,
    )
