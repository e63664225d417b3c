"""Which hosts and Unix sockets a command may reach."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from .defaults import LOOKUP_SOCKETS
from .hosts import ANY_PUBLIC_HOST, HostPattern, as_address, is_public
from .layout import CEILING, NARROWING
from .model import SCALES, Ceiling, Policy
from .paths import Verdict, within
from .profiles import expand_hosts

Patterns = tuple[HostPattern, ...]


def covers(patterns: Iterable[HostPattern], host: str, port: int | None) -> bool:
    return any(pattern.matches(host, port) for pattern in patterns)


@dataclass(frozen=True)
class NetworkRules:
    mode: str
    allowed: Patterns = ()
    caps: dict[str, Patterns] = field(default_factory=dict)
    sockets: tuple[str, ...] = LOOKUP_SOCKETS

    def granting(self, hosts: Iterable[str], sockets: Iterable[str]) -> "NetworkRules":
        return replace(self, allowed=(*self.allowed, *expand_hosts(hosts)), sockets=(*self.sockets, *sockets))

    def check(self, host: str, port: int | None) -> Verdict:
        if self.mode == "deny":
            return Verdict("refuse", "network")
        for name, patterns in self.caps.items():
            if not covers(patterns, host, port):
                return Verdict("refuse", name)
        allowed = self.mode == "allow-all" or covers(self.allowed, host, port)
        return Verdict("allow" if allowed else "ask", "network")

    def may_resolve_to(self, host: str, port: int, resolved: str, *, own: bool = False) -> bool:
        """An allowed name leads to a private address only if that address or the exact name was allowed.

        `own` if the address is this machine's, which makes it as private as the loopback.
        """
        address = as_address(resolved)
        if address is None:
            return False
        if is_public(address) and own:
            return self.may_resolve_to(host, port, "127.0.0.1")
        if is_public(address) or self.check(str(address), port).allowed:
            return True
        return all(
            covers((pattern for pattern in patterns if pattern.host == host), host, port)
            for patterns in self.caps.values()
            if covers([p for p in patterns if p.host == ANY_PUBLIC_HOST], host, port)
        ) and (self.mode == "allow-all" or covers((p for p in self.allowed if p.host == host), host, port))

    def check_socket(self, path: str) -> Verdict:
        allowed = any(within(path, granted) for granted in self.sockets)
        return Verdict("allow" if allowed else "ask", "socket")

    def narrowed(self, narrower: Policy) -> "NetworkRules":
        """Under a narrower list of hosts, or a narrower mode, no other host can be asked for."""
        scale, name = SCALES["network"], f"{NARROWING} ({len(self.caps)})"
        mode = min(self.mode, narrower.network or self.mode, key=scale.index)
        if narrower.allow_hosts is None:
            return (
                self if mode == self.mode else replace(self, mode=mode, caps=self.caps | {name: self.allowed})
            )
        hosts = tuple(expand_hosts(narrower.allow_hosts))
        allowed = hosts if self.mode == "allow-all" else self.allowed
        return replace(
            self, mode=min(mode, "loopback", key=scale.index), allowed=allowed, caps=self.caps | {name: hosts}
        )


def network_rules(policy: Policy, ceiling: Ceiling) -> NetworkRules:
    caps = {} if ceiling.allow_hosts is None else {CEILING: tuple(expand_hosts(ceiling.allow_hosts))}
    return NetworkRules(policy.network or "deny", tuple(expand_hosts(policy.allow_hosts or ())), caps)
