"""The sockets that the real connection file names. Only the launcher has them, and their key."""

import json
import sys
import threading
from contextlib import suppress
from typing import Any

import zmq

from ...policy.errors import PolicyError
from .wire import Envelope, Message, Signer, new_message

REQUEST_CHANNELS = ("control", "shell", "stdin")
_LINGER_MS = 1000


class Front:
    def __init__(self, connection_file: str) -> None:
        self.context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        # The files of the sockets, where the transport is not TCP.
        self.paths: list[str] = []
        try:
            with open(connection_file, "rb") as file:
                info = json.load(file)
            self._signer = Signer(info["key"], info.get("signature_scheme", "hmac-sha256"))
            self.sockets = {name: self._bind(info, name, zmq.ROUTER) for name in REQUEST_CHANNELS}
            self.iopub = self.sockets["iopub"] = self._bind(info, "iopub", zmq.XPUB)
            heart = self._bind(info, "hb", zmq.ROUTER)
        except (OSError, ValueError, KeyError, TypeError, zmq.ZMQError) as error:
            raise PolicyError(
                f"{connection_file} is no usable connection file: {error!r}. Let Jupyter start the kernel."
            ) from None
        threading.Thread(target=_echo, args=[heart], daemon=True).start()

    def _bind(self, info: dict[str, Any], channel: str, kind: int) -> "zmq.Socket[bytes]":
        made = self.context.socket(kind)
        made.linger = _LINGER_MS
        made.set(zmq.ROUTER_HANDOVER if kind == zmq.ROUTER else zmq.XPUB_VERBOSE, 1)
        if secret := info.get("curve_secretkey"):
            made.curve_secretkey, made.curve_server = secret.encode(), True
        if (port := info[f"{channel}_port"]) <= 0:
            raise ValueError(f"it has no {channel}_port")
        if info["transport"] == "ipc":
            self.paths.append(f"{info['ip']}-{port}")
        made.bind(f"ipc://{self.paths[-1]}" if self.paths else f"tcp://{info['ip']}:{port}")
        return made

    def receive(self, channel: str) -> Envelope | None:
        """None for a subscription, which is welcomed, and for what is not a signed message."""
        frames = self.sockets[channel].recv_multipart()
        if channel == "iopub":
            if frames[0][:1] == b"\1":
                topic = frames[0][1:]
                welcome = new_message("iopub_welcome", {"subscription": topic.decode(errors="replace")}, {})
                self.send("iopub", [topic] if topic else [], welcome, [])
            return None
        try:
            return self._signer.unpack(frames)
        except (ValueError, RecursionError) as error:
            print(f"sandbox-kernel: dropped a message to the kernel: {error}", file=sys.stderr)
            return None

    def send(self, channel: str, route: list[bytes], message: Message, buffers: list[bytes]) -> None:
        self.sockets[channel].send_multipart(self._signer.pack(route, message, buffers))

    def publish(self, kind: str, content: dict[str, Any], parent: dict[str, Any]) -> None:
        self.send("iopub", [kind.encode()], new_message(kind, content, parent), [])

    def close(self) -> None:
        """Returns when what was sent has left."""
        for each in self.sockets.values():
            each.close()
        self.context.term()


def _echo(heart: "zmq.Socket[bytes]") -> None:
    """The launcher ends with the kernel, so it can answer for it."""
    with heart, suppress(zmq.ContextTerminated):
        zmq.proxy(heart, heart)
