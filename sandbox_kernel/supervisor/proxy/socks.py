"""The SOCKS5 wire format (RFC 1928 and 1929), and the client's side of it."""

import ipaddress

from ...policy.hosts import as_address, canonical_host
from .gate import Unreachable
from .streams import Stream

VERSION = 5
NO_LOGIN, PASSWORD_LOGIN, NO_METHOD = 0, 2, 0xFF
CONNECT = 1
IPV4, NAME, IPV6 = 1, 3, 4
SUCCEEDED, FAILED, NOT_ALLOWED, HOST_UNREACHABLE, BAD_COMMAND, BAD_ADDRESS_TYPE = 0, 1, 2, 4, 7, 8

_PASSWORD_VERSION = 1


def _counted(data: bytes) -> bytes:
    return bytes([len(data)]) + data


def message(code: int, host: str, port: int) -> bytes:
    """A request or a reply: they differ only in what the code means."""
    if (address := as_address(host)) is None:
        place = bytes([NAME]) + _counted(host.encode())
    else:
        place = bytes([IPV4 if address.version == 4 else IPV6]) + address.packed
    return bytes([VERSION, code, 0]) + place + port.to_bytes(2)


async def read_counted(stream: Stream) -> bytes:
    return await stream.exactly((await stream.exactly(1))[0])


async def read_endpoint(stream: Stream, kind: int) -> tuple[str | None, int]:
    if kind == NAME:
        host = (await read_counted(stream)).decode(errors="replace")
    else:
        host = str(ipaddress.ip_address(await stream.exactly(4 if kind == IPV4 else 16)))
    return canonical_host(host), int.from_bytes(await stream.exactly(2))


async def _log_in(proxy: Stream, login: tuple[bytes, bytes] | None) -> None:
    await proxy.send(bytes([VERSION]) + _counted(bytes([NO_LOGIN, PASSWORD_LOGIN] if login else [NO_LOGIN])))
    version, method = await proxy.exactly(2)
    if version != VERSION:
        raise Unreachable("it does not speak SOCKS5")
    if method == NO_LOGIN:
        return
    if method != PASSWORD_LOGIN or login is None:
        raise Unreachable("it wants a login that the setting does not give")
    if max(map(len, login)) > 255:
        raise Unreachable("the login is too long for SOCKS5")
    await proxy.send(bytes([_PASSWORD_VERSION]) + b"".join(map(_counted, login)))
    if (await proxy.exactly(2))[1] != SUCCEEDED:
        raise Unreachable("it did not accept the login")


async def connect(proxy: Stream, login: tuple[bytes, bytes] | None, host: str, port: int) -> None:
    await _log_in(proxy, login)
    await proxy.send(message(CONNECT, host, port))
    version, code, _, kind = await proxy.exactly(4)
    if (version, code) != (VERSION, SUCCEEDED) or kind not in (IPV4, NAME, IPV6):
        raise Unreachable(f"it did not connect (SOCKS5 reply {code})")
    await read_endpoint(proxy, kind)
