"""Frames on a byte stream: a version, two lengths, a JSON message, then raw data."""

import json
import struct
from typing import Any

import msgspec

from ..policy.changes import ConflictError, SnapshotError, TooLargeError
from ..policy.errors import PolicyError, SandboxDeniedError, SandboxError, SandboxUnavailableError
from .messages import VERSION, Failure

HEADER = struct.Struct("!HII")
MAX_MESSAGE = 32 * 2**20
MAX_DATA = 2**30


class Ticketed(msgspec.Struct):
    """All that is needed to tell the sender of a bad request what was wrong."""

    ticket: int


class ProtocolError(SandboxError):
    code = "protocol"


class UnknownIdError(SandboxError, KeyError):
    code = "unknown-id"
    __str__ = Exception.__str__


class ClosedPipeError(SandboxError, BrokenPipeError):
    code = "closed-pipe"


_ERRORS: dict[str, type[SandboxError]] = {
    kind.code: kind
    for kind in (
        PolicyError,
        SandboxDeniedError,
        SandboxUnavailableError,
        ProtocolError,
        UnknownIdError,
        ClosedPipeError,
        SnapshotError,
        TooLargeError,
        ConflictError,
    )
}


def pack(message: object, data: bytes = b"") -> bytes:
    # The json module, unlike msgspec's own, carries the lone surrogates of undecodable file names.
    text = json.dumps(msgspec.to_builtins(message), separators=(",", ":")).encode()
    if len(text) > MAX_MESSAGE or len(data) > MAX_DATA:
        raise PolicyError(
            f"This is too large to send: {len(text) + len(data)} bytes. Put it in a file and name the file."
        )
    return HEADER.pack(VERSION, len(text), len(data)) + text + data


def sizes(header: bytes) -> tuple[int, int]:
    version, message_size, data_size = HEADER.unpack(header)
    if version != VERSION:
        raise ProtocolError(
            f"The other side speaks protocol {version}, not {VERSION}. Restart the kernel after an upgrade."
        )
    if message_size > MAX_MESSAGE or data_size > MAX_DATA:
        raise ProtocolError("A message is larger than the protocol allows.")
    return message_size, data_size


def unpack(text: bytes, kind: Any) -> Any:
    try:
        return msgspec.convert(json.loads(text), kind)
    except (ValueError, RecursionError) as error:
        raise ProtocolError(f"A message cannot be read: {error}") from error


def to_failure(error: SandboxError) -> Failure:
    return Failure(error.code, str(error), vars(error))


def from_failure(failure: Failure) -> SandboxError:
    if failure.code not in _ERRORS:
        return SandboxError(failure.message)
    try:
        return _ERRORS[failure.code](failure.message, **failure.facts)
    except (TypeError, ValueError):
        # Another release, on another machine, may send facts that this one does not know.
        return _ERRORS[failure.code](failure.message)
