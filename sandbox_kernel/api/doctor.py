"""Tries each backend for real, and reports what works here and how to mend what does not."""

import platform
from dataclasses import dataclass, field

from ..backends.linux.apparmor import restricts_namespaces
from ..backends.registry import AUTOMATIC, backend_names
from ..drivers.registry import DriverReport, survey_drivers
from ..policy import apparmor
from ..policy.errors import SandboxError, SandboxUnavailableError
from ..settings import load_settings
from ..settings.autoload import enabled_scopes
from .sandbox import Sandbox


@dataclass(frozen=True)
class BackendReport:
    name: str
    works: bool
    problem: str = ""
    gaps: list[str] = field(default_factory=list)
    accounting: str = ""
    # An AppArmor profile that would mend the problem.
    profile: str = ""


@dataclass(frozen=True)
class Report:
    """`backend` is the one that a sandbox would take; `enabled` are the scopes that load the extension."""

    ok: bool
    backend: str | None
    backends: list[BackendReport]
    enabled: list[str]
    system: str
    drivers: list[DriverReport] = field(default_factory=list)


def bubblewrap_profile() -> str:
    from ..backends.linux.bubblewrap import installed

    return apparmor.bubblewrap_profile(next(installed(), "/usr/bin/bwrap"))


def _try(name: str) -> BackendReport:
    try:
        with Sandbox.temporary(backend=name) as sandbox:
            info = sandbox.info()
    except SandboxError as error:
        tried = error.tried if isinstance(error, SandboxUnavailableError) else {}
        profile = bubblewrap_profile() if name == "bubblewrap" and restricts_namespaces() else ""
        return BackendReport(name, works=False, problem=tried.get(name, str(error)), profile=profile)
    return BackendReport(name, works=True, gaps=info.gaps, accounting=info.accounting)


def _usual() -> tuple[str, ...]:
    configured = load_settings().backend
    return AUTOMATIC if configured == "auto" else (configured,)


def examine() -> Report:
    backends = [_try(name) for name in backend_names() if name != "auto"]
    chosen = next((backend.name for backend in backends if backend.works and backend.name in _usual()), None)
    system = (
        f"{platform.system()} {platform.release()} {platform.machine()}, Python {platform.python_version()}"
    )
    return Report(chosen is not None, chosen, backends, enabled_scopes(), system, survey_drivers())


def render(report: Report) -> str:
    lines = [report.system, ""]
    for backend in report.backends:
        state = (
            f"works; limits by {backend.accounting}" if backend.works else f"unavailable. {backend.problem}"
        )
        lines += [f"{backend.name}: {state}", *(f"  gap {gap}" for gap in backend.gaps)]
        lines += ["", backend.profile] if backend.profile else []
    lines += ["", *map(str, report.drivers)]
    lines += [
        "",
        f"Commands run under {report.backend}."
        if report.ok
        else "The usual backend cannot confine commands, so none will run."
        + " Name one that works in the backend setting." * any(backend.works for backend in report.backends),
    ]
    if report.enabled:
        lines.append(f"The extension loads in every kernel ({', '.join(report.enabled)}).")
    else:
        lines.append(
            "The extension loads only on %load_ext sandbox_kernel. For every kernel: sandbox-kernel enable"
        )
    return "\n".join(lines)
