"""Jupyter's wire format. Frames from the kernel may hold anything, so nothing is assumed of them."""

import hmac
import json
import os
from datetime import UTC, datetime
from typing import Any, NamedTuple, NoReturn

Message = dict[str, Any]

_DELIMITER = b"<IDS|MSG>"
_PARTS = ("header", "parent_header", "metadata", "content")
_SESSION = os.urandom(16).hex()


class Envelope(NamedTuple):
    """`route` names the client, or on iopub the topic."""

    route: list[bytes]
    message: Message
    buffers: list[bytes]


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")


_decode = json.JSONDecoder(parse_constant=_not_json).decode
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Signer:
    """One side's key. An empty one means, as in Jupyter, that messages are not signed."""

    def __init__(self, key: str, scheme: str = "hmac-sha256") -> None:
        self._start = hmac.new(key.encode(), digestmod=scheme.removeprefix("hmac-")) if key else None

    def _signature(self, parts: list[bytes]) -> bytes:
        if self._start is None:
            return b""
        digest = self._start.copy()
        for part in parts:
            digest.update(part)
        return digest.hexdigest().encode()

    def unpack(self, frames: list[bytes]) -> Envelope:
        """Raises `ValueError` or `RecursionError` unless they are a whole message under this key."""
        at = frames.index(_DELIMITER)
        signature, *parts = frames[at + 1 : at + 6]
        if self._start and not hmac.compare_digest(signature, self._signature(parts)):
            raise ValueError("its signature is wrong")
        message = dict(zip(_PARTS, (_decode(part.decode(errors="replace")) for part in parts), strict=True))
        if not all(isinstance(part, dict) for part in message.values()):
            raise ValueError("one of its parts is not an object")
        if not all(isinstance(message["header"].get(name), str) for name in ("msg_id", "msg_type")):
            raise ValueError("it has no id or no type")
        return Envelope(frames[:at], message, frames[at + 6 :])

    def pack(self, route: list[bytes], message: Message, buffers: list[bytes]) -> list[bytes]:
        """Always written anew, so that the receiver cannot read it otherwise than the filter did."""
        parts = [_encode(message[name]).encode() for name in _PARTS]
        return [*route, _DELIMITER, self._signature(parts), *parts, *buffers]


def new_message(kind: str, content: dict[str, Any], parent: dict[str, Any]) -> Message:
    header = {
        "msg_id": os.urandom(16).hex(),
        "msg_type": kind,
        "session": _SESSION,
        "username": "",
        "date": datetime.now(UTC).isoformat(),
        "version": "5.3",
    }
    return dict(zip(_PARTS, (header, parent, {}, content), strict=True))
