"""The supervisor's side of one sandbox."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING

from ..backends.base import Access, Enclosure, Identifying, Placement
from ..backends.linux import apparmor
from ..backends.selection import NO_MOUNTS, Trial, open_enclosure
from ..backends.system import new_outside
from ..policy import advice
from ..policy.errors import PolicyError, SandboxError, SandboxUnavailableError
from ..policy.grants import Grant
from ..policy.model import Limits, Policy
from ..policy.narrowing import above_ceiling, may_leave_sandbox, narrow_limits
from ..policy.redact import redact
from . import caches, git
from . import messages as m
from .allowing import needs_for
from .approvals import Approvals
from .audit import AuditLog, unwritable
from .framing import UnknownIdError
from .gateway import Gateway
from .grants import Grants
from .jupyter_ports import JupyterPorts
from .metering import Accounting
from .mounting import check_new_mount
from .output import SpillFolder
from .place import HERE
from .removal import remove_tree
from .rulebook import Rulebook
from .scratch import Scratch, sweep
from .site import Folders

if TYPE_CHECKING:
    from .apparmor import Layering
    from .command import Run
    from .mount_points import MountPoints
    from .snapshots.keeper import Keeper

KEPT_RECORDS = 200
KEPT_OUTPUT = 16 * 2**20


def _apparmor_for(enclosure: Enclosure, rulebook: Rulebook) -> "Layering | None":
    if enclosure.name not in apparmor.BACKENDS or not apparmor.loaded_profiles():
        return None
    from .apparmor import Layering

    return Layering.of(rulebook)


@cache
def _warm_up() -> None:
    """Loads what a command needs, while the first backend's helpers start on another core."""
    from ..policy.shell import classify
    from . import command  # noqa: F401

    classify("true")
    # The first audit record holds the policy, whose wording has some patterns compiled.
    redact(repr(Policy(paths={})))


class Box:
    def __init__(
        self,
        id: str,
        setup: m.Setup,
        accounting: Accounting,
        send: Callable[[m.Event, bytes], None],
        find: Callable[[str], "Box | None"],
    ) -> None:
        self.id, self.accounting, self._send = id, accounting, send
        self._setup, storage = setup, setup.storage
        self._scratches: list[Scratch] = []
        self._cache = caches.CacheInUse(storage.cache_dir, setup.workspace)
        try:
            self._log = AuditLog(storage.state_dir, limit=storage.audit_limit, syslog=storage.audit_syslog)
            self._folders = self._make_folders()
            is_apart = setup.temporary or (setup.origin and setup.origin.private)
            self._git_folders = () if is_apart else git.writable_folders(setup.workspace)
            self.rulebook: Rulebook = Rulebook(setup, self._folders, self._git_folders)
            if parent := find(setup.parent or ""):
                parent.rulebook.access({}, setup.narrowings[-1], parent.grants.unbound())
        except BaseException:
            self._remove_scratches()
            raise
        self.grants: Grants = Grants(setup, lambda: box.grants if (box := find(setup.parent or "")) else None)
        self._environment: str | None = None
        self.approvals = Approvals(self.emit)
        self.jupyter_ports = JupyterPorts(setup.owner)
        self.spill = SpillFolder(self._folders.output, storage.spill_limit)
        self.gateway = Gateway(self._identify)
        self.outside = new_outside()
        self.runs: dict[str, Run] = {}
        self.file_calls: dict[str, asyncio.Task[object]] = {}
        self._finished: dict[str, int] = {}
        self._enclosure: Enclosure | None = None
        # Those of an earlier backend, which may still hold running commands.
        self._retired: list[Enclosure] = []
        self._opening: asyncio.Task[Enclosure] | None = None
        self._changing = asyncio.Lock()
        self._snapshots: Keeper | None = None
        self._mount_points: MountPoints | None = None
        self.apparmor: Layering | None = None
        self.closed_by_owner = False
        threading.Thread(target=self._tidy, daemon=True).start()

    def _make_folders(self) -> Folders:
        storage = self._setup.storage
        for place in (None, storage.state_dir, *filter(None, [storage.spill_dir])):
            self._scratches.append(Scratch(place))
        own, _, *elsewhere = self._scratches
        own.folder("previews")
        cache = own.folder("cache") if self._setup.temporary else self.prepare_cache()
        roots = tuple(scratch.root for scratch in (own, *elsewhere))
        return Folders(own.folder("tmp"), (*elsewhere, own)[0].folder("output"), cache, roots)

    def prepare_cache(self) -> str:
        """Makes the cache anew if it was emptied, and marks it as used."""
        if self._setup.temporary:
            return self._folders.cache
        return self._cache.prepare()

    def _tidy(self) -> None:
        for scratch in list(self._scratches):
            sweep(scratch.root)
        storage = self._setup.storage
        caches.trim(storage.cache_dir, storage.cache_limit, keep=[self._setup.workspace])

    def _remove_scratches(self) -> None:
        while self._scratches:
            self._scratches.pop().remove()

    @property
    def snapshots(self) -> "Keeper":
        if self._snapshots is None:
            from .snapshots.keeper import Keeper

            self._snapshots = Keeper(self)
        return self._snapshots

    @property
    def backend_name(self) -> str:
        return self._enclosure.name if self._enclosure else ""

    @property
    def running_count(self) -> int:
        return len(self.runs) - len(self._finished)

    @property
    def made_in_temp(self) -> dict[str, int]:
        return self._enclosure.made_in_temp if self._enclosure else {}

    def note_made(self, entries: dict[str, int]) -> None:
        if self._enclosure:
            self._enclosure.note_made(entries)

    def _identify(self, client_port: int, proxy_port: int) -> None:
        for enclosure in (self._enclosure, *self._retired):
            if isinstance(enclosure, Identifying):
                enclosure.identify(client_port, proxy_port)

    def emit(self, event: m.Event, data: bytes = b"") -> None:
        event.sandbox, event.time = self.id, time.time()
        self._send(event, data)

    def notice(self, process_id: str, text: str) -> None:
        if run := self.runs.get(process_id):
            run.notices += advice.sandbox_line(text)

    def audit(self, event: str, **facts: object) -> None:
        try:
            self._log.record(event, sandbox=self.id, workspace=self._setup.workspace, **facts)
        except OSError as error:
            raise unwritable(error) from error
        if self._setup.relayed:
            self.emit(m.Recorded(event, facts))

    def try_audit(self, event: str, **facts: object) -> None:
        """For what has happened already. The next command is refused if the log is still broken."""
        with suppress(SandboxUnavailableError):
            self.audit(event, **facts)

    def _gaps(self, enclosure: Enclosure, rulebook: Rulebook, access: Access) -> list[str]:
        return [
            *enclosure.gaps(access),
            *rulebook.own_gaps(access),
            *(self.apparmor.gaps() if self.apparmor else ()),
        ]

    def _require_no_gaps(self, enclosure: Enclosure, rulebook: Rulebook, access: Access) -> None:
        setup = rulebook.setup
        if enclosure.name == "windows":
            from ..backends.windows.gaps import require_acceptance

            require_acceptance(access, setup.accept_gaps, setup.ceiling, notebook=setup.notebook)
        gaps = self._gaps(enclosure, rulebook, access) if setup.require_full else []
        if open_gaps := [gap for gap in gaps if gap.partition(":")[0] not in setup.accept_gaps]:
            names = [gap.partition(":")[0] for gap in open_gaps]
            raise SandboxUnavailableError(
                f"require_full is set, and {enclosure.name} has gaps here: {'; '.join(open_gaps)}. "
                f"To run with them, set accept_gaps={names!r}.",
                tried={enclosure.name: "; ".join(open_gaps)},
            )

    async def _open_enclosure(self, setup: m.Setup, access: Access) -> Enclosure:
        def tell(line: str) -> None:
            self.emit(m.Progress(line))

        own, in_state = self._scratches[:2]
        placement = Placement(
            setup.workspace,
            in_state.path,
            setup.require_full,
            setup.backend_options,
            tell,
            temp=own.folder("tmp"),
            capped=not may_leave_sandbox(setup.ceiling),
        )
        trial = Trial(access, own.folder("tmp"), own.path)
        self._opening = opening = asyncio.create_task(open_enclosure(setup.backend, placement, trial))
        asyncio.get_running_loop().call_soon(_warm_up)
        await asyncio.wait([opening])
        if opening.cancelled():
            raise SandboxUnavailableError("The sandbox was stopped while it was starting.")
        return opening.result()

    def give_up(self) -> None:
        if self._opening and not self._opening.cancelling():
            self._opening.cancel()

    def _make_way_for_mounts(self, enclosure: Enclosure, points: Collection[str]) -> None:
        if not points:
            return
        if not enclosure.can_mount:
            raise SandboxUnavailableError(f"{enclosure.name}: {NO_MOUNTS}", tried={enclosure.name: NO_MOUNTS})
        if self._mount_points is None:
            from .mount_points import MountPoints

            self._mount_points = MountPoints()
        self._mount_points.hold(points)

    def _clear_mount_points(self) -> None:
        if self._mount_points:
            running = (run.mediator.access.mounts for run in self.runs.values() if not run.ending)
            self._mount_points.keep_only(set(self.rulebook.surveyor.mounts).union(*running))

    async def configure(self, setup: m.Setup) -> None:
        async with self._changing:
            old, enclosure = self.rulebook, self._enclosure
            rulebook = old if setup == old.setup else Rulebook(setup, self._folders, self._git_folders)
            access = rulebook.access({}, Policy())
            # A mount that has broken since must not stand in the way of other changes.
            known = old.surveyor.mounts if self._mount_points else {}
            new_points = [point for point in rulebook.surveyor.mounts if point not in known]
            for point in () if setup.parent else new_points:
                check_new_mount(point, rulebook.surveyor.mounts[point])
            choice = attrgetter("backend", "backend_options", "require_full")
            if enclosure is None or choice(setup) != choice(old.setup):
                enclosure = await self._open_enclosure(setup, access)
            layering, self.apparmor = self.apparmor, _apparmor_for(enclosure, rulebook)
            try:
                self._require_no_gaps(enclosure, rulebook, access)
                self._make_way_for_mounts(enclosure, new_points)
            except SandboxError:
                self.apparmor = layering
                self._clear_mount_points()
                if enclosure is not self._enclosure:
                    await enclosure.close()
                raise
            if self._enclosure and self._enclosure is not enclosure:
                self._retired.append(self._enclosure)
            self._enclosure, self.rulebook, self.grants.setup = enclosure, rulebook, setup
            facts = {"policy": repr(rulebook.effective), "limits": repr(setup.limits)}
            facts |= {"mounts": repr(rulebook.surveyor.mounts)} if setup.mounts else {}
            self._clear_mount_points()
            self.audit("policy", backend=enclosure.name, **facts)

    @property
    def is_stopped(self) -> bool:
        return self._enclosure is None

    def enclosure_for(self, access: Access) -> Enclosure:
        assert self._enclosure is not None
        self._require_no_gaps(self._enclosure, self.rulebook, access)
        self._make_way_for_mounts(self._enclosure, access.mounts)
        return self._enclosure

    def _plain_access(self) -> Access:
        return self.rulebook.access({}, Policy(), self.grants.unbound())

    def own_environment(self) -> str:
        if self._environment is None or not os.path.exists(self._environment):
            from .own_environment import make_environment

            self._environment = make_environment(
                self._setup.owner, self._scratches[0].path, self._folders.temp
            )
        return self._environment

    async def info(self) -> m.SandboxInfo:
        if self._enclosure is None:
            await self.configure(self.rulebook.setup)
        assert self._enclosure is not None
        return m.SandboxInfo(
            id=self.id,
            workspace=self._setup.workspace,
            backend=self._enclosure.name,
            gaps=self._gaps(self._enclosure, self.rulebook, self._plain_access()),
            policy=self.rulebook.effective,
            limits=self.rulebook.setup.limits,
            accounting=self.accounting.method,
            temp_dir=self._setup.owner.temp if self._setup.notebook else self._folders.temp,
            cache_dir=self._folders.cache,
            where=self._setup.origin.place.where if self._setup.origin else HERE,
            apparmor=self.apparmor.enforced if self.apparmor else None,
            mounts=dict(zip(self.rulebook.setup.mounts, self.rulebook.surveyor.mounts.values(), strict=True)),
        )

    def allow(self, request: m.AddGrant) -> list[Grant]:
        needs = needs_for(request.kind, request.target, self.rulebook, self._plain_access())
        if not self.grants.may_be_given(needs[0].kind):
            raise above_ceiling(self.rulebook.ceiling, request.kind, f"A grant of the kind {needs[0].kind}")
        scope = "always" if request.save else "session"
        for need in needs:
            self.audit("grant", kind=need.kind, target=need.target, scope=scope)
        grants = self.grants.add(needs, scope)
        self.approvals.cover(needs, "")
        return grants

    def start(self, request: m.Start, data: bytes, kind: "type[Run] | None" = None) -> None:
        from .admission import admit
        from .command import Run

        if request.process in self.runs or not request.process.isalnum() or request.command.command == []:
            raise PolicyError("A command needs a new id and something to run.", field="command")
        limits = narrow_limits(request.command.limits or Limits(), self.rulebook.setup.limits)
        admission = admit(request.command, self.rulebook, self.grants)
        if preview := request.command.preview:
            admission = self.snapshots.admit(preview, request.process, admission)
        self.runs[request.process] = (kind or Run)(
            self, request, admission, limits, data if request.has_input else None
        )

    def run(self, process_id: str) -> "Run":
        if process_id not in self.runs:
            raise UnknownIdError(
                f"There is no command {process_id!r}. The last {KEPT_RECORDS} finished ones are kept; "
                "%sandbox ps or processes() lists them."
            )
        return self.runs[process_id]

    def retire(self, run: "Run") -> None:
        self._clear_mount_points()
        self._finished[run.id] = sum(stream.memory for stream in run.output.streams)
        while len(self._finished) > 1 and (
            len(self._finished) > KEPT_RECORDS or sum(self._finished.values()) > KEPT_OUTPUT
        ):
            # Output that someone is still reading gives way only to the number of records.
            older = list(self._finished)[:-1]
            oldest = next((id for id in older if not self.runs[id].output.is_awaited), None)
            if oldest is None and len(self._finished) <= KEPT_RECORDS:
                return
            del self._finished[oldest := oldest or older[0]]
            self.runs.pop(oldest).output.release()

    async def stop(self) -> None:
        self.give_up()
        async with self._changing:
            enclosures = [*self._retired, *filter(None, [self._enclosure])]
            self._enclosure, self._retired = None, []
            await asyncio.gather(*(run.cancel(now=True) for run in list(self.runs.values())))
            await asyncio.gather(self.outside.close(), *(enclosure.close() for enclosure in enclosures))

    async def close(self, *, keep_workspace: bool) -> None:
        if calls := list(self.file_calls.values()):
            for call in calls:
                call.cancel()
            await asyncio.wait(calls, timeout=10)
        await self.stop()
        if self._mount_points:
            self._mount_points.keep_only(())
        if self._snapshots:
            # After a crash, or a kernel's restart, they are what the user comes back for.
            done = (self.closed_by_owner and not self._setup.notebook) or (
                self._setup.temporary and not keep_workspace
            )
            await self._snapshots.close(keep=not done)
        self.gateway.close()
        self._log.close()
        await asyncio.to_thread(self._remove_scratches)
        if self._setup.temporary and not (keep_workspace or self._setup.parent):
            with suppress(OSError):
                await asyncio.to_thread(remove_tree, os.path.dirname(self._setup.workspace))
