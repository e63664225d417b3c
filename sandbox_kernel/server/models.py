"""The JSON that the routes give, in the words of the notebook's own views. docs/openapi.yaml describes it."""

from functools import lru_cache
from typing import Any

from ..policy import advice
from ..policy.display import visible
from ..policy.errors import SandboxError
from ..policy.grants import Grant, Need
from ..supervisor import discovery
from ..supervisor.messages import ApprovalRequest, ProcessInfo
from ..supervisor.panel import messages as panel
from ..supervisor.place import HERE
from ..widgets import overview, phrases, table
from .kernels import Kernel, Views
from .supervisors import MISMATCH, MismatchError, Supervisor

Data = dict[str, Any]

_LASTS = {"once": "for one command", "session": "until restart", "always": "saved"}


def listing(kernels: list[Kernel], views: Views) -> Data:
    sandboxes = [
        sandbox(supervisor, one)
        for supervisor, view in views.items()
        if isinstance(view, panel.View)
        for one in view.sandboxes
    ]
    return {"kernels": [kernel(one, views) for one in kernels], "sandboxes": sandboxes}


def kernel(found: Kernel, views: Views) -> Data:
    errors = [view for one in found.supervisors if isinstance(view := views.get(one), SandboxError)]
    problem = {"code": errors[0].code, "message": phrases.prose(str(errors[0]))} if errors else None
    extension = found.extension or {}
    if extension and extension.get("version") != discovery.VERSION:
        extension, problem = {}, {"code": MismatchError.code, "message": MISMATCH}
    elif "problem" in extension:
        problem = {"code": "invalid-settings", "message": phrases.prose(str(extension["problem"]))}
    return {
        "id": found.id,
        "sandboxed": found.extension is not None,
        "locked": bool(extension.get("locked")),
        "mode": extension.get("mode"),
        "network": extension.get("network"),
        "where": extension.get("where", HERE) if extension else None,
        "problem": problem,
    }


def sandbox(supervisor: Supervisor, view: panel.SandboxView) -> Data:
    return {
        "id": supervisor.sandbox_id(view.name),
        "kernel": supervisor.kernel,
        "name": visible(view.name, one_line=True),
        "workspace": phrases.short_path(view.workspace),
        "where": visible(view.where, one_line=True),
        "backend": view.backend,
        "mode": view.mode,
        "network": view.network,
        "running": view.running,
        "approvals": [approval(request) for request in view.approvals],
        "grants": [grant(one) for one in view.grants],
        "blocks": [block(one) for one in view.blocks],
    }


def process(sandbox_id: str, record: ProcessInfo) -> Data:
    return overview.row(record) | {"sandbox": sandbox_id, "cell": record.cell}


def process_details(sandbox_id: str, record: ProcessInfo) -> Data:
    return process(sandbox_id, record) | {
        "script": table.clipped(record.command, 4000),
        "folder": phrases.short_path(record.cwd),
        "tree": overview.tree(record.children),
    }


@lru_cache(maxsize=16)
def _whole_command(command: str) -> str:
    return visible(command).rstrip("\n")


def approval(request: ApprovalRequest) -> Data:
    return {
        "id": request.id,
        "digest": panel.digest(request),
        "process": request.process_id,
        "cell": request.cell,
        "command": _whole_command(request.command),
        **phrases.request_fields(request),
        "expires": request.expires,
    }


def grant(given: Grant) -> Data:
    only = f", for {phrases.short_path(given.bound_to)} only" if given.bound_to else ""
    return {
        "id": given.id,
        "kind": given.kind,
        "scope": given.scope,
        "text": phrases.need_text(Need(given.kind, given.target)),
        "lasts": _LASTS.get(given.scope, given.scope) + only,
    }


def block(blocked: panel.Block) -> Data:
    violation = blocked.violation
    target = phrases.short_path(phrases.clip(violation.target, 1000))
    return {
        "process": blocked.process,
        "cell": blocked.cell,
        "command": table.clipped(blocked.command, 200, one_line=True),
        "time": blocked.time,
        "text": f"{advice.verb(violation.operation)} {target}",
        "reason": phrases.prose(phrases.clip(violation.reason, 1000)),
    }
