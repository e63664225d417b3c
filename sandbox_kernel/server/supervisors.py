"""Calls to one supervisor. Each has its own connection and its own deadline."""

import asyncio
import hashlib
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from ..policy.errors import SandboxError
from ..supervisor import discovery, framing
from ..supervisor.messages import Reply
from ..supervisor.panel import messages as panel

T = TypeVar("T")

PATIENCE = 3.0
MISMATCH = (
    "The kernel and the server have versions of sandbox-kernel that cannot work together. "
    "Install the same one for both, then restart them."
)
_SILENT = "The kernel's supervisor is not answering. If this lasts, restart the kernel."


class UnreachableError(SandboxError):
    code = "unreachable"


class MismatchError(SandboxError):
    code = "version-mismatch"


@dataclass(frozen=True)
class Supervisor:
    kernel: str
    serial: str
    record: dict[str, object] = field(compare=False, repr=False)

    @property
    def tag(self) -> str:
        return _short_hash(f"{self.kernel}/{self.serial}")

    def sandbox_id(self, name: str) -> str:
        """Safe in a URL, and new after a restart, so that an old id cannot stop a new command."""
        return f"{self.tag}-{_short_hash(name)}"

    async def look(self, request: panel.Look) -> panel.View:
        return (await self.call(request, panel.View, PATIENCE + request.patience))[0]

    async def call(
        self, request: panel.Request, kind: type[T], patience: float = PATIENCE
    ) -> tuple[T, bytes]:
        path, secret = self.record.get("socket"), self.record.get("secret")
        known = self.record.get("version") == discovery.VERSION
        if not (known and isinstance(path, str) and isinstance(secret, str)):
            raise MismatchError(MISMATCH)
        try:
            async with asyncio.timeout(patience):
                reply, data = await _exchange(path, secret.encode() + framing.pack(request))
            if reply.failure is None:
                return msgspec.convert(reply.value, kind), data
        except (OSError, asyncio.IncompleteReadError) as error:
            raise UnreachableError(_SILENT) from error
        except (framing.ProtocolError, msgspec.ValidationError) as error:
            raise MismatchError(MISMATCH) from error
        raise framing.from_failure(reply.failure)


async def _exchange(path: str, request: bytes) -> tuple[Reply, bytes]:
    reader, writer = await asyncio.open_unix_connection(path)
    try:
        writer.write(request)
        size, data_size = framing.sizes(await reader.readexactly(framing.HEADER.size))
        return framing.unpack(await reader.readexactly(size), Reply), await reader.readexactly(data_size)
    finally:
        writer.transport.abort()


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]
