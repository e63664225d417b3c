"""The loaded settings. Their defaults are stated here, and the traits take them from here."""

import os
from dataclasses import dataclass, field

from ..policy.errors import PolicyError
from ..policy.model import Ceiling, Limits, Policy


def _own_folder(setting: str, variable: str, fallback: str) -> str:
    base = os.environ.get(variable, "")
    # The XDG specification says to ignore a relative path.
    if not os.path.isabs(base) and not os.path.isabs(base := os.path.expanduser(fallback)):
        raise PolicyError(
            f"There is no home folder to hold {setting}. Set HOME or {variable} to an absolute path.",
            field=setting,
        )
    return os.path.normpath(os.path.join(base, "sandbox-kernel"))


@dataclass(frozen=True)
class Settings:
    """`policy` and `limits` hold only what config set; their other fields are None."""

    policy: Policy = field(default_factory=Policy)
    limits: Limits = field(default_factory=Limits)
    ceiling: Ceiling = field(default_factory=Ceiling)
    backend: str = "auto"
    backend_options: dict[str, str] = field(default_factory=dict)
    require_full: bool = False
    accept_gaps: tuple[str, ...] = ()
    approval_timeout: float | None = None
    state_dir: str = field(
        default_factory=lambda: _own_folder("state_dir", "XDG_STATE_HOME", "~/.local/state")
    )
    cache_dir: str = field(default_factory=lambda: _own_folder("cache_dir", "XDG_CACHE_HOME", "~/.cache"))
    cache_limit: int = 10 * 1024**3
    audit_limit: int = 50 * 1024**2
    audit_syslog: str | None = None
    output_limit: int = 1024**2
    spill_dir: str | None = None
    spill_limit: int = 1024**3
    allow_output_scripts: bool = False
