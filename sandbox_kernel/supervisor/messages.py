"""Everything that a client and the supervisor say to each other.

A client sends `Request`s; each gets one `Reply` with its `ticket`. `Event`s arrive at any time.
Bytes, such as output, travel beside a message as its frame's data.
"""

import shlex
from typing import Any, Literal

from msgspec import Struct

from ..policy.changes import Report
from ..policy.grants import Grant, Need
from ..policy.model import Ceiling, Limits, Policy
from ..policy.mounts import Mount
from ..policy.results import Usage, Violation
from .place import HERE, Origin

VERSION = 1
STREAMS = ("stdout", "stderr")


class Owner(Struct, frozen=True):
    """Facts about the process that owns a sandbox, whose unconfined life commands must not steer."""

    home: str
    temp: str
    environ: dict[str, str]
    environments: list[str]
    import_path: list[str]
    secrets: list[str]
    config_files: list[str]
    runtime_dir: str
    connection_file: str | None


class Storage(Struct, frozen=True):
    state_dir: str
    cache_dir: str
    cache_limit: int
    audit_limit: int
    audit_syslog: str | None
    output_limit: int
    spill_dir: str | None
    spill_limit: int


class Setup(Struct, frozen=True, kw_only=True):
    """All that defines a sandbox, so that a new supervisor can take it over."""

    workspace: str
    policy: Policy
    limits: Limits
    ceiling: Ceiling
    backend: str
    backend_options: dict[str, str] = {}
    owner: Owner
    storage: Storage
    mounts: dict[str, Mount] = {}
    # A child has its parent's policy and grants, under the narrowings of each generation.
    parent: str | None = None
    narrowings: tuple[Policy, ...] = ()
    notebook: bool = False
    temporary: bool = False
    saved_grants: bool = False
    require_full: bool = False
    accept_gaps: tuple[str, ...] = ()
    approval_timeout: float | None = None
    # None unless a controller opened it.
    origin: Origin | None = None
    # Where relative paths start, if not at the workspace.
    cwd: str | None = None
    # The caller's own policy and limits. Another host's ceiling refuses these, and bends the rest.
    asked: tuple[Policy, Limits] = (Policy(), Limits())
    # Seen on that host: the owner is elsewhere, keeps the grants, and wants the audit records.
    relayed: bool = False

    @property
    def remote(self) -> bool:
        return self.origin is not None and self.origin.kind == "remote" and not self.relayed


class Wish(Struct, frozen=True):
    """Access that an agent asks for, and its own words for why. Only the approver can give it."""

    needs: list[Need]
    reason: str


class Command(Struct, frozen=True, kw_only=True):
    """A string runs as `shell -c`. `script` is the program text that an argv gets on its stdin."""

    command: str | list[str]
    env: dict[str, str]
    # The notebook's own variables, where a call has changed some for this command.
    owner_env: dict[str, str] | None = None
    shell: str = "bash"
    script: str | None = None
    cwd: str | None = None
    stdin: Literal["null", "pipe"] = "null"
    output: Literal["separate", "combined", "pty"] = "separate"
    terminal_size: tuple[int, int] = (24, 80)
    policy: Policy | None = None
    limits: Limits | None = None
    cell: str | None = None
    umask: int = 0o022
    # The client reads all the output, so pause the command rather than drop any.
    followed: bool = False
    wish: Wish | None = None
    # The id of the preview in whose copy it runs.
    preview: str | None = None
    # Whoever asks is confined, and must not learn which names in a hidden folder match a pattern.
    from_guest: bool = False

    @property
    def text(self) -> str:
        if self.script is not None:
            return self.script
        return self.command if isinstance(self.command, str) else shlex.join(self.command)


class Child(Struct, frozen=True):
    """`inner_pid` is the number that the sandbox's own commands see."""

    pid: int
    parent_pid: int
    inner_pid: int
    command: str


class ProcessInfo(Struct, frozen=True, kw_only=True):
    id: str
    sandbox_id: str
    command: str
    cwd: str
    cell: str | None
    pid: int | None
    status: Literal["running", "exited", "signaled"]
    started: float
    ended: float | None = None
    exit_code: int | None = None
    signal: int | None = None
    outcome: str | None = None
    confined: bool = True
    awaiting_approval: bool = False
    limits: Limits = Limits()
    cpu_percent: float = 0.0
    cpu_time: float = 0.0
    memory: int = 0
    memory_metric: str = ""
    cgroup: str | None = None
    children: list[Child] = []
    ports: list[int] = []
    where: str = HERE


class SandboxInfo(Struct, frozen=True, kw_only=True):
    """Each gap reads `name: what is not enforced`."""

    id: str
    workspace: str
    backend: str
    gaps: list[str]
    policy: Policy
    limits: Limits
    accounting: str
    temp_dir: str
    cache_dir: str
    mounts: dict[str, Mount] = {}
    apparmor: str | None = None
    where: str = HERE


class ApprovalRequest(Struct, frozen=True, kw_only=True):
    """`answers` are the ones on offer; `covers` says what `session` and `always` would allow.

    `folders` are wider folders, nearest first, that an answer may put in place of the one it asks to write.
    """

    id: str
    sandbox_id: str
    process_id: str
    command: str
    reason: str
    needs: list[Need]
    answers: tuple[str, ...]
    covers: str = ""
    warning: str = ""
    folders: tuple[str, ...] = ()
    cell: str | None = None
    expires: float | None = None


class ExplainedPart(Struct, frozen=True):
    text: str
    capability: str
    reason: str


class Explanation(Struct, frozen=True, kw_only=True):
    capability: str
    parts: list[ExplainedPart]
    action: Literal["run", "ask", "refuse"]
    rule: str
    needs: list[Need]
    hint: str
    access: list[str]


class Ending(Struct, frozen=True, kw_only=True):
    """A result, less its output: the frame's data is `stdout_size` bytes of stdout, then stderr.

    `notes` are the `[sandbox]` lines, which are in no stream. `sizes` are the streams' true lengths.
    """

    exit_code: int
    outcome: str
    violations: list[Violation] = []
    limit: str | None = None
    usage: Usage = Usage()
    truncated: bool = False
    output_path: str | None = None
    notes: str = ""
    remedies: list[Need] = []
    stdout_size: int = 0
    sizes: tuple[int, int] = (0, 0)


class Chunk(Struct, frozen=True):
    """The data starts at `offset`, which is past the one asked for if that part was not kept."""

    stream: int
    offset: int
    finished: bool = False


class Failure(Struct, frozen=True):
    code: str
    message: str
    facts: dict[str, Any] = {}


class Request(Struct, tag=True, kw_only=True):
    ticket: int = 0
    sandbox: str = ""


class Open(Request):
    """Makes the sandbox, or changes it for later commands. Nothing changes if it fails."""

    setup: Setup


class Close(Request):
    keep_workspace: bool = False


class Stop(Request):
    """Ends the commands and the helpers. Records and grants stay."""


class GiveUp(Request):
    """Abandons an `Open` that is still under way."""


class GetInfo(Request):
    pass


class GetEnvironment(Request):
    """Replies with the folder of the sandbox's own Python environment, made on first use."""


class GetAppArmorProfile(Request):
    pass


class ListProcesses(Request):
    everywhere: bool = False


class ListGrants(Request):
    pass


class AddGrant(Request):
    """`kind` is `read`, `write`, `host`, `socket` or `secret`."""

    kind: str
    target: str
    save: bool = False


class Revoke(Request):
    grant: str


class SetGrants(Request):
    """From a relay: all the grants that the sandbox has."""

    grants: list[Grant]


class Explain(Request):
    command: Command


class ReadAudit(Request):
    last: int = 50


class ListApprovals(Request):
    pass


class Answer(Request):
    """`shown` is the request as the client received it; an answer to anything else is refused."""

    shown: ApprovalRequest
    answer: str
    folder: str | None = None


SnapshotAction = Literal["paths", "diff", "restore", "finish", "apply", "discard"]


class SnapshotInfo(Struct, frozen=True):
    """`held` is whether this sandbox took it."""

    id: str
    kind: str
    state: str
    created: float
    held: bool


class Written(Struct, frozen=True):
    """`undo` is the id of a checkpoint of what was overwritten."""

    report: Report
    undo: str | None = None


class SnapshotRequest(Request, kw_only=True):
    env: dict[str, str] = {}


class TakeSnapshot(SnapshotRequest):
    """Replies with its id. No `paths` means the whole workspace; `policy` is that of a preview's command."""

    kind: Literal["checkpoint", "preview"]
    paths: list[str]
    policy: Policy


class UseSnapshot(SnapshotRequest):
    """`paths` and `diff` reply with data. `finish` ends a preview's command and gathers its changes."""

    snapshot: str
    action: SnapshotAction
    undoable: bool = False


class ListSnapshots(SnapshotRequest):
    pass


class FileCall(Request, kw_only=True):
    """`action` is one of `files.actions`, read only when it is needed. `holding` names the caller's locks."""

    call: str
    action: dict[str, Any]
    holding: tuple[str, ...] = ()
    umask: int = 0o022
    wish: Wish | None = None
    text: str = ""
    cell: str | None = None


class EndFileCall(Request):
    call: str


class RecordTool(Request):
    """An audit record: one when a tool is called, with its `arguments`, and one when it has returned."""

    call: str
    tool: str
    arguments: dict[str, Any] | None = None
    error: str | None = None


class StartGuest(Request):
    """Runs a kernel whose stdin is a guest's connection. Replies with `guest.greeting.Addresses`."""

    command: Command


class BeginCell(Request):
    """A guest's word that a cell begins. `request` is the id of the message that asked for it."""

    cell: str | None
    request: str


class EndCell(Request):
    """The owner's word that a cell is over, which a guest might not give."""


class ProcessRequest(Request, kw_only=True):
    process: str = ""


class Start(ProcessRequest):
    """With `has_input`, the frame's data is all of stdin. `notice` goes first in the result's notes."""

    command: Command
    has_input: bool = False
    notice: str = ""


class Inspect(ProcessRequest):
    pass


class Snapshot(ProcessRequest):
    """Replies with an `Ending` for the output so far."""


class Spill(ProcessRequest):
    """Starts a stream's spill file now, and replies with its path; None if it cannot be written."""

    stream: Literal[0, 1] = 0


class Tail(ProcessRequest):
    """The reply's data is the last bytes of both streams, in the order in which they came."""

    size: int = 2048


class Read(ProcessRequest):
    """Waits for output past one of the offsets; None leaves that stream out."""

    offsets: tuple[int | None, int | None]
    hold: bool = False


class Write(ProcessRequest):
    close: bool = False


class Resize(ProcessRequest):
    size: tuple[int, int]


class Signal(ProcessRequest):
    number: int


class Cancel(ProcessRequest):
    """INT, TERM and KILL over the tree, a moment apart; with `now`, only KILL."""

    now: bool = False


Requests = (
    Open | Close | Stop | GetInfo | GetEnvironment | ListProcesses | ListGrants | AddGrant | Revoke
    | StartGuest | BeginCell | EndCell
    | Explain | ReadAudit | ListApprovals | Answer | Start | Inspect | Snapshot | Spill | Tail | Read
    | Write | Resize | Signal | Cancel | TakeSnapshot | UseSnapshot | ListSnapshots | FileCall
    | EndFileCall | RecordTool | SetGrants | GiveUp | GetAppArmorProfile
)  # fmt: skip


class Reply(Struct, tag=True):
    ticket: int
    value: Any = None
    failure: Failure | None = None


class Event(Struct, tag=True, kw_only=True):
    sandbox: str = ""
    process: str = ""
    time: float = 0.0


class Started(Event):
    pid: int


class Returned(Event):
    """The command's first process is gone, but it left others running."""

    ending: Ending


class Ended(Event):
    ending: Ending


class Violated(Event):
    violation: Violation


class Asked(Event):
    """`bound_to` is what a lasting answer would be bound to."""

    request: ApprovalRequest
    bound_to: str = ""


class Answered(Event):
    """`answer` can also be `expired`, `withdrawn`, or `covered` by the answer to another request."""

    request: ApprovalRequest
    answer: str


class InputWanted(Event):
    """A process is waiting to read the command's terminal; `masked` if echo is off."""

    masked: bool


class Progress(Event):
    """A line about the slow work of an `Open`."""

    text: str


class Recorded(Event):
    """To a relay: a record for the audit log."""

    event: str
    facts: dict[str, Any]


class CellBegan(Event):
    request: str


Notices = (
    Reply | Started | Returned | Ended | Violated | Asked | Answered | InputWanted | Recorded | Progress
    | CellBegan
)  # fmt: skip
