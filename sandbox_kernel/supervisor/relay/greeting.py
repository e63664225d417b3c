"""How a connection to another host begins.

The far side prints `MARK`, its `release()` and a newline, which must stay the same in every release. It is
then sent one framed `Errand`, and sends one framed `Reply` that holds a `Report`. Requests follow a `serve`.
"""

import hashlib
from functools import cache
from typing import Literal

import msgspec.inspect
from msgspec import Struct

from ..._plugins import own_distribution
from .. import framing
from ..files.actions import Actions
from ..messages import VERSION, Notices, Requests
from ..place import Place

# No banner holds a NUL, and neither does a command line that a shell might echo.
MARK = b"\0sandbox-kernel "
# An empty frame, which says that its sender is still there.
BEAT = framing.HEADER.pack(VERSION, 0, 0)
BEATS_PER_TIMEOUT = 5


class Errand(Struct, frozen=True, kw_only=True):
    """`name` is that of the sandbox's slot. Either side hangs up after `timeout` seconds of silence."""

    action: Literal["serve", "create", "register", "exists", "destroy"]
    timeout: float
    name: str = ""
    workspace: str | None = None
    inode: str | None = None
    spill_folder: str | None = None


class Report(Struct, frozen=True, kw_only=True):
    """`place` is None if there is no workspace. `path` is the login's `PATH`."""

    place: Place | None
    home: str
    path: str
    time: float


def _shape(node: object) -> object:
    if isinstance(node, msgspec.inspect.StructType | msgspec.inspect.DataclassType):
        return node.cls.__name__, [(field.name, _shape(field.type)) for field in node.fields]
    if isinstance(node, msgspec.inspect.Type):
        return type(node).__name__, [
            _shape(part) for part in msgspec.structs.astuple(node) if part is not None
        ]
    return sorted(map(repr, map(_shape, node))) if isinstance(node, tuple) else node


@cache
def release() -> str:
    """It includes the messages' shapes, since a field that one side lacks would be dropped unenforced."""
    shapes = [
        _shape(node) for node in msgspec.inspect.multi_type_info([Errand, Report, Requests, Notices, Actions])
    ]
    return f"{own_distribution().version}+{hashlib.sha256(repr((VERSION, shapes)).encode()).hexdigest()[:8]}"
