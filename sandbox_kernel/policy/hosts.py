"""Host patterns (`*.example.com`, `localhost:5432`, `10.0.0.0/8`) and the kinds of address."""

import ipaddress
import re
from functools import lru_cache
from typing import NamedTuple

from .errors import PolicyError

ANY_PUBLIC_HOST = "*"

_NAME = re.compile(r"(?:[a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z0-9_][a-z0-9_-]{0,62}")
# The resolver reads `2130706433` and `0x7f.1` as addresses, so they must not pass for names.
_NUMERIC_END = re.compile(r"(?:^|\.)(?:\d+|0x[0-9a-f]*)$")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Set aside for examples and benchmarks. Transparent proxies hand these out in place of public addresses.
_STAND_INS = tuple(
    map(ipaddress.ip_network, ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "198.18.0.0/15"))
)

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


@lru_cache(maxsize=1024)
def as_address(host: str) -> Address | None:
    try:
        address = ipaddress.ip_address(host.partition("%")[0] if ":" in host else host)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if address.version == 6 else address


def canonical_host(host: str) -> str | None:
    """A name or address in the one spelling that rules are matched against; None if it is neither."""
    if (address := as_address(host.removeprefix("[").removesuffix("]"))) is not None:
        return str(address)
    try:
        name = (host if host.isascii() else host.encode("idna").decode()).lower().removesuffix(".")
    except UnicodeError:
        return None
    return name if len(name) <= 253 and _NAME.fullmatch(name) and not _NUMERIC_END.search(name) else None


def is_loopback(host: str) -> bool:
    address = as_address(host)
    return host == "localhost" if address is None else address.is_loopback or address.is_unspecified


def is_public(address: Address) -> bool:
    if address.version == 6 and address in _NAT64:
        address = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
    return (address.is_global and not address.is_multicast) or any(address in net for net in _STAND_INS)


def endpoint(host: str, port: int | None) -> str:
    if port is None:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class HostPattern(NamedTuple):
    host: str
    port: int | None = None

    def __str__(self) -> str:
        return endpoint(self.host, self.port)

    def matches(self, host: str, port: int | None) -> bool:
        """Whether a canonical host, or every host of a narrower pattern, falls under this one."""
        if self.port not in (None, port):
            return False
        if self.host == host or (is_loopback(host) and self.host in ("localhost", "127.0.0.1")):
            return True
        address = as_address(host)
        if self.host == ANY_PUBLIC_HOST:
            return is_public(address) if address else not is_loopback(host) and "/" not in host
        if "/" in self.host:
            return address is not None and address in ipaddress.ip_network(self.host)
        return self.host.startswith("*.") and host.endswith(self.host[1:])


def _pattern_host(text: str) -> str | None:
    if text == ANY_PUBLIC_HOST:
        return text
    if "/" in text:
        try:
            # Matching ignores a zone, and `ipaddress` would keep any text as one.
            return None if "%" in text else str(ipaddress.ip_network(text.strip("[]")))
        except ValueError:
            return None
    host = canonical_host(text.removeprefix("*."))
    if host is None or not text.startswith("*."):
        return host
    return None if as_address(host) else f"*.{host}"


def parse_host(pattern: object, field: str = "allow_hosts") -> HostPattern:
    text = pattern.strip() if isinstance(pattern, str) else ""
    name, colon, port = text.rpartition(":")
    if not colon or (":" in name and not name.endswith("]")):
        name, port = text, "0"
    elif not (port.isascii() and port.isdigit() and len(port) < 6 and 0 < int(port) < 65536):
        name = ""
    if (host := _pattern_host(name)) is None:
        advice = "Leave out the scheme and the path. " if "://" in text else ""
        raise PolicyError(
            f"{field} cannot hold {pattern!r}. {advice}Give a host such as example.com, *.example.com, "
            "localhost:5432 or 10.0.0.0/8, or the name of a tool profile.",
            field=field,
        )
    return HostPattern(host, int(port) or None)
