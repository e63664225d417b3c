"""Judges what one command asks for, before it starts and while it runs, and keeps its violations."""

import asyncio
import os
import re
import socket
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..backends.interfaces import is_local
from ..policy import advice
from ..policy.decide import bind_to, is_bound_to
from ..policy.environment import PROXY_VARIABLES
from ..policy.errors import SandboxError
from ..policy.grants import ANSWERS, Need
from ..policy.hosts import ANY_PUBLIC_HOST, as_address, endpoint, is_loopback
from ..policy.layout import CEILING
from ..policy.paths import HIDDEN, READ, WRITE, Verdict, within
from ..policy.profiles import PROFILES, Profile, profile_for_host
from ..policy.results import Violation
from .admission import Admission, installer_hosts
from .allowing import verdict_on
from .approvals import Ruling
from .messages import ApprovalRequest, Command, Violated
from .proxy import Refused

if TYPE_CHECKING:
    from .sandbox import Box

MAX_VIOLATIONS = 200
_LOCK = re.compile(r"[^/.]\.lock\Z")
_ANY_HOST = Need("host", ANY_PUBLIC_HOST)


class Mediator:
    """The backend's `Watcher`, and the proxy's `Gate`."""

    def __init__(self, box: "Box", process_id: str, command: Command, admission: Admission) -> None:
        self._box, self._rulebook, self._id, self._command = box, box.rulebook, process_id, command
        self._admission = admission
        self._environ = self._rulebook.environ(command.owner_env or command.env)
        self._denied: set[Need] = set()
        self._one_at_a_time = asyncio.Lock()
        self._waited, self._waiting_since = 0.0, 0.0
        self._unreached: dict[str, None] = {}
        self._profiles: dict[str, Profile] = {}
        self.access = admission.access
        # Each violation, with the needs and the line that would allow it.
        self.violations: dict[Violation, tuple[list[Need], str]] = {}
        self.notes: dict[str, None] = {}
        self.closed = False
        self.upstream: Mapping[str, str] = {
            n: self._environ[n] for n in PROXY_VARIABLES if n in self._environ
        }

    @property
    def waiting(self) -> bool:
        return bool(self._waiting_since)

    @property
    def time_waited(self) -> float:
        return self._waited + (time.monotonic() - self._waiting_since if self.waiting else 0)

    def record(
        self, operation: str, target: str, reason: str, needs: list[Need], hint: str | None = None
    ) -> None:
        violation = Violation(operation, target, reason, self._box.backend_name)
        if violation in self.violations or len(self.violations) >= MAX_VIOLATIONS or self.closed:
            return
        if hint is None:
            hint = advice.remedy(needs, notebook=self._rulebook.setup.notebook) if needs else ""
        self.violations[violation] = (needs, hint)
        self._box.try_audit("violation", process=self._id, operation=operation, target=target, reason=reason)
        self._box.emit(Violated(violation, process=self._id))

    def refused(self, operation: str, target: str, reason: str) -> None:
        self.record(operation, target, reason, [])

    def note(self, text: str) -> None:
        if len(self.notes) < 3:
            self.notes[text] = None

    def looked_up(self, name: str) -> None:
        if len(self._unreached) < 100:
            self._unreached[name] = None

    def using_proxy(self, client_port: int) -> None:
        self._box.gateway.expect(client_port, self)

    def hints_on_failure(self) -> list[str]:
        """What may explain a failure that came with no violation. None of it changes the outcome."""
        hints = list(self.notes)
        for name in list(self._unreached)[:1]:
            hints.append(
                f"{name} was looked up but never connected to. Names get stand-in addresses here, "
                "which serve only for TCP and UDP, and which some resolvers reject"
            )
        for profile in self._profiles.values():
            logins = (self._rulebook.surveyor.real(login) for login in profile.logins)
            hidden = [
                p for p in logins if os.path.exists(p) and self.access.files.check(p, READ).action == "ask"
            ]
            if hidden:
                line = advice.remedy([Need("read", hidden[0])], notebook=self._rulebook.setup.notebook)
                hints.append(f"This command ran logged out of {profile.name}. If it needs the login: {line}")
        return hints

    def _warning(self, needs: list[Need]) -> str:
        topics = (verdict_on(need, self.access).source or need.kind for need in needs)
        return " ".join(dict.fromkeys(advice.WARNINGS[topic] for topic in topics if topic in advice.WARNINGS))

    async def ask(
        self, needs: list[Need], reason: str, *, bound: bool = False, extra: tuple[str, ...] = ()
    ) -> str:
        """Asks, puts what was allowed into force, and returns the answer."""
        leaving = needs[0].kind == "unconfined"
        bound_to = bind_to(self._admission.kinds) if bound else ""
        # What must be bound, but has no kind of command to be bound to, cannot last.
        lasting = not leaving and bound == bool(bound_to)
        one_folder = len(needs) == 1 and needs[0].kind == "write" and not bound
        request = ApprovalRequest(
            id="",
            sandbox_id=self._box.id,
            process_id=self._id,
            command=self._admission.text,
            reason=reason,
            needs=needs,
            answers=(*(ANSWERS[:-1] if lasting else ["once"]), *(["confined"] if leaving else extra), "deny"),
            covers=advice.coverage(needs, bound_to) if lasting else "",
            warning=self._warning(needs),
            folders=advice.wider_folders(needs[0].target, self.access.files) if one_folder else (),
            cell=self._command.cell,
        )
        self._waiting_since = time.monotonic()
        try:
            ruling = await self._box.approvals.ask(request, bound_to, self._rulebook.setup.approval_timeout)
        finally:
            self._waited, self._waiting_since = self.time_waited, 0
        return self._apply(request, ruling, bound_to)

    def _apply(self, request: ApprovalRequest, ruling: Ruling, bound_to: str) -> str:
        answer, needs = ruling.answer, [Need("write", ruling.folder)] if ruling.folder else request.needs
        facts = [{"kind": need.kind, "target": need.target} for need in needs]
        self._box.try_audit("approval", process=self._id, request=request.id, answer=answer, needs=facts)
        if answer in ("session", "always"):
            try:
                self._box.grants.add(needs, answer, bound_to)
            except SandboxError as error:
                self._box.grants.add(needs, "session", bound_to)
                self._box.notice(self._id, f"The grant lasts only until the sandbox closes. {error}")
            self._box.approvals.cover(needs, bound_to)
        if answer in ("once", "session", "always", "covered", "any-host"):
            granted = [*needs, _ANY_HOST] if answer == "any-host" else needs
            self.access = self._rulebook.extend(self.access, granted, self._environ)
        else:
            self._denied.update(needs)
        return answer

    def _catch_up(self) -> None:
        """Takes in what has been granted since this command began, so that nobody is asked twice."""
        try:
            grants = self._box.grants.current()
        except SandboxError:
            return
        new = (
            g
            for g in grants
            if g not in self._admission.grants and is_bound_to(g.bound_to, self._admission.kinds)
        )
        self.access = self._rulebook.extend(self.access, [Need(g.kind, g.target) for g in new], self._environ)

    async def _obtain(
        self, operation: str, wanted: Need, offer: list[Need], *, bound: bool = False, ask: bool = True
    ) -> bool:
        """Whether `wanted` is allowed, by the rules or by an answer to a request for `offer`."""
        verdict = verdict_on(wanted, self.access)
        reason = advice.reason_for(verdict, self._rulebook.ceiling)
        if verdict.action == "ask" and not self._box.grants.may_be_given(wanted.kind):
            verdict = Verdict("refuse", CEILING)
            reason = advice.reason_for(verdict, self._rulebook.ceiling)
        if verdict.action == "ask":
            async with self._one_at_a_time:
                self._catch_up()
                if ask and not (
                    self.closed or verdict_on(wanted, self.access).allowed or self._was_denied(wanted)
                ):
                    public = wanted.kind == "host" and _ANY_HOST not in offer and self._may_offer(_ANY_HOST)
                    why = f"It tried to {advice.verb(operation)} {wanted.target}, but {reason}."
                    await self.ask(offer, why, bound=bound, extra=("any-host",) if public else ())
            verdict = verdict_on(wanted, self.access)
        if verdict.allowed:
            return True
        hint = None
        if verdict.source == "network" and verdict.action == "refuse":
            hint = advice.setting_remedy("network='loopback'", notebook=self._rulebook.setup.notebook)
            hint = hint if self._rulebook.policy.network == "deny" != self._rulebook.ceiling.network else ""
        self.record(operation, wanted.target, reason, offer if verdict.action == "ask" else [], hint)
        return False

    def _may_offer(self, need: Need) -> bool:
        return self._box.grants.may_be_given(need.kind) and verdict_on(need, self.access).action == "ask"

    def _was_denied(self, wanted: Need) -> bool:
        as_if_granted = self._rulebook.extend(self.access, self._denied, self._environ)
        return verdict_on(wanted, as_if_granted).allowed

    def _profile_needs(self, profile: Profile) -> list[Need]:
        self._profiles[profile.name] = profile
        caches = self._rulebook.surveyor.profile_caches(profile, self._environ)
        needs = [Need("host", profile.name), *(Need("write", cache) for cache in caches)]
        return list(filter(self._may_offer, needs))

    async def denied(self, operation: str, target: str) -> None:
        if operation == "connect":
            await self._obtain(operation, Need("socket", target), [Need("socket", target)], ask=False)
        else:
            await self.may_write(operation, target, ask=False)

    async def may_write(self, operation: str, path: str, *, ask: bool = True) -> dict[str, int] | None:
        wanted, files = Need("write", path), self.access.files
        offer = [Need("write", advice.write_scope(operation, path, files))]
        if files.check(path, WRITE).source != HIDDEN and (
            profile := self._rulebook.surveyor.profile_at(path, self._environ)
        ):
            needs = self._profile_needs(profile)
            inside = [need for need in needs if need.kind == "write" and within(need.target, path)]
            if inside or verdict_on(wanted, self._rulebook.extend(self.access, needs, self._environ)).allowed:
                offer, wanted = needs, inside[0] if inside else wanted
        elif _LOCK.search(path) and offer == [wanted] and self._may_offer(locked := Need("write", path[:-5])):
            # Git and others write NAME.lock, and then rename it to NAME.
            offer.append(locked)
        # As before the start, a grant of a secret or an environment serves only this kind of command.
        bound = files.check(path, WRITE).source == HIDDEN or self._rulebook.surveyor.in_environment(path)
        allowed = await self._obtain(operation, wanted, offer, bound=bound, ask=ask)
        return self.access.files.grants if allowed else None

    async def may_use_socket(self, path: str) -> bool:
        return await self._obtain("connect", Need("socket", path), [Need("socket", path)])

    async def _permit(self, host: str, port: int, *, ask: bool = True, record: bool = True) -> bool:
        self._unreached.pop(host, None)
        target = endpoint(host, port)
        if port == 0 or (not record and not self.access.network.check(host, port).allowed):
            return False
        if (is_loopback(host) or (as_address(host) and is_local(host))) and port in self._box.jupyter_ports:
            self.refused("connect", target, "it is one of Jupyter's own ports")
            return False
        if profile := profile_for_host(host):
            self._profiles[profile.name] = profile
        if self.access.network.check(host, port).allowed:
            return True
        wanted = Need("host", target)
        offer = (
            [Need("host", host)]
            if port in (80, 443) and not (as_address(host) or is_loopback(host) or host in PROFILES)
            else [wanted]
        )
        parts = (
            part for part in self._admission.classification.parts if part.install and part.install.network
        )
        wider = [need for part in parts for need in installer_hosts(part, self._command.env)]
        bound = bool(wider)
        wider = list(filter(self._may_offer, dict.fromkeys(wider))) or (
            self._profile_needs(profile) if profile else []
        )
        if verdict_on(wanted, self._rulebook.extend(self.access, wider, self._environ)).allowed:
            return await self._obtain("connect", wanted, wider, bound=bound, ask=ask)
        return await self._obtain("connect", wanted, offer, ask=ask)

    async def permit(self, host: str, port: int) -> None:
        if not await self._permit(host, port):
            raise Refused(f"The sandbox does not allow connections to {endpoint(host, port)}.")

    async def resolve(self, host: str, port: int) -> list[str]:
        if as_address(host) or host == "localhost":
            return ["127.0.0.1", "::1"] if host == "localhost" else [host]
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(as_address(str(entry[4][0]))) for entry in found))
        network = self.access.network
        allowed = [
            found for found in addresses if network.may_resolve_to(host, port, found, own=is_local(found))
        ]
        target = endpoint(host, port)
        if not allowed:
            reason = f"it resolves to {addresses[0]}, which is not a public address"
            self.record("connect", target, reason, [Need("host", target)])
        elif any(map(is_local, allowed)) and port in self._box.jupyter_ports:
            self.refused("connect", target, reason := "it is one of Jupyter's own ports")
        else:
            return allowed
        raise Refused(f"The sandbox does not allow connections to {target}: {reason}.")

    async def route(self, host: str, port: int, *, ask: bool, record: bool) -> list[str] | None:
        try:
            return (
                await self.resolve(host, port)
                if await self._permit(host, port, ask=ask, record=record)
                else None
            )
        except Refused:
            return None
        except OSError:
            self.note(f"{host} is allowed, but the name does not resolve")
            return []
