"""Checkpoints, and the changes of a preview. The files are all on the supervisor's side."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from .._imports import trusted_import
from ..policy.changes import Report, SnapshotError
from ..policy.errors import PolicyError, SandboxError
from ..policy.model import Policy, path_text
from ..policy.results import Result
from ..supervisor import messages as m
from . import arguments as args
from .awaiting import finish_async
from .client import Response, SupervisorLostError
from .job import Job

if TYPE_CHECKING:
    from .sandbox import Sandbox

_RECOVERY = {
    "restore": "Restore it again to finish",
    "apply": "Apply it again to finish, or discard it to take back what was applied",
    "discard": "Discard it again to finish",
}


def _ask(sandbox: "Sandbox", request: m.SnapshotRequest) -> Response:
    handle = sandbox._handle
    # A notebook's variables can move a secret, and so change what is hidden.
    request.sandbox, request.env = handle.id, dict(os.environ) if handle.setup.notebook else {}
    return handle.start().send(request).result()


def listing(sandbox: "Sandbox") -> list[m.SnapshotInfo]:
    return msgspec.convert(_ask(sandbox, m.ListSnapshots())[0], list[m.SnapshotInfo])


def take(
    sandbox: "Sandbox", kind: Literal["checkpoint", "preview"], paths: Iterable[object], policy: object = None
) -> str:
    named = [path_text("paths", path) for path in paths]
    request = m.TakeSnapshot(kind=kind, paths=named, policy=args.instance("policy", policy, Policy))
    return str(_ask(sandbox, request)[0])


class _Diff(str):
    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.rstrip("\n") or "No changes.")


class _Snapshot:
    def __init__(self, sandbox: "Sandbox", id: str) -> None:
        self._sandbox, self._id = sandbox, id

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._id}: {self._sandbox.workspace}>"

    @property
    def id(self) -> str:
        return self._id

    @property
    def interrupted(self) -> bool:
        """Whether a restore or apply was begun and not finished."""
        return any(info.id == self._id and info.state == "writing" for info in listing(self._sandbox))

    def _use(self, action: m.SnapshotAction, *, undoable: bool = False) -> Response:
        try:
            return _ask(self._sandbox, m.UseSnapshot(snapshot=self._id, action=action, undoable=undoable))
        except SupervisorLostError as error:
            if action not in _RECOVERY:
                raise
            raise SnapshotError(
                f"The supervisor stopped, so the workspace may be only partly written. {self._id} is kept. "
                f"{_RECOVERY[action]}."
            ) from error

    def _write(self, action: m.SnapshotAction, *, undoable: bool = False) -> m.Written:
        return msgspec.convert(self._use(action, undoable=undoable)[0], m.Written)

    def paths(self) -> list[str]:
        """What was added, changed or deleted, relative to the workspace and sorted."""
        text = self._use("paths")[1].decode(errors="surrogateescape")
        return text.split("\0") if text else []

    def diff(self) -> str:
        """Plain text for reading, with control characters spelled out. Empty if nothing changed."""
        return _Diff(self._use("diff")[1].decode())

    def discard(self) -> None:
        """Frees the stored files. A preview whose apply was interrupted is first taken back."""
        self._write("discard")


class Checkpoint(_Snapshot):
    """The workspace as it was at one moment."""

    def restore(self) -> Report:
        """Takes back every change since, except where the policy would not let a command write."""
        return self._write("restore").report


class Preview(_Snapshot):
    """What a command did to its copy of the workspace."""

    def apply(self) -> Report:
        """Makes the same changes to the workspace, or none if one of those files has changed since."""
        return self._write("apply").report


def checkpoints(sandbox: "Sandbox") -> list[Checkpoint]:
    return [Checkpoint(sandbox, info.id) for info in listing(sandbox) if info.kind == "checkpoint"]


def is_pending(info: m.SnapshotInfo) -> bool:
    return info.kind == "preview" and info.state in ("ready", "writing")


def previews(sandbox: "Sandbox") -> list[Preview]:
    return [Preview(sandbox, info.id) for info in listing(sandbox) if is_pending(info)]


def begin_preview(sandbox: "Sandbox", paths: object, policy: object) -> Preview:
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    if paths is not True and not (isinstance(paths, list | tuple) and paths):
        raise PolicyError(
            f"preview cannot be {paths!r:.200}. Give True, False, or a list of the folders to copy.",
            field="preview",
        )
    return Preview(sandbox, take(sandbox, "preview", [] if paths is True else paths, policy))


def abandon(preview: Preview) -> None:
    with suppress(SandboxError):
        if preview._sandbox._handle.connected:
            preview.discard()


def _finish(preview: Preview, job: Job) -> Result:
    """Ends what the command left running, which must not change its result."""
    result = job.result
    assert result is not None
    preview._use("finish")
    return replace(result, changes=preview)


def run(sandbox: "Sandbox", command: args.CommandLike, paths: object, options: Any) -> tuple[Job, Result]:
    args.read_command(command)
    preview = begin_preview(sandbox, paths, options.get("policy"))
    try:
        job = sandbox._attend(command, "null", Job.has_returned, options | {"preview": preview.id})
        return job, _finish(preview, job)
    except BaseException:
        abandon(preview)
        raise


async def arun(
    sandbox: "Sandbox", command: args.CommandLike, paths: object, options: Any
) -> tuple[Job, Result]:
    to_thread = trusted_import("asyncio").to_thread
    args.read_command(command)
    preview = await to_thread(begin_preview, sandbox, paths, options.get("policy"))
    try:
        job = await finish_async(
            sandbox._handle,
            lambda mailbox: sandbox._launch(command, "null", mailbox, preview=preview.id, **options),
        )
        return job, await to_thread(_finish, preview, job)
    except BaseException:
        await to_thread(abandon, preview)
        raise
