"""Confine the shell commands of a notebook or an agent."""

from typing import TYPE_CHECKING, Any

from ._imports import trusted_import

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from .api.controller import Controller
    from .api.many import run_many
    from .api.process import Process
    from .api.sandbox import Sandbox, current
    from .drivers.errors import (
        DriverError,
        RecordError,
        SandboxBusyError,
        SandboxNotFoundError,
        SandboxStateError,
    )
    from .policy.errors import PolicyError, SandboxDeniedError, SandboxError, SandboxUnavailableError
    from .policy.model import Limits, Policy
    from .policy.mounts import Mount
    from .policy.results import Result
    from .policy.shell import classify

__all__ = [
    "Controller",
    "DriverError",
    "Limits",
    "Mount",
    "Policy",
    "PolicyError",
    "Process",
    "RecordError",
    "Result",
    "Sandbox",
    "SandboxBusyError",
    "SandboxDeniedError",
    "SandboxError",
    "SandboxNotFoundError",
    "SandboxStateError",
    "SandboxUnavailableError",
    "classify",
    "current",
    "run_many",
]

_MODULES = {
    "Controller": "api.controller",
    "DriverError": "drivers.errors",
    "RecordError": "drivers.errors",
    "SandboxBusyError": "drivers.errors",
    "SandboxNotFoundError": "drivers.errors",
    "SandboxStateError": "drivers.errors",
    "Limits": "policy.model",
    "Mount": "policy.mounts",
    "Policy": "policy.model",
    "PolicyError": "policy.errors",
    "Process": "api.process",
    "Result": "policy.results",
    "Sandbox": "api.sandbox",
    "SandboxDeniedError": "policy.errors",
    "SandboxError": "policy.errors",
    "SandboxUnavailableError": "policy.errors",
    "classify": "policy.shell",
    "current": "api.sandbox",
    "run_many": "api.many",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(trusted_import(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: "InteractiveShell") -> None:
    trusted_import(f"{__name__}.ipython").load(shell)


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    trusted_import(f"{__name__}.ipython").unload(shell)
