"""All that a Jupyter server can ask. None of it opens a sandbox, changes a policy or starts a command.

A connection carries the secret, one framed request and one framed `Reply`. Nothing is sent unasked, so
nothing can pile up for a slow reader.
"""

import hashlib

from msgspec import Struct

from ...policy.grants import Grant
from ...policy.results import Violation
from .. import framing
from ..messages import ApprovalRequest, ProcessInfo
from ..place import HERE

SECRET_SIZE = 64


class Block(Struct, frozen=True):
    violation: Violation
    process: str
    command: str
    cell: str | None
    time: float


class SandboxView(Struct, frozen=True, kw_only=True):
    name: str
    workspace: str
    where: str = HERE
    backend: str
    mode: str | None
    network: str | None
    running: int
    approvals: list[ApprovalRequest]
    grants: list[Grant]
    blocks: list[Block]
    processes: list[ProcessInfo]


class View(Struct, frozen=True):
    revision: int
    sandboxes: list[SandboxView]


class Request(Struct, tag=True):
    pass


class Look(Request):
    """Replies with a `View` once its revision is not `since`, or after `patience` seconds."""

    since: int = -1
    patience: float = 0.0
    processes: bool = False


class Inspect(Request):
    sandbox: str
    process: str


class Tail(Request):
    sandbox: str
    process: str


class Stop(Request):
    """Replies at once, while the command may take a few seconds to end."""

    sandbox: str
    process: str


class Answer(Request):
    """`digest` is that of the request as it was shown. `folder` is an index into its `folders`."""

    sandbox: str
    approval: str
    digest: str
    answer: str
    folder: int | None = None


class Revoke(Request):
    sandbox: str
    grant: str


Requests = Look | Inspect | Tail | Stop | Answer | Revoke


def digest(request: ApprovalRequest) -> str:
    return hashlib.sha256(framing.pack(request)).hexdigest()
