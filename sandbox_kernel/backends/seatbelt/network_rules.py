"""The part of a profile that says where a command may connect.

Seatbelt knows only two hosts, this machine and any. So named hosts are reached through the proxy.
"""

from collections.abc import Iterable, Iterator

from ...policy.layout import SEALED
from ...policy.network import NetworkRules
from ...policy.paths import DENY, READ, WRITE, FileRules, within
from ..base import Access
from .language import Form, Text, allow, deny, named, subpath, where
from .regions import regions

RESOLVER = "/private/var/run/mDNSResponder"
# pip, Go and others have these check certificates. None of them opens a keychain.
_TRUST = ("com.apple.trustd", "com.apple.trustd.agent")
_ROUTING = ("com.apple.networkd", "com.apple.SystemConfiguration.DNSConfiguration", "com.apple.dnssd.service")


def is_open(network: NetworkRules) -> bool:
    return network.mode == "allow-all" and not network.caps


def own_folders(files: FileRules, workspace: str) -> list[str]:
    """Where a Unix socket counts as the sandbox's own. Other programs keep theirs in the home and in /tmp."""
    sealed = files.caps[SEALED].rules
    private = [path for path, rule in sealed.items() if rule.access == WRITE and path != "/"]
    shared = ["/private/tmp", "/private/var/folders", *files.base.dotted]
    shared += (path for path, rule in sealed.items() if rule.access == DENY)
    return private + [workspace] * (not any(within(path, workspace) for path in shared))


def _unix(side: str, path: str) -> Form:
    return (side, "unix-socket", subpath(path))


def _sockets(access: Access, workspace: str) -> Iterator[Form]:
    files, own = access.files, own_folders(access.files, workspace)

    def may_connect(path: str) -> bool:
        if access.network.check_socket(path).allowed:
            return files.check(path, READ).action != "refuse"
        return any(within(path, folder) for folder in own) and files.check(path, WRITE).allowed

    # Binding makes a file, which the file rules judge.
    yield allow("network-bind network-inbound", _unix("local", "/"))
    granted = (path for path in access.network.sockets if path.startswith("/"))
    for top, holes in regions([*files.points, *own, *granted], may_connect):
        yield allow("network-outbound", _unix("remote", top))
        yield from where(deny("network-outbound"), (_unix("remote", hole) for hole in holes))


def _ip(side: str, address: str) -> Form:
    return (side, "ip", Text(address))


def network_rules(access: Access, workspace: str) -> Iterator[Form]:
    control = ("require-all", ("socket-domain", "AF_SYSTEM"), ("socket-protocol", "2"))
    yield allow("system-socket", ("socket-domain", "AF_UNIX"), ("socket-domain", "AF_ROUTE"), control)
    yield from _sockets(access, workspace)
    if access.network.mode == "deny":
        return
    anywhere = is_open(access.network)
    yield allow("mach-lookup", *named("global-name", _TRUST + _ROUTING * anywhere))
    yield allow("network-bind network-inbound", _ip("local", "*:*" if anywhere else "localhost:*"))
    # A filter on the local address would match every connection.
    yield allow("network-outbound", _ip("remote", "*:*" if anywhere else "localhost:*"))
    if anywhere:
        yield allow(
            "network-outbound", ("literal", Text(RESOLVER)), ("control-name", Text("com.apple.netsrc"))
        )


def closing(ports: Iterable[int]) -> list[Form]:
    return where(deny("network-outbound"), (_ip("remote", f"localhost:{port}") for port in sorted(ports)))
