"""One step through the table in `states`, made while holding the sandbox's lease."""

import os
import socket
from contextlib import suppress
from typing import Self

from msgspec.structs import replace

from ..policy.errors import PolicyError
from ..policy.paths import within
from ..supervisor.place import Place
from . import leases
from .errors import SandboxBusyError, SandboxNotFoundError, SandboxStateError
from .options import safe_text
from .records import Record, Store, Stored
from .states import TRANSITIONS, refusal


def refused(action: str, stored: Stored) -> SandboxStateError:
    message = refusal(action, stored.id, stored.status, stored.error, made=stored.place is not None)
    return SandboxStateError(message, id=stored.id, status=stored.status)


def amend(store: Store, seen: Stored, **changes: object) -> Stored:
    """Changes nothing if the record has moved on since it was `seen`."""
    with store.locked(), suppress(SandboxNotFoundError):
        return store.write(seen, **changes) if (now := store.read(seen.id)) == seen else now
    return replace(seen, status="destroyed")


def _share_machine(one: Place, other: Place) -> bool:
    """A host may have several names, and its `key` is the same under each."""
    key = one.address.get("key")
    return one.where == other.where or (key is not None and key == other.address.get("key"))


class Change:
    """Making one begins it. As a context manager, it records a failure and lets go of the lease."""

    def __init__(self, store: Store, action: str, seen: Stored) -> None:
        self._store, self._step = store, TRANSITIONS[action]
        with store.locked():
            stored = self._new(seen) if action == "create" else self._existing(action, seen)
            if (lease := leases.take(store.lease_path(stored))) is None:
                raise _busy(stored, f"{stored.holder}. Close it there, or end that kernel.")
            self.lease, holder = lease, f"process {os.getpid()} on {socket.gethostname()}"
            try:
                self.stored = store.write(stored, status=self._step.during, holder=holder, error=None)
            except BaseException:
                lease.release()
                raise

    def _new(self, stored: Stored) -> Stored:
        if self._store.has(stored.id):
            raise SandboxStateError(
                f"A sandbox with the id {stored.id} exists. Open it, destroy it, or choose another id.",
                id=stored.id,
                status=self._store.read(stored.id).status,
            )
        return stored

    def _existing(self, action: str, seen: Stored) -> Stored:
        stored = self._store.read(seen.id)
        if stored.token != seen.token:
            message = f"The sandbox {seen.id} was destroyed and made anew meanwhile. Try again."
            raise SandboxStateError(message, id=seen.id, status=stored.status)
        if stored.status not in self._step.sources or (stored.place is None and action != "destroy"):
            raise refused(action, stored)
        if action != "destroy":
            return stored
        if leases.shares(self._store.lease_path(stored)):
            advice = "Close each Sandbox of it first; %sandbox use local closes the notebook's."
            raise _busy(stored, f"this process. {advice}")
        if stored.owned and stored.place and (other := self._lodger(stored.id, stored.place)):
            message = f"The workspace of {stored.id} holds that of {other}. Destroy {other} first."
            raise SandboxStateError(message, id=stored.id, status=stored.status)
        return stored

    def _lodger(self, id: str, place: Place) -> str | None:
        """Another sandbox whose files would go with these."""
        for other in self._store.readable():
            theirs = other.place if other.id != id else None
            if theirs and _share_machine(theirs, place) and within(theirs.workspace, place.workspace):
                return other.id
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error and self.lease.is_held:
                self.finish("failed", error=safe_text(error, {}))
        finally:
            self.lease.release()

    def settle_at(self, place: Place) -> Record:
        """Ends a `create`."""
        with self._store.locked():
            if self.stored.owned and (other := self._lodger(self.stored.id, place)):
                message = f"{place.workspace} is the workspace of {other}. Choose another folder."
                raise PolicyError(message, field="workspace")
            return self._end(self._store.write(self.stored, status=self._step.result, place=place))

    def finish(self, status: str | None = None, *, error: str | None = None) -> Record:
        with self._store.locked():
            return self._end(self._store.write(self.stored, status=status or self._step.result, error=error))

    def drop_record(self) -> Record:
        with self._store.locked():
            # NFS keeps a file that is removed while it is open.
            self.lease.release()
            self._store.remove(self.stored)
            return self._end(replace(self.stored, status="destroyed"))

    def _end(self, stored: Stored) -> Record:
        # Still under the lock, so that whoever finds the change done finds the lease free too.
        self.lease.release()
        self.stored = stored
        return self._store.record(stored)


def _busy(stored: Stored, rest: str) -> SandboxBusyError:
    message = f"The sandbox {stored.id} is open in {rest}"
    return SandboxBusyError(message, id=stored.id, status=stored.status, holder=stored.holder)
