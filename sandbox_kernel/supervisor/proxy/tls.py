"""TLS to an https:// upstream proxy. A command's own TLS passes through untouched."""

import asyncio
import os
import socket
import ssl
from contextlib import suppress
from functools import lru_cache

from .gate import Unreachable
from .streams import CHUNK, Stream

_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


@lru_cache(maxsize=4)
def _context(bundles: tuple[str, ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    for bundle in bundles:
        with suppress(OSError):  # A bundle that cannot be read only means that less is trusted.
            context.load_verify_locations(bundle)
    return context


class TlsStream(Stream):
    encrypted = True

    def __init__(self, sock: socket.socket, context: ssl.SSLContext, host: str) -> None:
        super().__init__(sock)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._ended = False

    async def _flush(self) -> None:
        await super().send(self._outgoing.read())

    async def handshake(self) -> None:
        while True:
            with suppress(ssl.SSLWantReadError):
                self._tls.do_handshake()
                break
            await self._flush()
            if not (data := await super()._read()):
                raise EOFError
            self._incoming.write(data)
        await self._flush()
        self.put_back(self._decrypt())

    def _decrypt(self) -> bytes:
        # Takes every whole record: OpenSSL fails a shutdown that finds one waiting.
        parts = []
        try:
            while part := self._tls.read(CHUNK):
                parts.append(part)
            self._ended = True
        except ssl.SSLZeroReturnError:
            self._ended = True
        except ssl.SSLWantReadError:
            pass
        return b"".join(parts)

    async def _read(self) -> bytes:
        while not self._ended and (data := await super()._read()):
            self._incoming.write(data)
            if plain := self._decrypt():
                return plain
        return b""

    async def send(self, data: bytes) -> None:
        if data:
            self._tls.write(data)
            await self._flush()

    async def send_eof(self) -> None:
        with suppress(ssl.SSLWantReadError):
            self._tls.unwrap()
        await self._flush()


async def secure(sock: socket.socket, host: str) -> Stream:
    bundles = tuple(path for name in _BUNDLE_VARIABLES if (path := os.environ.get(name)))
    stream = TlsStream(sock, await asyncio.to_thread(_context, bundles), host)
    try:
        await stream.handshake()
    except ssl.SSLCertVerificationError as error:
        raise Unreachable(
            f"its certificate is not trusted ({error.verify_message}); name its authority in SSL_CERT_FILE"
        ) from None
    except ssl.SSLError:
        raise Unreachable("the TLS handshake failed; most proxies are named with http://") from None
    return stream
