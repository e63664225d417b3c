"""What a `FileCall` can ask for, and what comes back. Contents travel as the frame's data."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=0, le=2**62)]
Positive = Annotated[int, Meta(ge=1, le=2**62)]
Seconds = Annotated[float, Meta(gt=0, le=3600)]


class Action(Struct, tag=True):
    path: str


class ReadBytes(Action):
    offset: Count = 0
    size: Count | None = None


class ReadText(Action):
    """Replies with whether the file goes on. Past `most` characters, the text ends at a line if it can."""

    start: Positive = 1
    count: Count | None = None
    encoding: str | None = None
    most: Positive | None = None


class Stat(Action):
    pass


class RealPath(Action):
    pass


class Allows(Action):
    write: bool


class CanAsk(Action):
    """Replies with the target to ask for, if an approver could lift the block on this path; else None."""

    write: bool


class Describe(Action):
    pass


class Find(Action):
    glob: str = "**"
    max_depth: Positive | None = None
    limit: Positive = 1000
    timeout: Seconds = 10


class Grep(Action):
    pattern: str
    glob: str = "**"
    ignore_case: bool = False
    limit: Positive = 1000
    timeout: Seconds = 10


class Change(Action):
    """Waits for its turn at the file."""


class Lock(Change):
    """Replies once it has its turn, and keeps that until an `EndFileCall`."""


class Write(Change):
    pass


class Edit(Change):
    old: str
    new: str
    replace_all: bool = False
    encoding: str | None = None


class MakeFolder(Change):
    pass


class Delete(Change):
    recursive: bool = False


class Copy(Change):
    source: str


class Move(Change):
    source: str


Actions = (
    ReadBytes | ReadText | Stat | RealPath | Allows | CanAsk | Describe | Find | Grep
    | Lock | Write | Edit | MakeFolder | Delete | Copy | Move
)  # fmt: skip


class Entry(Struct, frozen=True):
    """`path` is relative to the workspace if it lies inside. `mode` holds the permission bits."""

    path: str
    kind: Literal["file", "folder", "link", "other"]
    size: int
    mode: int
    modified: float


class Match(Struct, frozen=True):
    file: str
    line: int
    text: str


class Reach(Struct, frozen=True):
    """The places at which a sandbox's access changes, grants included."""

    writable: list[str]
    read_only: list[str]
    hidden: list[str]
    hosts: list[str]


class Outcome(Struct, frozen=True):
    """A `problem` stands for an `OSError` if it has an `errno`, and else for a `ValueError`."""

    value: Any = None
    problem: str = ""
    errno: int | None = None
    path: str | None = None
