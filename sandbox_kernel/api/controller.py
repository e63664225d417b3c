"""The public `Controller`. `drivers/states.py` has its invariants."""

import builtins
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from .._imports import trusted_imports
from .._posix import require_posix
from ..drivers.base import Driver
from ..drivers.changes import Change, amend, refused
from ..drivers.errors import DriverError, RecordError, SandboxNotFoundError
from ..drivers.leftovers import forget_remote_workspace, forget_workspace
from ..drivers.options import check_options, safe_text
from ..drivers.records import ID, Record, Store, Stored, unusable
from ..drivers.registry import load_driver
from ..drivers.states import PROBED
from ..policy.errors import PolicyError, SandboxError
from ..policy.model import path_text
from ..policy.paths import within
from ..settings import load_settings
from ..supervisor.place import Origin, Place
from ..supervisor.state_files import make_private_folder
from ..supervisor.stores import enrol, memory_root, other_stores, store_in
from . import ambient
from .arguments import PathLike
from .sandbox import Sandbox
from .tenancy import Tenancy, close_dropped, stop_tenants

T = TypeVar("T")

_RESERVED = ("local", "notebook")

# Every one that this process has been given, for `%sandbox list`.
state_dirs: dict[str, None] = {}


class Controller:
    """Creates, opens and destroys sandboxes that outlast a `Sandbox`. Each `id` can also be a record."""

    def __init__(self, state_dir: PathLike | None = None) -> None:
        ambient.require_unlocked("Controller()")
        require_posix("Controller and its drivers")
        with trusted_imports():
            self._settings = load_settings()
        own = self._settings.state_dir
        chosen = own if state_dir is None else os.path.expanduser(path_text("state_dir", state_dir))
        self._spelled = os.path.abspath(chosen)
        self._store = Store(os.path.realpath(self._closed_folder()))
        if state_dir is not None:
            state_dirs[self._spelled] = None

    def _closed_folder(self) -> str:
        """Makes the store, and keeps commands out of it, even if it was removed meanwhile."""
        folder, own = store_in(self._spelled), self._settings.state_dir
        try:
            make_private_folder(folder)
            if folder != store_in(own):
                enrol(own, folder)
        except OSError as error:
            raise unusable(folder, error) from None
        return folder

    @property
    def state_dir(self) -> Path:
        return Path(self._store.folder).parent

    def __repr__(self) -> str:
        return f"<Controller {self.state_dir}>"

    def create(self, driver: str = "local", *, id: str | None = None, **options: Any) -> Record:
        """Makes a sandbox with an empty workspace, which `destroy` deletes."""
        return self._add(driver, id, options, owned=True)

    def register(self, driver: str = "local", *, id: str | None = None, **options: Any) -> Record:
        """Records a workspace that exists already. `destroy` leaves its files."""
        return self._add(driver, id, options, owned=False)

    def get(self, id: str | Record) -> Record:
        """Asks no other machine; `refresh` does."""
        stored = self._read(id)
        if stored.kind == "virtual":
            with suppress(DriverError):
                return self.refresh(id)
        with self._store.locked():
            return self._store.record(self._store.read(stored.id))

    def list(self) -> builtins.list[Record]:
        """Oldest first. A record that cannot be read comes last, as `unreadable`, with the reason."""
        with self._store.locked():
            ids = self._store.ids()
        records = []
        for id in ids:
            try:
                records.append(self.get(id))
            except RecordError as error:
                records.append(Record(id=id, status="unreadable", error=str(error)))
            except LookupError:
                continue
        return sorted(records, key=lambda record: (record.created is None, record.created or 0))

    def refresh(self, id: str | Record) -> Record:
        """Has the driver look whether the workspace is still there."""
        stored = self._probe(self._read(id))
        with self._store.locked():
            return self._store.record(stored)

    def open(self, id: str | Record, cwd: PathLike | None = None, **options: Any) -> Sandbox:
        """Holds the sandbox until it is closed. Relative paths start at `cwd`; `options` are `Sandbox`'s."""
        return self._rent(id).open(cwd, options)

    def stop(self, id: str | Record) -> Record:
        """Ends its commands, and lets none start until `wake`. Its files stay."""
        stored = self._read(id)
        _require(driver := load_driver(stored.driver), stored.driver, "stop")
        with Change(self._store, "stop", stored) as change:
            stop_tenants(self._store.lease_path(stored))
            _call(stored, "stop", driver.stop, change.stored.place)
            return change.finish()

    def wake(self, id: str | Record) -> Record:
        stored = self._read(id)
        driver = load_driver(stored.driver)
        with Change(self._store, "wake", stored) as change:
            _call(stored, "wake", driver.wake, change.stored.place)
            if _call(stored, "find", driver.exists, change.stored.place):
                return change.finish()
            change.finish("gone")
            raise refused("wake", change.stored)

    def destroy(self, id: str | Record) -> Record:
        """Drops the record, and deletes the workspace unless it was only registered."""
        stored = self._read(id)
        try:
            return self._destroy(stored)
        except DriverError as error:
            if stored.kind != "remote":
                raise
            advice = (
                f"If that machine is gone for good, drop the record: remove {self._store.path(stored.id)}"
            )
            raise DriverError(f"{error} {advice}", id=stored.id, driver=stored.driver) from None

    def _destroy(self, stored: Stored) -> Record:
        driver = load_driver(stored.driver) if stored.owned else None
        close_dropped(self._store.lease_path(stored))
        with Change(self._store, "destroy", stored) as change:
            if driver:
                place = change.stored.place
                _call(stored, "destroy", driver.destroy, self._store.slot(stored), place)
                if place and stored.kind != "remote":
                    self._forget(place)
                elif place and (host := place.address.get("key")):
                    forget_remote_workspace(place.workspace, self._settings.state_dir, host)
            return change.drop_record()

    def _forget(self, place: Place) -> None:
        forget_workspace(place.workspace, self._settings.state_dir, self._settings.cache_dir)

    def _read(self, id: object) -> Stored:
        if not isinstance(name := id.id if isinstance(id, Record) else id, str):
            raise PolicyError(f"id cannot be {id!r}. Give a sandbox's id, or its record.", field="id")
        with self._store.locked():
            return self._store.read(name)

    def _add(self, name: str, id: str | None, options: Mapping[str, Any], *, owned: bool) -> Record:
        if not isinstance(name, str):
            raise PolicyError(f"driver cannot be {name!r}. Give a name, such as 'local'.", field="driver")
        id, driver, token = _checked_id(id), load_driver(name), os.urandom(4).hex()
        if not owned:
            _require(driver, name, "register")
        check_options(name, driver.create if owned else driver.register, options, skip=int(owned))
        stored = Stored(
            id=id or f"{re.sub('[^A-Za-z0-9]', '', name)[:40] or 'sandbox'}-{os.urandom(4).hex()}",
            token=token,
            driver=name,
            kind=driver.kind,
            status="creating",
            owned=owned,
            created=time.time(),
        )
        self._closed_folder()
        # Whoever has mended what made a `create` fail runs the same line again.
        with suppress(SandboxNotFoundError):
            if (earlier := self._read(stored.id)).status == "failed" and earlier.place is None:
                self._destroy(earlier)
        with Change(self._store, "create", stored) as change:
            try:
                return change.settle_at(self._make(stored, driver, options))
            except PolicyError:
                change.drop_record()
                raise

    def _make(self, stored: Stored, driver: Driver, options: Mapping[str, Any]) -> Place:
        slot = self._store.slot(stored)

        def make() -> Place:
            place = driver.create(slot, **options) if stored.owned else driver.register(**options)
            # What could not be read back must not be stored.
            return msgspec.convert(msgspec.to_builtins(place), Place)

        place = _call(stored, "create" if stored.owned else "register", make, options=options)
        closed = [self._settings.state_dir, *other_stores(self._settings.state_dir, _home())]
        is_closed = any(within(place.workspace, os.path.realpath(folder)) for folder in closed)
        if is_closed and stored.kind == "local" and not self._is_private(stored, place):
            raise PolicyError(
                f"{place.workspace} lies among sandbox-kernel's own files. Choose another folder.",
                field="workspace",
            )
        return place

    def _is_private(self, stored: Stored, place: Place) -> bool:
        slot = self._store.slot(stored)
        if stored.kind == "virtual" and within(place.workspace, memory_root(_home())):
            return True
        return stored.kind != "remote" and place.workspace == os.path.join(slot.store, slot.name)

    def _probe(self, stored: Stored) -> Stored:
        if stored.place is None or stored.status not in ("ready", "stopped", "gone"):
            return stored
        try:
            found = bool(_call(stored, "find", load_driver(stored.driver).exists, stored.place))
        except DriverError as error:
            amend(self._store, stored, error=str(error))
            raise
        status = PROBED.get((stored.status, found), stored.status)
        if (status, None) == (stored.status, stored.error):
            return stored
        if not found and stored.kind == "virtual":
            self._forget(stored.place)
        return amend(self._store, stored, status=status, error=None)

    def _rent(self, id: object) -> Tenancy:
        stored = self._read(id)
        self._probe(stored)
        driver = load_driver(stored.driver)
        change = Change(self._store, "open", stored)
        place = change.stored.place
        assert place is not None
        origin = Origin(stored.id, stored.driver, stored.kind, place, self._is_private(stored, place))
        return Tenancy(origin, driver, change.lease, lambda: self._read(stored.id))


def _call(stored: Stored, verb: str, method: Callable[..., T], *arguments: object, options: Any = None) -> T:
    try:
        with trusted_imports():
            return method(*arguments)
    except Exception as error:
        text = safe_text(error, options or {})
        failure: SandboxError = DriverError(
            f"The {stored.driver} driver could not {verb} the sandbox {stored.id}. {text}",
            id=stored.id,
            driver=stored.driver,
        )
        if isinstance(error, PolicyError) and options is not None:
            failure = PolicyError(text, field=error.field, valid=error.valid)
    # Raised out here, so that it does not carry the original, which may hold a secret.
    raise failure


def _home() -> str:
    return os.path.expanduser("~")


def _checked_id(id: object) -> str | None:
    if id is None or (isinstance(id, str) and ID.fullmatch(id) and id not in _RESERVED):
        return id
    raise PolicyError(
        f"id cannot be {id!r}. Give up to 63 letters, digits, dots, dashes and underscores that start with a "
        f"letter or digit, other than {' and '.join(_RESERVED)}.",
        field="id",
    )


def _require(driver: Driver, name: str, capability: str) -> None:
    if capability not in driver.capabilities:
        raise PolicyError(
            f"The {name} driver cannot {capability} a sandbox. The local driver can.", field="driver"
        )
