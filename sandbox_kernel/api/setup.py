"""Combines a sandbox's arguments with the user's settings and the operator's ceiling."""

import os
from collections.abc import Iterable, Mapping

from .._imports import trusted_imports, workspaces
from ..backends.registry import check_backend_name
from ..drivers.owner import describe_owner
from ..policy.errors import PolicyError
from ..policy.model import Limits, Policy, path_text, text_options
from ..policy.narrowing import settle_limits, settle_policy
from ..policy.units import parse_duration
from ..settings import config_files, load_settings
from ..supervisor.messages import Setup, Storage
from ..supervisor.place import Origin
from . import ambient
from .arguments import check_switches, names


def prepare_workspace(workspace: object) -> str:
    path = os.path.expanduser(path_text("workspace", workspace))
    try:
        os.makedirs(path, exist_ok=True)
    except (OSError, UnicodeError) as error:
        why = (
            "it is not a folder" if isinstance(error, FileExistsError) else getattr(error, "strerror", error)
        )
        message = f"{path} cannot be the workspace: {why}. Name a folder that you can create or enter."
        raise PolicyError(message, field="workspace") from None
    return os.path.realpath(path)


def build_setup(
    workspace: str,
    policy: Policy,
    limits: Limits,
    *,
    backend: str | None = None,
    backend_options: Mapping[str, str] | None = None,
    origin: Origin | None = None,
    notebook: bool = False,
    saved_grants: bool = False,
    require_full: bool | None = None,
    accept_gaps: Iterable[str] | None = None,
    approval_timeout: float | str | None = None,
) -> Setup:
    """Reads the config files anew. `workspace` is a real path."""
    ambient.require_unlocked("Another sandbox")
    check_switches(saved_grants=saved_grants, require_full=require_full)
    if origin and origin.kind == "remote":
        # That machine's own settings choose its backend, and its paths say nothing about ours.
        backend = backend or "auto"
    else:
        workspaces.add(workspace)
    with trusted_imports():
        settings, owner = load_settings(), describe_owner(config_files())
    configured = settings.policy._over(Policy(allow_unconfined=notebook))
    timeout = settings.approval_timeout if approval_timeout is None else approval_timeout
    accepted = settings.accept_gaps if accept_gaps is None else accept_gaps
    backend = check_backend_name(settings.backend if backend is None else backend)
    if backend_options is None:
        # The configured options are for the configured backend.
        backend_options = settings.backend_options if backend == settings.backend else {}
    return Setup(
        workspace=workspace,
        policy=settle_policy(policy, configured, settings.ceiling),
        limits=settle_limits(limits, settings.limits, settings.ceiling),
        asked=(policy, limits),
        ceiling=settings.ceiling,
        backend=backend,
        backend_options=text_options("backend_options", backend_options),
        owner=owner,
        storage=Storage(*(getattr(settings, name) for name in Storage.__struct_fields__)),
        origin=origin,
        notebook=notebook,
        saved_grants=bool(saved_grants or notebook),
        require_full=settings.require_full if require_full is None else bool(require_full),
        accept_gaps=names("accept_gaps", accepted),
        approval_timeout=None if timeout is None else parse_duration("approval_timeout", timeout),
    )
