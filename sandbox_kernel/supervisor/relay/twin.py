"""The part of a remote sandbox that stays here: its approvals, its grants and its audit log."""

import asyncio
import posixpath
import re
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from ...policy import advice
from ...policy.errors import PolicyError, SandboxError, SandboxUnavailableError
from ...policy.grants import ANSWERS, Grant, Need
from ...policy.hosts import parse_host
from ...policy.model import NEED_KINDS
from ...policy.narrowing import above_ceiling
from .. import messages as m
from ..allowing import secrets_by_name
from ..approvals import Approvals
from ..audit import AuditLog, unwritable
from ..grants import Grants
from ..links import absolute
from ..sandbox import KEPT_RECORDS
from .far_end import FarEnd
from .host import Host

_MOST_OPEN_REQUESTS = 200
_MOST_NEEDS = 200
_ANSWERS = (*ANSWERS, "confined", "any-host")
# What was sent, asked and allowed is recorded from what happened here. Only the rest is taken on trust.
_OWN_RECORDS = ("command", "approval", "grant", "revoke", "tool", "tool-result", "connection-lost")
_EVENT_NAME = re.compile("[a-z-]{1,40}")
_OWN_FACTS = ("event", "sandbox", "workspace", "host", "reported", "self")


class Twin:
    def __init__(
        self,
        id: str,
        setup: m.Setup,
        host: Host,
        far: FarEnd,
        send: Callable[[m.Event, bytes], None],
        find: Callable[[str], "Twin | None"],
        share_grants: Callable[[], None],
    ) -> None:
        self.id, self._host, self._far, self._send, self._share_grants = id, host, far, send, share_grants
        self.parent = find(setup.parent or "")
        self.grants: Grants = Grants(setup, lambda: self.parent.grants if self.parent else None, host.key)
        self.approvals = Approvals(self.emit)
        # As the other host last described it.
        self.info: m.SandboxInfo | None = None
        # The text and cell of each command that was sent, and the ids of those that have not ended.
        self.origins: dict[str, tuple[str, str | None]] = {}
        self.running: set[str] = set()
        storage = setup.storage
        self._log = AuditLog(storage.state_dir, limit=storage.audit_limit, syslog=storage.audit_syslog)
        self._unwritten: Callable[[], None] | None = None
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._notices: dict[str, str] = {}
        self._shared: list[Grant] | None = []

    @property
    def setup(self) -> m.Setup:
        return self.grants.setup

    def emit(self, event: m.Event, data: bytes = b"") -> None:
        event.sandbox, event.time = self.id, time.time()
        self._send(event, data)

    def audit(self, event: str, **facts: object) -> None:
        try:
            self._log.record(
                event, sandbox=self.id, workspace=self.setup.workspace, host=self._host.key, **facts
            )
        except OSError as error:
            raise unwritable(error) from error

    def try_audit(self, event: str, **facts: object) -> None:
        try:
            self.audit(event, **facts)
        except SandboxUnavailableError:
            self._unwritten = lambda: self.audit(event, **facts)

    def require_log(self) -> None:
        """Raises for as long as the last record that failed cannot be written."""
        if self._unwritten:
            self._unwritten()
            self._unwritten = None

    def share_grants(self) -> None:
        if (grants := self.grants.current()) != self._shared:
            self._far.tell(m.SetGrants(grants, sandbox=self.id))
            self._shared = grants

    def _path(self, spelled: str) -> str:
        base = self.setup.cwd or self.setup.workspace
        return posixpath.normpath(absolute(spelled, home=self._host.home, base=base))

    def starting(self, request: m.Start) -> None:
        command = request.command
        self.audit(
            "command", process=request.process, command=command.text, cwd=self._path(command.cwd or ".")
        )
        self.origins[request.process] = (command.text, command.cell)
        self.running.add(request.process)
        for old in [id for id in self.origins if id not in self.running][:-KEPT_RECORDS]:
            del self.origins[old]

    def receive(self, event: m.Event, data: bytes) -> None:
        match event:
            case m.Recorded(event=name, facts=facts):
                if name not in _OWN_RECORDS and _EVENT_NAME.fullmatch(name):
                    told = {key: fact for key, fact in facts.items() if key not in _OWN_FACTS}
                    self.try_audit(name, reported=True, **told)
            case m.Asked(request=request):
                if request.id not in self._asking:
                    self._begin_asking(request, event.bound_to)
            case m.Answered(request=request, answer=answer):
                # Our own time-out is about to say so.
                expiring = answer == "expired" and self.setup.approval_timeout is not None
                if not expiring and (task := self._asking.get(request.id)):
                    task.cancel()
            case m.Ended(ending=ending):
                self.running.discard(event.process)
                event.ending = replace(ending, notes=self._notices.pop(event.process, "") + ending.notes)
                self.emit(event, data)
            case m.Started() | m.Returned() | m.Violated() | m.InputWanted() | m.Progress():
                self.emit(event, data)

    def _may_be_asked(self, request: m.ApprovalRequest) -> bool:
        kinds = {need.kind for need in request.needs}
        return (
            len(self._asking) < _MOST_OPEN_REQUESTS
            and 0 < len(request.needs) <= _MOST_NEEDS
            and "deny" in request.answers
            and set(request.answers) <= set(_ANSWERS)
            and all(kind in NEED_KINDS and self.grants.may_be_given(kind) for kind in kinds)
            and ("unconfined" not in kinds or bool(self.setup.policy.allow_unconfined))
        )

    def _begin_asking(self, theirs: m.ApprovalRequest, bound_to: str) -> None:
        try:
            covers = advice.coverage(theirs.needs, bound_to)
        except ValueError:
            covers = ""
        if not (covers and self._may_be_asked(theirs)):
            self._far.tell(m.Answer(theirs, "deny", sandbox=self.id))
            return
        ours = replace(
            theirs,
            sandbox_id=self.id,
            reason=f"On {self._host.where}: {theirs.reason}",
            covers=f"{covers} on {self._host.where}" if {"session", "always"} & set(theirs.answers) else "",
        )
        task = self._asking[theirs.id] = asyncio.create_task(self._ask(theirs, ours, bound_to))
        task.add_done_callback(lambda _: self._asking.pop(theirs.id))

    async def _ask(self, theirs: m.ApprovalRequest, ours: m.ApprovalRequest, bound_to: str) -> None:
        """The request gets an id, an expiry and an answer here. A grant is of what the user was shown."""
        answer, needs = "withdrawn", ours.needs
        try:
            ruling = await self.approvals.ask(ours, bound_to, self.setup.approval_timeout)
            answer, needs = ruling.answer, [Need("write", ruling.folder)] if ruling.folder else needs
        finally:
            self.try_audit("approval", process=ours.process_id, request=theirs.id, answer=answer, needs=needs)
        given = {"covered": "once", "expired": "deny"}.get(answer, answer)
        self._far.tell(m.Answer(theirs, given, ruling.folder, sandbox=self.id))
        if answer in ("session", "always"):
            try:
                self.grants.add(needs, answer, bound_to)
            except SandboxError as error:
                notice = f"The grant lasts only until the sandbox closes. {error}"
                self._notices[ours.process_id] = advice.sandbox_line(notice)
                with suppress(SandboxError):
                    self.grants.add(needs, "session", bound_to)
            self._granted(needs, bound_to)

    def _granted(self, needs: list[Need], bound_to: str) -> None:
        self.approvals.cover(needs, bound_to)
        self._shared = None
        with suppress(SandboxError):
            self._share_grants()

    def _meant_by(self, request: m.AddGrant) -> list[Need]:
        """All that the user's words can stand for, worked out with no help from the other host."""
        kind, target = request.kind, request.target
        if kind == "secret":
            paths = [target] if "/" in target else secrets_by_name().get(target.lower().lstrip("."), ())
            return [Need("read", self._path(path)) for path in paths]
        if kind == "host":
            return [Need(kind, str(parse_host(target, "host")))]
        is_path = kind != "run" and not (kind == "socket" and target.startswith("@"))
        return [Need(kind, self._path(target) if is_path else target)]

    async def allow(self, request: m.AddGrant) -> list[Grant]:
        """The other host checks it against its rules, and must arrive at the same thing."""
        try:
            found: list[Grant] = self._host.read(
                (await self._far.ask(replace(request, save=False)))[0], list[Grant]
            )
            needs = list(dict.fromkeys(Need(grant.kind, grant.target) for grant in found))
            for need in needs:
                if need not in self._meant_by(request):
                    raise PolicyError(
                        f"On {self._host.where}, {request.target} leads to {need.target!r}. "
                        "Nothing was allowed. If that is what you mean, name it.",
                        field=request.kind,
                    )
                if not self.grants.may_be_given(need.kind):
                    raise above_ceiling(self.setup.ceiling, request.kind, f"A grant of the kind {need.kind}")
            scope = "always" if request.save else "session"
            for need in needs:
                self.audit("grant", kind=need.kind, target=need.target, scope=scope)
            grants = self.grants.add(needs, scope)
        except BaseException:
            self._granted([], "")
            raise
        self._granted(needs, "")
        return grants

    def close(self) -> None:
        for task in self._asking.values():
            task.cancel()
        self._log.close()
