"""Stands in for a kernel that could not be confined, so that the notebook shows why. It runs nothing."""

from collections.abc import Callable
from typing import Any

import zmq

from ...policy.errors import SandboxError
from .front import Front
from .wire import new_message

_INFO = {
    "status": "ok",
    "protocol_version": "5.3",
    "implementation": "sandbox-kernel",
    "implementation_version": "",
    "language_info": {"name": "python", "mimetype": "text/x-python", "file_extension": ".py"},
    "banner": "",
    "help_links": [],
}


def refuse_everything(front: Front, error: SandboxError, is_orphaned: Callable[[], bool]) -> None:
    """Returns when it is asked to shut down."""
    name, text = type(error).__name__, f"{error}\nNothing was run. Mend this, then restart the kernel."
    failure = {"ename": name, "evalue": text, "traceback": [f"{name}: {text}"]}
    channels = {each: channel for channel, each in front.sockets.items()}
    while not is_orphaned():
        for ready in zmq.select(list(channels), [], [], 1)[0]:
            if (envelope := front.receive(channels[ready])) is None:
                continue
            header = envelope.message["header"]
            if (kind := header["msg_type"].removesuffix("_request")) == header["msg_type"]:
                continue
            replies: dict[str, dict[str, Any]] = {
                "kernel_info": _INFO,
                "shutdown": {"status": "ok", "restart": bool(envelope.message["content"].get("restart"))},
            }
            content = replies.get(kind, {"status": "error", "execution_count": 0, **failure})
            front.publish("status", {"execution_state": "busy"}, header)
            if kind == "execute":
                front.publish("error", failure, header)
            front.send(channels[ready], envelope.route, new_message(f"{kind}_reply", content, header), [])
            front.publish("status", {"execution_state": "idle"}, header)
            if kind == "shutdown":
                return
