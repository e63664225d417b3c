"""Reads the machine's own proxy variables. No error here quotes one: it may hold a password."""

import base64
import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes, urlsplit

from ...policy.hosts import as_address, canonical_host, is_loopback
from .gate import Unreachable

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


@dataclass(frozen=True)
class Upstream:
    variable: str
    scheme: str
    host: str
    port: int
    login: tuple[bytes, bytes] | None = field(repr=False)

    @property
    def speaks_http(self) -> bool:
        return self.scheme in ("http", "https")

    def headers(self) -> list[tuple[bytes, bytes]]:
        if self.login is None:
            return []
        return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(b":".join(self.login)))]


def _setting(variables: Mapping[str, str], name: str) -> tuple[str, str]:
    for spelling in (name, name.upper()):
        if value := variables.get(spelling, "").strip():
            return spelling, value
    return name, ""


def _parse(variable: str, url: str) -> Upstream:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        host = canonical_host(parts.hostname or "")
        default_port = _DEFAULT_PORTS[parts.scheme]
        port = default_port if parts.port is None else parts.port
        # An `@` after the host means that a `/`, `?` or `#` in the password cut the URL short.
        if host and port and "@" not in parts.path + parts.query + parts.fragment:
            login = (unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password or ""))
            return Upstream(variable, parts.scheme, host, port, login if any(login) else None)
    except (ValueError, KeyError):
        pass
    raise Unreachable(
        f"This machine's {variable} setting cannot be used. Write it as http://user:password@host:port "
        "(or https, socks5, socks5h), with special characters in the login percent-encoded."
    )


def _exempts(entry: str, host: str, port: int) -> bool:
    name, colon, number = entry.rpartition(":")
    if not colon or (":" in name and not name.endswith("]")):
        name = entry
    elif number != str(port):
        return False
    if name == "*":
        return True
    address = as_address(host)
    if "/" in name:
        try:
            network = ipaddress.ip_network(name.replace("[", "").replace("]", ""), strict=False)
        except ValueError:
            return False
        return address is not None and address in network
    domain = canonical_host(name.removeprefix("*").removeprefix("."))
    return domain is not None and (host == domain or (address is None and host.endswith(f".{domain}")))


def choose(variables: Mapping[str, str], schemes: Sequence[str], host: str, port: int) -> Upstream | None:
    """The proxy of the first of `schemes` that has one; None if the target is reached directly."""
    exemptions = _setting(variables, "no_proxy")[1].replace(",", " ").split()
    if is_loopback(host) or any(_exempts(entry, host, port) for entry in exemptions):
        return None
    for scheme in schemes:
        variable, url = _setting(variables, f"{scheme}_proxy")
        if url:
            return _parse(variable, url)
    return None
